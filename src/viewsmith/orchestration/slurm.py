"""What a run on SLURM needs in addition to Snakemake's executor plugin."""

import os
import shutil
import subprocess
import time

from pydantic import TypeAdapter

from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError
from viewsmith.data.sources import SourceInfo

STUDY_VARIABLE = "VIEWSMITH_STUDY"
# Canceled jobs take a moment to leave the queue.
QUEUE_TIMEOUT_SECONDS = 5
_STUDY_ADAPTER = TypeAdapter(tuple[Config, SourceInfo])


def export_study_to_jobs(config: Config, sources: SourceInfo) -> None:
    """Passes the study to cluster jobs in an environment variable.

    Otherwise each job would list all images again, and read a config file that may have been edited since.

    Args:
        config: The study's config.
        sources: The result of `inspect_sources`.
    """
    os.environ[STUDY_VARIABLE] = _STUDY_ADAPTER.dump_json((config, sources)).decode()


def read_exported_study() -> tuple[Config, SourceInfo] | None:
    """Returns the arguments of `export_study_to_jobs`, or None if this process is not a cluster job."""
    if STUDY_VARIABLE not in os.environ:
        return None
    return _STUDY_ADAPTER.validate_json(os.environ[STUDY_VARIABLE])


def validate_no_queued_jobs(job_name: str) -> None:
    """Checks that an earlier run has no jobs in SLURM's queue.

    Args:
        job_name: The name that the executor plugin gave to all jobs of that run.

    Raises:
        UserError: If jobs are still queued after QUEUE_TIMEOUT_SECONDS, or `squeue` fails.
    """
    if not shutil.which("squeue"):  # the results were copied from the cluster to another machine
        return
    deadline = time.monotonic() + QUEUE_TIMEOUT_SECONDS
    while job_ids := _list_queued_jobs(job_name):
        if time.monotonic() > deadline:
            raise UserError(
                f"An earlier run left {len(job_ids)} job(s) in SLURM's queue. "
                f"Wait until they have ended, or stop them with: scancel {' '.join(job_ids)}"
            )
        time.sleep(1)


def _list_queued_jobs(job_name: str) -> list[str]:
    command = ["squeue", "--noheader", "--format=%i", f"--name={job_name}"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise UserError(f"squeue cannot list the jobs of an earlier run: {process.stderr.strip()}")
    return process.stdout.split()
