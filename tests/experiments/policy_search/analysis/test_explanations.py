import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.simulated_results import CELL, OTHER_CELL, simulate_evaluations
from viewsmith.experiments.policy_search.analysis.explanations import (
    compute_fitness_noise,
    compute_knockout_costs,
    compute_shap_values,
)


def test_knockout_verdicts_follow_the_sign_and_significance_of_the_cost():
    generator = np.random.default_rng(0)
    champion_scores = generator.random((4, 2000)) < 0.6
    accuracies = {"Rotate": 0.5, "Hue": 0.6, "Solarize": 0.7}
    knockout_scores = {name: generator.random((4, 2000)) < accuracy for name, accuracy in accuracies.items()}
    table = compute_knockout_costs(CELL, champion_scores, knockout_scores, [0] * 3, 1)
    assert table["verdict"].tolist() == ["helps", "no_detectable_effect", "hurts"]
    assert table["cost"].tolist() == pytest.approx([10, 0, -10], abs=2)
    assert compute_knockout_costs(CELL, champion_scores, {}, [], 1).columns.equals(table.columns)


@pytest.mark.parametrize(("policy_std", "expected_phrase"), [(0, "could not tell"), (2, "could tell")])
def test_noise_matches_the_simulation_and_the_correlation_matches_scipy(policy_std, expected_phrase):
    generator = np.random.default_rng(1)
    policy_effects = policy_std * generator.normal(size=200)
    scores, retest_scores = policy_effects + generator.normal([[80], [85]], 0.5, (2, 200))
    retests = pd.DataFrame({"fitness": scores, "retest_fitness": retest_scores})
    retests = retests.assign(**CELL._asdict(), budget=1, status="ok")
    row, untested_row = compute_fitness_noise(retests, [CELL, OTHER_CELL], "fitness").itertuples()
    expected = stats.spearmanr(scores, retest_scores, alternative="greater")
    assert (row.retest_correlation, row.p) == pytest.approx(expected)
    assert row.noise == pytest.approx(0.5, abs=0.1)
    assert expected_phrase in row.sentence
    assert "Too few" in untested_row.sentence


def test_shap_values_require_a_predictive_surrogate():
    models, shap_values = compute_shap_values(simulate_evaluations(0, 60, "thesis"), "fitness").values()
    assert (models["predicts"].tolist(), len(shap_values)) == ([False, False], 0)
    models, shap_values = compute_shap_values(
        simulate_evaluations(0, 60, "thesis", rotate_effect=3), "fitness"
    ).values()
    assert models["predicts"].all()
    mean_effects = shap_values["shap"].abs().groupby(shap_values["operator"]).mean()
    assert mean_effects["Rotate"] > 3 * mean_effects.drop("Rotate").max()
