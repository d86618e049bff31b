"""Decides every cell's verdict and recommendation, by the rules in docs/method.md."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from viewsmith.configuration.cells import CELL_COLUMNS, Cell
from viewsmith.configuration.training import PretrainConfig
from viewsmith.core.metric import get_metric
from viewsmith.core.storage import Array
from viewsmith.experiments.policy_search.analysis.comparisons import (
    ScoresByCell,
    compare_arms,
    mark_proxy_verdicts,
)
from viewsmith.experiments.policy_search.analysis.power import MIN_STEP_COUNT, find_limiting_config_key
from viewsmith.experiments.policy_search.analysis.sentences import (
    describe_pretraining_length,
    format_cell_sentence,
)

POLICY_ARMS = ("champion", "default")
REASON_COLUMNS = [
    "champion_is_default",
    "worse_when_retrained",
    "beats_no_pretraining",
    "champion_failures",
    "default_failures",
    "champion_against_no_pretraining",
    "default_against_no_pretraining",
    "steps",
    "attempts",
    "raise_key",
]


class VerdictContext(NamedTuple):
    """The inputs of a cell's verdict other than its scores. The fields become columns of verdicts.csv.

    Attributes:
        champion_is_default: Whether the champion equals the default recipe.
        steps: Number of optimizer steps of one pretraining in the confirmation.
        attempts: The cell's value from `count_attempts`.
    """

    champion_is_default: bool
    steps: int
    attempts: float = 1


def decide_verdicts(
    scores_by_cell: ScoresByCell,
    confirmation: pd.DataFrame,
    contexts: Mapping[Cell, VerdictContext],
    retraining_gains: pd.DataFrame | None,
    pretrain: PretrainConfig,
) -> pd.DataFrame:
    """Decides whether every cell's champion beats its default, and which arm to use.

    Args:
        scores_by_cell: The unit scores of the confirmation.
        confirmation: The rows of confirmation.csv.
        contexts: The other inputs of every cell's verdict.
        retraining_gains: The rows of retraining_gains.csv. None means that the study has no retraining.
        pretrain: The config's section `pretrain`.

    Returns:
        The rows of verdicts.csv, in the order of `scores_by_cell`.
    """
    cells = list(scores_by_cell)
    uses_labels = all(get_metric(name).requires_labels for name in confirmation["metric"].unique())
    attempt_counts = {cell: context.attempts for cell, context in contexts.items()}
    table = compare_arms(scores_by_cell, "champion", "default", attempt_counts)
    table = mark_proxy_verdicts(table, uses_labels).join(pd.DataFrame([contexts[cell] for cell in cells]))

    failed_trials = confirmation[confirmation["status"] != "ok"]
    failure_counts = failed_trials.value_counts([*CELL_COLUMNS, "arm"]).to_dict()
    table["beats_no_pretraining"] = False
    for arm in POLICY_ARMS:
        verdicts = compare_arms(scores_by_cell, arm, "no_pretraining", attempt_counts)["verdict"]
        table[f"{arm}_against_no_pretraining"] = verdicts
        table["beats_no_pretraining"] |= verdicts == "better"
        table[f"{arm}_failures"] = [failure_counts.get((*cell, arm), 0) for cell in cells]

    max_epochs, worse_cells = 0, set()
    if retraining_gains is not None:
        max_epochs = retraining_gains["pretrain_epochs"].max()
        worse_rows = retraining_gains.query("pretrain_epochs == @max_epochs and verdict == 'worse'")
        worse_cells = set(worse_rows[CELL_COLUMNS].itertuples(index=False, name=None))
    table["worse_when_retrained"] = [cell in worse_cells for cell in cells]

    split = confirmation["split"].iloc[0]
    length_key = "pretrain.epochs" if pretrain.epochs else "pretrain.images"
    table[["verdict", "recommendation", "raise_key"]] = [
        _decide_cell_verdict(row, scores_by_cell[cell], uses_labels, split, length_key)
        for cell, (_, row) in zip(cells, table.iterrows(), strict=True)
    ]
    length_phrase = describe_pretraining_length(pretrain)
    table["sentence"] = [format_cell_sentence(row, length_phrase, max_epochs) for row in table.itertuples()]
    return table[[*CELL_COLUMNS, "verdict", "recommendation", *REASON_COLUMNS, "sentence"]]


def _decide_cell_verdict(
    row: pd.Series, scores_by_arm: Mapping[str, Array], uses_labels: bool, split: str, length_key: str
) -> tuple[str, str, str | None]:
    """Returns the verdict, the recommendation, and the config key to raise if the test lacked power."""
    champion_wins = row.verdict == "better" and not row.worse_when_retrained and not row.champion_failures
    champion_beats_no_pretraining = row.champion_against_no_pretraining == "better"
    if champion_wins and champion_beats_no_pretraining:
        return row.verdict, "champion", None
    # A label-free score cannot show that pretraining lowers the accuracy.
    default_is_harmful = uses_labels and row.default_against_no_pretraining == "worse"
    # If the default beats a useful champion in retraining, the default only needs the longer training.
    default_recovers = row.worse_when_retrained and champion_beats_no_pretraining
    rejects_pretraining = champion_wins or (default_is_harmful and not default_recovers)
    recommendation = "no_pretraining" if rejects_pretraining else "default"

    has_significant_gain = row.verdict in ("better", "better_on_proxy")
    if row.champion_failures and row.default_failures:
        return row.verdict if has_significant_gain else "inconclusive", recommendation, None
    raise_key = None
    if row.steps < MIN_STEP_COUNT:
        raise_key = length_key
    elif champion_wins or not row.beats_no_pretraining:
        arms = ["champion"] if champion_wins else POLICY_ARMS
        keys = (find_limiting_config_key(scores_by_arm, arm, "no_pretraining", split) for arm in arms)
        raise_key = next(filter(None, keys), length_key)
    elif row.verdict == "no_detectable_gain" and not row.champion_failures:
        raise_key = find_limiting_config_key(scores_by_arm, "champion", "default", split)
    verdict = "inconclusive" if raise_key and not has_significant_gain else row.verdict
    return verdict, recommendation, raise_key
