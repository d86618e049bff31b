"""Which jobs run again, and with what results, after a finished study or its config has changed."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from random import Random
from zipfile import ZipFile

import numpy as np
import pytest

from benchmarks import faults
from tests.support.workflows import (
    BASELINES_TABLE,
    CLI_ARGUMENTS,
    SMOKE_CELL,
    count_journal_lines,
    list_executed_rules,
    read_result_table,
    start_fork_server,
)
from viewsmith.configuration.loading import load_config
from viewsmith.data.images import SPLITS, ImageSet
from viewsmith.data.prepared import PreparedData, write_prepared_data
from viewsmith.orchestration.digests import JobStamp, read_record, record_job_end

pytestmark = pytest.mark.xdist_group("smoke")


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


@pytest.fixture
def results_directory(tmp_path):
    return tmp_path / "results/smoke"


@pytest.fixture
def rerun_study(run_snakemake, smoke_directory, tmp_path):
    """Copies the finished study to `tmp_path`, and returns a function that runs Snakemake on the copy."""
    shutil.copytree(smoke_directory, tmp_path, dirs_exist_ok=True)

    def run_on_copy(*arguments, should_succeed=True, **overrides):
        overrides = {"device": "auto"} | overrides
        return run_snakemake(
            tmp_path, *arguments, "--cores", "2", overrides=overrides, should_succeed=should_succeed
        )

    return run_on_copy


def test_snakemake_report_contains_the_outputs_and_refuses_outdated_ones(rerun_study, tmp_path):
    output = rerun_study("--report", "report.zip", should_succeed=False, seeds=[0])
    assert "would gather outdated results" in output
    rerun_study("--report", "report.zip")
    with ZipFile(tmp_path / "report.zip") as archive:
        assert {"gains.png", "t_tests.csv"} <= {Path(name).name for name in archive.namelist()}


def test_rerun_ignores_modification_times_and_snakemake_metadata(rerun_study, results_directory, tmp_path):
    shutil.rmtree(tmp_path / ".snakemake")
    os.utime(results_directory / "data/sample.h5")
    os.utime(results_directory / "verdict.txt", (1, 1))
    assert "Nothing to be done" in rerun_study()
    assert not (results_directory / "previous_runs").exists()


def test_corrupt_run_record_is_rebuilt(rerun_study, results_directory):
    record_path = results_directory / "logs/run.json"
    record_path.write_text("")
    assert list_executed_rules(rerun_study()) == ["all"]
    assert json.loads(record_path.read_text())["state"] == "finished"


def test_truncated_prepared_file_is_rebuilt(rerun_study, smoke_directory, results_directory, tmp_path):
    target = "results/smoke/data/sample.h5"
    os.truncate(tmp_path / target, 5000)
    assert list_executed_rules(rerun_study(target)) == ["prepare_data"]
    assert PreparedData(tmp_path / target).fingerprints == PreparedData(smoke_directory / target).fingerprints
    assert (results_directory / "verdict.txt").exists()


def test_partial_target_archives_the_results_and_removes_outdated_ones(
    rerun_study, smoke_results, results_directory
):
    rerun_study("results/smoke/tables/t_tests.csv", "--force", retrain={"epochs": []})
    (archive_directory,) = results_directory.glob("previous_runs/*")
    for pattern in ("config.yaml", "verdict.txt", "report.html", "tables/*", "policies/*", "backbones/*"):
        for path in smoke_results.glob(pattern):
            assert (archive_directory / path.relative_to(smoke_results)).read_bytes() == path.read_bytes()
    assert load_config([results_directory / "config.yaml"]).retrain.epochs == ()
    outdated_names = [
        "verdict.txt",
        "tables/retraining.csv",
        f"policies/{SMOKE_CELL}.json",
        f"backbones/{SMOKE_CELL}.pt",
    ]
    assert [name for name in outdated_names if (results_directory / name).exists()] == []
    assert (results_directory / "tables/evaluations.csv").exists()
    for path in (smoke_results / "history").iterdir():
        assert (results_directory / "history" / path.name).exists()


def test_deleted_history_reruns_confirmation_but_not_the_search(rerun_study, results_directory):
    shutil.rmtree(results_directory / "history")
    rules = set(list_executed_rules(rerun_study("--dry-run")))
    assert {"confirm_champion", "recommend_policies"} <= rules
    assert "search_policies" not in rules


@pytest.mark.usefixtures("rerun_study")
def test_config_that_is_an_output_is_refused_without_writing(preloaded_python, tmp_path):
    modification_times = read_modification_times(tmp_path / "results")
    command = [preloaded_python, *CLI_ARGUMENTS, "run", "results/smoke/config.yaml", "--cores", "1"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "config.yaml, is among the outputs in results/smoke" in process.stderr
    assert read_modification_times(tmp_path / "results") == modification_times


@pytest.mark.parametrize("table_name", ["evaluations", "t_tests", "improvement"])
def test_deleted_table_is_rebuilt_by_one_job(rerun_study, smoke_directory, tmp_path, table_name):
    target = f"results/smoke/tables/{table_name}.csv"
    (tmp_path / target).unlink()
    assert len(list_executed_rules(rerun_study(target))) == 1
    assert read_result_table(tmp_path, table_name).equals(read_result_table(smoke_directory, table_name))
    assert count_journal_lines(tmp_path) == count_journal_lines(smoke_directory)


def test_changed_setting_reruns_only_dependent_rules(rerun_study, tmp_path):
    shutil.rmtree(tmp_path / ".snakemake")
    modification_times = read_modification_times(tmp_path / "results")
    assert set(list_executed_rules(rerun_study("--dry-run", landscape={"steps": 5}))) == {
        "trace_landscape",
        "tabulate_sharpness",
        "record_config",
        "draw_pictures",
        "typeset_tables",
        "build_report",
        "all",
    }
    assert read_modification_times(tmp_path / "results") == modification_times


def test_failed_job_leaves_no_output_of_the_previous_config(rerun_study, results_directory, tmp_path):
    (results_directory / "journal/newer.jsonl").write_text('{"format":2}\n')
    output = rerun_study(BASELINES_TABLE, should_succeed=False, pretrain={"epochs": 2})
    assert "from a newer viewsmith" in output
    assert not (tmp_path / BASELINES_TABLE).exists()
    assert not (results_directory / "verdict.txt").exists()
    assert load_config([results_directory / "config.yaml"]).pretrain.epochs == 2


def test_moved_and_extended_study_trains_only_new_trials(
    run_snakemake, smoke_directory, results_directory, tmp_path
):
    shutil.copytree(smoke_directory / "results", tmp_path / "results")
    artifact_times = read_modification_times(results_directory / "kept")
    targets = [f"results/smoke/tables/{name}.csv" for name in ("retraining", "sharpness")]
    run_snakemake(tmp_path, *targets, "--cores", "2", overrides={"retrain": {"finetune_epochs": [1, 2]}})

    original_rows = read_result_table(tmp_path, "retraining").query("finetune_epochs < 2")
    assert original_rows.reset_index(drop=True).equals(read_result_table(smoke_directory, "retraining"))
    new_trial_count = count_journal_lines(tmp_path) - count_journal_lines(smoke_directory)
    assert 4 <= new_trial_count <= 8  # the champion may equal the default policy
    assert {path.name.split("-")[0] for path in artifact_times} == {"backbone", "classifier", "landscape"}
    assert read_modification_times(results_directory / "kept") == artifact_times


def test_search_is_independent_of_the_test_labels(
    run_snakemake, smoke_directory, smoke_results, results_directory, tmp_path
):
    original_path, permuted_path = smoke_results / "data/sample.h5", results_directory / "data/sample.h5"
    data = PreparedData(original_path)
    splits = {name: data.map_split(name) for name in SPLITS}
    permuted_labels = np.random.default_rng(0).permutation(data.read_labels("test"))
    splits["test"] = replace(splits["test"], labels=permuted_labels)
    write_prepared_data(ImageSet(data.classes, splits), permuted_path)
    # With the original's record, the workflow does not prepare the data again.
    record = read_record(smoke_results, original_path)
    record_job_end(JobStamp(results_directory, record.job, record.study), [], [permuted_path])

    targets = [f"results/smoke/tables/{name}.csv" for name in ("evaluations", "confirmation")]
    run_snakemake(tmp_path, *targets, "--cores", "2")

    # The chance level is 10% with a standard error of 1%, and the true labels give about 70%.
    assert read_result_table(tmp_path, "confirmation")["accuracy"].max() < 15
    assert read_result_table(tmp_path, "evaluations").equals(
        read_result_table(smoke_directory, "evaluations")
    )
    champion_name = f"policies/{SMOKE_CELL}.champion.json"
    assert (results_directory / champion_name).read_text() == (smoke_results / champion_name).read_text()


def test_tables_are_independent_of_signals_and_core_count(
    smoke_config_path, smoke_results, results_directory, tmp_path, monkeypatch
):
    fault_names = ["SIGKILL to all", "SIGTERM to Snakemake", "Ctrl-C"]
    # A second server has another hash seed and other global random states than the reference run.
    with start_fork_server() as python:
        monkeypatch.setattr(sys, "executable", python)
        injected_faults = faults.run_with_faults(
            tmp_path, smoke_config_path, fault_names, Random(0), final_core_count=1
        )
    assert len(injected_faults) == len(fault_names)
    assert faults.list_differences(results_directory, smoke_results) == []
    assert not (results_directory / "previous_runs").exists()
