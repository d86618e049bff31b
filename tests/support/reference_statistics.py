"""Reference implementations of the statistics in plain loops, to test the vectorized ones against."""

import json
import math
from statistics import fmean

from scipy import stats


def average_by_group(image_scores, groups):
    return [[fmean(row[groups == group]) for group in sorted(set(groups))] for row in image_scores]


def compute_gain(unit_scores, baseline_scores):
    rows = [
        [100 * (float(score) - float(baseline)) for score, baseline in zip(*seed_rows, strict=True)]
        for seed_rows in zip(unit_scores, baseline_scores, strict=True)
    ]
    differences = [difference for row in rows for difference in row]
    seed_count, unit_count, mean = len(rows), len(rows[0]), fmean(differences)
    max_difference = max(map(abs, differences))
    if max_difference == 0:
        return {"gain": 0, "ci_low": 0, "ci_high": 0, "p": 1}
    seed_squares = unit_count * sum((fmean(row) - mean) ** 2 for row in rows)
    unit_squares = seed_count * sum((fmean(column) - mean) ** 2 for column in zip(*rows, strict=True))
    residual_squares = (
        sum((difference - mean) ** 2 for difference in differences) - seed_squares - unit_squares
    )
    seed_dof, unit_dof = seed_count - 1, unit_count - 1
    seed_variance = seed_squares / seed_dof / len(differences)
    unit_variance = max(unit_squares / unit_dof / len(differences), (max_difference / unit_count) ** 2)
    residual_variance = min(residual_squares / seed_dof / unit_dof / len(differences), unit_variance)

    def compute_margin(alpha):
        seed_t, unit_t, residual_t = stats.t.isf(alpha / 2, [seed_dof, unit_dof, seed_dof * unit_dof])
        seed_term = max(0, seed_t**2 * seed_variance - residual_t**2 * residual_variance)
        return math.sqrt(unit_t**2 * unit_variance + seed_term)

    min_log_p, max_log_p = -69, 0
    for _ in range(40):
        log_p = (min_log_p + max_log_p) / 2
        if compute_margin(math.exp(log_p)) > abs(mean):
            min_log_p = log_p
        else:
            max_log_p = log_p
    return {
        "gain": mean,
        "ci_low": max(mean - compute_margin(0.05), -100),
        "ci_high": min(mean + compute_margin(0.05), 100),
        "p": math.exp(min_log_p),
    }


def _list_policies(evaluations):
    """Returns the set of operator names and the mean fitness of every policy."""
    fitnesses_by_policy = {}
    for row in evaluations.itertuples():
        if row.status == "ok" and row.budget == 1:
            fitnesses_by_policy.setdefault(row.policy, []).append(row.fitness)
    return [
        ({operator["name"] for operator in json.loads(policy)["operators"]}, fmean(fitnesses))
        for policy, fitnesses in fitnesses_by_policy.items()
    ]


def compute_sensitivity(evaluations, operator):
    changes, policies = [], _list_policies(evaluations)
    for names, fitness in policies:
        if operator not in names:
            continue
        neighbor_fitnesses = [
            neighbor_fitness
            for neighbor_names, neighbor_fitness in policies
            if operator not in neighbor_names and names - {operator} <= neighbor_names
        ]
        if neighbor_fitnesses:
            changes.append(abs(fitness - fmean(neighbor_fitnesses)))
    return (fmean(changes) if changes else math.nan), len(changes)


def compute_importance(evaluations, operator):
    policies = sorted(_list_policies(evaluations), key=lambda policy: -policy[1])
    top_count = 50 if len(policies) >= 150 else math.ceil(len(policies) / 3)
    return sum(operator in names for names, _ in policies[:top_count]), top_count
