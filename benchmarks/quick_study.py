"""The settings of config/quick.yaml, and the datasets and policies that accuracy benchmarks share."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

from benchmarks.harness import CPU_COUNT, REPOSITORY_ROOT
from viewsmith.augment.policy import Policy
from viewsmith.configuration.cells import list_cells
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.loading import load_config
from viewsmith.data.prepare import prepare_dataset
from viewsmith.search.initial_policies import build_initial_policies
from viewsmith.search.space import ABSENT, SearchSpace

QUICK_CONFIG = load_config([REPOSITORY_ROOT / "config/quick.yaml"])
(QUICK_CELL,) = list_cells(QUICK_CONFIG)


@contextmanager
def open_temporary_dataset(
    image_directory: str, max_train_images: int | None = None, name: str = "benchmark"
) -> Iterator[Path]:
    """Prepares images in a temporary results directory, and yields the prepared file's path.

    Args:
        image_directory: The source images.
        max_train_images: The maximum number of training images, or None for all.
        name: The dataset's name.
    """
    with tempfile.TemporaryDirectory() as results_directory:
        path = Path(results_directory, f"data/{name}.h5")
        dataset = DatasetConfig(name=name, path=image_directory, max_train_images=max_train_images)
        prepare_dataset(dataset, "unused", path)
        yield path


def prepare_search_dataset(
    image_directory: str,
    path: Path,
    max_train_images: int | None = QUICK_CONFIG.search.reduced.max_train_images,
) -> None:
    """Prepares images with a minimal test split, unless the prepared file exists.

    Args:
        image_directory: Class directories that hold no test images.
        path: Path of the prepared file.
        max_train_images: The maximum number of training images, or None for all.
    """
    if not path.exists():
        dataset = DatasetConfig(
            name=path.stem, path=image_directory, test_share=0.01, max_train_images=max_train_images
        )
        prepare_dataset(dataset, "unused", path, CPU_COUNT)


def build_sample_policy(index: int, default_policy: Policy) -> Policy:
    """Builds one policy of a fixed sequence.

    The sequence begins with the starting recipes. After them, every fourth policy is random, and the others
    are mutated recipes.

    Args:
        index: The position in the sequence.
        default_policy: The method's default recipe.
    """
    recipes = list(build_initial_policies(default_policy, QUICK_CONFIG.constraints).values())
    if index < len(recipes):
        return recipes[index]
    space, random = SearchSpace.from_config(QUICK_CONFIG.search, QUICK_CONFIG.constraints), Random(index)
    if index % 4 == 3:
        return space.policy(space.draw(random), default_policy)
    strengths = space.encode_genes(space.genes(random.choice(recipes)))
    for operator_index, strength in enumerate(strengths):
        if random.random() < (0.2 if strength < 0 else 0.4):
            is_removed = strength >= 0 and random.random() < 0.3
            strengths[operator_index] = ABSENT if is_removed else random.random()
    return space.decode_policy(strengths, default_policy)
