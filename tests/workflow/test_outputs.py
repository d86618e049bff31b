"""The outputs of a finished run of smoke.yaml."""

import re

import h5py
import pytest

from tests.support import reference_statistics
from tests.support.workflows import (
    COMPANION_RULES,
    SMOKE_CELL,
    find_undocumented_outputs,
    list_executed_rules,
    read_result_table,
)
from viewsmith.augment.policy import load_policy
from viewsmith.orchestration.output_registry import list_declared_rules

pytestmark = pytest.mark.xdist_group("smoke")
# The rules that belong to no experiment.
COMMON_RULES = {
    "all",
    "prepare_data",
    "reduce_data",
    "record_config",
    "record_provenance",
    "typeset_tables",
    "build_report",
}


def test_smoke_config_runs_every_rule_of_the_policy_search(smoke_directory):
    output = (smoke_directory / "output.txt").read_text()
    assert {*list_executed_rules(output), *COMPANION_RULES} == list_declared_rules() | COMMON_RULES
    assert output.count("No CUDA GPU was found") == 1


@pytest.mark.parametrize(
    ("table_name", "columns"),
    [
        ("baselines", "arm seed fitness split"),
        ("evaluations", "strategy seed generation policy fitness split budget images_seen status"),
        ("generations", "strategy seed generation policy fitness"),
        ("confirmation", "arm seed accuracy"),
        ("t_tests", "against gain ci_low ci_high detectable_gain p_seeds p p_adjusted verdict"),
        ("retraining", "arm seed pretrain_epochs finetune_epochs accuracy"),
        ("sensitivity", "operator sensitivity noise_floor n"),
        ("importance", "operator count top"),
        ("sharpness", "sharpness"),
        ("knockouts", "operator images_seen cost ci_low ci_high p p_adjusted verdict"),
        ("noise", "policies budget noise retest_correlation p tells_apart sentence"),
    ],
)
def test_tables_start_with_their_documented_columns(smoke_directory, table_name, columns):
    expected = ["dataset", "method", "batch_size", *columns.split()]
    assert list(read_result_table(smoke_directory, table_name))[: len(expected)] == expected


def test_confirmation_statistics_match_the_reference_implementation(smoke_directory, smoke_results):
    with h5py.File(smoke_results / f"hits/{SMOKE_CELL}.h5") as file:
        hits = {arm: file[arm][:] for arm in file}
    for arm, rows in read_result_table(smoke_directory, "confirmation").groupby("arm"):
        assert rows["accuracy"].tolist() == pytest.approx(100 * hits[arm].mean(axis=1))
    for row in read_result_table(smoke_directory, "t_tests").to_dict("records"):
        expected = reference_statistics.compute_gain(
            reference_statistics.average_by_group(hits["champion"], hits["groups"]),
            reference_statistics.average_by_group(hits[row["against"]], hits["groups"]),
        )
        assert {column: row[column] for column in expected} == pytest.approx(expected)


def test_operator_statistics_match_the_reference_implementation(smoke_directory):
    evaluations, sensitivity, importance = (
        read_result_table(smoke_directory, name) for name in ("evaluations", "sensitivity", "importance")
    )
    for row in sensitivity.merge(importance).to_dict("records"):
        expected_sensitivity = reference_statistics.compute_sensitivity(evaluations, row["operator"])
        expected_importance = reference_statistics.compute_importance(evaluations, row["operator"])
        assert (row["sensitivity"], row["n"]) == pytest.approx(expected_sensitivity, nan_ok=True)
        assert (row["count"], row["top"]) == expected_importance


def test_stages_use_disjoint_seeds_and_their_own_split(smoke_directory):
    expected_splits = {
        "evaluations": "validation",
        "selection": "validation",
        "confirmation": "test",
        "retraining": "test",
    }
    seeds = []
    for table_name, expected_split in expected_splits.items():
        table = read_result_table(smoke_directory, table_name)
        assert set(table["split"]) == {expected_split}
        seeds.extend(set(table["seed"]))
    assert len(seeds) == len(set(seeds))


def test_champion_has_the_best_mean_score_in_selection(smoke_directory, smoke_results):
    selection = read_result_table(smoke_directory, "selection")
    champion = load_policy(smoke_results / f"policies/{SMOKE_CELL}.champion.json")
    assert champion.to_json() == selection.groupby("policy", sort=False)["smoothed"].mean().idxmax()


def test_search_trains_on_reduced_data_and_confirmation_on_all_data(smoke_directory):
    evaluations = read_result_table(smoke_directory, "evaluations")
    assert evaluations.groupby(["seed", "policy"])["images_seen"].sum().max() == 160
    for table_name, image_count in {"baselines": 160, "selection": 224, "confirmation": 224}.items():
        assert read_result_table(smoke_directory, table_name)["images_seen"].max() == image_count


def test_finished_run_leaves_no_checkpoints(smoke_results):
    assert not list(smoke_results.glob("checkpoints/*"))


def test_report_starts_with_the_verdict_and_views_and_embeds_every_figure(smoke_results):
    page = (smoke_results / "report.html").read_text()
    verdict = re.escape((smoke_results / "verdict.txt").read_text().strip())
    assert re.search(rf'<body>\s*<h1>{verdict}</h1>\s*<figure>\s*<img alt="{SMOKE_CELL}: two views', page)
    assert (
        page.count('src="data:image/png')
        == page.count("src=")
        == len(list(smoke_results.glob("figures/*.png")))
        == len(list(smoke_results.glob("figures/*.pdf")))
    )


def test_every_output_is_documented(smoke_results):
    assert find_undocumented_outputs(smoke_results) == []
