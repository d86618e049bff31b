"""Tests the published claims about transformation prediction."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from viewsmith.analysis.gains import estimate_gain, stack_scores_by_arm, tabulate_gains
from viewsmith.configuration.config import Config
from viewsmith.core.storage import Array

MORE_CLASSES_CLAIM = "more classes help"
DIMINISHING_RETURNS_CLAIM = "more classes have diminishing returns"
CLAIM_VERDICTS = {"better": "held", "no_detectable_gain": "not_shown", "worse": "contradicted"}
VERDICT_PHRASES = {
    "held": "held",
    "not_shown": "could not be shown",
    "contradicted": "came out the other way",
}


class _Contrast(NamedTuple):
    """A claim with paired differences of shape seeds × units, whose mean is positive if the claim holds."""

    claim: str
    description: str
    differences: Array


def compute_vtss_claims(
    trials: pd.DataFrame, trial_scores: Sequence[Array], weights_by_dataset: Mapping[str, Array]
) -> pd.DataFrame:
    """Tests every claim whose arms were trained, with Holm's correction within every dataset.

    Args:
        trials: The rows of vtss.csv, indexed from 0.
        trial_scores: The unit scores of every row, of shape (units,).
        weights_by_dataset: The unit weights, for the datasets where they are unequal.

    Returns:
        The rows of vtss_claims.csv. A positive `gain` supports the claim.
    """
    tables = []
    for dataset, dataset_trials in trials.groupby("dataset", sort=False):
        contrasts = list(_iterate_contrasts(dataset_trials, trial_scores))
        comparisons = pd.DataFrame(
            [(dataset, contrast.claim, contrast.description) for contrast in contrasts],
            columns=["dataset", "claim", "contrast"],
        )
        weights = weights_by_dataset.get(dataset)
        gains = [estimate_gain(contrast.differences, np.zeros(1), weights) for contrast in contrasts]
        table = tabulate_gains(comparisons, gains, verdict_names=CLAIM_VERDICTS)
        # Returns can diminish only if more classes have a positive gain.
        if not (table.loc[table["claim"] == MORE_CLASSES_CLAIM, "gain"] > 0).any():
            is_vacuous = (table["claim"] == DIMINISHING_RETURNS_CLAIM) & (table["verdict"] == "held")
            table.loc[is_vacuous, "verdict"] = "not_shown"
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _iterate_contrasts(trials: pd.DataFrame, trial_scores: Sequence[Array]) -> Iterator[_Contrast]:
    """Yields the contrasts that the trials of one dataset allow."""
    task_trials = trials[trials["experiment"] == "tasks"]
    if not task_trials.empty:
        # `center` sorts first, and is the only crop on which all tasks see the same pixels.
        crop = task_trials["value"].min()
        rows = task_trials[task_trials["value"] == crop]
        scores = stack_scores_by_arm(rows, rows["task"], trial_scores)
        for task in ("translation", "scale"):
            if "rotation" in scores and task in scores:
                differences = scores["rotation"] - scores[task]
                yield _Contrast(f"rotation beats {task}", f"on the {crop} crop", differences)

    for task, rows in trials[trials["experiment"] == "conflict"].groupby("task", sort=False):
        scores = stack_scores_by_arm(rows, rows["value"].astype(int), trial_scores)
        claim = f"adding {task} to the data hurts its prediction"
        yield _Contrast(claim, f"0 against {max(scores)} added", scores[0] - scores[max(scores)])

    class_trials = trials[trials["experiment"] == "ablation_c"]
    if not class_trials.empty:
        label_counts = class_trials["labeled"].astype(int)
        rows = class_trials[label_counts == label_counts.max()]
        yield from _iterate_class_contrasts(
            stack_scores_by_arm(rows, rows["value"].astype(int), trial_scores)
        )


def _iterate_class_contrasts(scores: Mapping[int, Array]) -> Iterator[_Contrast]:
    """Yields the contrasts of unit scores that are keyed by the number of classes in the pretext task."""
    low, middle, high = min(scores), sorted(scores)[len(scores) // 2], max(scores)
    if low < high:
        yield _Contrast(MORE_CLASSES_CLAIM, f"{high} against {low}", scores[high] - scores[low])
    if low < middle < high:
        lower_slope = (scores[middle] - scores[low]) / (middle - low)
        upper_slope = (scores[high] - scores[middle]) / (high - middle)
        description = f"gain per class from {low} to {middle} against that from {middle} to {high}"
        yield _Contrast(DIMINISHING_RETURNS_CLAIM, description, lower_slope - upper_slope)


def format_verdict(config: Config, tables: Mapping[str, pd.DataFrame]) -> str:
    """Formats one sentence that counts the claims by verdict.

    Args:
        config: The study's config.
        tables: The study's tables, by name.
    """
    verdicts = tables["vtss_claims"]["verdict"]
    if (verdicts == "untested").all():
        return (
            "No claim about transformation prediction was tested: that takes two seeds, and arms to compare."
        )
    counts = verdicts.value_counts()
    summary = ", ".join(
        f"{counts[verdict]} {phrase}" for verdict, phrase in VERDICT_PHRASES.items() if verdict in counts
    )
    return f"Of {len(verdicts)} tests of the claims about transformation prediction, {summary}."
