# Records the existing files of a benchmark's study as current when it is parsed. Without these records, the
# workflow would delete the files as stale.
from viewsmith.orchestration.digests import record_job_end


include: "../Snakefile"


for job in GRAPH.jobs:
    for path in filter(Path.exists, job.outputs):
        record_job_end(get_job_stamp(path), job.inputs, [path])
