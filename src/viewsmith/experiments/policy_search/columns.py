"""Builds the rows and columns that the tables of several stages share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import Cell
from viewsmith.core.trial import Outcome, Trial

if TYPE_CHECKING:
    import pandas as pd

    from viewsmith.experiments.context import StageContext


def score_policies(
    context: StageContext,
    cell: Cell,
    policies: Mapping[str, Policy | None],
    seeds: Sequence[int],
    key_column: str,
) -> pd.DataFrame:
    """Trains every policy on every seed, and scores it by the fitness metric.

    Args:
        context: The context that builds and runs the trials.
        cell: The cell.
        policies: The policies by their value in `key_column`. None skips pretraining.
        seeds: The seeds that all policies share.
        key_column: The name of the column that identifies a policy.

    Returns:
        A row per policy and seed.
    """
    import pandas as pd

    factory, runs = context.factory, list(product(policies, seeds))
    trials = [factory.build_trial(cell, policies[key], seed, factory.fitness_scoring) for key, seed in runs]
    return pd.DataFrame(
        {**cell._asdict(), key_column: key, "seed": seed, **build_score_columns(trial, outcome)}
        for (key, seed), trial, outcome in zip(runs, trials, context.run_trials(trials), strict=True)
    )


def build_score_columns(trial: Trial, outcome: Outcome, budget: float = 1.0) -> dict[str, Any]:
    """Builds the columns of a trial that is scored as in a search.

    Args:
        trial: The trial.
        outcome: Its outcome.
        budget: The fraction of a full training after which the trial was scored.

    Returns:
        The values by column name.
    """
    return {
        "fitness": outcome.accuracy,
        "split": trial.scoring.split,
        "budget": budget,
        "images_seen": outcome.images_seen,
        "seconds": outcome.seconds,
        "status": outcome.status,
        "metric": trial.scoring.metric,
        "smoothed": outcome.smoothed,
    }


def build_held_out_columns(trial: Trial, outcome: Outcome) -> dict[str, Any]:
    """Builds the columns of a trial that is scored on the confirmation split.

    Args:
        trial: The trial.
        outcome: Its outcome.

    Returns:
        The values by column name.
    """
    return {
        "accuracy": outcome.accuracy,
        "split": trial.scoring.split,
        "images_seen": outcome.images_seen,
        "status": outcome.status,
        "metric": trial.scoring.metric,
        "balanced": trial.scoring.balanced,
    }


def build_loss_curve(
    key_columns: dict[str, Any], stage: str, losses: list[tuple[float, float]]
) -> pd.DataFrame:
    """Builds one training's rows of the table `loss_curves`.

    Args:
        key_columns: The cell, arm and seed of the training.
        stage: `pretrain` or `finetune`.
        losses: Pairs of epoch and loss.

    Returns:
        A row per pair.
    """
    import pandas as pd

    curve = pd.DataFrame(losses, columns=["epoch", "loss"], dtype=float).assign(**key_columns, stage=stage)
    return curve[[*key_columns, "stage", "epoch", "loss"]]
