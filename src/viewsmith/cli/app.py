"""The `viewsmith` command. Each subcommand imports lazily what it needs, so that `--help` starts quickly."""

import logging
from typing import Any

import typer
from typer.core import TyperGroup

from viewsmith.cli import estimate, evaluate, export, init, preview, run, status
from viewsmith.core.errors import UserError


class _TracebackFreeGroup(TyperGroup):
    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except (UserError, OSError) as error:
            raise SystemExit(f"Error: {error}") from None


app = typer.Typer(
    cls=_TracebackFreeGroup,
    help="Searches augmentation policies for self-supervised learning, and tests whether the gain is real.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def configure_logging() -> None:
    """Sends viewsmith's log messages to the terminal."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("viewsmith").setLevel(logging.INFO)


for command_module in (init, run, status, estimate, preview, export, evaluate):
    app.add_typer(command_module.app)
