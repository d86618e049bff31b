"""Complete runs with settings that smoke.yaml does not cover."""

import json
from functools import partial

from tests.support.workflows import (
    REPOSITORY_ROOT,
    list_executed_rules,
    read_result_table,
)

THESIS_OVERRIDES = {
    "datasets": [{"name": "007", "path": "photos", "image_size": 16}],
    "methods": ["byol", "swav"],
    "batch_sizes": [16],
    "seeds": [0],
    "backbone": "tiny",
    "device": "cpu",
    "pretrain": {"epochs": 1},
    "finetune": {"epochs": 1},
    "search": {"strategies": ["ga_joint"], "population": 4, "generations": 2},
    "constraints": {"forbid": ["HorizontalFlip"]},
    "select": {"top": 1, "seeds": 1},
    "confirm": {"seeds": 2},
    "explain": {"knockout_seeds": 0, "retests": 0},
    "retrain": {"epochs": []},
    "landscape": {"steps": 0},
}
OPTIONAL_RULES = {"retrain_champion", "trace_landscape", "knock_out_operators", "retest_policies"}


def test_thesis_protocol_on_an_image_directory_without_optional_stages(
    run_snakemake, make_image_directory, tmp_path
):
    image_directory = make_image_directory({"<b>": 20, "dog": 20})
    config_paths = [REPOSITORY_ROOT / "config/thesis.yaml"]
    run_thesis = partial(run_snakemake, tmp_path, config_paths=config_paths, overrides=THESIS_OVERRIDES)

    assert OPTIONAL_RULES.isdisjoint(list_executed_rules(run_thesis("--cores", "2")))
    evaluations = read_result_table(tmp_path, "evaluations", "thesis")
    assert set(evaluations["split"]) == {"test"}
    assert set(evaluations["method"]) == {"byol", "swav"}
    assert {len(json.loads(policy)["operators"]) for policy in evaluations["policy"]} == {3}
    assert set(read_result_table(tmp_path, "confirmation", "thesis")["split"]) == {"validation"}
    stored_policies = [path.read_text() for path in tmp_path.glob("results/thesis/policies/*")]
    assert len(stored_policies) == 4
    assert "HorizontalFlip" not in "".join([*stored_policies, *evaluations["policy"]])
    page = (tmp_path / "results/thesis/report.html").read_text()
    assert "biased by selection" in page
    assert "The search used the test split" in page.partition("Methods, for a paper")[2]

    (image_directory / "dog/000.png").unlink()
    assert {"prepare_data", "search_policies"} <= set(list_executed_rules(run_thesis("--dry-run")))


def test_report_is_built_when_every_trial_diverges(run_snakemake, tmp_path):
    overrides = {
        "seeds": [0],
        "pretrain": {"images": 1500, "learning_rate": 1e30},
        "finetune": {"epochs": 4},
        "retrain": {"epochs": []},
    }
    run_snakemake(tmp_path, "--cores", "2", overrides=overrides)
    assert set(read_result_table(tmp_path, "evaluations")["status"]) == {"diverged"}
    page = (tmp_path / "results/smoke/report.html").read_text()
    assert "runs of both policies collapsed or diverged" in page
