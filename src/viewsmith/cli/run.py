"""The `run` command."""

from pathlib import Path
from typing import Annotated

import typer

from viewsmith.cli.arguments import DEFAULT_CONFIG_PATH

app = typer.Typer()


@app.command(
    "run",
    help="Run the study on all cores and GPUs, and print its verdict. Options after CONFIG go to Snakemake.",
    context_settings={"allow_extra_args": True, "allow_interspersed_args": False},
)
def run_study(
    context: typer.Context,
    config: Annotated[
        Path, typer.Argument(help="A config file, or the name of a built-in config such as `demo`.")
    ] = DEFAULT_CONFIG_PATH,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the jobs to SLURM.")] = False,
) -> None:
    """Runs the workflow, and exits with Snakemake's exit status.

    Args:
        context: Holds the arguments that follow `config`.
        config: The config file.
        slurm: Whether to submit the jobs to SLURM.
    """
    from viewsmith.cli.workflow_runner import run_workflow

    snakemake_options = [option for option in context.args if option != "--slurm"]
    raise typer.Exit(run_workflow(config, snakemake_options, slurm or "--slurm" in context.args))
