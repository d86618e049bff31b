# The cores, GPUs, memory and time of jobs. Most are functions of the wildcards, because Snakemake chooses its
# executor only after it has read the rules.
from viewsmith.execution.allocation import ResourceAllocation, allocate_resources
from viewsmith.orchestration.resource_requests import ResourceEstimator

GPUS_PER_JOB = int(CONFIG.device != "cpu")
RESOURCE_ESTIMATOR = ResourceEstimator(STUDY)


def is_on_cluster():
    """Returns whether jobs are submitted to a cluster, or this process runs such a job."""
    return workflow.remote_exec or not workflow.local_exec


def get_gpu_limit():
    """Returns the value of `--resources gpu=N`, or None."""
    return workflow.global_resources.get("gpu").value


def allocate_job_resources(job_count, trial_count):
    """Returns functions for the cores and GPUs of `job_count` equal jobs with `trial_count` trials each."""

    def compute_allocation():
        if is_on_cluster():  # where a job does not share its node's resources with the other jobs
            node = ResourceAllocation(CONFIG.cluster.cores, GPUS_PER_JOB)
            return allocate_resources(node, CONFIG.threads_per_trial, 1, trial_count)
        machine = ResourceAllocation(
            workflow.resource_settings.cores or 1, GPUS_PER_JOB * (get_gpu_limit() or 0)
        )
        return allocate_resources(machine, CONFIG.threads_per_trial, job_count, trial_count)

    return ResourceAllocation(
        lambda wildcards: compute_allocation().cores,
        lambda wildcards: max(compute_allocation().gpus, GPUS_PER_JOB),
    )


def count_decoding_threads(wildcards):
    """Returns the number of cores that prepare a dataset. A built-in one has no image files to decode."""
    if not CONFIG.get_dataset(wildcards.dataset).path:
        return 1
    if is_on_cluster():
        return CONFIG.cluster.cores
    return max(1, (workflow.resource_settings.cores or 1) // len(CONFIG.datasets))


def build_cluster_resources(gpu=None):
    """Returns the `resources` of a rule that a cluster may run. `gpu` is None if the rule uses no device."""

    def build_request_function(resource):
        return lambda wildcards, rulename, threads, attempt: getattr(
            RESOURCE_ESTIMATOR.estimate_request(rulename, "".join(wildcards[:1]), threads, attempt), resource
        )

    cluster = CONFIG.cluster
    resources = {
        "gpu": gpu,
        "mem_mb": build_request_function("mem_mb"),
        "runtime": build_request_function("runtime"),
        "slurm_account": cluster.account,
        "slurm_partition": (gpu and GPUS_PER_JOB and cluster.gpu_partition) or cluster.partition,
    }
    return {name: value for name, value in resources.items() if value is not None}
