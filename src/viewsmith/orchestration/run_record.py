"""Stores the jobs and the state of a study's latest run, and allows one run per study at a time."""

import json
import os
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError
from viewsmith.core.files import write_text
from viewsmith.orchestration.slurm import validate_no_queued_jobs


class ScheduledJob(NamedTuple):
    """A job that a run has to execute."""

    rule: str
    name: str
    """The name of its data set, cell or search. It is empty for a rule without wildcards."""
    log_path: str
    """The path of its log, relative to the results directory."""


class RunState(BaseModel):
    """The content of logs/run.json.

    Attributes:
        started: The Unix time at which the run started.
        process: The run's process ID and host name, for messages.
        slurm_name: The name of the run's SLURM jobs, or None for a local run.
        config: The run's config, in JSON form.
        jobs: The jobs that the run has to execute.
        state: One of `running`, `finished`, `failed`, `interrupted` and `killed`.
        archive: The directory in which the run has archived earlier results, relative to the results
            directory. None if it has archived nothing.
    """

    started: float
    process: str
    slurm_name: str | None
    config: dict[str, Any]
    jobs: list[ScheduledJob]
    state: str
    archive: str | None = None


class RunRecord:
    """Reads and writes the state of a study's latest run.

    Args:
        results_directory: The study's directory.
    """

    def __init__(self, results_directory: Path) -> None:
        self._results_directory = results_directory
        self._path = results_directory / "logs/run.json"
        self._lock = FileLock(results_directory / "logs/run.lock")
        self._run: RunState | None = None

    def start_run(self, config: Config, jobs: list[ScheduledJob], slurm_name: str | None = None) -> None:
        """Records this process as the study's run. It holds the study's lock until it exits.

        Args:
            config: The study's config.
            jobs: The jobs that the run has to execute.
            slurm_name: The name of the run's SLURM jobs, or None for a local run.

        Raises:
            UserError: If another run is active, or an earlier one has left jobs in SLURM's queue.
        """
        previous_run = self.read_state()
        try:
            self._lock.acquire(timeout=1)
        except Timeout:
            process = previous_run.process if previous_run else "it has just started"
            raise UserError(
                f"Another run is using {self._results_directory} ({process}). "
                "Wait for it or stop it. `viewsmith status` shows its progress."
            ) from None
        if previous_run and previous_run.slurm_name and previous_run.state != "finished":
            validate_no_queued_jobs(previous_run.slurm_name)
        self._run = RunState(
            started=time.time(),
            process=f"process {os.getpid()} on {socket.gethostname()}",
            slurm_name=slurm_name,
            config=config.model_dump(mode="json"),
            jobs=jobs,
            state="running",
        )
        self._update_state()

    def record_archive(self, archive_directory: Path) -> None:
        """Records where this run has archived the earlier results.

        Args:
            archive_directory: A directory in previous_runs/.
        """
        self._update_state(archive=archive_directory.relative_to(self._results_directory).as_posix())

    def end_run(self, state: str) -> None:
        """Records how this run has ended. Does nothing if `start_run` has not succeeded.

        Args:
            state: `finished`, `failed` or `interrupted`.
        """
        self._update_state(state=state)

    def read_state(self, min_start_time: float = 0) -> RunState | None:
        """Reads the state of the latest run. A `running` run that holds no lock is reported as `killed`.

        Args:
            min_start_time: A Unix time. A run that started before it is ignored.

        Returns:
            The state, or None if it is missing, damaged or older than `min_start_time`.
        """
        run = self._load_state()
        if not run or run.started < min_start_time:
            return None
        if run.state == "running":
            with suppress(Timeout), self._lock.acquire(blocking=False):
                run = self._load_state() or run  # it may have ended just now
                if run.state == "running":
                    run.state = "killed"
        return run

    def is_damaged(self) -> bool:
        """Returns whether logs/run.json exists and cannot be parsed."""
        return self._path.exists() and not self._load_state()

    def _update_state(self, **changes: str) -> None:
        if self._run:
            self._run = self._run.model_copy(update=changes)
            write_text(json.dumps(self._run.model_dump(mode="json")), self._path)

    def _load_state(self) -> RunState | None:
        try:
            return RunState.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
