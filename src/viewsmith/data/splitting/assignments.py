"""Stores the split that each image was assigned, so that the image keeps it when the dataset is edited."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from viewsmith.core.storage import Array, write_table
from viewsmith.data.images import SPLITS

log = logging.getLogger(__name__)

UNASSIGNED = -1
KEY_COLUMNS = ["settings", "digest", "name_digest"]
COLUMNS = [*KEY_COLUMNS, "split"]


class SplitAssignments:
    """All earlier assignments, including those of deleted images and those under other split settings."""

    def __init__(self, path: Path | None = None) -> None:
        """Reads the stored assignments. A missing or damaged table counts as empty.

        Args:
            path: Path of the CSV table. With None, nothing is read or saved.
        """
        self._path = path
        self._table = pd.DataFrame(columns=COLUMNS, dtype=str)
        if path and path.exists():
            try:
                self._table = pd.read_csv(path, dtype=str, usecols=COLUMNS).dropna()
            except ValueError as error:
                log.warning(
                    "%s is damaged, so the images are assigned by their hashes alone: %s", path, error
                )

    def look_up_splits(self, settings: str, digests: Array, name_digests: Array) -> Array:
        """Finds images by content, which a move preserves, or else by file name, which an edit preserves.

        Args:
            settings: The split settings. Assignments made under other settings are ignored.
            digests: The digest of each image's content.
            name_digests: The digest of each image's file name.

        Returns:
            Each image's index into `SPLITS`, or `UNASSIGNED`.
        """
        rows = self._table[self._table["settings"] == settings]
        formatted_digests = _format_digests(digests)
        splits_by_content = formatted_digests.map(rows.groupby("digest")["split"].last())
        # If a name's earlier content still exists, the name now belongs to a different image.
        latest_rows = rows.drop_duplicates("name_digest", keep="last")
        edited_rows = latest_rows[~latest_rows["digest"].isin(formatted_digests)]
        splits_by_name = _format_digests(name_digests).map(edited_rows.set_index("name_digest")["split"])
        return pd.Index(SPLITS).get_indexer(
            splits_by_content.where(splits_by_content.notna(), splits_by_name)
        )

    def record_splits(self, settings: str, digests: Array, name_digests: Array, split_ids: Array) -> None:
        """Adds or replaces assignments in memory.

        Args:
            settings: The split settings.
            digests: The digest of each image's content.
            name_digests: The digest of each image's file name.
            split_ids: Each image's index into `SPLITS`.
        """
        columns = (
            settings,
            _format_digests(digests),
            _format_digests(name_digests),
            np.take(SPLITS, split_ids),
        )
        table = pd.concat([self._table, pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))])
        self._table = table.drop_duplicates(KEY_COLUMNS, keep="last")

    def save_table(self) -> None:
        """Writes the assignments, unless there are none or there is no path."""
        if self._path and len(self._table):
            write_table(self._table, self._path)


def _format_digests(digests: Array) -> pd.Series:
    return pd.Series([f"{digest:016x}" for digest in digests.tolist()], dtype=str)
