"""The tests that need a GPU. They use neither Snakemake nor the network: `make gpu-check`."""

import numpy as np
import pytest
import torch

from tests.support.trials import (
    CELL,
    COLLAPSING_POLICY,
    FLIP_POLICY,
    METHODS,
    build_default_trial,
    build_policy_trial,
    train_trials,
)
from viewsmith.augment import geometry, pixels
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.augment.views import Frames, ViewGenerator
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Operator, ViewGroup
from viewsmith.core.pretext_tasks import get_pretext_task
from viewsmith.core.registry import BACKBONES, METRICS
from viewsmith.execution import devices
from viewsmith.execution.streams import STREAMS_PER_GPU
from viewsmith.experiments.optimizers.settings import OptimizersConfig
from viewsmith.experiments.optimizers.stage import build_trials
from viewsmith.experiments.vtss.arms import list_arms
from viewsmith.experiments.vtss.settings import VtssConfig
from viewsmith.experiments.vtss.stage import build_trial
from viewsmith.models.backbones import build_backbone
from viewsmith.training import split_loader
from viewsmith.training.pretraining import build_pretraining_spec

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def get_losses(outcome):
    return np.array([loss for _, loss in outcome.pretrain_losses + outcome.finetune_losses])


def list_graph_flags(context):
    return [step.has_graph for stream in context.trainer.streams for step in stream.training_steps.values()]


@pytest.fixture
def cpu_random_draws(monkeypatch):
    """Makes both devices draw on the CPU, because a CUDA generator gives other numbers for the same seed."""

    def draw_on_cpu(generator, *shape):
        cpu_generator = torch.Generator().manual_seed(generator.initial_seed())
        return torch.rand(shape, generator=cpu_generator).to(generator.device)

    for module in (geometry, pixels):
        monkeypatch.setattr(module, "draw_uniform", draw_on_cpu)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_gives_the_views_of_the_cpu(cpu_random_draws, name):
    images = torch.rand(8, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    intensity = {"RandomResizedCrop": 0.3, "Solarize": 0.5}.get(name, OPERATORS[name].high)
    policy = Policy(
        sampling="fixed", operators=[Operator(name=name, intensity=intensity)], views=[ViewGroup()]
    )
    expected, actual = (ViewGenerator(policy, 0, batch.device)(batch)[0] for batch in (images, images.cuda()))
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=0)


