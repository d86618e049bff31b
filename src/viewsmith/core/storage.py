"""Reads and writes the two formats of job outputs: CSV tables and HDF5 arrays."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from viewsmith.core.errors import UserError
from viewsmith.core.files import StrPath, write_atomically

# pandas is imported lazily, because training workers use only the HDF5 functions.
if TYPE_CHECKING:
    import pandas as pd

HDF5_FORMAT = 1
Array = NDArray[Any]


class DamagedFileError(UserError, OSError):
    """An HDF5 file is empty, truncated or corrupt. Unlike h5py's error, this one names the file."""


def write_table(table: "pd.DataFrame", path: StrPath) -> None:
    """Writes a CSV file atomically.

    Args:
        table: The table. Its index is not written.
        path: Path of the file.
    """
    with write_atomically(path) as partial_path:
        table.to_csv(partial_path, index=False)


def read_table(path: StrPath) -> "pd.DataFrame":
    """Reads a table in which only empty cells are missing values.

    Args:
        path: Path of a file that `write_table` wrote.
    """
    import pandas as pd

    # A data set may be named "2024" or "NA".
    return pd.read_csv(path, dtype={"dataset": str}, keep_default_na=False, na_values=[""])


def read_tables(paths: Iterable[StrPath]) -> "pd.DataFrame":
    """Reads several tables, and concatenates their rows.

    Args:
        paths: Paths of files that `write_table` wrote.
    """
    import pandas as pd

    return pd.concat(map(read_table, paths), ignore_index=True)


@contextmanager
def create_hdf5(path: StrPath) -> Iterator[h5py.File]:
    """Creates an HDF5 file, which appears at `path` only if the block succeeds.

    Args:
        path: Path of the file.
    """
    with write_atomically(path) as partial_path, _open_for_writing(partial_path) as file:
        yield file


def _open_for_writing(target: StrPath | io.BytesIO) -> h5py.File:
    # A file has one writer and never changes, so it needs no locks, which fail on network file systems.
    file = h5py.File(target, "w", locking=False)
    file.attrs["format"] = HDF5_FORMAT
    return file


@contextmanager
def open_hdf5(path: StrPath) -> Iterator[h5py.File]:
    """Opens an HDF5 file that viewsmith wrote, for reading.

    Args:
        path: Path of the file.

    Raises:
        DamagedFileError: If the file is truncated or corrupt.
        UserError: If the file's `format` attribute differs from HDF5_FORMAT.
    """
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        if error.errno:
            raise
        raise DamagedFileError(f"{path} is damaged: {error}. Run again, which rebuilds it.") from None
    with file:
        if (file_format := file.attrs.get("format")) != HDF5_FORMAT:
            raise UserError(
                f"{path} has format {file_format}, and this viewsmith reads {HDF5_FORMAT}. Upgrade it."
            )
        yield file


def write_arrays(arrays: Mapping[str, Any], path: StrPath) -> None:
    """Writes arrays to an HDF5 file atomically, and syncs it so that it survives a node failure.

    Args:
        arrays: The arrays by HDF5 dataset name.
        path: Path of the file.
    """
    # The file is assembled in memory, because the HDF5 library can crash the process on a full disk.
    with _open_for_writing(buffer := io.BytesIO()) as file:
        for name, array in arrays.items():
            file[name] = array
    with write_atomically(path) as partial_path, partial_path.open("wb") as stream:
        stream.write(buffer.getbuffer())
        stream.flush()
        os.fsync(stream.fileno())


def read_arrays(path: StrPath) -> dict[str, Array]:
    """Reads all arrays from an HDF5 file.

    Args:
        path: Path of the file.

    Returns:
        The arrays by HDF5 dataset name, which includes the names of enclosing groups.
    """
    with open_hdf5(path) as file:
        names: list[str] = []
        file.visit(names.append)
        return {name: np.asarray(file[name]) for name in names if isinstance(file[name], h5py.Dataset)}


def read_arrays_or_empty(path: StrPath) -> dict[str, Array]:
    """Reads all arrays from an HDF5 file that may be missing or truncated.

    Args:
        path: Path of the file.

    Returns:
        The arrays by HDF5 dataset name, or an empty dict if reading raises OSError.
    """
    try:
        return read_arrays(path)
    except OSError:
        return {}
