"""The `cluster` section."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field

from viewsmith.configuration.durations import parse_minutes
from viewsmith.core.validation import Count, StrictModel


class ClusterConfig(StrictModel):
    """What jobs request from SLURM. No result depends on these settings."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    account: str | None = None
    """The SLURM account to charge, if it is not your default account."""
    partition: str | None = None
    """The SLURM partition for all jobs, if it is not the cluster's default."""
    gpu_partition: str | None = None
    """The SLURM partition for the jobs that need a GPU, if it differs from `partition`."""
    minutes: Annotated[Count, BeforeValidator(parse_minutes)] = 1440
    """The longest time limit that a job requests, as `240` or `4:00:00`. A longer job is resubmitted."""
    gigabytes: float = Field(default=64, gt=0)
    """The largest amount of memory that a job requests."""
    cores: int = Field(default=4, ge=1, le=4096)
    """The largest number of cores that a job without a GPU requests."""
