"""Estimates the trials, time and disk space of a study from training steps that are timed on this machine."""

import math
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from viewsmith.configuration.cells import Cell, list_cells
from viewsmith.configuration.config import Config
from viewsmith.data.summary import DatasetSummary
from viewsmith.execution.allocation import ResourceAllocation
from viewsmith.execution.checkpoints import RETAINED_AUTOSAVE_COUNT
from viewsmith.experiments.cost.timing import ImageFormat, MeasuredTimings, time_cells
from viewsmith.experiments.job_cost import MAX_COUNTED_WORKERS, JobEstimate, TimingKey, get_timing_key
from viewsmith.experiments.study import Study

# The time of steps that do not train, in multiples of the time to start Python and import pandas.
JOB_START_FACTOR = 12
REPORT_FACTOR = 40
CELL_FIGURES_FACTOR = 5
JOURNAL_BYTES_PER_TRIAL = 3000
REPORT_BYTES = 4e6
HEAD_BYTES = 3e6
# A checkpoint holds the weights and the optimizer's two moments.
CHECKPOINT_WEIGHT_COPIES = 3


class Estimate(NamedTuple):
    """The estimated cost of a study.

    Attributes:
        trial_count: The number of trials.
        images_seen: The number of images that all pretrainings see.
        stage_seconds: The wall time in seconds, by rule.
        disk_bytes: The peak disk usage.
    """

    trial_count: int
    images_seen: int
    stage_seconds: dict[str, float]
    disk_bytes: float

    @property
    def seconds(self) -> float:
        """The wall time of the whole study."""
        return sum(self.stage_seconds.values())


