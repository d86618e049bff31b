"""Recognizes viewsmith's own outputs, so that a run inside an image directory does not list them as input."""

import os
from contextlib import suppress
from pathlib import Path

from viewsmith.data.discovery.listing import IMAGE_SUFFIXES

PNG_METADATA_BYTE_COUNT = 200


def is_own_output(entry: os.DirEntry[str]) -> bool:
    """Returns whether `entry` is a preview, a study's output directory, or a parent of only such directories.

    Args:
        entry: A file or subdirectory of an image directory.
    """
    if entry.name == "preview.png":
        # Previews of earlier releases lack the title "viewsmith preview". All name Matplotlib as software.
        with suppress(OSError), Path(entry).open("rb") as file:
            return b"Matplotlib" in file.read(PNG_METADATA_BYTE_COUNT)
    if not entry.is_dir():
        return False
    path = Path(entry)
    if "results" in entry.name:
        children = [
            child for child in path.glob("[!.]*") if child.is_dir() or child.suffix.lower() in IMAGE_SUFFIXES
        ]
        if all(map(_is_study_directory, children)) and (children or entry.name == "results"):
            return True
    return _is_study_directory(path)


def _is_study_directory(path: Path) -> bool:
    """Recognizes a study's output directory, even if it was moved or its logs were deleted."""
    if path.parent.name == "results" and os.access(path / "logs", os.F_OK):
        return True
    return any(os.access(path / name, os.F_OK) for name in ("logs/run.json", "tables/verdicts.csv"))
