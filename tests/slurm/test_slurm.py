"""Runs the workflow through sbatch. `make test-slurm` runs these tests."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from benchmarks.faults import list_differences
from tests.support.workflows import (
    BASELINES_TABLE,
    CAPTURE_OPTIONS,
    REPOSITORY_ROOT,
    SLOW_STUDY_STEP_COUNT,
    count_training_passes,
    list_executed_rules,
    read_checkpoint_steps,
    read_result_table,
    run_snakemake,
    wait_until,
    write_slow_study,
)

FAST_POLLING_ARGUMENTS = ["--slurm-init-seconds-before-status-checks", "1"]
SLURM_ARGUMENTS = ["--profile", REPOSITORY_ROOT / "profiles/slurm", *FAST_POLLING_ARGUMENTS]


def query_jobs(directory, field_format, states="all"):
    """Returns one line in squeue's `field_format` for each job whose working directory is `directory`."""
    command = ["squeue", "--noheader", "--sort=i", f"--states={states}", f"--format=%Z|{field_format}"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.removeprefix(f"{directory}|") for line in lines if line.startswith(f"{directory}|")]


def test_cluster_run_produces_the_tables_of_a_local_run(tmp_path, monkeypatch):
    local_directory, cluster_directory = tmp_path / "local", tmp_path / "cluster"
    local_directory.mkdir()
    cluster_directory.mkdir()
    monkeypatch.chdir(cluster_directory)
    with ThreadPoolExecutor() as pool:
        local_run = pool.submit(run_snakemake, local_directory, "--cores", "1")
        overrides = {"cluster": {"partition": "other", "cores": 1}}
        run_snakemake(cluster_directory, *SLURM_ARGUMENTS, overrides=overrides)
        local_run.result()
    assert list_differences(cluster_directory / "results/smoke", local_directory / "results/smoke") == []
    assert set(query_jobs(cluster_directory, "%T %P")) == {"COMPLETED other"}
    comments = query_jobs(cluster_directory, "%k")
    submitted_rules = {comment.removeprefix("rule_").split("_wildcards")[0] for comment in comments}
    assert {"train_baselines", "search_policies", "confirm_champion", "retrain_champion"} <= submitted_rules
    local_rules = {"prepare_data", "collect_table", "compute_t_tests", "draw_charts", "build_report"}
    assert submitted_rules.isdisjoint(local_rules)


def test_training_resumes_after_scancel_a_timeout_and_sigkill_to_the_run(tmp_path):
    command = [*write_slow_study(tmp_path, seeds=[0]), "--slurm", *FAST_POLLING_ARGUMENTS]
    options = CAPTURE_OPTIONS | {"cwd": tmp_path}
    config_paths = [tmp_path / "slow.yaml"]

    def wait_for_training_job(attempt):
        """Returns the job ID of the given attempt, after its first training step."""
        wait_until(lambda: len(count_training_passes(tmp_path)) == attempt)
        return query_jobs(tmp_path, "%i", "RUNNING")[-1]

    with subprocess.Popen(command, start_new_session=True, **options) as killed_run:
        try:
            subprocess.check_call(["scancel", wait_for_training_job(1)])
            # A time limit is at least one minute, so move the job's end time instead.
            subprocess.check_call(
                ["scontrol", "update", f"JobId={wait_for_training_job(2)}", "EndTime=now+2"]
            )
            orphaned_job_id = wait_for_training_job(3)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(killed_run.pid, signal.SIGKILL)
    assert read_checkpoint_steps(tmp_path)
    refused_run = subprocess.run(command, **options)
    assert refused_run.returncode == 1
    assert refused_run.stdout.endswith(f"scancel {orphaned_job_id}\n")

    (tmp_path / "slow").unlink()
    wait_until(lambda: not query_jobs(tmp_path, "%i", "RUNNING,COMPLETING"))
    # The orphaned job has recorded its settings, so its output is current for those settings only.
    for overrides, is_rerun in ((None, False), ({"pretrain": {"images": 64}}, True)):
        output = run_snakemake(
            tmp_path, BASELINES_TABLE, "-n", config_paths=config_paths, overrides=overrides
        )
        assert ("train_baselines" in list_executed_rules(output)) == is_rerun
    final_run = subprocess.run(command, **options)
    assert final_run.returncode == 0, final_run.stdout
    assert query_jobs(tmp_path, "%T")[1:4] == ["CANCELLED", "TIMEOUT", "COMPLETED"]
    requested_megabytes = [int(memory.rstrip("M")) for memory in query_jobs(tmp_path, "%m")[1:4]]
    assert requested_megabytes[2] > requested_megabytes[0]
    assert sum(count_training_passes(tmp_path)) == SLOW_STUDY_STEP_COUNT  # no step is repeated

    resumed_baselines = read_result_table(tmp_path, "baselines")
    (tmp_path / "results").rename(tmp_path / "resumed")
    run_snakemake(tmp_path, BASELINES_TABLE, "--cores", "1", config_paths=config_paths)
    assert resumed_baselines.equals(read_result_table(tmp_path, "baselines"))


def test_job_with_an_unusable_gpu_fails_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {
        "device": "auto",
        "search": {"reduced": {"max_train_images": None}},
        "cluster": {"gpu_partition": "other"},
    }
    arguments = [BASELINES_TABLE, *SLURM_ARGUMENTS, "--retries", "0"]
    output = run_snakemake(tmp_path, *arguments, overrides=overrides, should_succeed=False)
    assert "This job was given a GPU, but PyTorch cannot use it" in output
    assert query_jobs(tmp_path, "%T %P") == ["FAILED other"]
