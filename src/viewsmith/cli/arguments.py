"""Command line arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG_PATH = Path("viewsmith.yaml")
ConfigArguments = Annotated[
    list[Path] | None,
    typer.Argument(
        help="Config files to merge, or the name of a built-in config such as `demo`.",
        show_default=str(DEFAULT_CONFIG_PATH),
    ),
]
ConfigOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--configfile",
        help="A config file. Repeat the option to merge several.",
        show_default=str(DEFAULT_CONFIG_PATH),
    ),
]
