"""Computes the derived tables or draws the figures of one rule."""

from viewsmith.orchestration.jobs import open_job
from viewsmith.report.outputs import write_outputs

with open_job() as job:
    write_outputs(job.params.calls, job.params.stamp.results_directory)
