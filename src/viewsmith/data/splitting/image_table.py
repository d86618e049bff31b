"""Collects what splitting needs to know about each image, independently of its final split."""

import os
from dataclasses import replace
from functools import cached_property

import numpy as np

from viewsmith.core.files import StrPath
from viewsmith.core.storage import Array
from viewsmith.data.images import SPLITS, UNLABELED, ImageSet, compute_content_digest
from viewsmith.data.splitting.grouping import find_duplicates, merge_groups, renumber_ids

# A split ID is an index into SPLITS, or EXCLUDED for an image that is in no split.
EXCLUDED, TRAIN, VALIDATION, TEST = range(-1, 3)


class ImageTable:
    """Read-only columns with one entry per image, of all the source's splits together.

    Attributes:
        source: The dataset as it was read.
        images: All its images. Their `groups` are those that the source names.
        is_scored: Whether an image can be scored: it has a label, or the dataset has no classes.
        digests: The content digests.
        duplicate_ids: IDs from 0 that are equal for duplicates.
        group_ids: IDs from 0 that are equal for images that must stay in one split.
        group_names: The group names that the source gives, with an empty string for an ungrouped image.
        source_split_ids: The source's splits. Its only held-out split becomes the test split, and unlabeled
            held-out images are excluded.
    """

    def __init__(
        self,
        source: ImageSet,
        group_near_duplicates: bool,
        scratch_directory: StrPath | None,
        thread_count: int,
    ) -> None:
        """Finds the duplicates and the groups.

        Args:
            source: The dataset. All its splits must share one array.
            group_near_duplicates: Whether near-duplicates count as duplicates, besides identical images.
            scratch_directory: The directory for temporary files, or None for the system's.
            thread_count: The number of threads that search for near-duplicates.
        """
        splits = list(source.splits.values())
        self.source = source
        self._rows = np.concatenate([split.get_source_rows() for split in splits])
        self.images = replace(
            splits[0],
            labels=np.concatenate([split.labels for split in splits]).astype(np.int64),
            row_indices=self._rows,
            groups=None if splits[0].groups is None else np.concatenate([split.groups for split in splits]),
        )
        self.is_scored = (self.images.labels != UNLABELED) | (not source.classes)
        self.group_names = [
            source.group_names[row] if source.group_names else "" for row in self._rows.tolist()
        ]

        split_ids = np.repeat(list(map(SPLITS.index, source.splits)), list(map(len, splits)))
        split_ids[(split_ids != TRAIN) & ~self.is_scored] = EXCLUDED
        if TEST not in split_ids:
            split_ids[split_ids == VALIDATION] = TEST
        self.source_split_ids = split_ids

        self.digests = duplicate_ids = self.images.compute_digests()
        if group_near_duplicates:
            duplicate_ids = find_duplicates(self.images, self.digests, scratch_directory, thread_count)
        self.duplicate_ids = renumber_ids(duplicate_ids)

        def separate_by_split(ids: Array) -> Array:
            return (len(SPLITS) + 1) * ids + (split_ids - EXCLUDED)

        # Groups are formed within each of the source's splits. Overlaps between those are excluded later.
        named_group_ids = None if self.images.groups is None else separate_by_split(self.images.groups)
        self.group_ids = merge_groups(separate_by_split(self.duplicate_ids), named_group_ids)

    @cached_property
    def group_keys(self) -> Array:
        """Per group, a digest of its name or its content, which depends on no label and no other group."""
        image_keys = self.digests.copy()
        for index, name in enumerate(self.group_names):
            if name:
                image_keys[index] = compute_content_digest(os.fsencode(name))
        min_keys = np.full(self.group_ids.max() + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(min_keys, self.group_ids, image_keys)
        return min_keys

    def get_file_name(self, index: int | np.integer) -> str:
        """Returns an image's file name, or its row in the source if the images have no names.

        Args:
            index: The image's index in this table.
        """
        row = self._rows[index]
        return self.source.file_names[row] if self.source.file_names else f"image {row}"
