"""Opens an .npz or HDF5 file lazily, and identifies its arrays of images, labels, groups and splits."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy_format

from viewsmith.core.errors import UserError, join_truncated
from viewsmith.core.storage import Array
from viewsmith.data.discovery.listing import SPLIT_ALIASES, UNLABELED_NAMES

LazyArray = Any
"""An array on disk that has `shape` and `dtype`, and is read by slices of its first axis."""

ROLE_ALIASES = {
    **dict.fromkeys(("images", "image", "imgs", "x", "data"), "images"),
    **dict.fromkeys(("labels", "label", "y", "targets", "target"), "labels"),
    **dict.fromkeys(("groups", "group", "patients", "patient", "subjects", "subject"), "groups"),
    **dict.fromkeys(("splits", "split"), "splits"),
}
PARTITIONS = ("train", "unlabeled", "validation", "test")
PARTITION_ALIASES = SPLIT_ALIASES | dict.fromkeys(UNLABELED_NAMES, "unlabeled") | {"": "train"}


@contextmanager
def open_array_file(path: Path) -> Iterator[Mapping[str, LazyArray]]:
    """Opens an .npz or HDF5 file without loading its arrays.

    Args:
        path: Path of the file. The format is detected from the content.

    Yields:
        The arrays by key.

    Raises:
        UserError: If the file has another format or is damaged, or the `with` block raises ValueError.
    """
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as file:
                keys: list[str] = []
                file.visit(keys.append)
                yield {key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                yield {name.removesuffix(".npy"): _NpzArray(archive, name) for name in names}
        else:
            raise UserError(f"{path} is neither a directory of images nor a complete .npz or HDF5 file.")
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}.") from None


def find_partition_keys(arrays: Mapping[str, LazyArray], path: Path) -> dict[str, dict[str, str]]:
    """Identifies arrays by their keys. `train_images`, `x_train` and `train/images` are equivalent.

    Args:
        arrays: The file's arrays by key.
        path: Path of the file, for error messages.

    Returns:
        The keys by partition, in the order of `PARTITIONS`, and then by role, such as `labels`.

    Raises:
        UserError: If two keys are equivalent, `train` is missing, or a partition has no images.
    """
    keys_by_partition: dict[str, dict[str, str]] = {}
    for key in arrays:
        words = re.split(r"[/_ -]", re.sub(r"(group|patient|subject)_?ids?", r"\1", key.casefold()))
        roles = [ROLE_ALIASES[word] for word in words if word in ROLE_ALIASES]
        partition = PARTITION_ALIASES.get("".join(word for word in words if word not in ROLE_ALIASES))
        if len(roles) != 1 or partition is None:
            continue
        if (first_key := keys_by_partition.setdefault(partition, {}).setdefault(roles[0], key)) != key:
            raise UserError(f'{path} has both "{first_key}" and "{key}". Keep one.')
    if "train" not in keys_by_partition or not all("images" in keys for keys in keys_by_partition.values()):
        raise UserError(
            f"{path} contains {join_truncated(arrays, ', ') or 'no arrays'}. Expected `images` and `labels`, "
            "or `train_images`, `train_labels`, `test_images` and so on."
        )
    return {
        partition: keys_by_partition[partition] for partition in PARTITIONS if partition in keys_by_partition
    }


class _NpzArray:
    """An array in an .npz file that can be sliced like an HDF5 dataset. NumPy would load all of it."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._file, self._name = archive.open(name), name
        major_version, _ = npy_format.read_magic(self._file)
        read_header = (
            npy_format.read_array_header_1_0 if major_version == 1 else npy_format.read_array_header_2_0
        )
        self.shape, self._is_fortran_order, self.dtype = read_header(self._file)
        self._data_offset = self._file.tell()
        self._fortran_array: Array | None = None

    def __getitem__(self, rows: slice) -> Array:
        if self.dtype.hasobject:
            raise ValueError(
                f"{self._name} contains pickled objects, which are never loaded. Save plain arrays"
            )
        if self._is_fortran_order:  # Rows are not contiguous, so the whole array is loaded once.
            if self._fortran_array is None:
                values = np.frombuffer(self._file.read(), self.dtype)
                self._fortran_array = values.reshape(self.shape, order="F")
            return self._fortran_array[rows]
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._data_offset + start * row_bytes)
        content = self._file.read((stop - start) * row_bytes)
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])
