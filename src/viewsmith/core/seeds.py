"""Derives independent random streams from one seed."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

SEED_BITS = 56


def derive_seed(seed: int, purpose: str) -> int:
    """Derives the seed of one random stream.

    Args:
        seed: The parent seed, such as a trial's.
        purpose: The name of the stream. It is hashed, so changing it changes stored results.
    """
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[: SEED_BITS // 8])


@contextmanager
def seed_global_random(seed: int) -> Iterator[None]:
    """Seeds Python's global generator, which DEAP draws from, and restores its state after the block.

    Args:
        seed: The seed to use within the block.
    """
    previous_state = random.getstate()
    random.seed(seed)
    yield
    random.setstate(previous_state)
