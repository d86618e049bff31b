"""Successive halving: policies train to a rung, and only the best third continue to the next rung."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from viewsmith.augment.policy import Policy
from viewsmith.search.strategy import BUDGET_TOLERANCE, RUNGS

# The number of starting recipes that train to the end.
MAX_COMPLETED_INITIAL_POLICIES = 3


@dataclass
class Bracket:
    """Policies that start training together, and compete for promotion to the next rung.

    Attributes:
        policies: The policies that train up to the current rung.
        rung_sizes: The maximum number of policies at each rung.
        rung_index: The index of the current rung in `RUNGS`.
    """

    policies: list[Policy]
    rung_sizes: list[int]
    rung_index: int = 0


class SuccessiveHalvingPruner:
    """Runs overlapping brackets, all of which advance by one rung per generation.

    A bracket reserves the cost of all of its rungs when it starts, so it can always finish within the budget.
    """

    def __init__(self, budget: float, protected_policy: Policy) -> None:
        """Creates a pruner without brackets.

        Args:
            budget: The search's total budget, in full trainings.
            protected_policy: A policy that is promoted whatever its fitness, unless its training fails.
        """
        self._unreserved_budget = budget + BUDGET_TOLERANCE
        self._protected_policy = protected_policy
        self._brackets: list[Bracket] = []

    def get_affordable_size(self, max_size: int) -> int:
        """Returns the size of the largest bracket that the unreserved budget covers, which may be 0.

        Args:
            max_size: The upper limit of the size.
        """
        return next((size for size in range(max_size, 0, -1) if self._can_afford(_get_rung_sizes(size))), 0)

    def start_bracket(self, policies: list[Policy]) -> None:
        """Starts a bracket that promotes the best third of its policies at each rung.

        Args:
            policies: At most as many untrained policies as `get_affordable_size` allows.
        """
        self._add_bracket(Bracket(policies, _get_rung_sizes(len(policies))))

    def start_initial_bracket(self, policies: list[Policy]) -> list[Policy]:
        """Starts a bracket for the starting recipes, in which none is pruned at the first rung.

        The recipes are few and dissimilar, so they show the surrogate how effects change with the budget.

        Args:
            policies: The starting recipes, in order of priority.

        Returns:
            The first of `policies`, as many as the budget covers.
        """
        for size in range(len(policies), 0, -1):
            rung_sizes = [size, size, min(size, MAX_COMPLETED_INITIAL_POLICIES)]
            if self._can_afford(rung_sizes):
                self._add_bracket(Bracket(policies[:size], rung_sizes))
                return policies[:size]
        return []

    def list_active_policies(self) -> list[tuple[Policy, float]]:
        """Lists the policies to train in this generation, each with the schedule fraction to train up to."""
        return [
            (policy, RUNGS[bracket.rung_index]) for bracket in self._brackets for policy in bracket.policies
        ]

    def promote_policies(self, fitnesses: Mapping[Policy, float]) -> None:
        """Removes the finished brackets, and moves the best policies of each other one to its next rung.

        Args:
            fitnesses: The value by which each policy is ranked. A policy without an entry is pruned.
        """
        self._brackets = [bracket for bracket in self._brackets if bracket.rung_index + 1 < len(RUNGS)]
        for bracket in self._brackets:
            ranking = sorted(
                (policy for policy in bracket.policies if policy in fitnesses),
                key=lambda policy: (policy == self._protected_policy, fitnesses[policy]),
                reverse=True,
            )
            bracket.rung_index += 1
            bracket.policies = ranking[: bracket.rung_sizes[bracket.rung_index]]

    def _add_bracket(self, bracket: Bracket) -> None:
        self._unreserved_budget -= _compute_cost(bracket.rung_sizes)
        self._brackets.append(bracket)

    def _can_afford(self, rung_sizes: Sequence[int]) -> bool:
        return _compute_cost(rung_sizes) <= self._unreserved_budget


def _get_rung_sizes(bracket_size: int) -> list[int]:
    return [math.ceil(bracket_size * RUNGS[0] / rung - BUDGET_TOLERANCE) for rung in RUNGS]


def _compute_cost(rung_sizes: Sequence[int]) -> float:
    """Computes a bracket's cost in full trainings, given that promoted policies resume from checkpoints."""
    increments = (end - start for start, end in pairwise([0, *RUNGS]))
    return sum(size * increment for size, increment in zip(rung_sizes, increments, strict=True))
