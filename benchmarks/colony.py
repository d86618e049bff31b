"""Times one generation of the ant colony on 2,570 weights, and of the paper's dense multivariate sampler.

python -m benchmarks.colony
"""

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.harness import measure_seconds, print_table
from viewsmith.experiments.optimizers.last_layer import CachedFeatures
from viewsmith.experiments.optimizers.settings import OptimizersConfig
from viewsmith.search.populations.ant_colony import AntColonyOptimizer

FEATURE_COUNT, CLASS_COUNT = 256, 10
WEIGHT_COUNT = (FEATURE_COUNT + 1) * CLASS_COUNT
STEP_SIZE = 0.002


def main() -> None:
    """Prints the time per generation of each sampler."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    config, random = OptimizersConfig(), np.random.default_rng(0)
    features = CachedFeatures(
        torch.rand(config.batch_size, FEATURE_COUNT), torch.randint(CLASS_COUNT, (config.batch_size,))
    )
    initial_weights = random.uniform(-0.01, 0.01, (config.population, WEIGHT_COUNT)).astype(np.float32)
    colony = AntColonyOptimizer(initial_weights, random)
    covariance = STEP_SIZE**2 * np.eye(WEIGHT_COUNT)

    def run_viewsmith_generation() -> None:
        colony.run_generation(features.compute_losses(colony.members), STEP_SIZE)

    # The dense samplers use viewsmith's loss computation, and Cholesky factorization, NumPy's fastest method.
    def run_dense_generation(ants_per_draw: int) -> None:
        parents = colony.members[features.compute_losses(colony.members).argsort()]
        for means in np.split(parents, len(parents) // ants_per_draw):
            noise = random.multivariate_normal(
                np.zeros(WEIGHT_COUNT), covariance, len(means), method="cholesky"
            )
            np.add(means, noise)

    run_viewsmith_generation()
    timings = {
        "viewsmith": measure_seconds(run_viewsmith_generation, 500),
        "dense, one draw per ant, as in Algorithm 2": measure_seconds(lambda: run_dense_generation(1)),
        "dense, one draw per colony": measure_seconds(lambda: run_dense_generation(config.population), 5),
    }
    rows = (
        [name, f"{1000 * seconds:,.1f}", f"{seconds / timings['viewsmith']:,.0f}"]
        for name, seconds in timings.items()
    )
    print_table("sampler | ms per generation | relative time", rows)


if __name__ == "__main__":
    main()
