"""The `status` command."""

from pathlib import Path

import typer

from viewsmith.cli.arguments import ConfigArguments

app = typer.Typer()


@app.command("status", help="Show the progress of a running or stopped study.")
def print_status(configs: ConfigArguments = None) -> None:
    """Prints a study's progress, or its verdict if it has finished.

    Args:
        configs: The config files.
    """
    from viewsmith.cli.environment import read_config
    from viewsmith.cli.status_monitor import describe_status

    config = read_config(configs)
    print(describe_status(Path("results", config.name), config))
