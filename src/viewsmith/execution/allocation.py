"""Divides a run's cores and GPUs among its jobs."""

from fractions import Fraction
from math import ceil
from typing import NamedTuple


class ResourceAllocation(NamedTuple):
    """The hardware of a run or of one job.

    Attributes:
        cores: The number of CPU cores.
        gpus: The number of GPUs.
    """

    cores: int
    gpus: int


def allocate_resources(
    available: ResourceAllocation, threads_per_trial: int, job_count: int, trial_count: int
) -> ResourceAllocation:
    """Computes the smallest allocation per job with which a set of equal jobs finishes earliest.

    Args:
        available: The resources of the whole run.
        threads_per_trial: The number of cores that one worker needs.
        job_count: The number of jobs.
        trial_count: The number of trials that one job can run in parallel.
    """
    slot_count = available.gpus or max(1, available.cores // threads_per_trial)

    def estimate_duration(worker_count: int) -> tuple[Fraction | int, Fraction]:
        """Returns the duration in trials, and as a tie-breaker the duration with an even division."""
        round_count = ceil(job_count / (slot_count // worker_count))
        trials_per_worker = Fraction(max(trial_count, worker_count), worker_count)
        # A CPU worker trains whole trials in sequence, whereas a GPU trains several at once.
        job_duration = trials_per_worker if available.gpus else ceil(trials_per_worker)
        return round_count * job_duration, round_count * trials_per_worker

    worker_count = min(range(1, slot_count + 1), key=estimate_duration)
    return ResourceAllocation(worker_count * threads_per_trial, worker_count if available.gpus else 0)
