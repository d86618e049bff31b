"""A metric needs only its module and an entry in `registry.METRICS`."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats

from tests.support.trials import CELL, FLIP_POLICY, build_policy_trial, open_context_with_splits, train_trials
from viewsmith.configuration.fitness import FitnessConfig
from viewsmith.core import registry
from viewsmith.core.errors import UserError
from viewsmith.core.metric import Metric, SampleScores
from viewsmith.data.images import SPLITS, Split
from viewsmith.data.prepared import PreparedData
from viewsmith.experiments.policy_search.stages.confirmation import confirm_champion
from viewsmith.metrics.linear import predict_class_scores


def compute_top_2_scores(inputs):
    class_scores, labels = map(torch.cat, zip(*predict_class_scores(inputs), strict=True))
    return SampleScores((class_scores.topk(2).indices == labels[:, None]).any(dim=1))


def compute_auroc_scores(decision_values, is_positive):
    """Returns the AUROC plus each image's influence on it (DeLong et al. 1988)."""
    differences = decision_values[is_positive, None] - decision_values[~is_positive]
    is_ordered = (differences.sign() + 1) / 2
    auroc, scores = is_ordered.mean(), torch.empty_like(decision_values)
    for mask, dimension in ((is_positive, 1), (~is_positive, 0)):
        scores[mask] = auroc + (is_ordered.mean(dimension) - auroc) * len(mask) / mask.sum()
    return scores


def compute_probe_auroc(inputs):
    class_scores, labels = map(torch.cat, zip(*predict_class_scores(inputs), strict=True))
    return SampleScores(compute_auroc_scores(class_scores[:, 1], labels == 1))


TOP_2 = Metric(compute_scores=compute_top_2_scores, description="the top-2 accuracy of a ridge probe")
AUROC = Metric(
    compute_scores=compute_probe_auroc,
    description="the AUROC of a ridge probe",
    quantity="AUROC",
    supports_balancing=False,
    chance_score=0.5,
)


@pytest.fixture(autouse=True)
def register_metrics(monkeypatch):
    monkeypatch.setitem(registry.METRICS, "top_2", f"{__name__}:TOP_2")
    monkeypatch.setitem(registry.METRICS, "auroc", f"{__name__}:AUROC")


def test_a_registered_metric_scores_the_search_and_the_confirmation(make_context):
    context = make_context(fitness={"metric": "top_2"})
    factory = context.factory
    assert (factory.fitness_scoring.metric, factory.confirmation_scoring.metric) == ("top_2", "top_2")
    scorings = factory.confirmation_scoring, factory.build_held_out_scoring(0)
    trials = [build_policy_trial(context, None, scoring=scoring) for scoring in scorings]
    is_in_top_2, is_in_top_1 = context.stack_sample_scores(trials, train_trials(context, trials))["hits"]
    assert (is_in_top_2 >= is_in_top_1).all() and is_in_top_2.sum() > is_in_top_1.sum()


def test_a_ranking_metric_provides_per_image_scores_on_imbalanced_classes(prepared_data_path, tmp_path):
    decision_values, is_positive = torch.arange(30.0) * 7 % 11, torch.arange(30) < 10
    statistic = stats.mannwhitneyu(decision_values[:10], decision_values[10:]).statistic
    assert compute_auroc_scores(decision_values, is_positive).mean().item() == pytest.approx(statistic / 200)

    data = PreparedData(prepared_data_path)
    splits = {name: Split(data.read_split(name).images, (data.read_labels(name) == 6) * 1) for name in SPLITS}
    with open_context_with_splits(
        tmp_path, splits, ["other", "shirt"], fitness={"metric": "auroc"}
    ) as context:
        table, arrays, _ = confirm_champion(context, CELL, FLIP_POLICY, None, [0])
    assert "weights" not in arrays
    assert 70 < table["accuracy"][0] == pytest.approx(100 * np.mean(arrays["champion"]))


def test_the_config_accepts_every_metric_except_cross_validated_variants():
    for name in ("auto", "linear", "knn", "finetune", "rotation", "rank", "top_2"):
        assert FitnessConfig(metric=name).metric == name
    with pytest.raises(UserError, match='"linear_cv" is unknown'):
        FitnessConfig.parse({"metric": "linear_cv"}, "The section")
    with pytest.raises(UserError, match="`top_2`, which needs labels"):
        FitnessConfig(metric="top_2").resolve_metric(has_labels=False)


def test_loading_metrics_and_evaluators_does_not_import_torch():
    program = """
import pkgutil, sys
from viewsmith.core.registry import EVALUATORS, METRICS
for import_path in (*METRICS.values(), *EVALUATORS.values()):
    pkgutil.resolve_name(import_path)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
