"""Reads a dataset, completes its splits, and stores it as HDF5."""

from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset
from viewsmith.orchestration.jobs import open_job

with open_job() as job:
    prepare_dataset(
        DatasetConfig(**job.params.dataset), job.params.download_directory, job.output[0], job.threads
    )
