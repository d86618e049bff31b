"""Saves versions, hardware, precision and data fingerprints in the results directory."""

import json
from pathlib import Path

from viewsmith.configuration.config import TrialSettings
from viewsmith.core.files import write_text
from viewsmith.orchestration.jobs import open_job
from viewsmith.orchestration.provenance import describe_run

with open_job() as job:
    data_paths = {Path(path).stem: path for path in job.input}
    provenance = describe_run(TrialSettings(**job.params.settings), data_paths, Path(job.output[0]).parent)
    write_text(json.dumps(provenance, indent=2, ensure_ascii=False) + "\n", job.output[0])
