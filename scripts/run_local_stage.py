"""Runs the job of a stage that trains nothing."""

import pkgutil

from viewsmith.experiments.stage_files import write_stage_files
from viewsmith.orchestration.jobs import open_job

with open_job() as job:
    run_job = pkgutil.resolve_name(job.params.function)
    write_stage_files(run_job(dict(job.input.items()), job.params.stage), job.output.items())
