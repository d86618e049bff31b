"""Builds the split manifest, which has one row per image of a prepared dataset."""

import pandas as pd

from viewsmith.data.images import SPLITS
from viewsmith.data.prepared import PreparedData

# A spreadsheet would evaluate a cell that starts like this as a formula.
FORMULA_START_PATTERN = r"^(?=[=@\t\r]|[+-](?![\d.]*$))"


def build_manifest(dataset_name: str, data: PreparedData) -> pd.DataFrame:
    """Lists each image's `file`, `split`, `label` and `group`.

    Args:
        dataset_name: The value of the `dataset` column.
        data: The prepared images.

    Returns:
        One row per image, in the order of storage. Cells that resemble a formula have an escape prefix.
    """
    class_names = pd.Series(data.classes, dtype=str)
    table = pd.concat(
        pd.DataFrame(
            {
                "dataset": dataset_name,
                "file": data.read_names(split),
                "split": split,
                "label": class_names.reindex(data.read_labels(split), fill_value="").to_numpy(),
                "group": data.read_names(split, "group_names"),
            }
        )
        for split in SPLITS
    )
    escape_prefixes = {"file": "./", "label": "'", "group": "'"}
    for column, prefix in escape_prefixes.items():
        table[column] = table[column].astype(object).str.replace(FORMULA_START_PATTERN, prefix, regex=True)
    return table
