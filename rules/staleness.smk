# The records in results/<name>/digests/ decide which jobs rerun. File times and .snakemake/ do not, because
# a copy of the results directory loses them. This applies to every rule that `all` depends on.
import sys
from functools import cache

from snakemake.io import Mtime
from snakemake.settings.types import RerunTrigger

from viewsmith.orchestration.digests import JobStamp, compute_checksum
from viewsmith.orchestration.overwriting import validate_sources_are_not_outputs
from viewsmith.orchestration.snakemake_internals import require_internals
from viewsmith.orchestration.staleness import JobGraph, JobSpec, compute_study_digest

STUDY_DIGEST = compute_study_digest(CONFIG, SOURCES)


def track_outputs():
    """Builds the study's JobGraph, and adds digest tracking to every rule. Call it after the last rule."""
    with exit_on_user_error():
        target_rule = workflow.get_rule("all")
        require_internals(target_rule, "is_producer", "get_wildcards", "set_input", "set_params")
        require_internals(target_rule, "expand_input", "expand_output", "expand_params")
        graph = JobGraph(RESULTS, map(Path, target_rule.expand_input({})[0]), find_producing_job)
        if workflow.is_main_process:
            outputs = {*graph.outputs, *graph.find_orphaned_outputs()}
            validate_sources_are_not_outputs(CONFIG, map(Path, CONFIG_FILES), RESULTS, outputs)
            if is_report_only_run() and find_stale_outputs(graph):
                raise UserError(
                    f"--report would gather outdated results from {RESULTS}. Run the study first."
                )
    for producer in workflow.rules:
        if producer.output:
            producer.set_params(stamp=lambda wildcards, output: get_job_stamp(output[0]))
        if workflow.is_main_process:
            producer.set_input(create_forcing_input(producer))
    return graph


def find_stale_outputs(graph):
    """Returns the outputs that their digests or their stages mark as stale."""
    return {*graph.find_stale_outputs(), *INVALIDATED_OUTPUTS}


def is_report_only_run():
    """Inspects the command line, because Snakemake does not pass `--report` to the workflow."""
    options = {argument.partition("=")[0] for argument in sys.argv}
    return not options.isdisjoint({"--report", "--reporter"}) and "--report-after-run" not in options


def find_producing_job(path):
    """Returns the JobSpec of the job that writes a file, or None if no rule does."""
    for producer in workflow.rules:
        if producer.is_producer(str(path)):
            wildcards = producer.get_wildcards(str(path))
            inputs = producer.expand_input(wildcards)[0]
            outputs = producer.expand_output(wildcards)[0]
            params = producer.expand_params(wildcards, inputs, outputs, job=None)[0]
            script = producer.script
            checksum = script and compute_checksum(Path(str(producer.basedir), script))
            definition = producer.name, checksum, STUDY_DIGEST.package_code, wildcards, list(params)
            return JobSpec(list(map(Path, inputs)), list(map(Path, outputs)), definition)
    return None


def get_job_stamp(output):
    """Returns the JobStamp of the job that writes a file."""
    return JobStamp(RESULTS, GRAPH.get_digest(Path(output)), STUDY_DIGEST)


def create_forcing_input(tracked_rule):
    """Returns an input function, the only hook between the DAG's creation and its choice of jobs to run."""

    def force_stale_outputs(wildcards):
        stale_outputs = override_rerun_triggers()
        for output in tracked_rule.expand_output(dict(wildcards))[0]:
            # An output that only an explicit target needs has no digest, so it is never current.
            if Path(output) in stale_outputs or (Path(output) not in GRAPH.outputs and Path(output).exists()):
                workflow.dag.forcefiles.add(output)
        return []

    return force_stale_outputs


@cache
def override_rerun_triggers():
    """Makes missing and forced files Snakemake's only reasons to run a job. Returns the stale outputs."""
    with exit_on_user_error():
        require_internals(workflow, "dag.ignore_incomplete", "dag.forcefiles", "dag.forcerules")
        require_internals(workflow, "dag_settings.rerun_triggers", "iocache.mtime")
    workflow.dag.ignore_incomplete = True
    workflow.dag_settings.rerun_triggers = {RerunTrigger.MTIME}
    # That trigger cannot be disabled, and `ancient` would keep a rerun from reaching downstream jobs.
    workflow.iocache.mtime.update(dict.fromkeys(map(str, GRAPH.outputs), Mtime(local=START_TIME)))
    if RUN.is_damaged():
        workflow.dag.forcerules.add(workflow.get_rule("all"))  # so that a run starts and rewrites the record
    return find_stale_outputs(GRAPH)
