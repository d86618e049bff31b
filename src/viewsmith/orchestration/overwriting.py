"""Rejects outputs that would overwrite a user's own file."""

from collections.abc import Collection, Iterable
from pathlib import Path

from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError
from viewsmith.core.files import read_file_ends
from viewsmith.experiments.policy_search.history import HISTORY_DIRECTORY
from viewsmith.orchestration.digests import DIGEST_DIRECTORY

# Runs write or delete files here that no rule declares.
STATE_DIRECTORIES = ("checkpoints", DIGEST_DIRECTORY, HISTORY_DIRECTORY, "journal", "kept", "logs")
# An earlier output has its signature within this many bytes of its start or its end.
SIGNATURE_SEARCH_BYTES = 2**16


def validate_sources_are_not_outputs(
    config: Config, config_files: Iterable[Path], results_directory: Path, outputs: Collection[Path]
) -> None:
    """Checks that a run would replace or delete none of the files that the user gave it.

    Args:
        config: The study's config.
        config_files: The files from which `config` was read.
        results_directory: The study's results directory.
        outputs: Every file in `results_directory` that the run may write or delete.

    Raises:
        UserError: If a source is such a file, or a directory of them, also through a link.
    """
    sources = [("The config", path) for path in config_files]
    for dataset in config.datasets:
        if dataset.source:
            sources.append((f"The `path` of the data set {dataset.name}", dataset.source))
        if dataset.labels and not dataset.ignores_labels:
            sources.append(
                (f"The `labels` of the data set {dataset.name}", Path(dataset.labels).expanduser())
            )
    directories = {
        parent for path in outputs for parent in path.parents if parent.is_relative_to(results_directory)
    }
    state_ids = _get_file_ids(results_directory / name for name in STATE_DIRECTORIES)
    output_ids = _get_file_ids([*outputs, *directories]) | state_ids
    for description, source in sources:
        if _get_file_ids([source]) & output_ids or _get_file_ids(source.resolve().parents) & state_ids:
            raise UserError(
                f"{description}, {source}, is among the outputs in {results_directory}, "
                f"which this study replaces. Copy it out of {results_directory} and use the copy, "
                "or give the study another `name`."
            )


def validate_replaceable(path: Path, signature: str) -> None:
    """Checks that a command's `--output` is new, empty, or an earlier output of the same command.

    Args:
        path: The value of `--output`.
        signature: Text that every output of the command contains.

    Raises:
        UserError: If `path` is any other file or a directory.
    """
    if not path.exists():
        return
    if path.is_file():
        content = read_file_ends(path, SIGNATURE_SEARCH_BYTES)
        if not content or signature.encode() in content:
            return
    raise UserError(
        f"{path} exists, and is not an earlier output of this command. Remove it, or change --output."
    )


def _get_file_ids(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """Returns device and inode numbers, which match across links and case-insensitive file systems."""
    return {(stat.st_dev, stat.st_ino) for stat in map(Path.stat, filter(Path.exists, paths))}
