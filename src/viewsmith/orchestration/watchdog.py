"""Stops local jobs when the run that started them ends, which Snakemake does not do.

The run holds a file lock, and a job stops as soon as it can acquire that lock. That happens after a signal
that reaches only the run, and after the run is killed by SIGKILL.
"""

import os
import signal
import threading
import uuid
from pathlib import Path

from filelock import FileLock

LOCK_PATH_VARIABLE = "VIEWSMITH_LIVENESS_LOCK"
POLL_INTERVAL_SECONDS = 0.2


def acquire_liveness_lock(directory: Path) -> FileLock:
    """Acquires the lock that the jobs of this process will watch.

    Args:
        directory: Where to create the lock file. The lock files of earlier runs are deleted.

    Returns:
        The held lock. Releasing it stops the jobs.
    """
    for stale_path in directory.glob("*.liveness"):
        stale_path.unlink(missing_ok=True)
    path = directory.absolute() / f"{uuid.uuid4().hex}.liveness"
    lock = FileLock(path)
    lock.acquire()
    os.environ[LOCK_PATH_VARIABLE] = str(path)
    return lock


def disable_watchdog() -> None:
    """Disables the watchdog for a cluster job, whose node may not see the locks of other nodes."""
    os.environ.pop(LOCK_PATH_VARIABLE, None)


def start_watchdog() -> None:
    """Starts a thread that sends SIGTERM to this process once the run releases its lock."""

    def terminate_on_release(lock_path: str) -> None:
        with FileLock(lock_path).acquire(poll_interval=POLL_INTERVAL_SECONDS):
            os.kill(os.getpid(), signal.SIGTERM)

    if LOCK_PATH_VARIABLE in os.environ:
        threading.Thread(
            target=terminate_on_release, args=[os.environ[LOCK_PATH_VARIABLE]], daemon=True
        ).start()
