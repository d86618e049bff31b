"""Starts a real one-node SLURM cluster on loopback, with its own munge key, ports and state."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.workflows import wait_until

SLURM_CONFIG = """
ClusterName=viewsmith
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=12 RealMemory=32000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
PartitionName=other Nodes=ALL
"""
# SLURM accepts any character device as a GPU. No job can compute on these two.
GRES_CONFIG = "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n"
SUMMARY_FORMAT = "JobID:6,State:11,Partition:10,NumCPUs:5,MinMemory:11,TimeLimit:11,TimeUsed:6,Comment:80"


def find_free_ports():
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def write_cluster_files(directory):
    host, config_path = socket.gethostname().split(".")[0], directory / "slurm.conf"
    config_path.write_text(
        SLURM_CONFIG.format(host=host, user=getpass.getuser(), directory=directory, ports=find_free_ports())
    )
    (directory / "gres.conf").write_text(GRES_CONFIG)
    (directory / "munge.key").write_bytes(os.urandom(128))
    (directory / "munge.key").chmod(0o600)
    for name in ("state", "spool", "bin"):
        (directory / name).mkdir()
    # The plugin's job step drops SLURM_CONF, so this wrapper sets it again.
    srun_command = f'SLURM_CONF={shlex.quote(str(config_path))} exec {shlex.quote(shutil.which("srun"))} "$@"'
    (directory / "bin/srun").write_text(f"#!/bin/sh\n{srun_command}\n")
    (directory / "bin/srun").chmod(0o700)


def is_node_idle():
    return "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout


@pytest.fixture(scope="session", autouse=True)
def slurm_cluster():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path must be short
        write_cluster_files(directory)
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
        monkeypatch.setenv("PATH", f"{directory}/bin:{os.environ['PATH']}:/usr/sbin")
        monkeypatch.setenv("SLURM_CONF", str(directory / "slurm.conf"))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

        def start_daemon(*command):
            log_file = stack.enter_context((directory / f"{command[0]}.log").open("w"))
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log_file, stderr=log_file))
            stack.callback(daemon.terminate)

        file_options = [f"--{name}-file={directory}/munge.{name}" for name in ("key", "pid", "seed")]
        start_daemon("munged", "--foreground", "--force", f"--socket={directory}/munge.socket", *file_options)
        wait_until((directory / "munge.socket").exists, timeout_seconds=30)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D")
        try:
            wait_until(is_node_idle, timeout_seconds=60)
        except TimeoutError:
            pytest.fail("".join(path.read_text() for path in directory.glob("*.log")))
        yield
        subprocess.check_call(["scancel", "--user", getpass.getuser()])
        wait_until(lambda: not subprocess.check_output(["squeue", "--noheader"]), timeout_seconds=90)
        summary_command = ["squeue", "--states=all", "--sort=i", f"--Format={SUMMARY_FORMAT}"]
        print("\nSLURM jobs:\n" + subprocess.check_output(summary_command, text=True))
