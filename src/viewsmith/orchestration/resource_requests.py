"""Estimates the memory and time limit that a job requests from a cluster.

An estimate that is too low costs little, because the job is resubmitted with a larger request and resumes
from its checkpoints.
"""

import math
from typing import NamedTuple

from viewsmith.core.catalog import MIN_CROP_AREA
from viewsmith.core.pretext_tasks import get_pretext_task
from viewsmith.experiments.job_cost import JobEstimate, compute_job_cost
from viewsmith.experiments.study import Study

# Seconds per unit of work and pixel, with `tiny`. The CPU's figure is that of a core without bfloat16.
# The GPU's assumes 20 TFLOP/s on the thesis's backbone.
CPU_SECONDS, GPU_SECONDS = 6e-7, 4e-9
TIME_MARGIN = 1.5
START_MINUTES = 10
DECODING_SECONDS = 0.05
# Two Snakemake processes and the imported libraries.
START_MB = 2000
CUDA_MB = 4000
WORKER_MB = 300
# Per unit of backbone cost: for the weights, optimizer and probe, and for the activations of one pixel.
MODEL_MB, PIXEL_MB = 100, 8e-4
# A CPU worker streams larger datasets from disk.
MAX_RESIDENT_MB = 800
# By attempt. Later attempts keep the last factor.
MEMORY_FACTORS = (1, 1.5, 2, 3)


class ResourceRequest(NamedTuple):
    """The Snakemake resources of one job.

    Attributes:
        mem_mb: The memory, in megabytes.
        runtime: The time limit, in minutes.
    """

    mem_mb: int
    runtime: int


class ResourceEstimator:
    """Derives the requests of a study's jobs from the estimates of its stages."""

    def __init__(self, study: Study) -> None:
        """Estimates all jobs.

        Args:
            study: The study.
        """
        self._config, self._sizes = study.config, study.sizes
        jobs = (
            (stage.name, stage.estimate_worst_case(unit))
            for stage in study.training_stages
            for unit in stage.list_units()
        )
        self._jobs = {(rule, job.name): job for rule, job in jobs if job}

    def estimate_request(self, rule: str, name: str, thread_count: int, attempt: int) -> ResourceRequest:
        """Estimates the request of one job.

        Args:
            rule: The name of the job's rule.
            name: The value of the job's first wildcard, or an empty string if it has none.
            thread_count: The number of cores that the job has.
            attempt: The number of the submission, from 1.

        Returns:
            The request, within the limits of the config's `cluster` section.
        """
        megabytes, seconds = 0.0, 0.0
        if rule in ("prepare_data", "reduce_data"):
            image_count = self._sizes[name].total
            megabytes = WORKER_MB * thread_count + image_count / 1000
            seconds = DECODING_SECONDS * image_count / thread_count
        elif job := self._jobs.get((rule, name)):
            megabytes, seconds = self._estimate_training(job, thread_count)
        memory_factor, cluster = MEMORY_FACTORS[min(attempt, len(MEMORY_FACTORS)) - 1], self._config.cluster
        minutes = (START_MINUTES + TIME_MARGIN * seconds / 60) * 2 ** (attempt - 1)
        return ResourceRequest(
            math.ceil(min(memory_factor * (START_MB + megabytes), 1000 * cluster.gigabytes)),
            math.ceil(min(minutes, cluster.minutes)),
        )

    def _estimate_training(self, job: JobEstimate, thread_count: int) -> tuple[float, float]:
        """Returns megabytes and seconds."""
        cost = compute_job_cost(job, self._config)
        data_mb = self._sizes[job.cell.dataset].total * cost.pixel_count * 3 / 1e6
        if self._config.device == "cpu":
            worker_count = max(1, thread_count // self._config.threads_per_trial)
            network_mb = cost.backbone_cost * (
                MODEL_MB + PIXEL_MB * _count_view_pairs(job) * cost.pixel_count
            )
            data_and_frames_mb = data_mb * (1 + 1 / MIN_CROP_AREA)
            megabytes = worker_count * (WORKER_MB + network_mb + min(data_and_frames_mb, MAX_RESIDENT_MB))
            seconds = CPU_SECONDS * cost.work * cost.unit_cost / thread_count
        else:
            megabytes, seconds = CUDA_MB + data_mb, GPU_SECONDS * cost.work * cost.unit_cost
        return megabytes, job.budget_seconds or seconds


def _count_view_pairs(job: JobEstimate) -> float:
    """Returns the size of the largest training step, in pairs of full-size views."""
    methods = [job.cell.method] if job.pretext_methods is None else job.pretext_methods
    return job.cell.batch_size * max(
        [1, *(task.total_area / 2 for task in map(get_pretext_task, methods) if task)]
    )
