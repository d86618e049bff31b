"""Corrects p-values for the other champions that a study has tested on the same images."""

from collections.abc import Collection, Sequence

import pandas as pd

from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.experiments.policy_search.history import ChampionTest, select_tests_on_split


def count_attempts(
    current_tests: Sequence[ChampionTest], history: Collection[ChampionTest]
) -> dict[Cell, float]:
    """Counts the tests that every cell has made on its split.

    Args:
        current_tests: The test of every cell of the config.
        history: All recorded tests of the study.

    Returns:
        By cell: 1, plus its own superseded tests, plus an equal fraction of the tests of cells that were
        removed from the config. The count is at least the `attempt` of the cell's current test.
    """
    cells = [test.cell for test in current_tests]
    superseded_cells = [test.cell for test in _list_superseded_tests(current_tests, history)]
    removed_count = sum(cell not in cells for cell in superseded_cells)
    return {
        test.cell: max(test.attempt, 1 + superseded_cells.count(test.cell) + removed_count / len(cells))
        for test in current_tests
    }


def compute_repeat_factor(attempt_count: float) -> float:
    """Computes the factor r(r + 1) / 2 on the p-value of a cell's r-th test.

    This is alpha spending: the inverses of the factors sum to at most 2. A false `better` is an error in one
    tail, which has half of the two-sided error rate, so its total probability stays within that rate.

    Args:
        attempt_count: The number r, from `count_attempts`.
    """
    return attempt_count * (attempt_count + 1) / 2


def tabulate_history(
    current_tests: Sequence[ChampionTest], history: Collection[ChampionTest]
) -> pd.DataFrame:
    """Tabulates the tests that the p-values account for.

    Args:
        current_tests: The test of every cell of the config.
        history: All recorded tests of the study.

    Returns:
        The rows of champion_history.csv: the superseded tests by date, and then the current tests.
    """
    attempt_counts = count_attempts(current_tests, history)
    superseded_tests = _list_superseded_tests(current_tests, history)
    return pd.DataFrame(
        {
            **test.model_dump(include=set(CELL_COLUMNS)),
            "tested": f"{test.tested:%Y-%m-%d %H:%M} UTC",
            "current": is_current,
            **test.model_dump(include={"split", "backbone", "images_seen"}),
            "first_seed": test.seeds[0],
            "seeds": len(test.seeds),
            "gain": test.gain,
            "p": test.p,
            "p_factor": compute_repeat_factor(attempt_counts[test.cell]) if is_current else None,
            "operators": Policy.model_validate_json(test.policy).describe(),
            "policy": test.policy,
        }
        for is_current, tests in ((False, superseded_tests), (True, current_tests))
        for test in tests
    )


def _list_superseded_tests(
    current_tests: Sequence[ChampionTest], history: Collection[ChampionTest]
) -> list[ChampionTest]:
    """Returns the other distinct tests on the splits of `current_tests`, by date."""
    tests_on_splits = [
        recorded_test
        for test in current_tests
        for recorded_test in select_tests_on_split(history, test.cell.dataset, test.split, test.fingerprint)
    ]
    # A renamed dataset records its test again. A record of a current cell sorts last, and so takes the key.
    cells = [test.cell for test in current_tests]
    tests_on_splits.sort(key=lambda test: (test.cell in cells, test.dataset is not None))
    tests_by_key = {test.key: test for test in tests_on_splits}
    superseded_keys = tests_by_key.keys() - {test.key for test in current_tests}
    return sorted((tests_by_key[key] for key in superseded_keys), key=lambda test: (test.tested, test.key))
