"""Adapts fitnesses and a local random number generator to DEAP's selection operators."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from random import Random
from typing import Any, NamedTuple

from deap import base

from viewsmith.core.seeds import seed_global_random


class _Fitness(base.Fitness):  # type: ignore[misc]
    weights = (1.0,)


class ScoredItem(NamedTuple):
    """An item in the form that DEAP's selection operators take and return.

    Attributes:
        item: A possible parent, or its index.
        fitness: The value that selection maximizes.
    """

    item: Any
    fitness: _Fitness


def seed_deap(random: Random) -> AbstractContextManager[None]:
    """Returns a context in which the global generator, which DEAP draws from, is seeded.

    Args:
        random: The generator that provides the seed.
    """
    return seed_global_random(random.getrandbits(64))


def build_scored_items(fitnesses: Iterable[tuple[Any, float]]) -> list[ScoredItem]:
    """Builds the input of a selection operator.

    Args:
        fitnesses: Each item with its fitness.
    """
    return [ScoredItem(item, _Fitness((fitness,))) for item, fitness in fitnesses]
