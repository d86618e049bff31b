"""One run of both companion studies, and of a policy search that uses a prediction task and NSGA-II."""

import pandas as pd
import pytest
import yaml

from tests.support.workflows import (
    COMPANION_RULES,
    find_undocumented_outputs,
    list_executed_rules,
    read_result_table,
)

pytestmark = pytest.mark.xdist_group("companions")
OVERRIDES = yaml.safe_load("""
studies: [search, vtss, optimizers]
seeds: [0]
methods: [rotation+scale]
search: {strategies: [nsga2], population: 7, generations: 2}
explain: {knockout_seeds: 0, retests: 0}
retrain: {epochs: []}
landscape: {steps: 0}
vtss:
  width: 4
  pretext: {images: 32}
  classifier: {images: 32}
  batch_size: 16
  tasks: [rotation, translation]
  crops: [center]
  conflict: {rotation: [3], translation: [], scale: []}
  ablation_a: {angles: [[180]], directions: [], shift: [8], zooms: [], zoom_step: []}
  ablation_b: {pretext: [2], labeled: [2]}
  ablation_c: {classes: [1, 2, 11], labeled: [5]}
optimizers: {epochs: 1, generations: 10, population: 6, nsga2_generations: 2}
""")
TEST_IMAGE_COUNT = 1000


@pytest.fixture(scope="module")
def study_directory(run_snakemake, tmp_path_factory):
    directory = tmp_path_factory.mktemp("companions")
    output = run_snakemake(directory, "--cores", "1", overrides=OVERRIDES)
    assert set(list_executed_rules(output)) > COMPANION_RULES
    return directory


def test_every_output_is_documented_and_every_figure_is_in_the_report(study_directory):
    results_directory = study_directory / "results/smoke"
    assert find_undocumented_outputs(results_directory) == []
    page = (results_directory / "report.html").read_text()
    assert page.count("<img") == len(list(results_directory.glob("figures/*.png")))


def test_vtss_table_contains_every_experiment(study_directory):
    table = read_result_table(study_directory, "vtss")
    assert list(table)[:6] == ["dataset", "experiment", "task", "setting", "seed", "accuracy"]
    assert set(table["experiment"]) == {"tasks", "conflict", "ablation_a", "ablation_b", "ablation_c"}
    assert table["setting"].iloc[-1] == "classes=10, labeled=5"
    assert read_result_table(study_directory, "vtss_claims")["verdict"].tolist() == ["untested"] * 4


def test_confusion_matrix_diagonals_match_the_accuracies(study_directory):
    optimizers = pd.read_csv(study_directory / "results/smoke/tables/optimizers.csv")
    assert list(optimizers)[:6] == ["dataset", "optimizer", "seed", "accuracy", "loss", "seconds"]
    diagonal = read_result_table(study_directory, "confusion").query("label == answer")
    correct_counts = diagonal.groupby("optimizer", sort=False)["images"].sum()
    assert list(correct_counts.index) == ["adam", "ga", "caco", "nsga2"]
    assert (100 * correct_counts / TEST_IMAGE_COUNT).tolist() == pytest.approx(
        optimizers["accuracy"].tolist()
    )


def test_fitness_increases_with_strength_along_the_pareto_front(study_directory):
    trade_offs = read_result_table(study_directory, "trade_offs")
    front = trade_offs.query("on_front")
    assert front["estimate"].is_monotonic_increasing
    assert front["strength"].iloc[0] == trade_offs["strength"].min()
    assert front["estimate"].iloc[-1] == trade_offs["estimate"].max()
