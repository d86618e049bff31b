"""Infers groups from subdirectories, as in `<class>/<patient>/*.png`."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace
from statistics import median_high

from viewsmith.core.errors import join_truncated, quote_name
from viewsmith.data.discovery.listing import UNLABELED_NAMES, ImageEntry, normalize_unicode

# The median class needs one group for each split.
MIN_GROUPS_PER_CLASS = 3
MIN_GROUP_COUNT = 5
# Directories with such names are the shards of a download, unless there are unusually many of them.
SHARD_NAME_PATTERN = re.compile(
    r"(.*part|images?|imgs?|shard|fold|batch|chunk|data|set|archive|train)[\W_]*\d+", re.IGNORECASE
)
MIN_GROUP_COUNT_WITH_SHARD_NAMES = 20


def group_by_subdirectory(
    entries: list[ImageEntry], split_directories: Container[str], notes: list[str]
) -> list[ImageEntry]:
    """Groups images by the highest directory level that has enough distinct names.

    The levels are those below the class directory or, if there are none, those above it. Directories with the
    same name form one group even under different classes, because a patient may have images of several.

    Args:
        entries: The images, without groups.
        split_directories: The names of the top-level directories that are splits.
        notes: Receives a note if the images are grouped.

    Returns:
        The entries with their groups, or unchanged if no level has enough directories.
    """
    class_names = {entry.label for entry in entries}
    levels_by_key: dict[tuple[str, str], list[str]] = {}
    for directory, label in set(map(_get_directory_and_label, entries)):
        levels = normalize_unicode(directory).split("/") if directory else []
        levels = levels[1:] if levels and levels[0] in split_directories else levels
        if label in levels:
            levels = levels[levels.index(label) + 1 :] or levels[: levels.index(label)]
        elif levels and (levels[0] in class_names or levels[0].casefold() in UNLABELED_NAMES):
            levels = levels[1:]
        levels_by_key[directory, label] = levels
    for depth in range(max(map(len, levels_by_key.values()), default=0)):
        group_by_key = {key: levels[: depth + 1][-1] for key, levels in levels_by_key.items() if levels}
        groups_by_class = defaultdict(set)
        for (_, label), group in group_by_key.items():
            if label:
                groups_by_class[label].add(group)
        group_names = sorted(set().union(*groups_by_class.values()))
        has_shard_names = all(map(SHARD_NAME_PATTERN.fullmatch, group_names))
        if (
            len(group_names) >= (MIN_GROUP_COUNT_WITH_SHARD_NAMES if has_shard_names else MIN_GROUP_COUNT)
            and median_high(map(len, groups_by_class.values())) >= MIN_GROUPS_PER_CLASS
        ):
            examples = join_truncated(map(quote_name, group_names), ", ", 3)
            notes.append(
                f"Each of {len(group_names):,} subdirectories ({examples}) is a group and stays in one "
                "split. If its images are unrelated, set `subdirectories: ignore` for the dataset."
            )
            return [
                replace(entry, group=group_by_key.get(_get_directory_and_label(entry), ""))
                for entry in entries
            ]
    return entries


def _get_directory_and_label(entry: ImageEntry) -> tuple[str, str]:
    return entry.name.rpartition("/")[0], entry.label
