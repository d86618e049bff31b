"""Gaussian mutation and the schedule of its step size."""

import numpy as np

from viewsmith.core.storage import Array


def add_gaussian_noise(parents: Array, step_size: float, random: np.random.Generator) -> Array:
    """Returns a copy of `parents` with isotropic Gaussian noise, which needs no covariance factorization.

    Args:
        parents: Members × parameters, as float32 or float64.
        step_size: The standard deviation of the noise.
        random: The random number generator.
    """
    children = random.standard_normal(parents.shape, parents.dtype)
    children *= step_size
    children += parents
    return children


def interpolate_step_size(step_size_range: tuple[float, float], progress: float) -> float:
    """Interpolates geometrically between two step sizes.

    Args:
        step_size_range: The initial and the final step size.
        progress: The completed fraction of the optimization, from 0 to 1.
    """
    initial_step_size, final_step_size = step_size_range
    return float(initial_step_size * (final_step_size / initial_step_size) ** progress)
