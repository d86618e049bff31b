"""Lists and decodes the images of an .npz or HDF5 file in blocks, so the file may be larger than memory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError, join_truncated
from viewsmith.core.storage import Array
from viewsmith.data.blocks import iterate_image_slices
from viewsmith.data.discovery.listing import (
    ImageEntry,
    Listing,
    clear_missing_groups,
    normalize_unicode,
    parse_split,
    validate_classes,
    validate_groups,
    validate_image_count,
)
from viewsmith.data.readers.array_files import LazyArray, find_partition_keys, open_array_file
from viewsmith.data.readers.decoding import DecodedImage, decode_array, validate_image_shape

CLASS_NAME_KEYS = ("classes", "class_names")


def list_array_file(path: Path, dataset: DatasetConfig) -> Listing:
    """Lists the images of an array file without reading their pixels.

    Args:
        path: Path of the .npz or HDF5 file.
        dataset: The `labels` setting.

    Raises:
        UserError: If the file is damaged, or its keys, shapes, labels or groups are invalid.
    """
    entries: list[ImageEntry] = []
    with open_array_file(path) as arrays:
        class_names = next(
            (_decode_texts(arrays[key][:]) for key in CLASS_NAME_KEYS if key in arrays and arrays[key].shape),
            [],
        )
        used_keys = set(CLASS_NAME_KEYS)
        for partition, keys in find_partition_keys(arrays, path).items():
            images = arrays[keys["images"]]
            if len(images.shape) not in (3, 4) or images.dtype.kind not in "buif":
                raise ValueError(
                    f"{keys['images']} must be N×H×W or N×H×W×C numbers, but has the shape {images.shape}"
                )
            validate_image_count(len(entries) + images.shape[0], path)
            validate_image_shape(images.shape[1:])
            entries += _list_partition(arrays, partition, keys, dataset, path)
            used_keys.update(keys.values())
        unused_keys = [
            key for key in arrays if key not in used_keys and not _is_in_prepared_file(arrays[key])
        ]
    labels = {entry.label for entry in entries} - {""}
    notes = []
    if unused_keys:
        if not labels and not dataset.ignores_labels:
            raise UserError(
                f'{path} has no `labels`. Rename "{unused_keys[0]}" if it contains them, '
                "or set `labels: none`."
            )
        notes.append(f"These arrays of {path} are not used: {join_truncated(unused_keys, ', ')}.")
    entries = clear_missing_groups(entries, notes)
    validate_groups(entries, path)
    validate_classes(entries, path, lambda split: f"the {split} split of {path}")
    if not all(label.isdecimal() for label in labels):
        return Listing(entries, sorted(labels), notes)
    classes = sorted(labels, key=int)
    # The stored class names replace integer labels if they are distinct and cover every label.
    if classes and len(set(class_names)) == len(class_names) > int(classes[-1]):
        entries = [
            replace(entry, label=class_names[int(entry.label)]) if entry.label else entry for entry in entries
        ]
        classes = [class_names[int(label)] for label in classes]
    return Listing(entries, classes, notes)


def decode_array_file(path: Path, image_size: int) -> Iterator[DecodedImage]:
    """Yields the images of an array file, in the order of `list_array_file`.

    Args:
        path: Path of the .npz or HDF5 file.
        image_size: The edge length of the squares, in pixels.

    Raises:
        UserError: If the file is damaged.
    """
    with open_array_file(path) as arrays:
        image_arrays = [arrays[keys["images"]] for keys in find_partition_keys(arrays, path).values()]
        is_8_bit = all(map(_has_8_bit_values, image_arrays))
        for images in image_arrays:
            _, *shape = images.shape
            # Two equal axes are the height and width. Otherwise the shorter outer axis is the channels.
            is_channels_first = (
                len(shape) == 3 and shape[0] != shape[1] and (shape[1] == shape[2] or shape[0] < shape[2])
            )
            decoded_images = (
                decode_array(np.moveaxis(image, 0, 2) if is_channels_first else image, image_size)
                for block in _iterate_blocks(images)
                for image in (block.astype(np.uint8) if is_8_bit else block)
            )
            has_frames = _is_in_prepared_file(images) and "frames" in images.parent
            yield from _restore_frames(decoded_images, images.parent) if has_frames else decoded_images


def _list_partition(
    arrays: Mapping[str, LazyArray], partition: str, keys: dict[str, str], dataset: DatasetConfig, path: Path
) -> list[ImageEntry]:
    image_count = arrays[keys["images"]].shape[0]
    labels, groups, splits = (
        _read_column(arrays[keys[role]], keys[role], image_count)
        if role in keys and not (role == "labels" and dataset.ignores_labels)
        else [""] * image_count
        for role in ("labels", "groups", "splits")
    )
    if "groups" in keys and _is_in_prepared_file(arrays[keys["groups"]]):
        # A prepared file numbers each split's groups from 0, so equal IDs in two splits are different groups.
        groups = [f"{partition}/{group}" for group in groups]
    return [
        ImageEntry(f"{keys['images']}[{row}]", label, parse_split(split or partition, str(path)), group)
        for row, (label, group, split) in enumerate(zip(labels, groups, splits, strict=True))
    ]


def _is_in_prepared_file(array: LazyArray) -> bool:
    return isinstance(array, h5py.Dataset) and "fingerprint" in array.parent.attrs


def _read_column(array: LazyArray, key: str, image_count: int) -> list[str]:
    """Reads one string per image from texts, integers or one-hot rows. NaN and -1 become empty strings."""
    if array.shape[:1] != (image_count,) or len(array.shape) > 2:
        raise ValueError(
            f"{key} has the shape {array.shape}, but needs one entry for each of {image_count:,} images"
        )
    values = array[:]
    if values.ndim == 2 and values.shape[1] > 1:
        is_one_hot = ((values == 1).sum(axis=1) == 1) & ((values != 0).sum(axis=1) == 1)
        if not is_one_hot.all():
            raise ValueError(
                f"{key} has several labels for each image, and viewsmith scores one. Keep one column"
            )
        values = values.argmax(axis=1)
    if values.dtype.kind not in "buif":
        return _decode_texts(values)
    numbers = np.nan_to_num(values.ravel(), nan=-1)
    if (numbers.astype(np.int64) != numbers).any():
        raise ValueError(f"{key} contains fractions, but must contain integers or texts")
    return ["" if number == -1 else str(number) for number in numbers.astype(np.int64).tolist()]


def _decode_texts(values: Array) -> list[str]:
    return [
        normalize_unicode(value.decode() if isinstance(value, bytes) else str(value))
        for value in values.ravel().tolist()
    ]


def _restore_frames(images: Iterator[DecodedImage], split_group: h5py.Group) -> Iterator[DecodedImage]:
    """Attaches a prepared file's frames to its images. Without them, views would be cropped from squares."""
    padded_frames = (frame for block in _iterate_blocks(split_group["frames"]) for frame in block)
    shape_pairs = split_group["frame_shapes"][:].tolist()
    for image, padded_frame, ((height, width), original_shape) in zip(
        images, padded_frames, shape_pairs, strict=True
    ):
        frame = np.moveaxis(padded_frame[:, :height, :width], 0, 2)
        yield image._replace(frame=frame, original_shape=tuple(original_shape))


def _has_8_bit_values(images: LazyArray) -> bool:
    """Returns whether all values are integers from 0 to 255, in any data type, and not a binary mask."""
    if images.dtype in (np.uint8, bool):
        return images.dtype == np.uint8
    max_value = 0
    for block in _iterate_blocks(images):
        if not ((block >= 0) & (block <= 255) & (block == block.round())).all():
            return False
        max_value = max(max_value, block.max())
    return max_value > 1


def _iterate_blocks(images: LazyArray) -> Iterator[Array]:
    return (images[rows] for rows in iterate_image_slices(images.shape))
