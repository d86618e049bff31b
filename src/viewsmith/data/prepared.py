"""Writes and reads the prepared file: three splits in HDF5, each with its own fingerprint."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from viewsmith.core.files import StrPath
from viewsmith.core.policy import Normalization
from viewsmith.core.storage import Array, create_hdf5, open_hdf5
from viewsmith.data.conflicts import Conflict, check_conflicts
from viewsmith.data.frames import write_frames
from viewsmith.data.images import SPLITS, UNLABELED, ImageSet, Originals, Split, resize_all_to_square
from viewsmith.data.normalization import measure_normalization, rescale_values


def write_prepared_data(
    image_set: ImageSet, path: StrPath, image_size: int | None = None, real_size: int = 0
) -> None:
    """Writes a prepared file atomically.

    Args:
        image_set: All three splits. The normalization and the conflicts are computed if it lacks them.
        path: Path of the HDF5 file.
        image_size: The edge length to which the images are resized, or None to keep their size.
        real_size: For a reduced copy, the `image_size` of the full dataset. Otherwise 0.
    """
    train = image_set.splits["train"]
    normalization = image_set.normalization or measure_normalization(train)
    # An image set that has a normalization is already rescaled.
    low, high = (None, None) if image_set.normalization else (normalization.low, normalization.high)
    rescale = partial(rescale_values, low=low, high=high)
    with create_hdf5(path) as file:
        if real_size:
            file.attrs["real_size"] = real_size
        file["classes"], file["notes"] = _encode_texts(image_set.classes), _encode_texts(image_set.notes)
        file.attrs["normalization"] = normalization.model_dump_json(exclude_none=True)
        for split_name, split in image_set.splits.items():
            split_group = file.create_group(split_name)
            _write_split(
                split_group, split, image_size or split.source.shape[1], rescale, split_name == "train"
            )
            for key, names in (("file_names", image_set.file_names), ("group_names", image_set.group_names)):
                if names:
                    split_group[key] = _encode_texts(names[row] for row in split.get_source_rows().tolist())
        conflicts = image_set.conflicts
        if conflicts is None:
            conflicts = check_conflicts(Split(file["train/images"], train.labels, groups=train.groups))
        file.attrs["conflicts"] = json.dumps(conflicts)


def _write_split(
    split_group: h5py.Group,
    split: Split,
    image_size: int,
    rescale: Callable[[Array], Array],
    include_frames: bool,
) -> None:
    """Writes a split's images, frames, labels and groups, and the fingerprint of all four."""
    shape = len(split), image_size, image_size, split.source.shape[3]
    stored_images = split_group.create_dataset("images", shape, split.source.dtype)
    digest, start = hashlib.sha256(str(stored_images.shape).encode()), 0
    for block in split.iterate_blocks(image_size):
        squares = np.ascontiguousarray(resize_all_to_square(rescale(block), image_size))
        stored_images[start : start + len(block)] = squares
        digest.update(squares.data)
        start += len(block)
    if include_frames:
        digest.update(write_frames(split_group, split, image_size, rescale))
    split_group["labels"] = labels = split.labels.astype(np.int64)
    digest.update(labels.data)
    if split.groups is not None:
        _, first_rows, group_indices = np.unique(split.groups, return_index=True, return_inverse=True)
        # Groups are numbered in order of appearance, so that the other splits cannot change the fingerprint.
        split_group["groups"] = groups = first_rows.argsort().argsort()[group_indices]
        digest.update(groups.data)
    split_group.attrs["fingerprint"] = digest.hexdigest()


def _encode_texts(texts: Iterable[str]) -> Array:
    # File names may contain bytes that are not valid UTF-8.
    return np.array([text.encode(errors="replace").decode() for text in texts], h5py.string_dtype())


