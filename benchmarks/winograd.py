"""Times a whole thesis trial on the CPU with and without the Winograd convolution."""

import tempfile
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from viewsmith.configuration.cells import Cell
from viewsmith.data.images import ImageSet, Split
from viewsmith.data.prepared import write_prepared_data
from viewsmith.experiments.context import open_stage_context
from viewsmith.models import winograd

# The thesis trial's proportion of trained to scored images.
SPLIT_SIZES = {"train": 256, "validation": 6, "test": 6}
ROUND_COUNT = 3
TRIAL_SETTINGS = {
    "backbone": "thesis",
    "device": "cpu",
    "precision": "float32",
    "pretrain": {"epochs": 1, "optimizer": "thesis"},
    "finetune": {"epochs": 1},
    "fitness": {"metric": "finetune", "split": "test"},
}


def time_trial(uses_winograd: bool, batch_size: int, thread_count: int) -> float:
    """Returns the seconds of one NNCLR trial on noise images: pretraining, fine-tuning and scoring.

    Args:
        uses_winograd: Whether the convolutions may use Winograd's algorithm.
        batch_size: The pretraining batch size.
        thread_count: The number of CPU threads.
    """
    generator = np.random.default_rng(0)
    splits = {
        name: Split(generator.integers(0, 256, (size, 32, 32, 3), np.uint8), np.arange(size) % 2)
        for name, size in SPLIT_SIZES.items()
    }
    with tempfile.TemporaryDirectory() as directory, patch.object(winograd, "HAS_FAST_MATMUL", uses_winograd):
        data_path = Path(directory, "data/noise.h5")
        write_prepared_data(ImageSet(["a", "b"], splits), data_path, 32)
        with open_stage_context(TRIAL_SETTINGS | {"threads_per_trial": thread_count}, data_path) as context:
            factory, cell = context.factory, Cell("noise", "nnclr", batch_size)
            trial = factory.build_trial(
                cell, factory.build_default_policy("nnclr"), 0, factory.fitness_scoring
            )
            return context.run_trials([trial])[0].seconds


def main() -> None:
    """Prints the best time of ROUND_COUNT alternating rounds, as a Markdown table."""
    print("| Batch size | Threads | conv2d (s) | Winograd (s) | Speedup |\n|---|---|---|---|---|")
    for batch_size, thread_count in product((32, 256), (1, 2)):
        timings = [
            [time_trial(uses_winograd, batch_size, thread_count) for uses_winograd in (False, True)]
            for _ in range(ROUND_COUNT)
        ]
        conv2d_seconds, winograd_seconds = np.min(timings, axis=0)
        print(
            f"| {batch_size} | {thread_count} | {conv2d_seconds:.2f} | {winograd_seconds:.2f} | "
            f"{conv2d_seconds / winograd_seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
