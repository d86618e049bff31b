"""The `estimate` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from viewsmith.cli.arguments import ConfigArguments
from viewsmith.core.progress import format_duration

if TYPE_CHECKING:
    from viewsmith.execution.allocation import ResourceAllocation
    from viewsmith.experiments.cost.estimator import Estimate

app = typer.Typer()


@app.command("estimate", help="Time a few training steps, and estimate a run's trials, time and disk space.")
def print_estimate(
    configs: ConfigArguments = None,
    cores: Annotated[int | None, typer.Option(min=1, help="The number of cores. Default: all.")] = None,
) -> None:
    """Prints the estimated duration of each stage, and a summary of the whole run.

    Args:
        configs: The config files.
        cores: The number of cores to assume, or None for all of this machine's.
    """
    from viewsmith.cli.environment import detect_machine_resources, read_config
    from viewsmith.cli.status_monitor import STAGE_LABELS
    from viewsmith.data.sources import inspect_sources
    from viewsmith.data.summary import summarize_dataset
    from viewsmith.experiments.cost.estimator import Estimator

    config = read_config(configs)
    inspect_sources(config)
    machine = detect_machine_resources(config.device)
    machine = machine._replace(cores=cores or machine.cores)
    summaries = {dataset.name: summarize_dataset(dataset) for dataset in config.datasets}
    estimate = Estimator.from_timings(config, summaries, machine)(config)
    for rule, seconds in estimate.stage_seconds.items():
        print(f"{format_duration(seconds):>9}  {STAGE_LABELS[rule]}")
    print(format_estimate(estimate, machine))


def format_estimate(estimate: "Estimate", machine: "ResourceAllocation") -> str:
    """Formats an estimate as one sentence.

    Args:
        estimate: The estimate of a whole run.
        machine: The resources that it assumes.
    """
    from rich.filesize import decimal

    device_count, device_kind = (machine.gpus, "GPU") if machine.gpus else (machine.cores, "core")
    return (
        f"About {format_duration(estimate.seconds)} on {device_count} {device_kind}"
        f"{'s' if device_count > 1 else ''}: {estimate.trial_count:,} trials, {estimate.images_seen:,} "
        f"images seen, and at most {decimal(int(estimate.disk_bytes), precision=0)} of disk."
    )
