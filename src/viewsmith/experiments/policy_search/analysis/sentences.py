"""Formats the verdicts as sentences for the report and for verdict.txt."""

from typing import Any

import pandas as pd

from viewsmith.configuration.training import PretrainConfig
from viewsmith.experiments.policy_search.analysis.power import MIN_STEP_COUNT

RECOMMENDATION_PHRASES = {
    "champion": "use it",
    "default": "keep the default",
    "no_pretraining": "use neither policy at this length",
}


def describe_pretraining_length(pretrain: PretrainConfig) -> str:
    """Describes the length of pretraining in a phrase such as "10 epochs of pretraining".

    Args:
        pretrain: The config's section `pretrain`.
    """
    if pretrain.epochs:
        return f"{_format_count(pretrain.epochs, 'epoch')} of pretraining"
    return f"{pretrain.images:,} images of pretraining"


def format_cell_sentence(row: Any, length_phrase: str, max_retraining_epochs: int) -> str:
    """Formats the verdict of one cell as a sentence.

    Args:
        row: A named tuple with the columns of verdicts.csv, and those of the champion's test against the
            default.
        length_phrase: The result of `describe_pretraining_length`.
        max_retraining_epochs: Pretraining epochs of the longest retraining, or 0 if there is no retraining.
    """
    if row.champion_failures and row.default_failures:
        return (
            f"After {length_phrase}, runs of both policies collapsed or diverged, "
            "so try a lower learning rate."
        )
    advice = RECOMMENDATION_PHRASES[row.recommendation]
    if row.verdict == "inconclusive":
        clauses = [
            f"the study is inconclusive: {_describe_low_power(row)}, so {_describe_key_change(row.raise_key)}"
        ]
        if row.recommendation == "no_pretraining":
            clauses.append(f"the default is worse than no pretraining, so {advice}")
        if row.champion_failures or row.default_failures:
            clauses.append("some runs collapsed or diverged")
    else:
        clauses = [f"{_describe_comparison(row, max_retraining_epochs)}, so {advice}"]
        if pd.notna(row.raise_key) and row.recommendation == "default":
            clauses.append(f"{_describe_low_power(row)}, so {_describe_key_change(row.raise_key)}")
        elif pd.notna(row.raise_key):
            clauses[0] += f", and {_describe_key_change(row.raise_key)}"
    if row.attempts > 1:
        clauses.append(f"counting the other champions tested on these images, p is {row.p_adjusted:.2g}")
    return f"After {length_phrase}, {'; '.join(clauses)}."


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count} {noun}"


def _describe_interval(row: Any) -> str:
    return f"95% interval {row.ci_low:+.1f} to {row.ci_high:+.1f}"


def _describe_comparison(row: Any, max_retraining_epochs: int) -> str:
    """Returns a clause that compares the champion with the default, for a conclusive verdict."""
    interval = _describe_interval(row)
    if row.champion_failures:
        finding = f"the evolved policy collapsed or diverged on {row.champion_failures} of its fresh seeds"
    elif row.champion_is_default:
        finding = "the search found nothing better than the default recipe"
    elif row.verdict == "better":
        finding = f"the evolved policy beats the default recipe by {row.gain:.1f} points ({interval})"
        if row.worse_when_retrained:
            finding += f" but loses to it after {max_retraining_epochs:,} epochs"
        elif row.champion_against_no_pretraining == "worse":
            finding += " but is worse than no pretraining"
        elif row.champion_against_no_pretraining != "better":
            finding += " but does not detectably beat no pretraining"
    elif row.verdict == "better_on_proxy":
        finding = (
            f"the evolved policy leads the default recipe by {row.gain:.1f} points of a label-free score "
            f"({interval}), but only labels can show a real gain"
        )
    elif row.verdict == "worse":
        finding = f"the evolved policy is {-row.gain:.1f} points worse than the default recipe ({interval})"
    else:
        finding = "the evolved policy shows no detectable gain over the default recipe"
        finding += f" ({row.gain:+.1f} points, {interval})"
    if row.default_failures:
        finding += f", but the default collapsed or diverged on {row.default_failures} of its seeds"
    elif row.recommendation == "no_pretraining" and row.default_against_no_pretraining == "worse":
        finding += ", and the default is worse than no pretraining"
    return finding


