"""Helpers for tests that run Snakemake or the `viewsmith` command."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import yaml

REPOSITORY_ROOT = Path(__file__).parents[2]
SMOKE_CONFIG_PATH = REPOSITORY_ROOT / "config/smoke.yaml"
SMOKE_CELL = "sample-nnclr-bs32"
BASELINES_TABLE = "results/smoke/tables/baselines.csv"
COMPANION_RULES = {
    "predict_transformations",
    "compute_vtss_claims",
    "compare_optimizers",
    "compute_optimizer_gains",
}
# The dataset of smoke.yaml without the near-duplicate search, which takes 3 s on the whole sample.
FAST_SAMPLE_DATASET = {
    "name": "sample",
    "image_size": 16,
    "max_train_images": 200,
    "near_duplicates": "ignore",
}
SLOW_STUDY_STEP_COUNT = 400
# Python's arguments for the `viewsmith` command, and subprocess's options for capturing its output.
CLI_ARGUMENTS = ["-c", "from viewsmith.cli.app import app; app()"]
CAPTURE_OPTIONS = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@contextmanager
def start_fork_server(**environment_overrides):
    """Yields the path of a `python` replacement that starts with the slow libraries already imported.

    The variables in `environment_overrides`, such as PYTHONPATH, apply while the server starts.
    """
    # Thread pools do not survive a fork. A job still sets its own thread count in torch.
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every job would compile viewsmith again
    server_path, client_path = (Path(__file__).with_name(f"fork_{role}.py") for role in ("server", "client"))
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:  # a socket's path must be short
        socket_path, python = Path(directory, "socket"), Path(directory, "python")
        client_command = shlex.join([sys.executable, "-I", "-S", str(client_path), str(socket_path)])
        python.write_text(f'#!/bin/sh\nexec {client_command} "$@"\n')
        python.chmod(0o700)
        server_command = [sys.executable, "-u", server_path, socket_path, python]
        with subprocess.Popen(server_command, env=environment | environment_overrides) as server:
            try:
                wait_until(lambda: socket_path.exists() or server.poll() is not None)
                yield str(python)
            finally:
                server.terminate()


def run_command(command, directory=None, should_succeed=True):
    """Runs a command without GPUs and checks its exit code. Returns its stdout and stderr."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    process = subprocess.run(command, cwd=directory, env=environment, **CAPTURE_OPTIONS)
    assert (process.returncode == 0) == should_succeed, process.stdout
    assert "Traceback" not in process.stdout, process.stdout
    return process.stdout


def run_snakemake(
    directory,
    *arguments,
    config_paths=(SMOKE_CONFIG_PATH,),
    overrides=None,
    should_succeed=True,
    python=sys.executable,
):
    """Runs the workflow in `directory`, with `overrides` as the last config. Returns Snakemake's output."""
    if overrides:
        (directory / "overrides.yaml").write_text(yaml.safe_dump(overrides))
        config_paths = [*config_paths, directory / "overrides.yaml"]
    command = [python, "-m", "snakemake", "-s", REPOSITORY_ROOT / "Snakefile", "-d", directory, *arguments]
    command += ["--scheduler", "greedy"]  # the default starts an ILP solver for every scheduling round
    if config_paths:
        command += ["--configfile", *config_paths]
    return run_command(command, should_succeed=should_succeed)


def list_executed_rules(output):
    """Returns the rule name of each job in Snakemake's output."""
    return re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE)


def read_result_table(directory, table_name, study_name="smoke"):
    """Reads a study's table without its `seconds` column, which differs between runs."""
    table = pd.read_csv(directory / f"results/{study_name}/tables/{table_name}.csv")
    return table.drop(columns="seconds", errors="ignore")


def find_undocumented_outputs(results_directory):
    """Returns the file names of the tables and figures that docs/outputs.md does not list."""
    page = (REPOSITORY_ROOT / "docs/outputs.md").read_text()
    paths = [*results_directory.glob("tables/*"), *results_directory.glob("figures/*.png")]
    return [
        path.name
        for path in paths
        if not re.search(rf"`{path.stem.split('-')[0]}(-<\w+>)?\{path.suffix}`", page)
    ]


def count_journal_lines(directory):
    return sum(len(path.read_text().splitlines()) for path in directory.glob("results/*/journal/*"))


def write_slow_study(directory, **overrides):
    """Writes `slow.yaml`, whose training steps sleep for as long as the file `slow` exists.

    Returns the command that trains the study's baselines, in new interpreters.
    """
    shutil.copy(Path(__file__).with_name("slow_backbone.py"), directory)
    (directory / "slow").touch()
    config = yaml.safe_load(SMOKE_CONFIG_PATH.read_text()) | {
        "datasets": [FAST_SAMPLE_DATASET],
        "backbone": "slow_backbone:build",
        "pretrain": {"images": 32 * SLOW_STUDY_STEP_COUNT},
    }
    (directory / "slow.yaml").write_text(yaml.safe_dump(config | overrides))
    return [sys.executable, *CLI_ARGUMENTS, "run", "slow.yaml", BASELINES_TABLE]


def count_training_passes(directory):
    """Returns the slow backbone's number of training passes in each process."""
    return [path.stat().st_size for path in directory.glob("passes-*")]


def read_checkpoint_steps(directory):
    """Returns the step of each training's latest checkpoint, in ascending order."""
    name_parts = (re.split("[-.]", path.name) for path in directory.glob("results/*/checkpoints/[!.]*"))
    latest_steps = dict(sorted((key, int(step)) for key, step, *_ in name_parts))
    return sorted(latest_steps.values())


def wait_until(condition, timeout_seconds=240):
    """Polls `condition` until it returns a true value. Raises TimeoutError after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The condition is still false after timeout_seconds={timeout_seconds}.")
        time.sleep(0.1)
