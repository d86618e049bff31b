"""Helpers for tests that build and train trials."""

from tests.support import graph_replay
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import RECIPES
from viewsmith.configuration.cells import Cell
from viewsmith.core.policy import Operator
from viewsmith.data.images import ImageSet
from viewsmith.data.prepared import write_prepared_data
from viewsmith.execution.streams import ExecutionStream
from viewsmith.experiments.context import open_stage_context
from viewsmith.training import backbone_training
from viewsmith.training.steps import TrainingStep

# One combination represents all transformation-prediction tasks.
METHODS = [*RECIPES, "rotation+translation+scale"]
CELL = Cell("sample", "nnclr", 32)
FLIP_POLICY = Policy(operators=[Operator(name="HorizontalFlip", intensity=0.5)])
# Every view is the same constant image, so any method collapses.
COLLAPSING_POLICY = Policy(
    sampling="fixed",
    operators=[Operator(name="Solarize", intensity=0)],
    normalization={"std": (1e30, 1e30, 1e30)},
)


def open_context_with_splits(results_directory, splits, classes, **settings):
    data_path = results_directory / "data/dataset.h5"
    write_prepared_data(ImageSet(classes, splits), data_path)
    default_settings = {"backbone": "tiny", "device": "cpu", "pretrain": {"images": 64}}
    return open_stage_context(default_settings | settings, data_path)


def build_policy_trial(context, policy, cell=CELL, seed=0, scoring=None):
    return context.factory.build_trial(cell, policy, seed, scoring or context.factory.fitness_scoring)


def build_default_trial(context, cell=CELL, seed=0, scoring=None):
    return build_policy_trial(context, context.factory.build_default_policy(cell.method), cell, seed, scoring)


def clear_timings(outcomes):
    return [outcome.model_copy(update={"seconds": 0}) for outcome in outcomes]


def train_trials(context, *groups):
    """Trains without the journal. A group is a trial, or a list of trials that share a pretraining."""
    groups = [group if isinstance(group, list) else [group] for group in groups]
    outcomes = dict(context.trainer.train_groups(groups))
    return clear_timings(outcomes[trial] for group in groups for trial in group)


def install_graph_streams(context, stream_count):
    """Replaces the trainer's streams by ones that emulate CUDA graphs, and returns the context."""
    context.trainer.streams[:] = [
        ExecutionStream(context.factory.compute, graph_replay.capture_graph) for _ in range(stream_count)
    ]
    return context


def record_calls(monkeypatch, owner, function_name):
    """Returns a list that grows by one item with every call of a function."""
    calls, function = [], getattr(owner, function_name)
    monkeypatch.setattr(owner, function_name, lambda *arguments: calls.append(None) or function(*arguments))
    return calls


def record_steps(monkeypatch):
    return record_calls(monkeypatch, TrainingStep, "__call__")


def record_pretrainings(monkeypatch):
    return record_calls(monkeypatch, backbone_training, "build_pretraining_spec")
