"""Measures each method's gain over no pretraining, with its default recipe and optimizer.

python -m benchmarks.methods_learn DIRECTORY_OF_IMAGES
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.harness import CPU_COUNT, Row, create_parser, create_process_pool, print_table
from benchmarks.quick_study import open_temporary_dataset
from viewsmith.augment.recipes import RECIPES
from viewsmith.configuration.cells import Cell
from viewsmith.core.trial import Scoring
from viewsmith.experiments.context import open_stage_context


def measure_accuracy(
    data_path: Path,
    method: str | None,
    seed: int,
    images_seen: int,
    batch_size: int,
    cross_validate: bool = False,
) -> float:
    """Pretrains the `tiny` backbone with a default recipe, and returns the probe's accuracy in percent.

    Args:
        data_path: Path of the prepared dataset.
        method: The pretraining method, or None for no pretraining.
        seed: The trial's seed.
        images_seen: The length of the pretraining in images.
        batch_size: The number of images per step.
        cross_validate: Whether to cross-validate instead of scoring the test split.
    """
    with open_stage_context({"backbone": "tiny", "pretrain": {"images": images_seen}}, data_path) as context:
        factory = context.factory
        policy = factory.build_default_policy(method) if method else None
        scoring = factory.confirmation_scoring
        if cross_validate:
            scoring = Scoring(metric="linear_cv", split="validation")
        trial = factory.build_trial(Cell("benchmark", method or "", batch_size), policy, seed, scoring)
        return context.run_trials([trial])[0].accuracy


def main() -> None:
    """Prints each method's test accuracy and gain."""
    parser = create_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--train-images", type=int, default=10_000)
    parser.add_argument("--images-seen", type=int, default=80_000)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()

    with (
        open_temporary_dataset(options.directory, options.train_images) as data_path,
        create_process_pool(CPU_COUNT) as pool,
    ):
        futures_by_method = {
            method: [
                pool.submit(
                    measure_accuracy, data_path, method, seed, options.images_seen, options.batch_size
                )
                for seed in options.seeds
            ]
            for method in (None, *RECIPES)
        }

        def generate_rows() -> Iterator[Row]:
            baselines = [future.result() for future in futures_by_method.pop(None)]
            yield ["no pretraining", f"{fmean(baselines):.1f}", "", ""]
            for method, futures in futures_by_method.items():
                gains = [
                    future.result() - baseline for future, baseline in zip(futures, baselines, strict=True)
                ]
                by_seed = ", ".join(f"{gain:+.1f}" for gain in gains)
                yield [method, f"{fmean(baselines) + fmean(gains):.1f}", f"{fmean(gains):+.1f}", by_seed]

        print_table("method | accuracy | gain | gain by seed", generate_rows())


if __name__ == "__main__":
    main()
