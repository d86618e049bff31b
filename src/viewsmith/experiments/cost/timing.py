"""Times a few real training steps on this machine."""

import tempfile
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from viewsmith.configuration.cells import Cell
from viewsmith.core.metric import select_classifier_metric
from viewsmith.core.trial import Scoring, Trial
from viewsmith.data.images import SPLITS, ImageSet, Originals, Split
from viewsmith.data.prepared import write_prepared_data
from viewsmith.execution.allocation import ResourceAllocation
from viewsmith.experiments.context import StageContext, open_stage_context

TIMED_SECONDS = 1.5
TIMED_PIXEL_COUNT = 2**20
# Enough to keep all CUDA streams of a GPU busy.
TRIALS_PER_GPU = 6


class ImageFormat(NamedTuple):
    """The properties of a dataset that affect the time per image.

    Attributes:
        image_size: The edge length of the scored images, in pixels.
        real_size: The edge length before `search.reduced`, which selects the default policy.
        channel_count: The number of channels.
        frame_shape: The height and width of the frames from which views are cropped.
    """

    image_size: int
    real_size: int
    channel_count: int
    frame_shape: tuple[int, int]


class MeasuredTimings(NamedTuple):
    """The times per image of one worker, while all workers are busy.

    Attributes:
        pretraining_seconds: The time per image in pretraining.
        inference_seconds: The time per image in feature extraction.
        finetuning_seconds: The time per image in fine-tuning.
        worker_count: The number of workers.
        backbone_bytes: The size of the backbone's weights on disk.
    """

    pretraining_seconds: float
    inference_seconds: float
    finetuning_seconds: float
    worker_count: int
    backbone_bytes: int


def time_cells(
    settings: dict[str, Any], cells: list[Cell], image_format: ImageFormat, machine: ResourceAllocation
) -> list[MeasuredTimings]:
    """Times trials on random images, which take as long as real ones.

    Args:
        settings: The dumped trial settings.
        cells: The methods and batch sizes to time.
        image_format: The format of the random images.
        machine: The cores and GPUs to use.

    Returns:
        The timings of each cell.
    """
    image_size, real_size, channel_count, frame_shape = image_format
    image_count = max(TIMED_PIXEL_COUNT // image_size**2, *(cell.batch_size for cell in cells))
    generator = np.random.default_rng(0)
    images = generator.integers(0, 256, (image_count, image_size, image_size, channel_count), np.uint8)
    frame = generator.integers(0, 256, (*frame_shape, channel_count), np.uint8)
    originals = Originals(np.tile(frame_shape, (image_count, 1)), lambda index: frame)
    train = Split(images, np.arange(image_count) % 2, originals=originals)
    held_out = train.select_rows(np.arange(max(2, image_count // 8)))
    image_set = ImageSet(["0", "1"], dict.fromkeys(SPLITS, held_out) | {"train": train}, conflicts={})
    with tempfile.TemporaryDirectory() as results_directory:
        path = Path(results_directory, "data/noise.h5")
        write_prepared_data(image_set, path, real_size=real_size)
        with open_stage_context(settings | {"fitness": {}}, path, *machine) as context:
            return _time_trials(context, cells, image_count + len(held_out))


def _time_trials(context: StageContext, cells: list[Cell], probe_image_count: int) -> list[MeasuredTimings]:
    factory, seeds, worker_count = context.factory, count(), context.runner.worker_count
    copy_count = worker_count * (TRIALS_PER_GPU if factory.compute.device == "cuda" else 1)
    probe_scoring = factory.build_held_out_scoring(0)

    def measure_seconds(trial: Trial, repeat_count: int = 2) -> float:
        """Returns the lowest median over `repeat_count` rounds in which all workers run the trial."""
        rounds = (
            context.run_trials([trial.model_copy(update={"seed": next(seeds)}) for _ in range(copy_count)])
            for _ in range(repeat_count)
        )
        return min(median(outcome.seconds for outcome in outcomes) for outcomes in rounds)

    def build_short_trial(cell: Cell, step_count: int) -> Trial:
        trial = factory.build_trial(cell, factory.build_default_policy(cell.method), 0, probe_scoring)
        assert trial.pretraining
        pretraining = trial.pretraining.model_copy(update={"steps": step_count})
        return trial.model_copy(update={"pretraining": pretraining})

    artifact_trial = build_short_trial(cells[0], 1).model_copy(update={"keep": "backbone"})
    context.run_trials([artifact_trial])
    backbone_bytes = context.runner.checkpoints.get_backbone_artifact_path(artifact_trial).stat().st_size
    probe_seconds = measure_seconds(factory.build_trial(cells[0], None, 0, probe_scoring))
    finetune_scoring = Scoring(metric=select_classifier_metric(1), split="test", finetune_epochs=1)
    finetune_seconds = measure_seconds(factory.build_trial(cells[0], None, 0, finetune_scoring))
    timings = []
    for cell in cells:
        # The difference between two lengths cancels the time of setup and scoring.
        short_seconds = measure_seconds(build_short_trial(cell, 2))
        extra_step_count = max(1, round(2 * TIMED_SECONDS / max(short_seconds - probe_seconds, 0.01)))
        long_seconds = measure_seconds(build_short_trial(cell, 2 + extra_step_count), repeat_count=1)
        step_seconds = max(long_seconds - short_seconds, 1e-3) / extra_step_count
        timings.append(
            MeasuredTimings(
                step_seconds / cell.batch_size,
                probe_seconds / probe_image_count,
                finetune_seconds / factory.data.sizes["train"],
                worker_count,
                backbone_bytes,
            )
        )
    return timings