def test_crops_of_frames_equal_those_of_the_cpu(cpu_random_draws):
    frames = torch.randint(256, (3, 3, 90, 150), generator=torch.Generator().manual_seed(0)).byte()
    shapes = torch.tensor([[[90, 150], [300, 500]], [[90, 60], [180, 120]], [[20, 20], [20, 20]]]).float()
    policy = build_default_policy("swav", 96)
    expected, actual = (
        ViewGenerator(policy, 0, device, 32)(Frames(frames.to(device), shapes.to(device)))
        for device in map(torch.device, ("cpu", "cuda"))
    )
    torch.testing.assert_close([view.cpu() for view in actual], expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_float32_losses_equal_those_of_the_cpu(make_context, method):
    # The policy is deterministic, because the two devices draw different random numbers.
    views = [ViewGroup(count=1 if get_pretext_task(method) else 2)]
    policy = Policy(sampling="fixed", operators=[Operator(name="Rotate", intensity=10)], views=views)

    def train_on_device(device):
        context = make_context(device=device, precision="float32", pretrain={"images": 96})
        return train_trials(context, build_policy_trial(context, policy, CELL._replace(method=method)))[0]

    expected, actual = train_on_device("cpu"), train_on_device("cuda")
    assert get_losses(actual) == pytest.approx(get_losses(expected), abs=0.02)
    assert actual.accuracy == pytest.approx(expected.accuracy, abs=2)


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize("method", METHODS)
def test_concurrent_graphs_give_the_losses_of_one_eager_stream(make_context, method, precision):
    settings = {"device": "cuda", "precision": precision, "pretrain": {"images": 1280}}
    graph_context, eager_context = make_context(**settings), make_context(**settings)
    # The second trainer finds the GPU locked, and so opens only one stream.
    assert (len(graph_context.trainer.streams), len(eager_context.trainer.streams)) == (STREAMS_PER_GPU, 1)
    eager_context.trainer.streams[0].disable_graphs()
    cell = CELL._replace(method=method)
    trials = [build_default_trial(eager_context, cell, seed) for seed in range(STREAMS_PER_GPU + 1)]
    graph_losses, eager_losses = (
        list(map(get_losses, train_trials(context, *trials))) for context in (graph_context, eager_context)
    )
    for actual, expected in zip(graph_losses, eager_losses, strict=True):
        assert actual[0] == pytest.approx(expected[0], abs=0.02)
        assert actual[-5:].mean() == pytest.approx(expected[-5:].mean(), abs=0.1)
        assert actual[-5:].mean() < actual[:3].mean() - 0.1
    assert list_graph_flags(graph_context) == [True] * STREAMS_PER_GPU


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_is_captured_and_scored(make_context, backbone):
    context = make_context(device="cuda", backbone=backbone, pretrain={"epochs": 1, "optimizer": "thesis"})
    finetuning, probing = map(context.factory.build_held_out_scoring, (10, 0))
    scorings = (
        finetuning,
        probing,
        probing.model_copy(update={"metric": "knn"}),
        context.factory.fitness_scoring,
    )
    outcomes = train_trials(context, [build_default_trial(context, scoring=scoring) for scoring in scorings])
    assert min(outcome.accuracy for outcome in outcomes) > 15
    assert list_graph_flags(context) == [True, True]


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_scores_with_class_weights(make_context, metric):
    context = make_context(device="cuda", fitness={"accuracy": "balanced"})
    scoring = context.factory.build_held_out_scoring(int(metric == "finetune")).model_copy(
        update={"metric": metric}
    )
    (outcome,) = train_trials(context, build_policy_trial(context, None, scoring=scoring))
    assert outcome.status == "ok" and outcome.accuracy > 0


def test_collapse_is_detected_in_a_graph(make_context):
    context = make_context(device="cuda")
    trials = [build_policy_trial(context, policy) for policy in (COLLAPSING_POLICY, FLIP_POLICY)]
    assert [outcome.status for outcome in train_trials(context, *trials)] == ["collapsed", "ok"]


@pytest.mark.parametrize("resident_fraction", [0.25, 0])
def test_neither_views_nor_steps_synchronize_with_the_gpu(make_context, monkeypatch, resident_fraction):
    monkeypatch.setattr(split_loader, "MAX_RESIDENT_GPU_FRACTION", resident_fraction)
    context = make_context(device="cuda", pretrain={"images": 20_000})
    stream, trial = context.trainer.streams[0], build_default_trial(context)
    spec = build_pretraining_spec(build_backbone(trial.backbone), trial, context.trainer.get_loader("train"))
    with stream.make_current():
        batches = spec.iterate_batches(0)
        training_step = stream.get_training_step(
            spec.graph_key, spec.objective, spec.optimizer, next(batches)
        )
        torch.cuda.set_sync_debug_mode("error")
        try:
            for batch in batches:
                training_step(batch, 1e-3)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert training_step.pop_loss_sum() > 0


def test_a_memory_limit_lowers_the_concurrency(make_context):
    context, cell = (
        make_context(device="cuda", backbone="thesis", pretrain={"epochs": 4}),
        CELL._replace(batch_size=256),
    )
    trials = [build_default_trial(context, cell, seed) for seed in range(STREAMS_PER_GPU + 1)]
    torch.cuda.empty_cache()
    initial_bytes = torch.cuda.memory_reserved()
    train_trials(context, trials.pop())
    limit_bytes = initial_bytes + 2.5 * (torch.cuda.memory_reserved() - initial_bytes)
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        outcomes = train_trials(context, *trials)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(context.trainer.streams) < STREAMS_PER_GPU
    assert {(outcome.status, outcome.images_seen) for outcome in outcomes} == {("ok", 1024)}


def test_a_pool_of_gpu_workers_journals_every_trial(make_context, monkeypatch):
    monkeypatch.setattr(devices, "count_gpus", lambda: 2)  # With one GPU, both workers use it.
    context = make_context(device="cuda", gpus=2)
    outcomes = context.run_trials([build_default_trial(context, seed=seed) for seed in range(4)])
    assert min(outcome.accuracy for outcome in outcomes) > 60


def test_the_companion_studies_train_on_the_gpu(make_context):
    context = make_context(device="cuda")
    settings = VtssConfig(width=16, batch_size=32, pretext={"epochs": 2}, classifier={"epochs": 20})
    vtss_trials = [build_trial(arm, context.factory, settings, 0) for arm in list_arms(settings, False)]
    optimizer_trials = build_trials(context.factory, OptimizersConfig(generations=200), 0)
    *outcomes, nsga2_outcome = context.run_trials([*vtss_trials, *optimizer_trials.values()])
    assert min(outcome.accuracy for outcome in outcomes) > 20
    assert nsga2_outcome.front
