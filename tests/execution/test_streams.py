"""Concurrent streams and graph reuse, with CUDA graphs emulated on the CPU. test_cuda.py uses a real GPU."""

import pytest
import torch

from tests.support.graph_replay import capture_graph
from tests.support.trials import (
    CELL,
    COLLAPSING_POLICY,
    FLIP_POLICY,
    METHODS,
    build_default_trial,
    build_policy_trial,
    install_graph_streams,
    train_trials,
)
from viewsmith.core.errors import UserError
from viewsmith.core.trial import Compute
from viewsmith.execution.streams import ExecutionStream, run_round_robin
from viewsmith.training.trial_run import TrialRun

CPU = Compute(device="cpu", precision="float32", threads=1)


@pytest.mark.parametrize("optimizer", ["adamw", "thesis"])
@pytest.mark.parametrize("method", METHODS)
def test_one_graph_serves_every_policy_and_seed(make_context, method, optimizer):
    context, cell = (
        make_context(pretrain={"images": 96, "optimizer": optimizer}),
        CELL._replace(method=method),
    )
    trials = [build_default_trial(context, cell), build_policy_trial(context, FLIP_POLICY, cell, seed=1)]
    expected = train_trials(context, *trials)
    assert train_trials(install_graph_streams(context, 1), *trials) == expected
    assert [step.has_graph for step in context.trainer.streams[0].training_steps.values()] == [True]


def test_a_cached_graph_resumes_from_a_checkpoint(make_context):
    context = make_context(pretrain={"images": 128})
    trial, other_trial = build_default_trial(context), build_default_trial(context, seed=1)
    expected = train_trials(context, trial)
    install_graph_streams(context, 1)
    assert train_trials(context, trial.stop_at_fraction(0.5), other_trial, trial)[2:] == expected


def test_concurrent_trials_have_the_outcomes_of_sequential_trials(make_context):
    context = make_context(pretrain={"images": 96})
    finetuning, probing = map(context.factory.build_held_out_scoring, (1, 0))
    groups = [
        [build_default_trial(context, scoring=scoring) for scoring in (finetuning, probing)],
        build_policy_trial(context, None, seed=1, scoring=finetuning),
        build_policy_trial(context, COLLAPSING_POLICY, seed=2, scoring=probing),
        build_policy_trial(context, FLIP_POLICY, seed=3, scoring=finetuning),
    ]
    expected = train_trials(context, *groups)
    assert train_trials(install_graph_streams(context, 2), *groups) == expected
    assert [outcome.status for outcome in expected] == ["ok", "ok", "ok", "collapsed", "ok"]


def test_a_diverged_trial_does_not_affect_the_next_trial_on_its_stream(make_context):
    context = make_context(pretrain={"images": 96})
    diverging_trial = build_default_trial(make_context(pretrain={"images": 96, "learning_rate": 1e30}))
    trials = diverging_trial, build_default_trial(context)
    expected = train_trials(context, *trials)
    assert train_trials(install_graph_streams(context, 1), *trials) == expected
    assert [outcome.status for outcome in expected] == ["diverged", "ok"]


def test_tasks_advance_in_round_robin_order():
    def build_task(name):
        return lambda stream: (f"{name}{step}" for step in range(2))

    results = run_round_robin(map(build_task, "abc"), [ExecutionStream(CPU), ExecutionStream(CPU)])
    assert list(results) == ["a0", "b0", "a1", "b1", "c0", "c1"]


def test_out_of_memory_errors_lower_the_concurrency_and_change_no_outcome(make_context, monkeypatch):
    context = make_context(pretrain={"images": 64})
    trials = [build_default_trial(context, seed=seed) for seed in range(3)]
    expected, apply_model = train_trials(context, *trials), TrialRun.apply_model

    def apply_model_within_memory_limit(*arguments):
        if sum(bool(stream.capturer) for stream in context.trainer.streams) > max_graph_stream_count:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return apply_model(*arguments)

    monkeypatch.setattr(TrialRun, "apply_model", apply_model_within_memory_limit)
    for max_graph_stream_count in (2, 1, 0):
        assert train_trials(install_graph_streams(context, 3), *trials) == expected
        assert len(context.trainer.streams) == max(max_graph_stream_count, 1)


def test_a_task_that_never_fits_in_memory_is_a_user_error():
    def allocate_too_much(stream):
        yield torch.empty(2**60, dtype=torch.uint8)

    streams = [ExecutionStream(CPU, capture_graph) for _ in range(2)]
    with pytest.raises(UserError, match="does not fit in the device's memory"):
        list(run_round_robin([allocate_too_much], streams))
