import numpy as np
import pytest
import torch

from tests.support.datasets import generate_noise_image
from tests.support.trials import CELL, build_default_trial, open_context_with_splits, train_trials
from viewsmith.data.images import SPLITS, Split
from viewsmith.experiments.policy_search.stages.confirmation import confirm_champion
from viewsmith.metrics.classification import compute_smoothed_scores

CLASSIFICATION_METRICS = pytest.mark.parametrize("metric", ["linear", "knn", "finetune"])


@CLASSIFICATION_METRICS
def test_accuracy_is_far_above_chance_level_and_equals_the_mean_of_the_hits(make_context, metric):
    context = make_context(fitness={"metric": metric}, finetune={"epochs": 10})
    (outcome,) = train_trials(
        context, build_default_trial(context, scoring=context.factory.confirmation_scoring)
    )
    assert outcome.accuracy > 40
    assert outcome.accuracy == pytest.approx(np.unpackbits(np.frombuffer(outcome.hits, np.uint8)).sum() / 10)


@CLASSIFICATION_METRICS
def test_accuracy_on_imbalanced_classes_is_the_mean_recall(tmp_path, metric):
    labels = (np.arange(200) >= 180).astype(int)
    splits = {
        name: Split(generate_noise_image(200, 16, 16, 3, seed=seed), labels)
        for seed, name in enumerate(SPLITS)
    }
    settings = {"fitness": {"metric": metric}, "finetune": {"epochs": 1}}
    with open_context_with_splits(tmp_path, splits, ["common", "rare"], **settings) as context:
        table, arrays, _ = confirm_champion(
            context, CELL, context.factory.build_default_policy("nnclr"), None, [0]
        )
    (is_correct,) = arrays["champion"]
    recalls = [is_correct[labels == label].mean() for label in (0, 1)]
    assert table["accuracy"][0] == pytest.approx(100 * np.mean(recalls))
    assert np.average(is_correct, weights=arrays["weights"]) == pytest.approx(np.mean(recalls))
    assert 0 < recalls[1] < 1 or metric == "finetune"


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_margin_near_zero_gets_half_a_smoothed_score_at_any_scale(scale):
    smoothed_scores = compute_smoothed_scores(scale * torch.tensor([9.0, 9, -9, 0.01]))
    assert 100 * smoothed_scores.mean().item() == pytest.approx(62.5, abs=0.3)
