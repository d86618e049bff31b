"""The search space: the policies that a search may try, and their encoding as real vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

from viewsmith.augment.constraints import get_allowed_range
from viewsmith.augment.policy import Policy
from viewsmith.configuration.constraints import Constraints
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.catalog import OPERATORS, list_operators
from viewsmith.core.policy import Operator, Sampling

# The minimum and maximum gene count of a random policy, in a space whose policies have any length.
RANDOM_POLICY_LENGTH_RANGE = (2, 6)
# Two views differ most often at a flip probability of 0.5, so the extended space does not search above it.
FLIP_RANGES = {"HorizontalFlip": (0, 0.5), "VerticalFlip": (0, 0.5)}

PolicyVector = list[float]
"""One coordinate per searchable operator: from 0 (weakest) to 1 (strongest), or negative if it is absent."""
ABSENT = -0.25
"""The coordinate that encodes an absent operator."""


@dataclass(frozen=True)
class SearchSpace:
    """The policies that a search may try.

    An operator is searchable if the constraints neither forbid nor pin it. The searchable operators of a
    policy are its *genes*. A strategy varies lists of genes, and `policy` completes them to a policy.

    Attributes:
        ranges: The lowest and highest intensity of each searchable operator, by name.
        length: The number of genes in every policy, or None if policies may have any number.
        sampling: The sampling mode of every policy.
        contains_default_recipes: Whether the space can express the methods' default recipes.
        pinned: The intensity of each operator that every policy contains, by name.
    """

    ranges: dict[str, tuple[float, float]]
    length: int | None
    sampling: Sampling
    contains_default_recipes: bool
    pinned: dict[str, float]

    @classmethod
    def from_config(cls, search: SearchConfig, constraints: Constraints) -> "SearchSpace":
        """Builds the search space that a config describes.

        Args:
            search: The config's `search` section.
            constraints: The forbidden operators, the pinned operators and the intensity ranges.
        """
        if search.space == "extended":
            constraints = constraints.model_copy(update={"ranges": FLIP_RANGES | constraints.ranges})
        names = constraints.list_free_operators(list_operators(search.space))
        return cls(
            ranges={name: get_allowed_range(name, constraints, search.sampling) for name in names},
            length=search.policy_length - len(constraints.pin) if search.space == "thesis" else None,
            sampling=search.sampling,
            contains_default_recipes=search.contains_default_recipes,
            pinned=constraints.pin,
        )

    def policy(self, genes: Iterable[Operator], default: Policy) -> Policy:
        """Builds the policy that consists of `genes` and the pinned operators.

        Args:
            genes: The searchable operators. Only their names and intensities are read, and of two with the
                same name the later one is used.
            default: The method's default recipe, which provides the views and the normalization. If the
                space contains the default recipes, it also provides the probabilities of its operators.
        """
        intensities = {gene.name: gene.intensity for gene in genes} | self.pinned
        inherited = default.operators if self.contains_default_recipes else ()
        inherited_by_name = {operator.name: operator for operator in inherited}
        operators = (
            inherited_by_name[name].with_intensity(intensity)
            if name in inherited_by_name
            else Operator(name=name, intensity=intensity)
            for name, intensity in intensities.items()
        )
        return default.with_operators(operators, self.sampling)

    def genes(self, policy: Policy) -> list[Operator]:
        """Lists the searchable operators of a policy.

        Args:
            policy: Any policy. Its pinned operators, and those outside the space, are omitted.
        """
        return [operator for operator in policy.operators if operator.name in self.ranges]

    def draw(self, random: Random) -> list[Operator]:
        """Draws the genes of a random policy.

        Args:
            random: The random number generator.

        Returns:
            Distinct operators with uniformly distributed intensities: `length` of them, or 2 to 6 if
            `length` is None.
        """
        length = self.length or min(random.randint(*RANDOM_POLICY_LENGTH_RANGE), len(self.ranges))
        return [self.draw_gene(name, random) for name in random.sample(list(self.ranges), length)]

    def draw_gene(self, name: str, random: Random) -> Operator:
        """Draws a gene whose intensity is uniformly distributed over the operator's range.

        Args:
            name: The name of a searchable operator.
            random: The random number generator.
        """
        return self._decode_gene(name, random.random())

    def clip_intensity(self, name: str, intensity: float) -> float:
        """Clips an intensity to an operator's range, after rounding it if the operator takes integers.

        Args:
            name: The name of a searchable operator.
            intensity: Any intensity.
        """
        low, high = self.ranges[name]
        return min(max(round(intensity) if OPERATORS[name].integer else intensity, low), high)

    def encode_genes(self, genes: Iterable[Operator]) -> PolicyVector:
        """Encodes genes as a vector with one coordinate per entry of `ranges`.

        Args:
            genes: The searchable operators of a policy. Intensities outside their range are clipped.

        Returns:
            For each operator, a coordinate from 0 to 1 across its range, or a
            negative coordinate if the operator is absent.
        """
        coordinates = dict.fromkeys(self.ranges, ABSENT)
        for gene in genes:
            weakest, strongest = self._get_endpoints(gene.name)
            coordinates[gene.name] = min(max((gene.intensity - weakest) / (strongest - weakest), 0), 1)
        return list(coordinates.values())

    def decode_policy(self, vector: Sequence[float], default: Policy) -> Policy:
        """Decodes a vector to a policy. Unless `length` is set, genes at a neutral intensity are dropped.

        Args:
            vector: One coordinate per entry of `ranges`, as from `encode_genes`. A negative coordinate omits
                the operator, and one above 1 is clipped.
            default: The method's default recipe, as for `policy`.
        """
        genes = [
            self._decode_gene(name, coordinate)
            for name, coordinate in zip(self.ranges, vector, strict=True)
            if coordinate >= 0
        ]
        if not self.length:
            genes = [gene for gene in genes if gene.intensity != OPERATORS[gene.name].neutral]
        return self.policy(genes, default)

    def _decode_gene(self, name: str, coordinate: float) -> Operator:
        weakest, strongest = self._get_endpoints(name)
        intensity = round(weakest + coordinate * (strongest - weakest), 3)
        return Operator(name=name, intensity=self.clip_intensity(name, intensity))

    def _get_endpoints(self, name: str) -> tuple[float, float]:
        """Returns the intensities at the coordinates 0 and 1. Some operators are strongest at `low`."""
        low, high = self.ranges[name]
        return (high, low) if OPERATORS[name].neutral >= high else (low, high)
