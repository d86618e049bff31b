"""The table of the images in each split, which every study has."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from viewsmith.data.manifest import build_manifest
from viewsmith.data.prepared import PreparedData


def tabulate_splits(data_paths: Iterable[Path]) -> pd.DataFrame:
    """Lists the split, label and group of every image.

    Args:
        data_paths: The prepared file of each dataset.
    """
    return pd.concat(build_manifest(path.stem, PreparedData(path)) for path in data_paths)
