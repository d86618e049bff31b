"""Loads the images of one split onto the training device, in their stored data type."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from viewsmith.augment.views import Frames, compute_chunk_size, convert_to_unit_range, normalize_images
from viewsmith.core.seeds import derive_seed
from viewsmith.core.trial import Subset, Trial
from viewsmith.data.images import UNLABELED
from viewsmith.data.prepared import PreparedData, StoredImages

# Every CPU worker holds its own copy of resident images, whereas streaming workers share the page cache.
MAX_RESIDENT_BYTES_ON_CPU = 2**28
# The fraction of a GPU's free memory that one array of images may occupy.
MAX_RESIDENT_GPU_FRACTION = 0.25
UPLOAD_BLOCK_BYTES = 2**26


class _ImageStore:
    """Keeps images on the device if they fit, and otherwise streams them from disk with the same results.

    Args:
        stored_images: The images on disk.
        annotations: A row per image, such as its label, on the device that receives the images.
    """

    def __init__(self, stored_images: StoredImages, annotations: Tensor) -> None:
        self._stored_images, self._annotations = stored_images, annotations
        device = annotations.device
        self._resident_images = None
        if stored_images.nbytes <= _get_resident_byte_limit(device):
            memory_map = stored_images.open_memory_map()
            dtype = getattr(torch, stored_images.dtype.name)
            self._resident_images = torch.empty(stored_images.shape, dtype=dtype, device=device)
            # The copy is blockwise, because a GPU may have more memory than the job has on the host.
            block_size = max(1, UPLOAD_BLOCK_BYTES // memory_map[:1].nbytes)
            for start in range(0, len(memory_map), block_size):
                block = slice(start, start + block_size)
                self._resident_images[block] = torch.from_numpy(np.array(memory_map[block]))

    def load_rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Returns images and their annotations on the device, given their row indices on the CPU."""
        device = self._annotations.device
        device_rows = _copy_to_device(rows, device)
        if self._resident_images is None:
            images = _copy_to_device(torch.from_numpy(self._stored_images.read_images(rows.tolist())), device)
        else:
            images = self._resident_images.index_select(0, device_rows)
        return images, self._annotations.index_select(0, device_rows)


class SplitLoader:
    """A data loader for one split, or for a selection of its images. Indices count within the selection.

    Args:
        data: The prepared dataset.
        split: The name of the split.
        device: The device that receives the images.

    Attributes:
        image_size: The edge length of the square images, in pixels.
        chunk_size: The number of images that are augmented or passed through a network at once.
        labels: The class index of every selected image, on the device.
    """

    def __init__(self, data: PreparedData, split: str, device: torch.device) -> None:
        self._cpu_labels = torch.from_numpy(data.read_labels(split))
        self.labels = self._cpu_labels.to(device)
        self._images = _ImageStore(data.locate_images(split), self.labels)
        self._frames = None
        if split == "train" and data.frame_shapes is not None:
            frame_shapes = torch.from_numpy(data.frame_shapes).float().to(device)
            self._frames = _ImageStore(data.locate_images(split, "frames"), frame_shapes)
        self._groups = data.read_groups(split)
        self._normalization = data.normalization
        self._selected_rows = torch.arange(len(self.labels))
        self.image_size = data.image_size
        self.chunk_size = compute_chunk_size(data.image_size, device)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def groups(self) -> Tensor:
        """The group index of every selected image, on the CPU. Without groups, every image has its own."""
        rows = self._selected_rows
        return rows if self._groups is None else torch.from_numpy(self._groups)[rows]

    def select_labeled(self) -> Self:
        """Returns a loader for the images that have a label."""
        return self._select_rows(self._selected_rows[self._cpu_labels[self._selected_rows] != UNLABELED])

    def select_subset(self, subset: Subset, seed: int) -> Self:
        """Returns a loader for a random subset of the images.

        Args:
            subset: The classes, and the number of images per class.
            seed: The trial's seed.
        """
        if subset == Subset():
            return self
        generator = torch.Generator().manual_seed(derive_seed(seed, "subset"))
        shuffled_rows = self._selected_rows[torch.randperm(len(self), generator=generator)]
        labels = self._cpu_labels[shuffled_rows]
        classes = subset.classes or range(int(labels.max()) + 1)
        return self._select_rows(
            torch.cat([shuffled_rows[labels == label][: subset.per_class] for label in classes])
        )

    def load_batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Loads N×C×H×W images and their labels.

        Args:
            indices: The images' indices, on the CPU.
        """
        images, labels = self._images.load_rows(self._selected_rows[indices])
        return images.permute(0, 3, 1, 2).contiguous(), labels

    def load_frames(self, indices: Tensor) -> Frames | Tensor:
        """Loads what crops are taken from: the images' frames, or the images if no frames are stored.

        Args:
            indices: The images' indices, on the CPU.
        """
        if not self._frames:
            return self.load_batch(indices)[0]
        return Frames(*self._frames.load_rows(self._selected_rows[indices]))

    def prepare_network_input(self, images: Tensor, trial: Trial) -> Tensor:
        """Converts images to normalized floats, without augmentation.

        Args:
            images: N×C×H×W images in their stored data type.
            trial: The trial whose policy gives the normalization. Without pretraining, the dataset's applies.
        """
        normalization = trial.pretraining.policy.normalization if trial.pretraining else self._normalization
        return normalize_images(convert_to_unit_range(images), normalization)

    def count_chunk_steps(self, batch_size: int) -> int:
        """Returns the number of batches that are augmented together as one chunk.

        Args:
            batch_size: The number of images per batch.
        """
        return max(1, self.chunk_size // batch_size)

    def iterate_shuffled_chunks(
        self, batch_size: int, step_count: int, seed: int, first_chunk_index: int = 0
    ) -> Iterator[Tensor]:
        """Yields the image indices of a whole training, one chunk of batches at a time.

        A batch may span two epochs, so no image is dropped and no batch is too small for batch norm.

        Args:
            batch_size: The number of images per batch.
            step_count: The total number of batches.
            seed: The seed of the order.
            first_chunk_index: The number of chunks to skip when a training resumes.
        """
        generator = torch.Generator().manual_seed(seed)
        steps_per_chunk = self.count_chunk_steps(batch_size)
        pending_indices = torch.empty(0, dtype=torch.long)
        for chunk_index, step in enumerate(range(0, step_count, steps_per_chunk)):
            sample_count = min(steps_per_chunk, step_count - step) * batch_size
            while len(pending_indices) < sample_count:
                pending_indices = torch.cat([pending_indices, torch.randperm(len(self), generator=generator)])
            if chunk_index >= first_chunk_index:
                yield pending_indices[:sample_count]
            pending_indices = pending_indices[sample_count:]

    def _select_rows(self, rows: Tensor) -> Self:
        loader = copy.copy(self)
        loader._selected_rows = rows
        loader.labels = _copy_to_device(self._cpu_labels[rows], self.labels.device)
        return loader


def _copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    # A copy from pinned memory does not wait for the steps that are queued before it.
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def _get_resident_byte_limit(device: torch.device) -> float:
    if device.type == "cpu":
        return MAX_RESIDENT_BYTES_ON_CPU
    return MAX_RESIDENT_GPU_FRACTION * torch.cuda.mem_get_info(device)[0]
