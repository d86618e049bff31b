"""Stores the smaller or fewer images on which the searches run."""

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.configuration.search import ReducedConfig
from viewsmith.data.prepare import reduce_dataset
from viewsmith.orchestration.jobs import open_job

with open_job() as job:
    reduce_dataset(
        DatasetConfig(**job.params.dataset), ReducedConfig(**job.params.reduced), job.input[0], job.output[0]
    )
