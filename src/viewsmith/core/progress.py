"""Reports a job's progress in its log, and in a status file that `viewsmith status` reads."""

import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from viewsmith.core.files import StrPath, write_text

logger = logging.getLogger(__name__)

FIRST_LOG_DELAY_SECONDS = 10
LOG_INTERVAL_SECONDS = 30
PUBLISH_INTERVAL_SECONDS = 2

_job_status: dict[str, Any] = {}
_status_paths: list[Path] = []


def get_status_path(log_path: StrPath) -> Path:
    """Returns the path of a job's status file.

    Args:
        log_path: Path of the job's log.
    """
    return Path(f"{log_path}.json")


def read_status_file(log_path: StrPath) -> dict[str, Any]:
    """Reads the status that a job has published.

    Args:
        log_path: Path of the job's log.

    Returns:
        The published values, or an empty dict if the file is missing or damaged.
    """
    try:
        job_status = json.loads(get_status_path(log_path).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return job_status if isinstance(job_status, dict) else {}


def start_publishing(log_path: StrPath) -> None:
    """Creates the status file of the job that this process runs.

    Args:
        log_path: Path of the job's log.
    """
    _status_paths.append(get_status_path(log_path))
    publish_status(started=time.time())


def publish_status(**values: object) -> None:
    """Updates the job's status file. Outside of a job, no file is written.

    Args:
        **values: The entries to add or replace. They must be serializable as JSON.
    """
    _job_status.update(values, updated=time.time())
    for path in _status_paths:
        write_text(json.dumps(_job_status), path)


class Progress:
    """Counts work in any unit, and estimates the remaining time from the average rate.

    Args:
        clock: Returns the current time in seconds.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._start_time = clock()
        self._next_log_time = self._start_time + FIRST_LOG_DELAY_SECONDS
        self._completed_work = self._total_work = self._next_publish_time = 0.0

    def set_remaining_work(self, work: float) -> None:
        """Updates the expected total.

        Args:
            work: The amount of work that is not completed yet.
        """
        self._total_work = self._completed_work + work

    def add_completed_work(self, work: float) -> None:
        """Counts work as completed, and reports the progress if a report is due.

        Args:
            work: The amount of work since the previous call.
        """
        self._completed_work += work
        now, remaining_work = self._clock(), max(0, self._total_work - self._completed_work)
        if now >= self._next_publish_time:
            self._next_publish_time = now + PUBLISH_INTERVAL_SECONDS
            publish_status(done=self._completed_work, left=remaining_work)
        if now >= self._next_log_time and self._completed_work > 0 and remaining_work > 0:
            self._next_log_time = now + LOG_INTERVAL_SECONDS
            remaining_seconds = (now - self._start_time) * remaining_work / self._completed_work
            percent = 100 * self._completed_work / self._total_work
            logger.info("%d%% done, about %s left", percent, format_duration(remaining_seconds))


def format_duration(seconds: float) -> str:
    """Formats a duration in seconds, minutes or hours, whichever suits its magnitude.

    Args:
        seconds: The duration.
    """
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
