"""The strategy `random`, the baseline for the other strategies."""

from viewsmith.search.strategy import Candidate, Strategy


class RandomStrategy(Strategy):
    """Trains the starting recipes, and then independently drawn policies."""

    description = "random search"
    _is_first_generation = True

    def ask(self, left: float) -> list[Candidate]:
        starts = self.starts if self._is_first_generation else []
        gene_lists = [self.space.draw(self.random) for _ in range(len(starts), self.search.population)]
        policies = [self.space.policy(genes, self.default) for genes in gene_lists]
        return starts + [Candidate(self.method, policy) for policy in policies]

    def tell(self, fitnesses: list[float | None]) -> None:
        self._is_first_generation = False
