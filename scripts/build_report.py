"""Writes the report, and its headline as plain text."""

import json
import logging
from pathlib import Path

from viewsmith.configuration.loading import load_config
from viewsmith.core.files import write_text
from viewsmith.core.storage import read_table
from viewsmith.orchestration.jobs import open_job
from viewsmith.report.page import ReportPage, format_verdict

with open_job() as job:
    config = load_config([job.input.config])
    tables = {Path(path).stem: read_table(path) for path in job.input.tables}
    figure_paths = {path.stem: path for path in map(Path, job.input.figures)}
    provenance = json.loads(Path(job.input.provenance).read_bytes())
    page = ReportPage(config, tables, figure_paths, provenance, job.params.stamp.results_directory)
    write_text(page.render_html(), job.output.page)

    verdict = format_verdict(config, tables)
    write_text(verdict + "\n", job.output.verdict)
    logging.getLogger("viewsmith").info("%s See %s", verdict, job.output.page)
