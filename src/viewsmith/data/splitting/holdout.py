"""Selects a held-out split's groups per class by their hashes, so that an edit moves few other images."""

import numpy as np
from scipy.sparse import coo_array

from viewsmith.core.seeds import SEED_BITS, derive_seed
from viewsmith.core.storage import Array
from viewsmith.data.splitting.grouping import renumber_ids

# A class's held-out count may differ from its quota by QUOTA_TOLERANCE times the part above MAX_EXACT_QUOTA.
# Within that range only a group's own hash decides, so an edit of another image cannot move the group.
QUOTA_TOLERANCE = 0.2
MAX_EXACT_QUOTA = 25


def compute_priorities(keys: Array, split_seed: int, purpose: str) -> Array:
    """Hashes each key to a number from 0 to 1.

    Args:
        keys: An integer per image or group that does not depend on the rest of the dataset.
        split_seed: The dataset's `split_seed`.
        purpose: The name of the selection. Different purposes give independent priorities.
    """
    seeds = (derive_seed(split_seed, f"{purpose} {key}") for key in keys.tolist())
    return np.fromiter(seeds, float, len(keys)) / 2**SEED_BITS


def select_held_out_groups(
    labels: Array,
    group_ids: Array,
    priorities: Array,
    is_held_out: Array,
    is_pinned: Array,
    fraction: float,
    reserved_group_count: int,
    is_exact: bool,
) -> Array:
    """Holds out whole groups until each class meets its quota.

    Args:
        labels: The class of each distinct image.
        group_ids: The group of each distinct image, numbered from 0.
        priorities: Per group, a hash from 0 to 1. The lowest are held out first.
        is_held_out: Per group, whether it already belongs to the split.
        is_pinned: Per group, whether an earlier preparation assigned its split. It is held out last.
        fraction: The quota, as a fraction of each class's distinct images.
        reserved_group_count: The number of groups per class that must remain for the other splits: 2 when the
            test split is selected, and 1 for the validation split.
        is_exact: Whether to ignore `QUOTA_TOLERANCE`.

    Returns:
        Per group, whether it is held out.
    """
    if not len(labels):
        return is_held_out
    is_held_out, class_ids = is_held_out.copy(), renumber_ids(labels)
    # The number of distinct images per group and class, with fast access by row and by column.
    shape = len(priorities), class_ids.max() + 1
    counts_by_group = coo_array((np.ones(len(labels), int), (group_ids, class_ids)), shape=shape).tocsr()
    counts_by_class = counts_by_group.tocsc()
    group_sizes, class_sizes = counts_by_group.sum(axis=1), counts_by_group.sum(axis=0)
    held_out_counts = is_held_out @ counts_by_group
    remaining_group_counts = (~is_held_out).astype(int) @ counts_by_group.sign()
    # A group that alone exceeds the split's quota is a fallback, and the smallest such group comes first.
    size_penalties = np.where(group_sizes > fraction * len(labels), group_sizes, 0)

    def try_hold_out_group(group: int) -> bool:
        """Holds out a group unless one of its classes would have too few others. Returns whether it did."""
        entries = slice(*counts_by_group.indptr[group : group + 2])
        classes = counts_by_group.indices[entries]
        if (
            is_held_out[group]
            or not len(classes)
            or remaining_group_counts[classes].min() <= reserved_group_count
        ):
            return False
        is_held_out[group] = True
        remaining_group_counts[classes] -= 1
        held_out_counts[classes] += counts_by_group.data[entries]
        return True

    def hold_out_one_group(groups: Array) -> None:
        for group in groups.tolist():
            if try_hold_out_group(group):
                return

    def argsort_groups(groups: Array) -> Array:
        return np.lexsort((priorities[groups], size_penalties[groups], is_pinned[groups]))

    # Groups may mix classes, so the rarest classes select first.
    for class_id in np.argsort(class_sizes, kind="stable"):
        entries = slice(*counts_by_class.indptr[class_id : class_id + 2])
        order = argsort_groups(counts_by_class.indices[entries])
        groups, counts = counts_by_class.indices[entries][order], counts_by_class.data[entries][order]
        is_eligible = ~is_held_out[groups] & ~is_pinned[groups] & (size_penalties[groups] == 0)
        quota = fraction * class_sizes[class_id]
        tolerance = 0 if is_exact else QUOTA_TOLERANCE * max(0, quota - MAX_EXACT_QUOTA)
        count_by_hash = (
            held_out_counts[class_id] + counts[is_eligible & (priorities[groups] < fraction)].sum()
        )
        target_count = np.clip(count_by_hash, quota - tolerance, quota + tolerance)
        for group, count in zip(groups[is_eligible].tolist(), counts[is_eligible].tolist(), strict=True):
            if held_out_counts[class_id] + 0.5 > target_count:
                break
            if held_out_counts[class_id] + count / 2 <= target_count:
                try_hold_out_group(group)
        if not held_out_counts[class_id]:
            hold_out_one_group(groups)
    # The verdict's confidence interval needs two test groups, and a validation score needs two images.
    if (is_held_out.sum() if reserved_group_count > 1 else held_out_counts.sum()) == 1:
        hold_out_one_group(argsort_groups(np.arange(len(priorities))))
    return is_held_out
