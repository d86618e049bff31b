import numpy as np
import pandas as pd
import pytest

from tests.support import reference_statistics
from viewsmith.experiments.vtss.claims import compute_vtss_claims

# By experiment, task and value.
TRUE_ACCURACIES = {
    ("tasks", "rotation", "center"): 0.7,
    ("tasks", "translation", "center"): 0.5,
    ("tasks", "scale", "center"): 0.9,
    ("tasks", "rotation", "full"): 0.1,
    ("conflict", "rotation", "0"): 0.6,
    ("conflict", "rotation", "3"): 0.6,
    ("ablation_c", "rotation", "1"): 0.3,
    ("ablation_c", "rotation", "5"): 0.7,
    ("ablation_c", "rotation", "10"): 0.75,
}


def test_verdicts_and_gains_match_simulated_accuracies():
    generator = np.random.default_rng(0)
    is_correct = {arm: generator.random((4, 2000)) < accuracy for arm, accuracy in TRUE_ACCURACIES.items()}
    rows = [(*arm, seed) for seed in range(4) for arm in TRUE_ACCURACIES]
    table = pd.DataFrame(rows, columns=["experiment", "task", "value", "seed"]).assign(
        dataset="d", labeled="100"
    )
    claims = compute_vtss_claims(table, [is_correct[row[:3]][row[3]] for row in rows], {})
    assert claims["verdict"].tolist() == ["held", "contradicted", "not_shown", "held", "held"]
    expected = reference_statistics.compute_gain(
        is_correct["tasks", "rotation", "center"], is_correct["tasks", "translation", "center"]
    )
    assert claims.iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert claims["gain"].iloc[-1] == pytest.approx(10 - 1, abs=0.7)
