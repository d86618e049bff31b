"""Tests the population optimizers against Adam."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from viewsmith.analysis.gains import Gain, estimate_gain, stack_scores_by_arm, tabulate_gains
from viewsmith.analysis.inputs import read_table_with_unit_scores
from viewsmith.configuration.config import Config


def compute_optimizer_gains(table_paths: Sequence[Path], score_paths: Sequence[Path]) -> pd.DataFrame:
    """Averages every optimizer's results over the seeds, and tests its accuracy against Adam's.

    Holm's correction applies within every dataset.

    Args:
        table_paths: The parts of optimizers.csv.
        score_paths: The file of image scores of every part.

    Returns:
        The rows of optimizer_gains.csv. Adam's own row has no gain, and the verdict `untested`.
    """
    trials, trial_scores, weights_by_dataset = read_table_with_unit_scores(table_paths, score_paths)
    tables = []
    for dataset, rows in trials.groupby("dataset", sort=False):
        scores = stack_scores_by_arm(rows, rows["optimizer"], trial_scores)
        weights = weights_by_dataset.get(dataset)
        by_optimizer = rows.groupby(["dataset", "optimizer"], sort=False, as_index=False)
        means = by_optimizer[["accuracy", "loss", "seconds"]].mean()
        gains = [
            Gain(math.nan) if name == "adam" else estimate_gain(scores[name], scores["adam"], weights)
            for name in means["optimizer"]
        ]
        tables.append(tabulate_gains(means, gains))
    return pd.concat(tables)


def format_verdict(config: Config, tables: Mapping[str, pd.DataFrame]) -> str:
    """Formats one sentence per dataset that lists the mean accuracy of every optimizer.

    Args:
        config: The study's config.
        tables: The study's tables, by name.
    """
    sentences = []
    for dataset, rows in tables["optimizer_gains"].groupby("dataset", sort=False):
        accuracies = ", ".join(f"{row.accuracy:.1f}% with {row.optimizer}" for row in rows.itertuples())
        sentences.append(f"On {dataset}, accuracy is {accuracies}.")
    return " ".join(sentences)