def _describe_low_power(row: Any) -> str:
    """Returns a clause that says why the confirmation had too little statistical power."""
    if row.steps < MIN_STEP_COUNT:
        return (
            f"trainings of {_format_count(row.steps, 'step')} are too short (the minimum is {MIN_STEP_COUNT})"
        )
    if not row.beats_no_pretraining:
        return "neither policy detectably beats no pretraining"
    return f"the gain over the default is too uncertain ({row.gain:+.1f} points, {_describe_interval(row)})"


def _describe_key_change(raise_key: str) -> str:
    if raise_key.endswith("_share"):
        return f"add labeled images, or raise {raise_key} if viewsmith makes that split"
    return f"raise {raise_key}"


def format_headline(verdicts: pd.DataFrame, pretrain: PretrainConfig) -> str:
    """Formats the verdicts of all cells as one sentence, which calls the cells "settings".

    Args:
        verdicts: The rows of verdicts.csv.
        pretrain: The config's section `pretrain`.
    """
    cell_count = len(verdicts)
    if cell_count == 1:
        return str(verdicts["sentence"].iloc[0])
    is_inconclusive = verdicts["verdict"] == "inconclusive"
    rejects_pretraining = verdicts["recommendation"] == "no_pretraining"
    key_changes = " and ".join(map(_describe_key_change, verdicts["raise_key"].dropna().unique()))
    clauses = []
    if not (decided_rows := verdicts[~is_inconclusive & ~rejects_pretraining]).empty:
        clauses.append(_summarize_comparisons(decided_rows, cell_count))
    if rejects_pretraining.any():
        clauses.append(
            f"in {rejects_pretraining.sum()} of the {cell_count} settings, "
            "the policy to use would not beat no pretraining, so use neither policy there"
        )
    if is_inconclusive.any():
        quantifier = "all" if is_inconclusive.all() else f"{is_inconclusive.sum()} of the"
        clause = f"the study is inconclusive in {quantifier} {cell_count} settings"
        clauses.append(f"{clause}, so {key_changes}" if key_changes else clause)
    elif key_changes:
        clauses.append(f"for a stronger study, {key_changes}")
    if failed_count := int((verdicts["champion_failures"] + verdicts["default_failures"] > 0).sum()):
        clauses.append(f"in {failed_count}, some runs collapsed or diverged")
    if (verdicts["attempts"] > 1).any():
        clauses.append("this counts the other champions tested on these images")
    return f"After {describe_pretraining_length(pretrain)}, {'; '.join(clauses)}."


def _summarize_comparisons(decided_rows: pd.DataFrame, cell_count: int) -> str:
    """Returns a clause about the conclusive verdicts that recommend a policy, among `cell_count` verdicts."""
    win_count, decided_count = int((decided_rows["recommendation"] == "champion").sum()), len(decided_rows)
    is_all_decided = decided_count == cell_count
    if win_count == cell_count:
        return f"the evolved policy beats the default recipe in all {cell_count} settings, so use it"
    if win_count:
        finding = (
            f"the evolved policy beats the default recipe in {win_count} of {cell_count} settings, "
            "so use it there"
        )
        scope = "elsewhere" if is_all_decided else f"in {decided_count - win_count} more"
        return f"{finding} and keep the default {scope}" if decided_count > win_count else finding
    advice = "keep the defaults" if is_all_decided else f"keep the default in {decided_count} of them"
    is_reversed = (decided_rows["verdict"] == "better") & decided_rows["worse_when_retrained"]
    if reversed_count := int(is_reversed.sum()):
        finding = f"the evolved policy wins in {reversed_count} of {cell_count} settings"
        return f"{finding} but loses after longer training, so {advice}"
    if proxy_win_count := int((decided_rows["verdict"] == "better_on_proxy").sum()):
        return (
            f"the evolved policy leads on a label-free score in {proxy_win_count} of {cell_count} settings, "
            f"but only labels can show a real gain, so {advice}"
        )
    finding = "no evolved policy reliably beats the default recipe"
    if is_all_decided:
        return f"{finding} in any of the {cell_count} settings, so {advice}"
    return f"{finding} in {decided_count} of {cell_count} settings, so keep the default there"
