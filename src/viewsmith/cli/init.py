"""The `init` command."""

from pathlib import Path
from typing import Annotated

import typer

from viewsmith.cli.arguments import DEFAULT_CONFIG_PATH

app = typer.Typer()


@app.command("init", help="Check your images, and write a config that suits them and this machine.")
def initialize_study(
    images: Annotated[Path, typer.Argument(help="A directory of images, or an .npz or HDF5 file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The config to write.")
    ] = DEFAULT_CONFIG_PATH,
    minutes: Annotated[float, typer.Option(min=1, help="How long the run may take.")] = 30,
    method: Annotated[
        str, typer.Option(help="byol, simsiam, nnclr, swav, simclr, or a prediction task such as rotation.")
    ] = "nnclr",
    backbone: Annotated[str | None, typer.Option(help="Default: tiny, or resnet18 with a GPU.")] = None,
    image_size: Annotated[int | None, typer.Option(help="Default: at most 32, or 96 with a GPU.")] = None,
    labels: Annotated[str | None, typer.Option(help="A CSV table of labels, or `none` to use none.")] = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Leave out files that cannot be read.")
    ] = False,
) -> None:
    """Writes a config for a data set, and prints what was found in it.

    Args:
        images: The data set's directory or array file.
        output: The config file to write.
        minutes: The time limit of the study.
        method: The pretraining method.
        backbone: The backbone, or None to choose one for this machine.
        image_size: The view size in pixels, or None to choose one for the images and this machine.
        labels: A label table, `none` to ignore labels, or None to detect them.
        skip_unreadable: Whether to skip unreadable files instead of stopping.
    """
    from viewsmith.cli.config_generator import InitOptions, generate_config

    options = InitOptions(minutes, method, backbone, image_size, labels, skip_unreadable)
    for message in generate_config(images, output, options):
        print(message, flush=True)
