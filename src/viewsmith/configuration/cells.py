"""The combinations of datasets, methods, batch sizes and seeds for which a config has jobs."""

from itertools import product, starmap
from typing import NamedTuple

from viewsmith.configuration.config import Config
from viewsmith.core.registry import JOINT_STRATEGIES


class Cell(NamedTuple):
    """A combination of settings that gets its own champion and verdict.

    Attributes:
        dataset: The name of the dataset.
        method: The name of the pretraining method.
        batch_size: The pretraining batch size.
    """

    dataset: str
    method: str
    batch_size: int

    @property
    def name(self) -> str:
        """The cell's name in file names."""
        return f"{self.dataset}-{self.method}-bs{self.batch_size}"

    @property
    def wildcards(self) -> dict[str, str]:
        """The value of `{cell}` in file patterns."""
        return {"cell": self.name}


CELL_COLUMNS = list(Cell._fields)


class SearchRun(NamedTuple):
    """One search with one strategy and seed.

    Attributes:
        dataset: The name of the dataset.
        methods: The pretraining methods. Only a joint strategy has more than one.
        batch_size: The pretraining batch size.
        strategy: The name of the search strategy.
        seed: The seed of the strategy and of all its trials.
    """

    dataset: str
    methods: tuple[str, ...]
    batch_size: int
    strategy: str
    seed: int

    @property
    def name(self) -> str:
        """The search's name in file names."""
        return f"{self.dataset}-{'+'.join(self.methods)}-bs{self.batch_size}-{self.strategy}-seed{self.seed}"

    @property
    def wildcards(self) -> dict[str, str]:
        """The value of `{search}` in file patterns."""
        return {"search": self.name}

    def get_cell(self, method: str) -> Cell:
        """Returns the cell in which the search trains a method.

        Args:
            method: One of `methods`.
        """
        return Cell(self.dataset, method, self.batch_size)

    def includes_cell(self, cell: Cell) -> bool:
        """Returns whether the search trains policies for a cell.

        Args:
            cell: Any cell of the config.
        """
        return cell.method in self.methods and cell == self.get_cell(cell.method)


class DatasetRun(NamedTuple):
    """One run of an experiment that has a job per dataset and seed.

    Attributes:
        dataset: The name of the dataset.
        seed: The seed of all trials.
    """

    dataset: str
    seed: int

    @property
    def name(self) -> str:
        """The run's name in file names."""
        return f"{self.dataset}-seed{self.seed}"

    @property
    def wildcards(self) -> dict[str, str]:
        """The value of `{run}` in file patterns."""
        return {"run": self.name}


def list_cells(config: Config) -> list[Cell]:
    """Lists every combination of dataset, method and batch size.

    Args:
        config: The study's config.
    """
    dataset_names = [dataset.name for dataset in config.datasets]
    return list(starmap(Cell, product(dataset_names, config.methods, config.batch_sizes)))


def list_search_runs(config: Config) -> list[SearchRun]:
    """Lists a search per cell, strategy and seed. A joint strategy has one search for all methods.

    Args:
        config: The study's config.
    """
    runs = (
        SearchRun(
            cell.dataset,
            config.methods if strategy in JOINT_STRATEGIES else (cell.method,),
            cell.batch_size,
            strategy,
            seed,
        )
        for cell, strategy, seed in product(list_cells(config), config.search.strategies, config.seeds)
    )
    return list(dict.fromkeys(runs))


def list_dataset_runs(config: Config) -> list[DatasetRun]:
    """Lists every combination of dataset and seed.

    Args:
        config: The study's config.
    """
    return [DatasetRun(dataset.name, seed) for dataset, seed in product(config.datasets, config.seeds)]
