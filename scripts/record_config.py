"""Saves the config, with every default filled in, in the results directory."""

from viewsmith.configuration.loading import write_config
from viewsmith.orchestration.jobs import open_job

with open_job() as job:
    write_config(job.params.config, job.output[0])
