# What happens when a run starts, succeeds and fails.
import threading
import time
from contextlib import suppress

from viewsmith.configuration.loading import write_config
from viewsmith.core.files import remove_partial_files
from viewsmith.core.interruption import raise_interrupt, set_first_signal_handler
from viewsmith.orchestration import slurm, watchdog
from viewsmith.orchestration.archive import archive_and_delete_outputs
from viewsmith.orchestration.digests import record_job_end
from viewsmith.orchestration.jobs import read_errors_since
from viewsmith.orchestration.preflight import check_device
from viewsmith.orchestration.run_record import ScheduledJob
from viewsmith.orchestration.snakemake_internals import require_internals

START_TIME = time.time()
STOP_REQUESTED = threading.Event()

if workflow.remote_exec:
    watchdog.disable_watchdog()
else:
    set_first_signal_handler(raise_interrupt)  # otherwise SIGTERM would leave Snakemake's lock behind


def start_run():
    """Checks the device, locks the study, records its jobs and removes its outdated outputs."""
    with exit_on_user_error():
        require_internals(workflow, "touch", "dag.needrun_jobs", "dag.jobs", "scheduler.get_executor")
        jobs = list(workflow.dag.needrun_jobs())
        if workflow.touch:
            raise UserError("--touch cannot make outputs current, since file times do not count. Omit it.")
        # On a cluster the GPUs are on other nodes, so each job checks its own device.
        if not is_on_cluster() and any("gpu" in job.rule.resources for job in jobs):
            check_device(CONFIG, logger.warning, get_gpu_limit())
        RUN.start_run(CONFIG, [describe_job(job) for job in jobs if job.log], get_slurm_job_name(jobs))
        remove_partial_files(RESULTS)
        clear_outdated_outputs(jobs)
    if is_on_cluster():
        slurm.export_study_to_jobs(CONFIG, SOURCES)
    stop_jobs_on_signal()


def describe_job(job):
    """Converts a Snakemake job to its entry in logs/run.json."""
    return ScheduledJob(job.rule.name, "".join(job.wildcards[:1]), str(Path(job.log[0]).relative_to(RESULTS)))


def get_slurm_job_name(jobs):
    """Returns the name that the SLURM plugin gives to all jobs of this run, or None if it submits none."""
    for executor in map(workflow.scheduler.get_executor, jobs):
        if type(executor).__module__ == "snakemake_executor_plugin_slurm":
            require_internals(executor, "run_uuid")
            return executor.run_uuid
    return None


def clear_outdated_outputs(jobs):
    """Archives and deletes outdated outputs, so that config.yaml describes every remaining one."""
    replaced_paths = {Path(output) for job in jobs for output in job.output}
    replaced_paths |= find_stale_outputs(GRAPH) | GRAPH.find_orphaned_outputs()
    if archive_directory := archive_and_delete_outputs(RESULTS, GRAPH.outputs, replaced_paths):
        logger.warning(f"The earlier results are kept in {archive_directory}.")
        RUN.record_archive(archive_directory)
    if not (config_path := RESULTS / "config.yaml").exists():
        write_config(CONFIG.model_dump(mode="json"), config_path)
        record_job_end(get_job_stamp(config_path), [], [config_path])


def stop_jobs_on_signal():
    """Makes a stop signal end the running jobs. On SIGTERM, Snakemake itself would wait for them."""
    liveness_lock = watchdog.acquire_liveness_lock(RESULTS / "logs")

    def stop_run():
        STOP_REQUESTED.set()
        liveness_lock.release()
        raise_interrupt()

    set_first_signal_handler(stop_run)


def finish_run():
    """Records a successful run. If it covered the whole study, unused checkpoints are deleted."""
    if any(job.rule.name == "all" for job in workflow.dag.jobs):
        # The import is lazy, because h5py would slow down every dry run.
        from viewsmith.execution.checkpoints import remove_abandoned_checkpoints

        remove_abandoned_checkpoints(RESULTS)
    RUN.end_run("finished")


def fail_run():
    """Records a failed or interrupted run, and logs the errors of its jobs."""
    with suppress(OSError):  # the disk may be full
        RUN.end_run("interrupted" if STOP_REQUESTED.is_set() else "failed")
    # The cause is repeated here, because Snakemake's own messages would scroll it off the screen.
    for message in read_errors_since(START_TIME, RESULTS / "logs"):
        logger.error(message)
