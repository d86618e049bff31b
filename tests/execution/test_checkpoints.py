import errno
import os
from types import SimpleNamespace

import pytest
import torch

from tests.support.trials import (
    CELL,
    METHODS,
    build_default_trial,
    clear_timings,
    install_graph_streams,
    record_steps,
    train_trials,
)
from viewsmith.core import interruption
from viewsmith.execution import checkpoints
from viewsmith.experiments.policy_search.stages.backbone_export import load_pretrained_backbone
from viewsmith.models.backbones import build_backbone


@pytest.fixture
def steps(monkeypatch):
    return record_steps(monkeypatch)


@pytest.fixture
def train_until_signal(monkeypatch, steps):
    """A function that trains until a stop signal arrives, when `steps` reaches a given length."""

    def train_groups(context, groups, step_count):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(interruption, "is_stop_requested", lambda: len(steps) >= step_count)
            context.runner.local_worker.train_groups(groups)

    return train_groups


@pytest.mark.parametrize(
    ("method", "optimizer"), [*((name, "adamw") for name in METHODS), ("byol", "thesis")]
)
def test_a_trial_resumed_from_rung_checkpoints_equals_an_uninterrupted_one(
    make_context, steps, method, optimizer
):
    context = make_context(pretrain={"images": 45 * 8, "optimizer": optimizer})
    context.trainer.get_loader("train").chunk_size = 32 * 8
    trial = build_default_trial(context, CELL._replace(method=method, batch_size=8))
    expected = train_trials(context, trial)
    steps.clear()
    # The stops lie between two points of the loss curve, in the first and in the second chunk of views.
    first, second, last = train_trials(
        context, trial.stop_at_fraction(0.08), trial.stop_at_fraction(0.77), trial
    )
    assert [last] == expected
    assert (first.images_seen, second.images_seen, len(steps)) == (4 * 8, 35 * 8, 45)


@pytest.mark.parametrize("method", METHODS)
def test_signals_during_pretraining_and_finetuning_repeat_no_step(
    make_context, steps, train_until_signal, tmp_path, method
):
    context = make_context(pretrain={"images": 12 * 8})
    cell = CELL._replace(method=method, batch_size=8)
    trial = build_default_trial(context, cell, scoring=context.factory.build_held_out_scoring(1))
    expected = train_trials(context, trial)
    steps.clear()
    for step_count in (5, 12 + 3):
        train_until_signal(context, [[trial.model_copy(update={"keep": "backbone"})]], step_count)
    assert clear_timings(context.run_trials([trial])) == expected
    assert len(steps) == 12 + 8
    assert not list((tmp_path / "checkpoints").iterdir())


def test_dropout_masks_do_not_depend_on_an_interruption(
    make_context, train_until_signal, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    context = make_context(backbone="tests.support.slow_backbone:build")
    trial = build_default_trial(context)
    expected = train_trials(context, trial)
    train_until_signal(context, [[trial]], 8 + 3)
    assert clear_timings(context.run_trials([trial])) == expected


def test_every_stream_saves_a_checkpoint_on_a_signal(make_context, train_until_signal):
    context = install_graph_streams(make_context(), 2)
    trials = [build_default_trial(context, seed=seed) for seed in range(3)]
    # Each stream takes four steps to verify its graph.
    train_until_signal(context, [[trial] for trial in trials], 2 * 4 + 5)
    assert [context.runner.checkpoints.get_resume_step(trial) > 0 for trial in trials] == [True, True, False]


def test_saving_takes_two_percent_of_the_time(monkeypatch, tmp_path):
    stream, save_times = SimpleNamespace(busy_seconds=0.0), []

    def get_state():
        save_times.append(stream.busy_seconds)
        stream.busy_seconds += 3
        return {"step": 0}

    monkeypatch.setattr(checkpoints.time, "perf_counter", lambda: stream.busy_seconds)
    manager = checkpoints.CheckpointManager(tmp_path, "key", 10**6)
    for step in range(1, 3001):
        stream.busy_seconds += 1
        manager.save_checkpoint_if_due(step, get_state, stream, force=False)
    assert 3 * len(save_times) / stream.busy_seconds == pytest.approx(0.02, abs=0.001)
    assert len(list(tmp_path.iterdir())) == 2


def test_after_a_full_disk_and_a_truncated_autosave_training_resumes_from_the_previous_one(
    make_context, steps, monkeypatch, tmp_path
):
    context = make_context()
    trial = build_default_trial(context)
    expected = train_trials(context, trial)
    steps.clear()

    def fail_in_sixth_step(descriptor):
        if len(steps) == 6:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(checkpoints, "MIN_INTERVAL_SECONDS", 0)
        patch.setattr(checkpoints, "SAVING_TIME_FRACTION", float("inf"))
        patch.setattr(os, "fsync", fail_in_sixth_step)
        context.run_trials([trial])
    _, latest_path = sorted((tmp_path / "checkpoints").iterdir())
    latest_path.write_bytes(latest_path.read_bytes()[:-1000])
    assert clear_timings(context.run_trials([trial])) == expected
    assert len(steps) == 6 + (8 - 4)


def test_a_truncated_rung_checkpoint_changes_no_outcome(make_context, tmp_path):
    context = make_context()
    trial = build_default_trial(context)
    expected = train_trials(context, trial)
    train_trials(context, trial.stop_at_fraction(0.5))
    (path,) = (tmp_path / "checkpoints").iterdir()
    path.write_bytes(path.read_bytes()[:10_000])
    assert train_trials(context, trial) == expected


def test_a_checkpoint_applies_to_no_other_seed_or_schedule(make_context):
    context = make_context()
    trial, store = build_default_trial(context), context.runner.checkpoints
    train_trials(context, trial.stop_at_fraction(0.5))
    other_trials = (
        build_default_trial(context, seed=1),
        build_default_trial(make_context(pretrain={"epochs": 2})),
        trial.stop_at_fraction(0.5),
    )
    assert list(map(store.get_resume_step, (trial, *other_trials))) == [4, 0, 0, 0]
    store.delete_rung_checkpoints([trial.stop_at_fraction(0.5)])
    assert store.get_resume_step(trial) == 0


def test_the_initial_backbone_is_saved_as_an_artifact(make_context):
    context = make_context()
    weights = load_pretrained_backbone(context, CELL, None, 0, None)
    backbone = build_backbone(context.factory.backbone, 3, 16)
    backbone.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
