"""Writes tables as LaTeX."""

from viewsmith.core.files import write_text
from viewsmith.core.storage import read_table
from viewsmith.orchestration.jobs import open_job
from viewsmith.report.typesetting import format_latex_table

with open_job() as job:
    for table_path, latex_path in zip(job.input, job.output, strict=True):
        write_text(format_latex_table(read_table(table_path)), latex_path)
