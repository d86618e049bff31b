import json
import shutil
import subprocess
import sys
import time

import pytest

from viewsmith.cli.status_monitor import describe_status
from viewsmith.configuration.cluster import ClusterConfig
from viewsmith.configuration.config import Config
from viewsmith.configuration.loading import load_config, write_config
from viewsmith.core.files import write_text
from viewsmith.core.progress import get_status_path
from viewsmith.data.sources import inspect_sources
from viewsmith.orchestration.digests import JobStamp, record_job_end
from viewsmith.orchestration.staleness import compute_study_digest

SEARCH_NAME = "sample-nnclr-bs32-evolve-seed0"
BASELINES_LOG = "logs/train_baselines/sample-nnclr-bs32.log"
RUN_SCRIPT = f"""
import pathlib, sys
from viewsmith.configuration.loading import load_config
from viewsmith.orchestration.run_record import RunRecord
record = RunRecord(pathlib.Path(sys.argv[1]))
job = "search_policies", "{SEARCH_NAME}", "logs/search_policies/{SEARCH_NAME}.log"
record.start_run(load_config([sys.argv[2]]), [job])
print(flush=True)
input()
"""


def test_status_distinguishes_a_running_run_from_a_killed_one(make_context, tmp_path, request):
    config = load_config([request.config.rootpath / "config/smoke.yaml"])
    assert describe_status(tmp_path, config).startswith("No run has written")
    command = [sys.executable, "-c", RUN_SCRIPT, tmp_path, request.config.rootpath / "config/smoke.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        path = get_status_path(tmp_path / f"logs/search_policies/{SEARCH_NAME}.log")
        write_text("", path)
        assert "Running, 0% done" in describe_status(tmp_path, config)
        path.write_text(
            json.dumps(
                {"started": time.time(), "done": 100, "left": 300, "best": 61.23, "policy": "Rotate 5"}
            )
        )
        write_text(
            '{"started": 1, "default": 50}', get_status_path(tmp_path / BASELINES_LOG)
        )  # of a stale part
        *_, best, state = describe_status(tmp_path, config).splitlines()
        assert best == "Best so far in sample-nnclr-bs32, unconfirmed: 61.2 with Rotate 5"
        assert state.startswith("Running, 25% done, about ") and state.endswith(" left: searching.")
        run.kill()
    assert "The run was killed at 25% done: searching." in describe_status(tmp_path, config)


@pytest.fixture
def finished_study(make_image_directory, tmp_path):
    """Returns the results directory and the config of a study that has only its verdict."""
    config = Config(datasets=[{"name": "photos", "path": str(make_image_directory({"a": 5, "b": 5}))}])
    results_directory = tmp_path / "results"
    write_text("The sentence.\n", results_directory / "verdict.txt")
    write_config(config.model_dump(mode="json"), results_directory / "config.yaml")
    stamp = JobStamp(results_directory, "", compute_study_digest(config, inspect_sources(config)))
    record_job_end(stamp, [], [results_directory / "verdict.txt"])
    return results_directory, config


@pytest.mark.parametrize("run_record", ["", "{}", '{"state": "fin'])
def test_a_current_verdict_is_shown_despite_a_damaged_run_record(finished_study, run_record):
    results_directory, config = finished_study
    write_text(run_record, results_directory / "logs/run.json")
    text = describe_status(
        results_directory, config.model_copy(update={"cluster": ClusterConfig(account="other")})
    )
    assert text == f"Report: {results_directory}/report.html\nThe sentence."


def test_the_verdict_of_another_config_or_other_data_is_outdated(finished_study):
    results_directory, config = finished_study
    changed_config = describe_status(results_directory, config.model_copy(update={"seeds": (5,)}))
    (config.datasets[0].source / "a/000.png").unlink()
    changed_data = describe_status(results_directory, config)
    assert "is outdated: the config has changed" in changed_config
    assert "is outdated: the data have changed" in changed_data
    assert "The sentence" not in changed_config + changed_data


def test_a_verdict_without_records_is_shown_as_outdated(finished_study):
    results_directory, config = finished_study
    shutil.rmtree(results_directory / "digests")
    assert describe_status(results_directory, config).endswith("The outdated verdict: The sentence.")
    assert "The sentence" not in describe_status(results_directory, config.model_copy(update={"seeds": (5,)}))
