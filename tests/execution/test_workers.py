"""Trials in a pool of worker processes."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures.process import BrokenProcessPool

import pytest

from tests.support.trials import CELL, build_default_trial, build_policy_trial, clear_timings, train_trials
from viewsmith.core.errors import UserError
from viewsmith.core.processes import open_process_pool

# In one xdist worker, these tests share a fork server and its imports.
pytestmark = pytest.mark.xdist_group("workers")


def test_a_pool_gives_the_outcomes_of_one_process_and_stops_with_its_runner(make_context, tmp_path):
    context = make_context(cores=2)
    trials = [build_default_trial(context, seed=seed) for seed in (0, 1, 2, 1)]
    assert clear_timings(context.run_trials(trials)) == train_trials(context, *trials)
    assert len(multiprocessing.active_children()) == 2
    assert sum(len(path.read_text().splitlines()) for path in (tmp_path / "journal").iterdir()) == 3
    context.runner.close()
    assert not multiprocessing.active_children()


def test_a_killed_worker_loses_no_outcome(make_context, caplog):
    context = make_context(cores=2, pretrain={"images": 64})
    trials = [build_default_trial(context, seed=seed) for seed in range(4)]
    context.run_trials(trials[:2])
    worker = multiprocessing.active_children()[0]
    worker.kill()
    assert clear_timings(context.run_trials(trials)) == train_trials(context, *trials)
    assert "Continuing with 1" in caplog.text


@pytest.mark.parametrize("worker_index", [0, 1])
def test_the_death_of_any_worker_breaks_the_pool(worker_index):
    with pytest.raises(BrokenProcessPool), open_process_pool(2) as pool:
        futures = [pool.submit(time.sleep, 600) for _ in range(2)]
        sorted(multiprocessing.active_children(), key=lambda worker: worker.pid)[worker_index].kill()
        futures[0].result(timeout=60)


def test_an_error_in_one_worker_stops_the_others(make_context):
    context = make_context(cores=2, pretrain={"epochs": 1, "swav_views": "thesis"})
    factory = context.factory
    long_trial = factory.build_trial(
        CELL, factory.build_default_policy("nnclr"), 0, factory.fitness_scoring, 10**6
    )
    invalid_trial = build_policy_trial(context, factory.build_default_policy("swav"))
    with pytest.raises(UserError, match="makes 6 views"), context.runner:
        context.run_trials([long_trial, invalid_trial])
    assert not multiprocessing.active_children()


def test_workers_exit_when_their_job_is_killed():
    program = """
import os, time
from viewsmith.core.processes import open_process_pool
with open_process_pool(1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    pool.submit(time.sleep, 600).result()
"""
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        assert int(job.stdout.readline()) != job.pid
        job.kill()
        assert job.communicate(timeout=60)[0] == b""  # The pipe stays open until the worker exits.


def test_workers_start_under_a_long_temporary_path_and_write_to_the_job_log(tmp_path):
    program = """
import logging, sys
from viewsmith.core.processes import open_parallel_map
logger = logging.getLogger("viewsmith")
logger.addHandler(logging.FileHandler(sys.argv[1]))
with open_parallel_map(2, "logging") as map_tasks:
    list(map_tasks(logger.warning, ["from a worker"]))
"""
    temporary_directory = tmp_path / ("long" * 30)
    temporary_directory.mkdir()
    log_path, environment = temporary_directory / "log", os.environ | {"TMPDIR": str(temporary_directory)}
    subprocess.run([sys.executable, "-c", program, log_path], env=environment, check=True)
    assert log_path.read_text() == "from a worker\n"
