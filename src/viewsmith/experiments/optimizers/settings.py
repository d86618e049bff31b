"""The config's `optimizers` section."""

from typing import Literal

from pydantic import Field

from viewsmith.core.validation import Count, Positive, UniqueListsModel

# The work of applying one candidate layer to the cached features of one image.
CANDIDATE_WORK = 5e-4

PopulationOptimizerName = Literal["ga", "caco", "nsga2"]


class OptimizersConfig(UniqueListsModel):
    """The settings of the study that compares population-based optimizers with Adam."""

    rivals: tuple[PopulationOptimizerName, ...] = ("ga", "caco", "nsga2")
    """The optimizers that train the last layer from scratch, after Adam has trained the whole network."""
    epochs: Count = 10
    """The number of epochs for which Adam trains, at a learning rate of 0.001 and a batch size of 128."""
    population: int = Field(default=64, ge=4, le=4096)
    """The number of individuals, or ants, in each population."""
    generations: Count = 3000
    """The number of generations of `ga` and `caco`."""
    bound: Positive = 0.01
    """The weights of `ga` and `caco` start between ± this value. A wider range leaves noise that selection
    hardly removes.
    """
    batch_size: Count = 256
    """The number of images on which one generation of `ga` or `caco` is scored."""
    first_step: Positive = 0.004
    """The standard deviation of the mutations in the first generation of `ga` and `caco`."""
    last_step: Positive = 0.0005
    """The standard deviation of the mutations in the last generation of `ga` and `caco`."""
    nsga2_generations: Count = 15
    """The number of generations of `nsga2`, each of which is scored on all training images."""
    nsga2_bound: Positive = 0.5
    """The weights of `nsga2` start and stay between ± this value."""


SETTINGS = OptimizersConfig
