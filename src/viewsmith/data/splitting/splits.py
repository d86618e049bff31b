"""Completes a source's splits, so that no image has a duplicate or a member of its group in another split."""

import os
from dataclasses import replace

import numpy as np

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.errors import UserError, join_truncated, quote_name
from viewsmith.core.files import StrPath
from viewsmith.core.storage import Array
from viewsmith.data.images import SPLITS, UNLABELED, ImageSet, compute_content_digest
from viewsmith.data.splitting.assignments import UNASSIGNED, SplitAssignments
from viewsmith.data.splitting.holdout import compute_priorities, select_held_out_groups
from viewsmith.data.splitting.image_table import EXCLUDED, TEST, TRAIN, VALIDATION, ImageTable
from viewsmith.data.splitting.subset import select_stratified_subset

# A group keeps its earlier split only if more than this fraction of its images had that split. Otherwise the
# test split would absorb most of the groups that are defined after the first preparation.
MIN_SPLIT_AGREEMENT = 0.9


def complete_splits(
    source: ImageSet,
    dataset: DatasetConfig,
    assignments: SplitAssignments | None = None,
    scratch_directory: StrPath | None = None,
    thread_count: int = 1,
) -> ImageSet:
    """Creates the splits that `source` lacks, and excludes the images that would leak between splits.

    Args:
        source: The images. All its splits must share one array.
        dataset: The split settings.
        assignments: The splits that images had earlier, or None. The new assignments are added to it.
        scratch_directory: The directory for temporary files, or None for the system's.
        thread_count: The number of threads that search for near-duplicates.

    Returns:
        All three splits, each sorted by class and file name.

    Raises:
        UserError: If a class or a split has too few images or groups.
    """
    table = ImageTable(source, dataset.near_duplicates == "group", scratch_directory, thread_count)
    assignments = assignments or SplitAssignments()

    def split_images(reuse_assignments: bool) -> ImageSet:
        split_ids = table.source_split_ids.copy()
        overlap_notes = _exclude_overlaps(table, split_ids)
        _fill_held_out_splits(table, split_ids, dataset, assignments, reuse_assignments)
        overlap_notes += _exclude_overlaps(table, split_ids)
        notes = [*source.notes, *_describe_duplicates(table, split_ids), *overlap_notes]
        _validate_split_sizes(table, split_ids, dataset.name, notes)
        return _build_image_set(table, split_ids, dataset, notes)

    try:
        return split_images(reuse_assignments=True)
    except UserError:  # The earlier assignments may be incompatible with new groups or labels.
        return split_images(reuse_assignments=False)


def _exclude_overlaps(table: ImageTable, split_ids: Array) -> list[str]:
    """Excludes, in place, each image with a duplicate or a group member in a later split. Returns notes."""
    notes = []
    for ids, relation, setting in (
        (table.duplicate_ids, "duplicate", "near_duplicates"),
        (table.images.groups, "share a group with", "subdirectories"),
    ):
        if ids is None:
            continue
        # Per image, the index of the related image that is in the latest split.
        order = np.argsort(split_ids, kind="stable")
        last_positions = np.zeros(ids.max() + 1, int)
        np.maximum.at(last_positions, ids[order], np.arange(len(order)))
        related_indices = order[last_positions[ids]]
        is_excluded = (split_ids != EXCLUDED) & (split_ids < split_ids[related_indices])
        if len(indices := np.flatnonzero(is_excluded & table.is_scored)):
            pairs = (
                f"{table.get_file_name(index)} and {table.get_file_name(related_indices[index])}"
                for index in indices
            )
            notes.append(
                f"Images that {relation} a held-out image are excluded from training and selection "
                f"({len(indices):,}): {join_truncated(pairs, '; ', 5)}. If they are unrelated, set "
                f"`{setting}: ignore` for the dataset."
            )
        split_ids[is_excluded] = EXCLUDED
    return notes


def _fill_held_out_splits(
    table: ImageTable,
    split_ids: Array,
    dataset: DatasetConfig,
    assignments: SplitAssignments,
    reuse_assignments: bool,
) -> None:
    """Moves training groups, in place, to a missing test split and to an incomplete validation split."""
    labels, group_ids, is_scored = table.images.labels, table.group_ids, table.is_scored
    fractions = {}
    if TEST not in split_ids:
        fractions[TEST] = dataset.test_share
    validation_labels = labels[split_ids == VALIDATION]
    if len(validation_labels) < 2 or not np.isin(labels[is_scored], validation_labels).all():
        fractions[VALIDATION] = dataset.validation_share
    if not fractions:
        return

    settings = f"seed {dataset.split_seed}"
    settings += "".join(f" {SPLITS[split_id]} {fraction}" for split_id, fraction in fractions.items())
    indices = np.flatnonzero((split_ids == TRAIN) & is_scored)
    digests, file_names = table.digests[indices], map(os.fsencode, map(table.get_file_name, indices))
    name_digests = np.fromiter(map(compute_content_digest, file_names), np.uint64)
    earlier_split_ids = np.full(group_ids.max() + 1, UNASSIGNED)
    if reuse_assignments:
        votes = assignments.look_up_splits(settings, digests, name_digests)
        earlier_split_ids = _find_majority_splits(group_ids[indices], votes, len(earlier_split_ids))

    for split_id, fraction in fractions.items():
        is_candidate = is_scored & np.isin(split_ids, (TRAIN, split_id))
        distinct_labels, distinct_group_ids, _ = np.unique(
            np.stack([labels, group_ids, table.duplicate_ids])[:, is_candidate], axis=1
        )
        is_held_out = earlier_split_ids == split_id
        is_held_out[group_ids[split_ids == split_id]] = True
        priorities = compute_priorities(table.group_keys, dataset.split_seed, SPLITS[split_id])
        is_held_out = select_held_out_groups(
            distinct_labels,
            distinct_group_ids,
            priorities,
            is_held_out,
            is_pinned=earlier_split_ids != UNASSIGNED,
            fraction=fraction,
            reserved_group_count=2 if split_id == TEST else 1,
            is_exact=not dataset.source,  # A built-in dataset is never edited, so it needs no tolerance.
        )
        is_moved = (split_ids == TRAIN) & is_held_out[group_ids]
        split_ids[is_moved] = np.where(is_scored[is_moved], split_id, EXCLUDED)
    assignments.record_splits(settings, digests, name_digests, split_ids[indices])


