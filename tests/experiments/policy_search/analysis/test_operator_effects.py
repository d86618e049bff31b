import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import reference_statistics
from tests.support.simulated_results import simulate_evaluations
from viewsmith.core.catalog import list_operators
from viewsmith.experiments.policy_search.analysis.operator_effects import (
    compute_importance,
    compute_sensitivity,
)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([1, 20, 250]), st.sampled_from(["thesis", "extended"]))
def test_sensitivity_and_importance_match_the_reference_implementations(seed, policy_count, space_name):
    evaluations, operators = simulate_evaluations(seed, policy_count, space_name), list_operators(space_name)
    table = compute_sensitivity(evaluations, operators).merge(compute_importance(evaluations, operators))
    assert len(table) == 2 * len(operators)
    for row in table.to_dict("records"):
        cell_rows = evaluations[evaluations["method"] == row["method"]]
        expected_sensitivity = reference_statistics.compute_sensitivity(cell_rows, row["operator"])
        expected_importance = reference_statistics.compute_importance(cell_rows, row["operator"])
        assert (row["sensitivity"], row["n"]) == pytest.approx(expected_sensitivity, nan_ok=True)
        assert (row["count"], row["top"]) == expected_importance


def compute_noise_ratios(rotate_effect):
    table = compute_sensitivity(
        simulate_evaluations(0, 300, "thesis", rotate_effect), list_operators("thesis")
    )
    return (table["sensitivity"] / table["noise_floor"]).groupby(table["operator"]).mean()


def test_sensitivity_exceeds_the_noise_floor_only_for_a_true_effect():
    assert compute_noise_ratios(0).between(0.7, 1.3).all()
    ratios = compute_noise_ratios(3)
    assert ratios["Rotate"] > 1.8 > ratios.drop("Rotate").max()


def test_a_cell_whose_trials_all_failed_has_zero_counts():
    evaluations = simulate_evaluations(0, 5, "thesis").assign(status="diverged")
    assert compute_sensitivity(evaluations, ["Rotate"])["n"].tolist() == [0, 0]
    assert compute_importance(evaluations, ["Rotate"])["top"].tolist() == [0, 0]
