"""Size-limited reads and atomic writes."""

import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from viewsmith.core.errors import UserError

StrPath = str | Path
# The size limit of a config or a policy file.
MAX_SETTINGS_BYTES = 1_000_000
# Files with this prefix are deleted, so it must be unlikely in the name of a user's file.
PARTIAL_PREFIX = ".viewsmith-partial-"


def read_limited_bytes(path: StrPath, max_bytes: int, description: str) -> bytes:
    """Reads a file that must not exceed a size limit.

    Args:
        path: Path of the file. It may be a pipe.
        max_bytes: The size limit.
        description: What error messages call the file, such as "config".

    Raises:
        UserError: If the file cannot be read, or is larger than `max_bytes`.
    """
    try:
        with Path(path).open("rb") as file:
            size = Path(path).stat().st_size
            content = b"" if size > max_bytes else file.read(max_bytes + 1)
    except OSError as error:
        raise UserError(f"Cannot read the {description} {path}: {error.strerror}.") from None
    if max(size, len(content)) > max_bytes:
        raise UserError(
            f"The {description} {path} is larger than {max_bytes / 1e6:g} MB, which is the limit."
        )
    return content


def read_file_ends(path: Path, byte_count: int) -> bytes:
    """Reads the start and the end of a file, or all of a file that is too small to have a gap between them.

    Args:
        path: Path of a regular file.
        byte_count: The maximum number of bytes to read at each end.
    """
    with path.open("rb") as file:
        first_bytes = file.read(byte_count)
        file.seek(max(byte_count, file.seek(0, os.SEEK_END) - byte_count))
        return first_bytes + file.read()


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Provides a temporary file that replaces `path` only if the block succeeds.

    Args:
        path: The final path. Its parent directories are created.

    Yields:
        The temporary path to write to, which has the same directory and suffix.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield partial_path
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def remove_partial_files(directory: Path) -> None:
    """Deletes the temporary files that a killed process left in `write_atomically`.

    Args:
        directory: The directory to search recursively.
    """
    for path in directory.rglob(f"{PARTIAL_PREFIX}*"):
        path.unlink(missing_ok=True)


def join_tables(part_paths: Iterable[StrPath], output_path: StrPath) -> None:
    """Concatenates CSV files as bytes, since importing pandas would take longer than the work.

    Args:
        part_paths: CSV files with equal header rows.
        output_path: The file to write.

    Raises:
        ValueError: If the header rows differ.
    """
    headers, bodies = zip(*(Path(path).read_bytes().split(b"\n", 1) for path in part_paths), strict=True)
    if len(set(headers)) > 1:
        raise ValueError(f"The parts of {output_path} differ in their columns: {set(headers)}")
    with write_atomically(output_path) as partial_path:
        partial_path.write_bytes(b"".join([headers[0], b"\n", *bodies]))


def write_text_once(text: str, path: Path, valid_texts: Collection[str] | None = None) -> str:
    """Writes a file unless it exists.

    Args:
        text: The content to write.
        path: Path of the file.
        valid_texts: All possible contents, without surrounding whitespace. A file with any other content
            is damaged, and is replaced. With None, an existing file is never replaced.

    Returns:
        The content that the file has afterwards.
    """
    if not path.exists() or (valid_texts and path.read_text("utf-8", "replace").strip() not in valid_texts):
        write_text(text, path)
    return path.read_text("utf-8")


def write_text(text: str, path: StrPath) -> None:
    """Writes a UTF-8 file atomically.

    Args:
        text: The content to write.
        path: Path of the file.
    """
    with write_atomically(path) as partial_path:
        partial_path.write_text(text, encoding="utf-8")
