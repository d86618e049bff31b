"""The `search` section."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.durations import parse_hours
from viewsmith.configuration.field_types import BackboneName, ImageSize
from viewsmith.core.catalog import list_operators
from viewsmith.core.policy import Sampling
from viewsmith.core.registry import STRATEGIES
from viewsmith.core.validation import (
    MAX_COUNT,
    MAX_DATASET_IMAGE_COUNT,
    Count,
    ExclusiveKeysModel,
    SeenImageCount,
    StrictModel,
    build_choice_validator,
    validate_unique_and_nonempty,
)

StrategyName = Annotated[str, build_choice_validator(STRATEGIES)]


class BudgetConfig(ExclusiveKeysModel):
    """How much each search may train, in one of three units."""

    exclusive_keys = ("trials", "images", "hours")

    trials: Annotated[float, Field(ge=1, le=MAX_COUNT)] | None = None
    """The budget of each search in full trainings. With no budget, it is `population` × `generations`."""
    images: SeenImageCount | None = None
    """The budget of each search in images seen by pretraining."""
    hours: Annotated[float, Field(gt=0, le=10_000), BeforeValidator(parse_hours)] | None = None
    """The budget of each search in hours, as `1.5` or `1:30`. It is converted to images once, by a timing."""

    @property
    def is_set(self) -> bool:
        """Whether a budget is given in any unit."""
        return bool(self.trials or self.images or self.hours)


class ReducedConfig(StrictModel):
    """Cheaper settings that the baselines, the searches and their explanations use."""

    backbone: BackboneName | None = None
    """A cheaper backbone for the search. Selection, confirmation and retraining keep the full settings."""
    image_size: ImageSize | None = None
    """A smaller image size for the search."""
    max_train_images: int | None = Field(default=None, ge=2, le=MAX_DATASET_IMAGE_COUNT)
    """The size of a stratified subset of the training images for the search."""
    images: SeenImageCount | None = None
    """A shorter pretraining length for the search, in images seen."""


class SearchConfig(StrictModel):
    """The search space, the strategies and their budget."""

    strategies: Annotated[tuple[StrategyName, ...], AfterValidator(validate_unique_and_nonempty)] = (
        "evolve",
    )
    """The strategies: `evolve`, `random`, `tpe`, `tpe_hyperband`, `caco`, `nsga2`, `ga`, `ga_joint`."""
    space: Literal["thesis", "extended"] = "extended"
    """`thesis` has 12 operators, and a fixed number per policy. `extended` has 19, and any number."""
    sampling: Sampling = "random"
    """`random` draws each view's magnitudes up to the intensity. `fixed` always applies the intensity."""
    population: int = Field(default=15, ge=2, le=10_000)
    """The number of new policies per generation. In a genetic algorithm, it includes the elites."""
    generations: Count = 10
    """Without a `budget`, a search may train this many times `population` trials."""
    patience: Count = 10
    """`evolve` stops early after this many generations without an improvement."""
    objective: Literal["smoothed", "accuracy"] = "smoothed"
    """What searches and selection maximize. `smoothed` scores small margins partially, to reduce noise."""
    policy_length: int = Field(default=3, ge=1, le=12)
    """The number of operators per policy in the `thesis` space."""
    elites: int = Field(default=2, ge=0, le=10_000)
    """How many of the best policies a genetic algorithm keeps unchanged. At least one is always new."""
    joint_elites: Literal["per_method", "overall"] = "per_method"
    """In `ga_joint`, `per_method` also keeps each method's best policy. `overall` is as published."""
    roulette: Literal["scaled", "raw"] = "scaled"
    """Parents are drawn in proportion to their lead over the worst (`scaled`) or their accuracy (`raw`)."""
    repeats: Literal["mutate", "keep"] = "mutate"
    """A child that was evaluated before is mutated until it is new (`mutate`) or reused (`keep`)."""
    budget: BudgetConfig = BudgetConfig()
    reduced: ReducedConfig = ReducedConfig()

    @property
    def objective_column(self) -> str:
        """The column of evaluations.csv that holds the objective."""
        return "smoothed" if self.objective == "smoothed" else "fitness"

    @property
    def contains_default_recipes(self) -> bool:
        """Whether the methods' default policies are points of the search space."""
        return (self.space, self.sampling) == ("extended", "random")

    def validate_search_space(self, constraints: Constraints) -> None:
        """Checks that the constraints leave something to search.

        Args:
            constraints: The constraints, which may be adapted to a data set's channels.

        Raises:
            ValueError: If no operator is free, or no policy can have `policy_length` operators.
        """
        free_count = len(constraints.list_free_operators(list_operators(self.space)))
        pinned_count = len(constraints.pin)
        if not free_count:
            raise ValueError("the constraints forbid or pin every operator, so nothing is left to search")
        if self.space == "thesis" and not pinned_count < self.policy_length <= pinned_count + free_count:
            raise ValueError(
                f"search.policy_length is {self.policy_length}, but the constraints need it "
                f"between {pinned_count + 1} and {pinned_count + free_count}"
            )