@dataclass(frozen=True)
class Estimator:
    """Estimates any config that differs from the timed one only in training lengths and counts.

    Attributes:
        summaries: The summary of each dataset, by name.
        timings: The measured times per image.
        core_count: The number of CPU cores.
        start_seconds: The time to start Python and import pandas.
    """

    summaries: Mapping[str, DatasetSummary]
    timings: Mapping[TimingKey, MeasuredTimings]
    core_count: int
    start_seconds: float

    @classmethod
    def from_timings(
        cls, config: Config, summaries: Mapping[str, DatasetSummary], machine: ResourceAllocation
    ) -> Self:
        """Times a few training steps for each of a config's backbones, image sizes and cells.

        Args:
            config: The config to time.
            summaries: The summary of each dataset, by name.
            machine: The cores and GPUs to use.

        Returns:
            An estimator for this machine.

        Raises:
            UserError: If an experiment cannot run on the config or its data.
        """
        study = Study(config, {name: summary.sizes for name, summary in summaries.items()})
        study.validate_experiments()
        cell_groups: dict[tuple[str, str, int], list[Cell]] = defaultdict(list)
        for cell, backbone, image_size in dict.fromkeys(job.timing_key for job in study.estimate_jobs()):
            cell_groups[cell.dataset, backbone, image_size].append(cell)

        timings: dict[TimingKey, MeasuredTimings] = {}
        # Datasets with equal image formats share their measurements.
        measurements: dict[object, list[MeasuredTimings]] = {}
        for (dataset, backbone, image_size), cells in cell_groups.items():
            image_format = ImageFormat(
                image_size,
                config.get_dataset(dataset).image_size,
                summaries[dataset].channels,
                summaries[dataset].estimate_frame_shape(image_size),
            )
            key = backbone, image_format, *((cell.method, cell.batch_size) for cell in cells)
            if key not in measurements:
                settings = config.dump_trial_settings() | {"backbone": backbone}
                measurements[key] = time_cells(settings, cells, image_format, machine)
            for cell, timing in zip(cells, measurements[key], strict=True):
                timings[TimingKey(cell, backbone, image_size)] = timing
        return cls(summaries, timings, machine.cores, min(_measure_start_seconds() for _ in range(2)))

    def __call__(self, config: Config) -> Estimate:
        """Estimates the cost of a config.

        Args:
            config: A config with the backbones, image sizes and cells of the timed one.

        Returns:
            The estimate for a run that starts with an empty journal.
        """
        images_per_hour = {
            key.cell: 3600 * min(timing.worker_count, MAX_COUNTED_WORKERS) / timing.pretraining_seconds
            for key, timing in self.timings.items()
            if key == get_timing_key(key.cell, config, is_reduced=True)
        }
        sizes = {name: summary.sizes for name, summary in self.summaries.items()}
        jobs = Study(config, sizes, images_per_hour).estimate_jobs()
        preparation_seconds = sum(summary.preparation_seconds for summary in self.summaries.values())
        stage_seconds = {"prepare_data": preparation_seconds / self.core_count}
        for rule in dict.fromkeys(job.rule for job in jobs):
            stage_seconds[rule] = self._estimate_stage_seconds([job for job in jobs if job.rule == rule])
        stage_seconds["build_report"] = self.start_seconds * (
            REPORT_FACTOR + CELL_FIGURES_FACTOR * len(list_cells(config))
        )
        trial_count = round(sum(job.trial_count for job in jobs))
        disk_bytes = (
            REPORT_BYTES
            + self._estimate_data_bytes(config)
            + self._estimate_network_bytes(jobs)
            + JOURNAL_BYTES_PER_TRIAL * trial_count
        )
        image_count = round(sum(job.pretraining_image_count for job in jobs))
        return Estimate(trial_count, image_count, stage_seconds, disk_bytes)

    def _estimate_stage_seconds(self, jobs: list[JobEstimate]) -> float:
        timings = [self.timings[job.timing_key] for job in jobs]
        training_seconds = sum(
            job.pretraining_image_count * job.image_weight * timing.pretraining_seconds
            + job.inference_image_count * timing.inference_seconds
            + job.finetuning_image_count * timing.finetuning_seconds
            for job, timing in zip(jobs, timings, strict=True)
        )
        worker_count = timings[0].worker_count
        start_seconds = JOB_START_FACTOR * self.start_seconds * max(1, len(jobs) / worker_count)
        busy_worker_count = min(worker_count, sum(job.parallel_trial_count for job in jobs))
        return start_seconds + training_seconds / max(1, busy_worker_count)

    def _estimate_data_bytes(self, config: Config) -> float:
        total_bytes = 0
        for dataset in config.datasets:
            summary, square_shape = self.summaries[dataset.name], (dataset.image_size,) * 2
            pixel_count = summary.sizes.total * math.prod(square_shape)
            if (frame_shape := summary.estimate_frame_shape(dataset.image_size)) != square_shape:
                pixel_count += summary.sizes.train * math.prod(frame_shape)
            total_bytes += pixel_count * summary.channels * (4 if summary.is_high_bit_depth else 1)
        return total_bytes * (2 if config.dump_reduced_data_settings() else 1)

    def _estimate_network_bytes(self, jobs: list[JobEstimate]) -> float:
        """Sums the size of the artifacts and the peak size of the checkpoints."""

        def estimate_checkpoint_bytes(timing: MeasuredTimings) -> float:
            return CHECKPOINT_WEIGHT_COPIES * (timing.backbone_bytes + HEAD_BYTES)

        total_bytes = sum(
            job.backbone_artifact_count * self.timings[job.timing_key].backbone_bytes
            + job.head_artifact_count * HEAD_BYTES
            for job in jobs
        )
        largest_timing = max(self.timings.values(), key=lambda timing: timing.backbone_bytes)
        total_bytes += (
            RETAINED_AUTOSAVE_COUNT * largest_timing.worker_count * estimate_checkpoint_bytes(largest_timing)
        )
        if pausing_jobs := [job for job in jobs if job.checkpoint_count]:
            timing = self.timings[pausing_jobs[0].timing_key]
            checkpoint_count = sum(job.checkpoint_count for job in pausing_jobs[: timing.worker_count])
            total_bytes += checkpoint_count * estimate_checkpoint_bytes(timing)
        return total_bytes


def _measure_start_seconds() -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import pandas"], check=True)
    return time.perf_counter() - start_time
