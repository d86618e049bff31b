"""Opens the datasets that a stage's job reads, and writes the contents that it returns."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from viewsmith.augment.policy import Policy, save_policy
from viewsmith.core.files import write_atomically
from viewsmith.core.storage import write_arrays, write_table
from viewsmith.data.prepared import PreparedData


def open_datasets(paths: Iterable[str]) -> dict[str, PreparedData]:
    """Opens prepared files.

    Args:
        paths: The paths of `stage.DATA_PATTERN`.

    Returns:
        The data by the name of its dataset.
    """
    return {Path(path).stem: PreparedData(path) for path in paths}


def write_stage_files(contents: Mapping[str, Any], paths: Iterable[tuple[str, str | list[str]]]) -> None:
    """Writes the output files of a job.

    Args:
        contents: The result of the stage's `run_job`.
        paths: Each output's name, with its path or with a list of paths for a list of contents.
    """
    for name, path in paths:
        if isinstance(path, str):
            _write_file(contents[name], path)
        else:
            for content, item_path in zip(contents[name], path, strict=True):
                _write_file(content, item_path)


def _write_file(content: Any, path: str) -> None:
    if path.endswith(".csv"):
        write_table(content, path)
    elif path.endswith(".h5"):
        write_arrays(content, path)
    elif isinstance(content, Policy):
        save_policy(content, path)
    else:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