def _find_majority_splits(group_ids: Array, split_ids: Array, group_count: int) -> Array:
    """Returns, per group, the split that its images agree on, or `UNASSIGNED`."""
    votes, is_assigned = np.zeros((group_count, len(SPLITS)), int), split_ids != UNASSIGNED
    np.add.at(votes, (group_ids[is_assigned], split_ids[is_assigned]), 1)
    has_majority = votes.max(axis=1) > MIN_SPLIT_AGREEMENT * votes.sum(axis=1)
    return np.where(has_majority, votes.argmax(axis=1), UNASSIGNED)


def _describe_duplicates(table: ImageTable, split_ids: Array) -> list[str]:
    """Returns notes on the duplicates among the scored images, and on duplicates with different labels."""
    notes = []
    indices = np.flatnonzero((split_ids != EXCLUDED) & table.is_scored)
    sizes = np.bincount(table.duplicate_ids[indices], minlength=1)
    if sizes.max() > 1:
        largest_group = indices[table.duplicate_ids[indices] == sizes.argmax()]
        examples = join_truncated(map(table.get_file_name, largest_group), ", ", 3)
        notes.append(
            f"Duplicates and near-duplicates: {sizes[sizes > 1].sum():,} images in {(sizes > 1).sum():,} "
            "groups, each of which stays in one split and counts once in the verdict. The largest has "
            f"{len(largest_group):,}: {examples}. If they are unrelated, set `near_duplicates: ignore` for "
            "the dataset."
        )
    digests, labels = table.digests[indices], table.images.labels[indices].astype(np.uint64)
    if mismatch_count := np.unique(np.stack([digests, labels]), axis=1).shape[1] - len(np.unique(digests)):
        notes.append(f"Images that are identical to another but have a different label: {mismatch_count:,}.")
    return notes


def _validate_split_sizes(table: ImageTable, split_ids: Array, dataset_name: str, notes: list[str]) -> None:
    """Rejects a split that lacks a class or is too small. The error includes `notes`, which may say why."""
    classes = table.source.classes
    unit = "distinct images" if table.images.groups is None else "groups"
    details = "".join(f"\n{note}" for note in notes)
    missing_labels = {
        int(label)
        for split_id in (TRAIN, VALIDATION, TEST)
        for label in np.setdiff1d(range(len(classes)), table.images.labels[split_ids == split_id])
    }
    if missing_labels:
        class_names = join_truncated(
            (quote_name(classes[label]) for label in sorted(missing_labels)), ", ", 100
        )
        raise UserError(
            f"These classes of {dataset_name} have too few {unit} to give each of train, validation and test "
            f"at least one: {class_names}. Add images to them, or remove them.{details}"
        )
    for split_id, split_name in enumerate(SPLITS):
        group_ids = table.group_ids[split_ids == split_id]
        if len(np.unique(group_ids) if split_id == TEST else group_ids) < 2:
            raise UserError(
                f"{dataset_name} has too few {unit}: its {split_name} split needs at least two.{details}"
            )


def _build_image_set(
    table: ImageTable, split_ids: Array, dataset: DatasetConfig, notes: list[str]
) -> ImageSet:
    is_included = split_ids != EXCLUDED
    has_groups = np.bincount(table.group_ids, is_included & table.is_scored).max() > 1
    images = replace(table.images, groups=table.group_ids if has_groups else None)
    splits = {name: images.select_rows(split_ids == split_id) for split_id, name in enumerate(SPLITS)}
    if dataset.max_train_images:
        splits["train"] = select_stratified_subset(splits["train"], dataset.max_train_images, dataset)
    if excluded_count := int((~is_included & ~table.is_scored).sum()):
        notes.append(f"Unlabeled images that overlap a held-out split are excluded: {excluded_count:,}.")
    if table.source.classes and (unlabeled_count := int((splits["train"].labels == UNLABELED).sum())):
        notes.append(f"Images without a label are used only for pretraining: {unlabeled_count:,}.")
    return replace(
        table.source,
        splits={
            name: split.select_rows(np.lexsort((split.get_source_rows(), split.labels)))
            for name, split in splits.items()
        },
        notes=notes,
        group_names=_name_groups(table, is_included),
    )


def _name_groups(table: ImageTable, is_included: Array) -> list[str]:
    """Returns a group name per source row: that of the first named member, or else the first file name."""
    name_by_group: dict[int, str] = {}
    for group_id, name in zip(table.group_ids.tolist(), table.group_names, strict=True):
        if name:
            name_by_group.setdefault(group_id, name)
    group_sizes = np.bincount(table.group_ids, is_included)
    for index in np.flatnonzero(is_included & (group_sizes[table.group_ids] > 1)).tolist():
        name_by_group.setdefault(int(table.group_ids[index]), table.get_file_name(index))
    if not name_by_group:
        return []
    names = np.full(table.images.source.shape[0], "", object)
    names[table.images.get_source_rows()] = [
        name_by_group.get(group_id, "") for group_id in table.group_ids.tolist()
    ]
    return names.tolist()
