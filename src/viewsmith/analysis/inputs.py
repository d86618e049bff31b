"""Reads the files that stages write into the shapes that analyses and figures take."""

from collections.abc import Iterable

import pandas as pd

from viewsmith.configuration.cells import Cell
from viewsmith.core.files import StrPath
from viewsmith.core.sampling_units import UNIT_METADATA_KEYS, average_by_unit, compute_unit_weights
from viewsmith.core.storage import Array, read_arrays, read_table


def read_arrays_by_cell(
    cells: Iterable[tuple[str, str, int]], paths: Iterable[StrPath]
) -> dict[Cell, dict[str, Array]]:
    """Reads one HDF5 file per cell, and returns its arrays by cell and name.

    Args:
        cells: The dataset, method and batch size of every cell.
        paths: Paths of the files, in the order of `cells`.
    """
    return {Cell(*cell): read_arrays(path) for cell, path in zip(cells, paths, strict=True)}


def read_unit_scores(
    cells: Iterable[tuple[str, str, int]], paths: Iterable[StrPath]
) -> dict[Cell, dict[str, Array]]:
    """Reads one file of image scores per cell, and converts them to unit scores.

    Args:
        cells: The dataset, method and batch size of every cell.
        paths: Paths of `hits/<cell>.h5`, in the order of `cells`.

    Returns:
        By cell, the result of `convert_to_unit_scores`.
    """
    return {
        cell: convert_to_unit_scores(arrays) for cell, arrays in read_arrays_by_cell(cells, paths).items()
    }


def read_table_with_unit_scores(
    table_paths: Iterable[StrPath], score_paths: Iterable[StrPath]
) -> tuple[pd.DataFrame, list[Array], dict[str, Array]]:
    """Reads the parts of a table of trials, together with the scores of those trials.

    Args:
        table_paths: Paths of the parts. The rows of one part belong to one dataset.
        score_paths: Paths of one HDF5 file per part, whose array `hits` has the shape rows × images.

    Returns:
        The concatenated table; one array of unit scores of shape (units,) per row; and the unit weights by
        dataset, for the datasets whose units have unequal weights.
    """
    parts = [read_table(path) for path in table_paths]
    trial_scores: list[Array] = []
    weights_by_dataset = {}
    for part, score_path in zip(parts, score_paths, strict=True):
        arrays = convert_to_unit_scores(read_arrays(score_path))
        trial_scores.extend(arrays["hits"])
        if "weights" in arrays:
            weights_by_dataset[part["dataset"].iloc[0]] = arrays["weights"]
    return pd.concat(parts, ignore_index=True), trial_scores, weights_by_dataset


def convert_to_unit_scores(arrays: dict[str, Array]) -> dict[str, Array]:
    """Converts scores per image to scores per sampling unit.

    Args:
        arrays: Scores of shape seeds × images under any names, and the images' metadata, if there is any,
            under the names in UNIT_METADATA_KEYS.

    Returns:
        Scores of shape seeds × units under the same names. If the units have unequal weights, the entry
        `weights` holds them.
    """
    metadata = {name: arrays.get(name) for name in UNIT_METADATA_KEYS}
    unit_scores = {
        name: average_by_unit(scores, **metadata) for name, scores in arrays.items() if name not in metadata
    }
    weights = compute_unit_weights(**metadata)
    return unit_scores if weights is None else unit_scores | {"weights": weights}
