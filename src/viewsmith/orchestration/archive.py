"""Archives the results that a run replaces, in `previous_runs/<timestamp>/`."""

import filecmp
import os
import shutil
import time
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path

from viewsmith.core.errors import UserError
from viewsmith.orchestration.digests import read_record

ARCHIVE_DIRECTORY = "previous_runs"
# These are not archived, because they are large or repeat the tables.
INTERMEDIATE_DIRECTORIES = ("data", "reduced", "parts")


def archive_and_delete_outputs(
    results_directory: Path, outputs: Iterable[Path], replaced_paths: Collection[Path]
) -> Path | None:
    """Deletes outputs, after archiving them together with the results that they belong to.

    Args:
        results_directory: The study's results directory.
        outputs: All outputs of the current config, whether or not they exist.
        replaced_paths: The files to delete, whether or not they exist.

    Returns:
        The new archive, or None if no result would have been lost.

    Raises:
        UserError: If the archive cannot be written. Nothing has been deleted then.
    """
    relative_paths = [
        path.relative_to(results_directory)
        for path in {*outputs, *replaced_paths}
        if _is_result(results_directory, path)
    ]
    archive_directory = None
    replaces_result = any(
        results_directory / relative_path in replaced_paths for relative_path in relative_paths
    )
    if replaces_result and not _is_archived(results_directory, relative_paths):
        archive_directory = _write_archive(results_directory, relative_paths, replaced_paths)
    # config.yaml is deleted last, so that a killed run leaves no result without its config.
    for path in sorted(replaced_paths, key=lambda path: path == results_directory / "config.yaml"):
        path.unlink(missing_ok=True)
    return archive_directory


def _is_result(results_directory: Path, path: Path) -> bool:
    if not path.is_file():
        return False
    if not (record := read_record(results_directory, path)):
        return True  # an earlier version or the user wrote it, so no run can rebuild it
    is_finished = record.checksum is not None
    return is_finished and path.relative_to(results_directory).parts[0] not in INTERMEDIATE_DIRECTORIES


def _is_archived(results_directory: Path, relative_paths: list[Path]) -> bool:
    return any(
        all(
            (archive_directory / relative_path).is_file()
            and filecmp.cmp(results_directory / relative_path, archive_directory / relative_path, False)
            for relative_path in relative_paths
        )
        for archive_directory in results_directory.glob(f"{ARCHIVE_DIRECTORY}/[!.]*")
    )


def _write_archive(
    results_directory: Path, relative_paths: list[Path], replaced_paths: Collection[Path]
) -> Path:
    directory = results_directory / ARCHIVE_DIRECTORY
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    candidates = (directory / f"{timestamp}{f'-{index}' if index else ''}" for index in count())
    archive_directory = next(path for path in candidates if not path.exists())
    partial_directory = directory / ".incomplete"
    shutil.rmtree(partial_directory, ignore_errors=True)  # left by a killed run
    try:
        for relative_path in relative_paths:
            (partial_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            copy_file = _link_or_copy if results_directory / relative_path in replaced_paths else shutil.copy2
            copy_file(results_directory / relative_path, partial_directory / relative_path)
        return partial_directory.rename(archive_directory)
    except OSError as error:
        shutil.rmtree(partial_directory, ignore_errors=True)
        raise UserError(
            f"Cannot keep the earlier results in {directory}: {error}. They are unchanged. "
            "Correct the cause and run again, or give the study another `name`."
        ) from None


def _link_or_copy(source: Path, target: Path) -> None:
    """Prefers a hard link, which needs no disk space. `source` must be deleted next, and not edited."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copy2(source, target)
