import pytest
import torch
import torch.nn.functional as F

from tests.support.trials import train_trials
from viewsmith.experiments.optimizers.last_layer import CachedFeatures
from viewsmith.experiments.optimizers.settings import OptimizersConfig
from viewsmith.experiments.optimizers.stage import build_trials


@pytest.mark.parametrize("indices", [None, torch.tensor([7, 7, 2999])])
def test_batched_losses_equal_the_cross_entropy_of_each_layer(indices):
    torch.manual_seed(0)
    features, labels, layers = torch.randn(3000, 6), torch.randint(4, (3000,)), torch.randn(5, 4, 7)
    rows = slice(None) if indices is None else indices
    expected = [
        F.cross_entropy(F.linear(features[rows], layer[:, :-1], layer[:, -1]), labels[rows]).item()
        for layer in layers
    ]
    actual = CachedFeatures(features, labels).compute_losses(layers.flatten(1).numpy(), indices)
    assert actual == pytest.approx(expected, rel=1e-5)


def test_a_last_layer_is_the_same_with_and_without_the_classifier_artifact(make_context):
    context = make_context()
    settings = OptimizersConfig(epochs=8, generations=60, population=16, nsga2_generations=2)
    trials = build_trials(context.factory, settings, 0)
    (expected_caco,) = train_trials(context, trials["caco"])
    outcomes = _, ga, caco, _ = train_trials(context, list(trials.values()))
    assert caco == expected_caco
    assert len({outcome.answers for outcome in outcomes}) == 4
    assert min(ga.accuracy, caco.accuracy) > 25
    assert [bool(outcome.front) for outcome in outcomes] == [False, False, False, True]
