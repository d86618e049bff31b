"""Sends signals to a run whose jobs are new interpreters, without the fork server.

tests/execution/test_checkpoints.py checks the checkpoints' content, and tests/slurm/ covers a cluster.
"""

import os
import signal
import subprocess

from tests.support.workflows import (
    CAPTURE_OPTIONS,
    SLOW_STUDY_STEP_COUNT,
    count_training_passes,
    read_checkpoint_steps,
    read_result_table,
    wait_until,
    write_slow_study,
)


def wait_during_run(process, condition):
    """Waits until `condition` is true, and fails at once if `process` exits first."""
    wait_until(lambda: condition() or process.poll() is not None)
    assert process.returncode is None, process.stdout.read()


def test_run_checkpoints_on_sigterm_refuses_a_concurrent_run_and_resumes_after_sigkill(tmp_path):
    command = [*write_slow_study(tmp_path), "--cores", "2"]
    options = CAPTURE_OPTIONS | {"cwd": tmp_path}

    with subprocess.Popen(command, **options) as terminated_run:
        try:
            wait_during_run(terminated_run, lambda: len(count_training_passes(tmp_path)) == 2)
            concurrent_run = subprocess.run(command, **options)
        finally:
            terminated_run.terminate()
        assert "The run stopped at" in terminated_run.communicate(timeout=120)[0]
    assert concurrent_run.returncode == 1
    assert concurrent_run.stdout.startswith("Error: Another run is using results/smoke (process ")
    assert sorted(count_training_passes(tmp_path)) == read_checkpoint_steps(tmp_path)  # no step is lost

    saved_step_count = sum(read_checkpoint_steps(tmp_path))
    with subprocess.Popen(command, start_new_session=True, **options) as killed_run:
        try:
            # No signal has been sent, so this checkpoint is a periodic one.
            wait_during_run(killed_run, lambda: sum(read_checkpoint_steps(tmp_path)) > saved_step_count)
        finally:
            os.killpg(killed_run.pid, signal.SIGKILL)

    lost_step_count = sum(count_training_passes(tmp_path)) - sum(read_checkpoint_steps(tmp_path))
    (tmp_path / "slow").unlink()
    final_run = subprocess.run(command, **options)
    assert final_run.returncode == 0, final_run.stdout
    assert sum(count_training_passes(tmp_path)) == 2 * SLOW_STUDY_STEP_COUNT + lost_step_count
    images_seen = read_result_table(tmp_path, "baselines")["images_seen"].tolist()
    assert images_seen == [32 * SLOW_STUDY_STEP_COUNT] * 2 + [0] * 2
    assert not read_checkpoint_steps(tmp_path)
