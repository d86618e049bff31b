"""The thesis's two measures of an operator's effect: sensitivity and importance.

Both use only full trainings with the status `ok`, and average the fitness of a policy over its trials.
"""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from viewsmith.configuration.cells import CELL_COLUMNS
from viewsmith.core.storage import Array

PERMUTATION_COUNT = 100
MAX_TOP_POLICY_COUNT = 50


def compute_sensitivity(evaluations: pd.DataFrame, operators: list[str]) -> pd.DataFrame:
    """Computes how much the fitness changes when one operator of a policy is replaced or removed.

    The neighbors of a policy are the evaluated policies that lack the operator, but contain all other
    operators of that policy. The sensitivity is the mean absolute difference between the fitness of a policy
    and the mean fitness of its neighbors. The noise floor is the mean of the same statistic over
    PERMUTATION_COUNT random permutations of the fitness.

    Args:
        evaluations: The rows of evaluations.csv.
        operators: Names of the operators of the search space.

    Returns:
        The rows of sensitivity.csv, in percentage points. `n` counts the policies that contain the operator
        and have neighbors. If it is 0, both measures are NaN.
    """
    rows = []
    for cell, trials in _iterate_cell_trials(evaluations):
        by_policy = pd.DataFrame(_permute_fitnesses(trials)).groupby(trials["policy"].to_numpy()).mean()
        membership, fitnesses = _build_membership_matrix(by_policy.index, operators), by_policy.to_numpy()
        # Entry (i, j) is true if policy j lacks exactly one operator of policy i.
        lacks_one_operator = membership.astype(np.float32) @ (~membership).astype(np.float32).T == 1
        for operator, has_operator in zip(operators, membership.T, strict=True):
            adjacency = lacks_one_operator[has_operator] & ~has_operator
            has_neighbors, is_neighbor = adjacency.any(axis=1), adjacency.any(axis=0)
            adjacency = adjacency[has_neighbors][:, is_neighbor].astype(float)
            neighbor_means = adjacency @ fitnesses[is_neighbor] / adjacency.sum(axis=1, keepdims=True)
            changes = np.abs(fitnesses[has_operator][has_neighbors] - neighbor_means)
            rows.append(
                {
                    **cell,
                    "operator": operator,
                    "sensitivity": changes[:, 0].mean() if len(changes) else math.nan,
                    "noise_floor": changes[:, 1:].mean() if len(changes) else math.nan,
                    "n": len(changes),
                }
            )
    return pd.DataFrame(rows)


def compute_importance(evaluations: pd.DataFrame, operators: list[str]) -> pd.DataFrame:
    """Counts how many of the best policies contain an operator, and how many of all policies do.

    The best policies are the third with the highest fitness, up to MAX_TOP_POLICY_COUNT.

    Args:
        evaluations: The rows of evaluations.csv.
        operators: Names of the operators of the search space.

    Returns:
        The rows of importance.csv.
    """
    rows = []
    for cell, trials in _iterate_cell_trials(evaluations):
        fitnesses = trials.groupby("policy", sort=False)["fitness"].mean()
        top_count = min(MAX_TOP_POLICY_COUNT, math.ceil(len(fitnesses) / 3))
        ranked_policies = fitnesses.sort_values(ascending=False, kind="stable").index
        membership = _build_membership_matrix(ranked_policies, operators)
        for operator, has_operator in zip(operators, membership.T, strict=True):
            count, total = has_operator[:top_count].sum(), has_operator.sum()
            rows.append(cell | {"operator": operator, "count": count, "top": top_count, "policies": total})
    return pd.DataFrame(rows)


def _iterate_cell_trials(evaluations: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Yields every cell's column values with its successful full trainings, even if there are none."""
    for cell, trials in evaluations.groupby(CELL_COLUMNS, sort=False):
        yield dict(zip(CELL_COLUMNS, cell, strict=True)), trials.query("status == 'ok' and budget == 1")


def _build_membership_matrix(policies: pd.Index, operators: list[str]) -> Array:
    """Returns a boolean array of shape policies × operators, for policies that are given as JSON."""
    name_sets = [{operator["name"] for operator in json.loads(policy)["operators"]} for policy in policies]
    membership = np.array([[operator in names for operator in operators] for names in name_sets], bool)
    return membership.reshape(-1, len(operators))


def _permute_fitnesses(trials: pd.DataFrame) -> Array:
    """Returns an array of shape trials × (1 + PERMUTATION_COUNT), whose column 0 is the observed fitness."""
    generator = np.random.default_rng(0)
    fitnesses = np.tile(trials["fitness"].to_numpy()[:, None], 1 + PERMUTATION_COUNT)
    # A seed shifts all scores of its search, so the permutations stay within a seed.
    for indices in trials.groupby("seed").indices.values():
        fitnesses[indices, 1:] = generator.permuted(fitnesses[indices, 1:], axis=0)
    return fitnesses
