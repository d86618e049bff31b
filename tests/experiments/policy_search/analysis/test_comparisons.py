import numpy as np
import pandas as pd
import pytest

from tests.support.simulated_results import CELL, OTHER_CELL, simulate_arms, tabulate_retraining_gains
from viewsmith.analysis.inputs import read_table_with_unit_scores, read_unit_scores
from viewsmith.core.storage import write_arrays, write_table
from viewsmith.experiments.policy_search.analysis.comparisons import compute_retraining_gains, compute_t_tests


def test_holm_correction_applies_over_cells_per_baseline_arm():
    scores_by_cell = {CELL: simulate_arms(0.7, 0.6), OTHER_CELL: simulate_arms(0.5, 0.6, 0.5)}
    table = compute_t_tests(scores_by_cell, {CELL: 1, OTHER_CELL: 1})
    assert table["verdict"].tolist() == ["better", "better", "worse", "no_detectable_gain"]
    for _, family in table.groupby("against"):
        assert family["p_adjusted"].min() == pytest.approx(2 * family["p"].min())


def test_a_single_seed_gives_a_gain_and_the_verdict_untested():
    (row,) = tabulate_retraining_gains({50: simulate_arms(0.7, 0.5)}, seed_count=1).itertuples()
    assert (row.gain > 10, np.isnan(row.ci_low), row.verdict) == (True, True, "untested")


def test_earlier_attempts_raise_only_the_adjusted_p_value_of_their_cell():
    scores_by_cell = {CELL: simulate_arms(0.64, 0.6), OTHER_CELL: simulate_arms(0.7, 0.6)}
    table = compute_t_tests(scores_by_cell, {CELL: 3, OTHER_CELL: 1}).query("against == 'default'")
    assert (table["p_adjusted"] / table["p"]).tolist() == pytest.approx([6, 2])
    (row,) = tabulate_retraining_gains({50: simulate_arms(0.7, 0.6)}, attempt_count=2).itertuples()
    assert row.p_adjusted / row.p == pytest.approx(3)


def test_confirmation_and_retraining_apply_stored_weights_and_groups(tmp_path):
    labels = np.repeat([0, 1], [30, 2])
    metadata = {
        "weights": 1 / np.bincount(labels)[labels],
        "labels": labels,
        "groups": np.arange(32).clip(20),
    }
    champion, default = np.tile(np.arange(32) <= 20, (2, 1)), np.zeros((2, 32), bool)
    expected = 100 / 10 / 2  # The champion is correct on one of ten groups, in one of two classes.
    write_arrays({"champion": champion, "default": default} | metadata, tmp_path / "confirmation.h5")
    t_tests = compute_t_tests(read_unit_scores([CELL], [tmp_path / "confirmation.h5"]), {CELL: 1})
    assert t_tests["gain"].item() == pytest.approx(expected)

    rows = pd.DataFrame({"arm": ["champion"] * 2 + ["default"] * 2, "seed": [0, 1] * 2})
    write_table(rows.assign(**CELL._asdict(), pretrain_epochs=1, finetune_epochs=0), tmp_path / "part.csv")
    write_arrays({"hits": np.concatenate([champion, default])} | metadata, tmp_path / "part.h5")
    retraining = read_table_with_unit_scores([tmp_path / "part.csv"], [tmp_path / "part.h5"])
    assert compute_retraining_gains(*retraining, {CELL: 1})["gain"].item() == pytest.approx(expected)
