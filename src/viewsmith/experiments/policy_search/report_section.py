"""Prepares the verdict and the report section of the policy search."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from viewsmith.analysis.gains import estimate_required_label_count
from viewsmith.augment.export import export_source
from viewsmith.augment.policy import Policy, load_policy
from viewsmith.configuration.cells import CELL_COLUMNS, Cell, list_cells
from viewsmith.configuration.config import Config
from viewsmith.core.metric import get_metric
from viewsmith.core.pretext_tasks import TASK_NAMES
from viewsmith.core.registry import METHODS
from viewsmith.experiments.policy_search import paths
from viewsmith.experiments.policy_search.analysis.sentences import (
    describe_pretraining_length,
    format_headline,
)
from viewsmith.search.strategy import get_strategy_class

# The tables that have a row per trial.
TRIAL_TABLES = ("baselines", "evaluations", "selection", "confirmation", "retraining", "retests")


def format_verdict(config: Config, tables: Mapping[str, pd.DataFrame]) -> str:
    """Summarizes the verdicts of all cells.

    Args:
        config: The study's config.
        tables: The study's tables, by name.
    """
    return format_headline(tables["verdicts"], config.pretrain)


def build_template_variables(
    config: Config, tables: Mapping[str, pd.DataFrame], results_directory: Path
) -> dict[str, Any]:
    """Builds the variables of section.html and methods.html.

    Args:
        config: The study's config.
        tables: The study's tables, by name.
        results_directory: The study's results directory, which holds the policies.

    Returns:
        The variables by name.
    """

    def load_policies(pattern: str) -> dict[Cell, Policy]:
        return {
            cell: load_policy(results_directory / pattern.format_map(cell.wildcards))
            for cell in list_cells(config)
        }

    confirmation, gains = tables["confirmation"], tables["t_tests"].query("against == 'default'")
    ranked_verdicts = (
        tables["verdicts"]
        .merge(gains[[*CELL_COLUMNS, "gain"]])
        .sort_values(["recommendation", "gain"], ascending=[True, False], kind="stable")
    )
    champion_starts = tables["selection"].query("champion").groupby(CELL_COLUMNS)["start"].first()
    return {
        "verdicts": _index_by_cell(ranked_verdicts),
        "gains": _index_by_cell(gains),
        "noise": _index_by_cell(tables.get("noise", pd.DataFrame())),
        "champions": load_policies(paths.CHAMPION),
        "champion_starts": champion_starts.dropna().to_dict(),
        "transform_sources": {
            cell: export_source(policy, config.get_dataset(cell.dataset).image_size)
            for cell, policy in load_policies(paths.RECOMMENDED_POLICY).items()
        },
        "mean_accuracies": confirmation.pivot_table(
            "accuracy", CELL_COLUMNS, "arm", sort=False
        ).reset_index(),
        "failures": _count_failures(tables),
        "confirmation_metric": _describe_metrics(confirmation),
        "confirmation_quantity": get_metric(confirmation["metric"].iloc[0]).quantity,
        "search_metric": _describe_metrics(tables["evaluations"]),
        "is_labeled": all(get_metric(name).requires_labels for name in confirmation["metric"].unique()),
        "balanced_datasets": list(confirmation.query("balanced")["dataset"].unique()),
        "superseded_count": int((~tables["champion_history"]["current"]).sum()),
        "inconclusive_count": int((ranked_verdicts["verdict"] == "inconclusive").sum()),
        "no_pretraining_count": int((ranked_verdicts["recommendation"] == "no_pretraining").sum()),
        "required_label_counts": {gain: estimate_required_label_count(gain) for gain in (3, 5)},
        "training_length": describe_pretraining_length(config.pretrain),
        "strategy_descriptions": [
            get_strategy_class(name).description or name for name in config.search.strategies
        ],
        "pretext_tasks": TASK_NAMES,
        "method_names": [
            f"{method} prediction" if method in TASK_NAMES else METHODS[method].rpartition(":")[2]
            for method in config.methods
        ],
        "recipe_source": "its paper's or lightly's" if set(config.methods) & set(TASK_NAMES) else "lightly's",
    }


def _index_by_cell(table: pd.DataFrame) -> dict[Cell, Any]:
    return {Cell(row.dataset, row.method, row.batch_size): row for row in table.itertuples()}


def _describe_metrics(trials: pd.DataFrame) -> str:
    return " or ".join(get_metric(name).description for name in trials["metric"].unique())


def _count_failures(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    trials = pd.concat(tables[name].assign(stage=name) for name in TRIAL_TABLES if name in tables)
    failures = trials[trials["status"] != "ok"]
    return failures.groupby([*CELL_COLUMNS, "stage", "status"], sort=False).size().reset_index(name="trials")
