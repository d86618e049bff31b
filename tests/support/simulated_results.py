"""Simulated results of a policy search, for tests of its statistics."""

from random import Random

import numpy as np
import pandas as pd

from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import Cell
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.experiments.policy_search.analysis.comparisons import compute_retraining_gains
from viewsmith.search.space import SearchSpace

CELL, OTHER_CELL = Cell("photos", "byol", 32), Cell("photos", "swav", 32)


def simulate_scores(generator, accuracy, seed_count=5, image_count=1000, image_effect=0.15, seed_std=0.005):
    """Returns booleans of shape seeds × images, with a random effect per image and per seed."""
    image_offsets = generator.uniform(-image_effect, image_effect, image_count)
    probabilities = accuracy + image_offsets + generator.normal(0, seed_std, (seed_count, 1))
    return generator.random((seed_count, image_count)) < probabilities


def simulate_arms(champion, default, no_pretraining=0.3, random_seed=0, **options):
    """Returns the scores by arm, for the given expected accuracies."""
    generator = np.random.default_rng(random_seed)
    accuracies = {"champion": champion, "default": default, "no_pretraining": no_pretraining}
    return {arm: simulate_scores(generator, accuracy, **options) for arm, accuracy in accuracies.items()}


def tabulate_retraining_gains(arms_by_epochs, seed_count=5, attempt_count=1):
    """Returns retraining_gains.csv of CELL, for results of `simulate_arms` by pretraining epochs."""
    rows = [
        (epochs, seed, arm)
        for epochs in arms_by_epochs
        for seed in range(seed_count)
        for arm in ("champion", "default")
    ]
    retraining = pd.DataFrame(rows, columns=["pretrain_epochs", "seed", "arm"])
    retraining = retraining.assign(**CELL._asdict(), finetune_epochs=0)
    trial_scores = [arms_by_epochs[epochs][arm][seed] for epochs, seed, arm in rows]
    return compute_retraining_gains(retraining, trial_scores, {}, {CELL: attempt_count})


def simulate_evaluations(seed, policy_count, space_name, rotate_effect=0):
    """Returns evaluations.csv of two cells, with repeated policies, failed trials and partial budgets."""
    random = Random(seed)
    space = SearchSpace.from_config(SearchConfig(space=space_name), Constraints())
    policies = [Policy(operators=space.draw(random)).to_json() for _ in range(policy_count)]
    return pd.DataFrame(
        {
            **cell._asdict(),
            "seed": (search_seed := random.randrange(3)),
            "policy": policy,
            "fitness": random.gauss(80 + search_seed + (rotate_effect if '"Rotate"' in policy else 0), 0.5),
            "budget": random.choice([1.0] * 9 + [0.5]),
            "status": random.choice(["ok"] * 9 + ["collapsed"]),
        }
        for cell in (CELL, OTHER_CELL)
        for policy in random.choices(policies, k=2 * policy_count)
    )
