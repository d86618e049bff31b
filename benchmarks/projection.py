"""Projects a config's duration on several GPUs from an assumed speed. Nothing is trained or timed.

python -m benchmarks.projection config/config.yaml
"""

import heapq

from benchmarks.harness import create_parser, print_table
from viewsmith.configuration.loading import load_config
from viewsmith.data.sources import inspect_sources
from viewsmith.experiments.job_cost import JobEstimate, compute_job_cost
from viewsmith.experiments.study import Study
from viewsmith.orchestration.resource_requests import GPU_SECONDS

JOB_START_SECONDS = 60
# For each rule, the rule whose jobs in the same cell must finish first.
PREREQUISITE_RULES = {
    "select_champion": "search_policies",
    "retest_policies": "search_policies",
    "confirm_champion": "select_champion",
    "knock_out_operators": "select_champion",
    "retrain_champion": "confirm_champion",
    "finetune_champion": "confirm_champion",
    "trace_landscape": "finetune_champion",
}


def compute_makespan(jobs: list[tuple[float, JobEstimate]], gpu_count: int) -> float:
    """Returns the seconds until the last job ends, if a free GPU takes the longest job that is ready.

    Args:
        jobs: Pairs of a duration in seconds and a job.
        gpu_count: The number of jobs that can run at once.
    """
    pending_jobs = sorted(jobs, key=lambda pair: pair[0], reverse=True)
    running_jobs, current_time = list[tuple[float, JobEstimate]](), 0.0
    while pending_jobs or running_jobs:
        unfinished_stages = {(job.cell, job.rule) for _, job in (*pending_jobs, *running_jobs)}
        ready_jobs = [
            (seconds, job)
            for seconds, job in pending_jobs
            if (job.cell, PREREQUISITE_RULES.get(job.rule)) not in unfinished_stages
        ]
        for seconds, job in ready_jobs[: gpu_count - len(running_jobs)]:
            pending_jobs.remove((seconds, job))
            heapq.heappush(running_jobs, (current_time + seconds, job))
        current_time, _ = heapq.heappop(running_jobs)
    return current_time


def main() -> None:
    """Prints the projected duration for each GPU count, and the GPU hours of each stage."""
    parser = create_parser(__doc__)
    parser.add_argument("configs", nargs="+")
    parser.add_argument("--gpus", type=int, nargs="+", default=[2, 16, 128])
    options = parser.parse_args()
    config, jobs = load_config(options.configs), []
    for job in Study(config, inspect_sources(config).sizes).estimate_jobs():
        cost = compute_job_cost(job, config)
        jobs.append((JOB_START_SECONDS + GPU_SECONDS * cost.work * cost.unit_cost, job))
    total_seconds = sum(seconds for seconds, _ in jobs)
    makespans = {gpu_count: compute_makespan(jobs, gpu_count) for gpu_count in options.gpus}
    print_table(
        "GPUs | hours | busy",
        (
            [gpu_count, makespan / 3600, f"{total_seconds / gpu_count / makespan:.0%}"]
            for gpu_count, makespan in makespans.items()
        ),
    )
    for rule in dict.fromkeys(job.rule for _, job in jobs):
        hours = [seconds / 3600 for seconds, job in jobs if job.rule == rule]
        print(f"{rule}: {len(hours)} jobs, {sum(hours):.1f} GPU hours, the longest {max(hours):.1f}")


if __name__ == "__main__":
    main()
