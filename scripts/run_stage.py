"""Runs one job of a stage that trains."""

import pkgutil

from viewsmith.experiments.context import open_stage_context
from viewsmith.experiments.stage_files import write_stage_files
from viewsmith.orchestration.jobs import open_job

with (
    open_job() as job,
    open_stage_context(job.params.settings, job.input.data, job.threads, job.resources.gpu) as context,
):
    run_job = pkgutil.resolve_name(job.params.function)
    contents = run_job(context, job.params.unit, dict(job.input.items()), job.params.stage)
    write_stage_files(contents, job.output.items())
