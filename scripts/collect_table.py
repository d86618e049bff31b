"""Joins the parts that the jobs of a stage wrote into one table."""

from viewsmith.core.files import join_tables
from viewsmith.orchestration.jobs import open_job

with open_job() as job:
    join_tables(job.input, job.output[0])
