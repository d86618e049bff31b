import json

import numpy as np
import pytest
import torch

from tests.support.datasets import generate_noise_image
from tests.support.trials import (
    build_default_trial,
    build_policy_trial,
    open_context_with_splits,
    train_trials,
)
from viewsmith.core import registry
from viewsmith.core.trial import Outcome, Scoring, Trial
from viewsmith.data.images import SPLITS, UNLABELED, Split
from viewsmith.data.prepared import PreparedData
from viewsmith.training.evaluator import MetricEvaluator


class NormScoring(Scoring):
    evaluator: str = "weight_norm"
    norm_order: int = 2


class NormOutcome(Outcome):
    weight_norm: float


class NormEvaluator(MetricEvaluator):
    scoring_class = NormScoring
    outcome_class = NormOutcome

    def evaluate_backbone(self, scoring, run):
        outcome = yield from super().evaluate_backbone(scoring, run)
        weights = torch.cat([parameter.flatten() for parameter in run.pretrained.backbone.parameters()])
        return NormOutcome(**dict(outcome), weight_norm=weights.norm(scoring.norm_order).item())


def test_a_registered_evaluator_stores_its_own_scoring_and_outcome(make_context, monkeypatch, tmp_path):
    monkeypatch.setitem(registry.EVALUATORS, "weight_norm", f"{__name__}:NormEvaluator")
    context = make_context()
    scoring = NormScoring(metric="linear", split="validation", norm_order=1)
    trial = build_policy_trial(context, None, scoring=scoring)
    (outcome,) = context.run_trials([trial])
    assert outcome.weight_norm > 0 and outcome.seconds > 0
    (journal_path,) = tmp_path.glob("journal/*.jsonl")
    assert Trial.model_validate(json.loads(journal_path.read_text())["trial"]) == trial


def test_an_outcome_depends_on_the_seed_and_not_on_earlier_trials(make_context):
    context = make_context(pretrain={"images": 96})
    finetuned, probed = (
        build_default_trial(context, scoring=context.factory.build_held_out_scoring(epochs))
        for epochs in (1, 0)
    )
    grouped_outcomes = train_trials(context, [finetuned, probed])
    torch.manual_seed(123)
    assert grouped_outcomes == train_trials(context, finetuned) + train_trials(context, probed)
    assert train_trials(context, probed.model_copy(update={"seed": 1})) != grouped_outcomes[1:]


@pytest.mark.parametrize("metric", ["linear", "finetune"])
def test_a_diverged_trial_scores_at_chance_level(make_context, metric):
    pretrain = {"epochs": 1, "optimizer": "thesis", "learning_rate": 1e30}
    context = make_context(pretrain=pretrain, fitness={"metric": metric}, finetune={"epochs": 1})
    (outcome,) = context.run_trials([build_default_trial(context)])
    assert outcome.status == "diverged"
    assert outcome.accuracy == pytest.approx(10, abs=0.5)


def test_unlabeled_images_affect_the_pretraining_but_not_the_probe(prepared_data_path, tmp_path):
    data = PreparedData(prepared_data_path)
    splits = {name: Split(data.read_split(name).images, data.read_labels(name)) for name in SPLITS}
    extended_split = Split(
        np.concatenate([generate_noise_image(50, 16, 16, 1), splits["train"].images]),
        np.concatenate([np.full(50, UNLABELED), splits["train"].labels]),
    )

    def compute_outcomes(name, train_split):
        with open_context_with_splits(
            tmp_path / name, splits | {"train": train_split}, data.classes
        ) as context:
            return train_trials(context, build_policy_trial(context, None), build_default_trial(context))

    untrained, pretrained = compute_outcomes("labeled", splits["train"])
    extended_untrained, extended_pretrained = compute_outcomes("extended", extended_split)
    assert untrained == extended_untrained
    assert pretrained != extended_pretrained
