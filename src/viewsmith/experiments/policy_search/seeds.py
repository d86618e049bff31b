"""Assigns disjoint ranges of seeds to the stages that follow a search, and to repeated attempts."""

from itertools import count, islice

from viewsmith.configuration.config import Config

# The ranges are far apart, so that raising one stage's seed count does not change the seeds of another.
FIRST_SEED_BY_STAGE = {
    "select": 1_000_000,
    "confirm": 2_000_000,
    "retrain": 3_000_000,
    "knockout": 4_000_000,
    "retest": 5_000_000,
}
STAGE_SEED_COUNT = 1_000_000
# Every further attempt on a split adds this offset to the seeds of its confirmation and retraining.
ATTEMPT_SEED_STRIDE = 10_000_000


def list_fresh_seeds(config: Config, stage: str) -> list[int]:
    """Lists the seeds of a stage's first attempt. No search and no other stage uses them.

    Args:
        config: The study's config, which sets the number of seeds.
        stage: A key of FIRST_SEED_BY_STAGE.
    """
    search_seeds = {seed % ATTEMPT_SEED_STRIDE for seed in config.seeds}
    unused_seeds = (seed for seed in count(FIRST_SEED_BY_STAGE[stage]) if seed not in search_seeds)
    seed_counts = {
        "select": config.select.seeds,
        "confirm": config.confirm.seeds,
        "retrain": config.retrain.seeds,
        "knockout": config.explain.knockout_seeds,
        "retest": 1,
    }
    return list(islice(unused_seeds, seed_counts[stage]))


def shift_seed(seed: int, attempt: int) -> int:
    """Returns the seed that an attempt uses instead of a seed of the first attempt.

    Args:
        seed: A seed from `list_fresh_seeds`.
        attempt: Number of the attempt, from 1.
    """
    return seed + (attempt - 1) * ATTEMPT_SEED_STRIDE


def get_attempt(seed: int) -> int:
    """Returns the number of the attempt that a seed belongs to, from 1.

    Args:
        seed: A result of `shift_seed`.
    """
    return 1 + seed // ATTEMPT_SEED_STRIDE


def get_stage(seed: int) -> str:
    """Returns the key of FIRST_SEED_BY_STAGE whose range contains a seed, or "search" if there is none.

    Args:
        seed: The seed of a trial of any attempt.
    """
    for stage, first_seed in FIRST_SEED_BY_STAGE.items():
        if first_seed <= seed % ATTEMPT_SEED_STRIDE < first_seed + STAGE_SEED_COUNT:
            return stage
    return "search"
