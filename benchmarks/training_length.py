"""Measures the gain of the default recipe over no pretraining, by number of steps.

python -m benchmarks.training_length DIRECTORY_OF_IMAGES
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.harness import Row, create_parser, print_table
from benchmarks.methods_learn import measure_accuracy
from benchmarks.quick_study import open_temporary_dataset


def _measure_gains(data_path: Path, options: argparse.Namespace) -> Iterator[Row]:
    def measure_mean_accuracy(method: str | None, step_count: int, batch_size: int) -> float:
        return fmean(
            measure_accuracy(
                data_path, method, seed, step_count * batch_size, batch_size, cross_validate=True
            )
            for seed in options.seeds
        )

    baseline = measure_mean_accuracy(None, 1, 1)
    for batch_size in options.batch_sizes:
        accuracies = (measure_mean_accuracy(options.method, count, batch_size) for count in options.steps)
        yield [batch_size, f"{baseline:.1f}", *(f"{accuracy - baseline:+.1f}" for accuracy in accuracies)]


def main() -> None:
    """Prints a row of mean gains for each batch size."""
    parser = create_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--method", default="nnclr")
    parser.add_argument("--steps", type=int, nargs="+", default=[13, 50, 150, 300, 600])
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    header = " | ".join(["batch size", "no pretraining", *(f"{count} steps" for count in options.steps)])
    with open_temporary_dataset(options.directory, 5000) as data_path:
        print_table(header, _measure_gains(data_path, options))


if __name__ == "__main__":
    main()
