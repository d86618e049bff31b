"""Writes the files of a finished study with random scores, on which tables and figures can be timed."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from viewsmith.core.storage import read_table
from viewsmith.core.trial import Compute, Outcome, Trial
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.checkpoints import CheckpointStore
from viewsmith.experiments.context import StageContext
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.stages.backbone_export import BackboneExportStage
from viewsmith.experiments.policy_search.stages.finetuning import FinetuningStage
from viewsmith.experiments.policy_search.stages.landscapes import LandscapeStage
from viewsmith.experiments.stage import JobUnit, NamedValues, Stage
from viewsmith.experiments.stage_files import write_stage_files
from viewsmith.experiments.study import Study
from viewsmith.experiments.trial_factory import TrialFactory

LOSS_CURVE = [(step / 2, 1 / step) for step in range(1, 21)]


class _RandomTrialRunner:
    """A trial runner that draws outcomes instead of training."""

    def __init__(self, scored_image_count: int, results_directory: Path) -> None:
        self._random, self._scored_image_count = np.random.default_rng(0), scored_image_count
        self.results_directory, self.checkpoints = results_directory, CheckpointStore(results_directory)

    def run_trials(self, trials: Sequence[Trial], later_trial_count: float = 0) -> list[Outcome]:
        return list(map(self._draw_outcome, trials))

    def _draw_outcome(self, trial: Trial) -> Outcome:
        is_correct = self._random.random(self._scored_image_count) < 0.8
        # SHAP values are computed only if the surrogate finds a dependence on the policy.
        policy_effect = len(trial.pretraining.policy.operators) if trial.pretraining else 0
        return Outcome(
            accuracy=100 * is_correct.mean(),
            smoothed=100 * is_correct.mean() + policy_effect,
            status="ok",
            images_seen=trial.pretrained_image_count,
            seconds=1,
            pretrain_losses=LOSS_CURVE if trial.pretraining else [],
            hits=np.packbits(is_correct).tobytes(),
        )


def write_synthetic_study(study: Study, data_path: Path, results_directory: Path) -> None:
    """Writes the outputs of the training stages that tables and figures read.

    Args:
        study: The study.
        data_path: The prepared file that is used for every dataset.
        results_directory: The study's results directory, which must not exist.
    """
    (results_directory / "data").mkdir(parents=True)
    for dataset in study.config.datasets:
        shutil.copy(data_path, results_directory / f"data/{dataset.name}.h5")
    data = PreparedData(data_path)
    factory = TrialFactory(study.config, data, Compute(device="cpu", precision="float32", threads=1))
    context = StageContext(factory, _RandomTrialRunner(data.sizes["test"], results_directory))
    for stage in study.training_stages:
        if not isinstance(stage, BackboneExportStage):
            for unit in stage.list_units():
                output_paths = _resolve_paths(stage.get_output_files(), unit, results_directory)
                write_stage_files(_simulate_job(stage, context, unit), output_paths.items())


def _simulate_job(stage: Stage, context: StageContext, unit: JobUnit) -> NamedValues:
    """Runs a job on random outcomes. A stage that needs trained weights gets placeholder outputs."""
    results_directory = context.runner.results_directory
    if isinstance(stage, FinetuningStage):
        losses = read_table(results_directory / paths.PRETRAINING_LOSSES.format_map(unit.wildcards))
        return {"weights": {}, "losses": losses.head(len(LOSS_CURVE)).assign(stage="finetune")}
    if isinstance(stage, LandscapeStage):
        axis = np.linspace(-1, 1, stage.config.landscape.steps)
        surface = {"loss": 1 + axis**2 + axis[:, None] ** 2, "alpha": axis, "beta": axis}
        return {"landscape": surface | {"center_loss": 1.0, "sharpness": 0.1}}
    input_paths = _resolve_paths(stage.get_input_files(unit), unit, results_directory)
    return stage.run_job(context, unit, input_paths, stage.get_params(unit))


def _resolve_paths(files: NamedValues, unit: JobUnit, results_directory: Path) -> NamedValues:
    """Makes a stage's file patterns and lists of relative paths absolute."""
    return {
        name: str(results_directory / value.format_map(unit.wildcards))
        if isinstance(value, str)
        else [str(results_directory / path) for path in value]
        for name, value in files.items()
    }
