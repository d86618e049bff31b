"""The context in which every script runs: its Snakemake job, its log and its error handling."""

import errno
import gc
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from viewsmith.core.errors import UserError
from viewsmith.core.interruption import install_stop_handlers
from viewsmith.core.progress import publish_status, start_publishing
from viewsmith.orchestration import watchdog
from viewsmith.orchestration.digests import record_job_end, record_job_start

logger = logging.getLogger("viewsmith")

ERROR_PREFIX = "Error: "
FULL_DISK_MESSAGE = "The disk or your quota is full. Free some space, and the same command continues."


@contextmanager
def open_job() -> Iterator[Any]:
    """Runs the block as a Snakemake job, and records the job's outputs if the block succeeds.

    Log messages go to the job's log and to the terminal. An exception is logged, and exits the process.

    Yields:
        The `snakemake` object that Snakemake has put into the script.
    """
    script = sys.modules["__main__"]
    job = script.snakemake
    del script.__file__  # otherwise each worker process would run the script again
    gc.freeze()  # imported objects live until exit, so the collector need not visit them
    _configure_logging(" ".join([job.rule, *job.wildcards]), Path(job.log[0]))
    try:
        install_stop_handlers()
        watchdog.start_watchdog()
        start_publishing(job.log[0])
        record_job_start(job.params.stamp.results_directory, job.output)
        yield job
        record_job_end(job.params.stamp, job.input, job.output)
        publish_status(finished=True)
    except UserError as error:
        logger.error("%s%s", ERROR_PREFIX, error)
        sys.exit(1)
    except KeyboardInterrupt:
        logger.info("Interrupted. The same command continues.")
        sys.exit(130)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            logging.raiseExceptions = False  # the log is on the full disk too
            logger.error("%s%s", ERROR_PREFIX, FULL_DISK_MESSAGE)
        else:
            logger.exception("The job failed.")
        sys.exit(1)


def read_errors_since(start_time: float, log_directory: Path) -> list[str]:
    """Reads the distinct error messages in recent job logs.

    Args:
        start_time: A Unix time. Logs that were last modified before it are skipped.
        log_directory: The directory to search recursively.
    """
    paths = (path for path in sorted(log_directory.rglob("*.log")) if path.stat().st_mtime >= start_time)
    messages = (extract_error(path.read_text("utf-8", "replace")) for path in paths)
    return list(dict.fromkeys(filter(None, messages)))


def extract_error(log_text: str) -> str:
    """Returns the text from the first line that starts with ERROR_PREFIX, or an empty string.

    Args:
        log_text: The content of a log.
    """
    match = re.search(rf"^{ERROR_PREFIX}.*", log_text, re.MULTILINE | re.DOTALL)
    return match[0].strip() if match else ""


def _configure_logging(job_name: str, log_path: Path) -> None:
    logger.setLevel(logging.INFO)
    terminal_handler = logging.StreamHandler()
    terminal_handler.setFormatter(logging.Formatter("%(job)s: %(message)s", defaults={"job": job_name}))
    logger.addHandler(terminal_handler)
    log_path.write_bytes(b"")  # the handler appends, because workers write to the same file
    logger.addHandler(logging.FileHandler(log_path, encoding="utf-8", errors="backslashreplace"))