@dataclass(frozen=True)
class StoredImages:
    """A contiguous image array in a prepared file. Direct reads of single rows are much faster than h5py's.

    Attributes:
        path: Path of the prepared file.
        offset: The position of the array's first byte in the file.
        shape: The array's shape, with the images along the first axis.
        dtype: The array's data type.
    """

    path: StrPath
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        """The size of the array in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    def open_memory_map(self) -> Array:
        """Returns the whole array as a read-only memory map."""
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape)

    def read_images(self, indices: Sequence[int]) -> Array:
        """Reads selected images into a new array.

        Args:
            indices: The row index of each image.

        Raises:
            OSError: If the file is truncated.
        """
        images = np.empty((len(indices), *self.shape[1:]), self.dtype)
        with Path(self.path).open("rb", buffering=0) as file:
            for image, index in zip(images, indices, strict=True):
                file.seek(self.offset + index * image.nbytes)
                if file.readinto(image.data) != image.nbytes:
                    raise OSError(
                        f"{self.path} is truncated: "
                        f"expected {image.nbytes} bytes for the image at index {index}."
                    )
        return images


class PreparedData:
    """The metadata of a prepared file. Its images are read only on request.

    Attributes:
        classes: The class names in the order of their integer labels. Empty for an unlabeled dataset.
        notes: The warnings from the preparation.
        normalization: The statistics that normalize the images.
        conflicts: The result of the conflict check, by transformation.
        image_size: The edge length of the stored squares, in pixels.
        real_size: The `image_size` of the full dataset, which differs only in a reduced copy.
        channels: The number of channels.
        has_groups: Whether the images have group IDs.
        frame_shapes: N×2×2, the height and width of each training image's frame and of its original. None if
            the file has no frames, in which case views are cropped from the squares.
        sizes: The number of images, by split.
        class_sizes: The number of images per class, by split.
        fingerprints: The SHA-256 digest of the content, by split.
    """

    def __init__(self, path: StrPath) -> None:
        """Reads the metadata.

        Args:
            path: Path of the prepared file.

        Raises:
            UserError: If the file is damaged or has another format version.
        """
        self._path = path
        with open_hdf5(path) as file:
            self.classes: list[str] = list(file["classes"].asstr())
            self.notes: list[str] = list(file["notes"].asstr())
            self.normalization = Normalization.model_validate_json(file.attrs["normalization"])
            stored_conflicts = json.loads(file.attrs.get("conflicts", "{}"))
            self.conflicts = {name: Conflict(*fields) for name, fields in stored_conflicts.items()}
            self.image_size: int = file["train/images"].shape[1]
            self.real_size = int(file.attrs.get("real_size", self.image_size))
            self.channels: int = file["train/images"].shape[3]
            self.has_groups = "groups" in file["train"]
            self.frame_shapes: Array | None = (
                file["train/frame_shapes"][:] if "train/frames" in file else None
            )
            self.sizes: dict[str, int] = {split: len(file[split]["labels"]) for split in SPLITS}
            self.class_sizes = {split: _count_class_sizes(file[split]["labels"][:]) for split in SPLITS}
            self.fingerprints: dict[str, str] = {split: file[split].attrs["fingerprint"] for split in SPLITS}

    @property
    def has_canonical_orientation(self) -> bool:
        """Whether the conflict check could predict the rotation applied to an image."""
        return "rotation" in self.conflicts and self.conflicts["rotation"].verdict == "predictable"

    @property
    def scored_sizes(self) -> dict[str, int]:
        """The number of images that a probe reads, by split. With classes, only labeled images count."""
        return self.sizes | {"train": int(self.class_sizes["train"].sum())} if self.classes else self.sizes

    def read_split(self, split: str) -> Split:
        """Reads a split's squares, labels and groups into memory.

        Args:
            split: `train`, `validation` or `test`.
        """
        with open_hdf5(self._path) as file:
            return Split(file[split]["images"][:], file[split]["labels"][:], groups=self.read_groups(split))

    def map_split(self, split: str) -> Split:
        """Returns a split whose squares and frames are memory-mapped.

        Args:
            split: `train`, `validation` or `test`. Only `train` has frames.
        """
        originals = None
        if split == "train" and (shapes := self.frame_shapes) is not None:
            frames = self.locate_images(split, "frames").open_memory_map()

            def read_frame(row: int) -> Array:
                height, width = shapes[row, 0]
                return np.moveaxis(frames[row, :, :height, :width], 0, 2)

            originals = Originals(shapes[:, 1], read_frame)
        images = self.locate_images(split).open_memory_map()
        return Split(images, self.read_labels(split), groups=self.read_groups(split), originals=originals)

    def locate_images(self, split: str, key: str = "images") -> StoredImages:
        """Locates an image array in the file, for direct reads.

        Args:
            split: `train`, `validation` or `test`.
            key: `images` for the squares (N×H×W×C), or `frames` for the training frames (N×C×H×W).
        """
        with open_hdf5(self._path) as file:
            images = file[split][key]
            return StoredImages(self._path, images.id.get_offset(), images.shape, images.dtype)

    def read_names(self, split: str, key: str = "file_names") -> list[str]:
        """Reads one name per image. The names are empty strings if the file has none.

        Args:
            split: `train`, `validation` or `test`.
            key: `file_names` or `group_names`.
        """
        with open_hdf5(self._path) as file:
            return list(file[split][key].asstr()[:]) if key in file[split] else [""] * self.sizes[split]

    def read_labels(self, split: str) -> Array:
        """Reads each image's class index, which is `UNLABELED` for an image without a label.

        Args:
            split: `train`, `validation` or `test`.
        """
        with open_hdf5(self._path) as file:
            return file[split]["labels"][:]

    def read_groups(self, split: str) -> Array | None:
        """Reads each image's group ID, numbered from 0 within the split. Returns None without groups.

        Args:
            split: `train`, `validation` or `test`.
        """
        with open_hdf5(self._path) as file:
            return file[split]["groups"][:] if self.has_groups else None

    def compute_fingerprint(self, splits: Iterable[str]) -> str:
        """Combines the fingerprints of several splits into 32 hexadecimal digits.

        Args:
            splits: The names of the splits. Their order matters.
        """
        return hashlib.sha256("".join(self.fingerprints[split] for split in splits).encode()).hexdigest()[:32]


def _count_class_sizes(labels: Array) -> Array:
    return np.bincount(labels[labels != UNLABELED])
