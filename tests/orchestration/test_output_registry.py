"""The declarations of stages, tables and figures, and what the registry derives from them."""

import inspect
import pkgutil
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from viewsmith.configuration.config import Config
from viewsmith.core.registry import EXPERIMENTS
from viewsmith.data.sizes import SplitSizes
from viewsmith.experiments.experiment import load_experiments
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.experiments.study import Study
from viewsmith.orchestration.output_registry import OutputRegistry, list_declared_outputs

DECLARED_OUTPUTS = list_declared_outputs(load_experiments().values())
LABELED_SIZES = SplitSizes(800, 800, 100, 100, 10)


def build_study(sizes=LABELED_SIZES, **settings):
    config = Config(datasets=[{"name": "sample"}], methods=["byol"], batch_sizes=[32], **settings)
    return Study(config, {"sample": sizes})


def build_full_registry():
    return OutputRegistry(build_study(studies=list(EXPERIMENTS), search={"strategies": ["nsga2"]}))


def test_docs_name_every_declared_output():
    docs = (Path(__file__).parents[2] / "docs/outputs.md").read_text()
    for output in DECLARED_OUTPUTS:
        suffix = "csv" if isinstance(output, Table) else "png"
        assert re.search(rf"`{output.name.partition('-')[0]}(-<\w+>)?\.{suffix}`", docs), output.name


def test_every_figure_has_a_caption_and_no_output_is_declared_twice():
    assert all(output.caption for output in DECLARED_OUTPUTS if isinstance(output, Figure))
    assert len({(type(output), output.name) for output in DECLARED_OUTPUTS}) == len(DECLARED_OUTPUTS)


def test_study_with_everything_enabled_has_every_declared_output():
    registry = build_full_registry()
    assert len(registry.tables) + len(registry.figure_paths) == len(DECLARED_OUTPUTS)


def test_every_function_accepts_its_declared_inputs_and_arguments():
    registry = build_full_registry()
    for calls_by_rule, leading_arguments in ((registry.table_calls, []), (registry.figure_calls, ["figure"])):
        for call in (call for calls in calls_by_rule.values() for call in calls):
            signature = inspect.signature(pkgutil.resolve_name(call.function))
            signature.bind(*leading_arguments, *call.inputs, *call.arguments)


def test_disabled_stage_removes_the_outputs_that_depend_on_it():
    removed_paths = set(OutputRegistry(build_study()).final_paths) - set(
        OutputRegistry(build_study(retrain={"epochs": []})).final_paths
    )
    assert removed_paths == {
        "tables/retraining.csv",
        "tables/retraining_gains.csv",
        "figures/retraining.png",
        "figures/retraining_improvement.png",
    }


def test_unlabeled_study_has_no_finetuning_outputs_and_labels_its_axes_as_scores():
    registry = OutputRegistry(build_study(SplitSizes(800, 0, 100, 100, 0)))
    quantities = {Path(call.path).stem: call.quantity for call in registry.figure_calls["draw_charts"]}
    assert quantities["best_so_far"] == "score"
    assert "downstream_loss" not in quantities and "sharpness" not in registry.tables
    assert registry.table_parts["loss_curves"] == ["parts/pretraining_losses/sample-byol-bs32.csv"]


def test_derived_table_reads_the_parts_of_a_joined_table():
    registry = OutputRegistry(build_study())
    (call,) = registry.table_calls["compute_sensitivity"]
    assert call.inputs == [(True, registry.table_parts["evaluations"])]


def test_undeclared_input_is_an_error():
    study = build_study()
    table = Table("counts", caption=None, function="builtins:len", inputs=("evaluation",))
    study.experiments["search"] = replace(study.experiments["search"], outputs=(table,))
    with pytest.raises(ValueError, match='"evaluation" is neither'):
        OutputRegistry(study)


def test_declarations_import_no_numerical_library():
    program = (
        "import sys, viewsmith.orchestration.output_registry as registry; registry.list_declared_rules();"
        "print(sorted({'h5py', 'matplotlib', 'numpy', 'pandas', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_figures_name_the_metric_of_their_own_stage():
    calls = OutputRegistry(build_study(fitness={"metric": "rank"})).figure_calls["draw_charts"]
    quantities = {Path(call.path).stem: call.quantity for call in calls}
    assert quantities["best_so_far"] == "score"
    assert quantities["knockouts"] == quantities["retraining"] == "accuracy"
