"""Scores a champion and its baselines on fresh seeds, and on the split that no search has seen."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from viewsmith.augment.policy import Policy, load_policy
from viewsmith.configuration.cells import Cell
from viewsmith.experiments.job_cost import JobEstimate
from viewsmith.experiments.outputs import Table
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.columns import build_held_out_columns, build_loss_curve
from viewsmith.experiments.policy_search.history import (
    HISTORY_DIRECTORY,
    IMPORTED_TESTS_FILE_NAME,
    record_test,
)
from viewsmith.experiments.policy_search.seeds import list_fresh_seeds
from viewsmith.experiments.stage import NamedValues, Stage

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.core.storage import Array
    from viewsmith.experiments.context import StageContext


class Confirmation(NamedTuple):
    """The result of `confirm_champion`.

    Attributes:
        table: A row per arm and seed.
        hits: The scores of each arm, as seeds × images, and any `weights`, `labels` and `groups` of the
            images.
        losses: The pretraining loss curves.
    """

    table: pd.DataFrame
    hits: dict[str, Array]
    losses: pd.DataFrame


class ConfirmationStage(Stage):
    """Runs `confirm_champion` for each cell, and records the test in the study's history."""

    name = "confirm_champion"
    label = "confirming on fresh seeds"
    output_files: ClassVar = {
        "test": paths.CHAMPION_TEST,
        "table": paths.CONFIRMATION,
        "hits": paths.CONFIRMATION_HITS,
        "losses": paths.PRETRAINING_LOSSES,
    }
    outputs = (Table("confirmation", parts=(paths.CONFIRMATION,)),)

    def get_input_files(self, cell: Cell) -> dict[str, str]:
        if self.config.search.contains_default_recipes:
            return {"champion": paths.CHAMPION, "best_start": paths.BEST_START}
        return {"champion": paths.CHAMPION}

    def get_params(self, cell: Cell) -> NamedValues:
        return {"cells": self.study.cells, "seeds": list_fresh_seeds(self.config, "confirm")}

    def list_invalid_files(self, results_directory: Path) -> list[str]:
        # Without the history the p-values would be too low, and only this stage derives it from the journal.
        has_history = (results_directory / HISTORY_DIRECTORY / IMPORTED_TESTS_FILE_NAME).exists()
        return [] if has_history else [paths.CHAMPION_TEST]

    def count_parallel_trials(self) -> int:
        return 3 * self.config.confirm.seeds

    def estimate_cost(self, cell: Cell) -> JobEstimate:
        seed_count = self.config.confirm.seeds
        pretrained_arm_count = 3 if self.config.search.contains_default_recipes else 2
        image_count = pretrained_arm_count * seed_count * self.count_training_images(cell)
        estimate = self.estimate_trials(
            cell, (pretrained_arm_count + 1) * seed_count, image_count, is_held_out=True
        )
        # Three arms, the exported backbone, and the fine-tuned classifier with its copy.
        return estimate._replace(backbone_artifact_count=6, head_artifact_count=2)

    @staticmethod
    def run_job(context: StageContext, cell: Cell, inputs: NamedValues, params: NamedValues) -> NamedValues:
        from viewsmith.analysis.gains import estimate_gain
        from viewsmith.analysis.inputs import convert_to_unit_scores
        from viewsmith.experiments.policy_search.attempts import prepare_champion_test

        champion = load_policy(inputs["champion"])
        best_start = load_policy(inputs["best_start"]) if "best_start" in inputs else None
        test = prepare_champion_test(context, cell, champion, params["seeds"], params["cells"])
        confirmation = confirm_champion(context, cell, champion, best_start, test.seeds)
        unit_scores = convert_to_unit_scores(confirmation.hits)
        gain = estimate_gain(unit_scores["champion"], unit_scores["default"], unit_scores.get("weights"))
        # The history records the test before any output shows its result.
        record = record_test(
            test.model_copy(update={"gain": gain.gain, "p": gain.p}), context.runner.results_directory
        )
        return {"test": record, **confirmation._asdict()}


def confirm_champion(
    context: StageContext, cell: Cell, champion: Policy, best_start: Policy | None, seeds: Sequence[int]
) -> Confirmation:
    """Scores every arm on the confirmation split, and keeps the backbones of the first seed.

    Args:
        context: The context with the full settings.
        cell: The cell.
        champion: The policy to confirm.
        best_start: The best starting recipe, or None to leave out that arm.
        seeds: The seeds that all arms share.

    Returns:
        The scores and loss curves of all arms.
    """
    import numpy as np
    import pandas as pd

    factory = context.factory
    policies = {
        "champion": champion,
        "default": factory.build_default_policy(cell.method),
        "no_pretraining": None,
    }
    if best_start:
        policies["best_start"] = best_start
    runs, trials = list(product(policies, seeds)), []
    for arm, seed in runs:
        trial = factory.build_trial(cell, policies[arm], seed, factory.confirmation_scoring)
        trials.append(trial.model_copy(update={"keep": "backbone"}) if seed == seeds[0] else trial)
    outcomes = context.run_trials(trials)
    rows, loss_curves = [], []
    for (arm, seed), trial, outcome in zip(runs, trials, outcomes, strict=True):
        key_columns = {**cell._asdict(), "arm": arm, "seed": seed}
        rows.append(key_columns | build_held_out_columns(trial, outcome))
        loss_curves.append(build_loss_curve(key_columns, "pretrain", outcome.pretrain_losses))
    arrays = context.stack_sample_scores(trials, outcomes)
    scores_by_arm = dict(zip(policies, np.split(arrays.pop("hits"), len(policies)), strict=True))
    return Confirmation(pd.DataFrame(rows), scores_by_arm | arrays, pd.concat(loss_curves))
