"""The `preview` command."""

from pathlib import Path
from typing import Annotated

import typer

from viewsmith.cli.arguments import ConfigOption
from viewsmith.core.errors import UserError

app = typer.Typer()

DEFAULT_OUTPUT_PATH = Path("preview.png")
DRAW_COUNT = 3
# The title in a preview's metadata, which identifies an earlier preview.
PREVIEW_SIGNATURE = "viewsmith preview"


@app.command("preview", help="Draw the views that a policy generates from the config's first data set.")
def preview_policy(
    policy: Annotated[str, typer.Argument(help="A policy file, or `default`.")] = "default",
    config_paths: ConfigOption = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .png or .pdf file.")
    ] = DEFAULT_OUTPUT_PATH,
) -> None:
    """Draws a few images together with their augmented views.

    Args:
        policy: Path of a policy file, or `default` for the default policy of the config's first method.
        config_paths: The config files.
        output: The figure to write.
    """
    from viewsmith.augment.policy import load_policy
    from viewsmith.cli.environment import read_config
    from viewsmith.orchestration.overwriting import validate_replaceable

    if output.suffix.lower() not in (".png", ".pdf"):
        raise UserError(f"{output} must end in .png or .pdf.")
    config = read_config(config_paths)
    user_policy = None if policy == "default" else load_policy(policy)
    validate_replaceable(output, PREVIEW_SIGNATURE)

    # These imports take seconds, so they follow the checks of the arguments.
    from viewsmith.augment.recipes import fill_policy_defaults
    from viewsmith.core.files import write_atomically
    from viewsmith.data.prepare import prepare_sample
    from viewsmith.experiments.default_policies import build_constrained_policy
    from viewsmith.experiments.plotting import open_figure
    from viewsmith.experiments.policy_search.examples import EXAMPLE_IMAGE_COUNT, generate_policy_examples
    from viewsmith.experiments.policy_search.figures.image_grids import plot_preview

    with prepare_sample(config.datasets[0], config.download_folder, EXAMPLE_IMAGE_COUNT) as data:
        default_policy = build_constrained_policy(config.methods[0], data, config)
        full_policy = fill_policy_defaults(user_policy or default_policy, default_policy)
        examples = generate_policy_examples(data.map_split("train"), {"views": full_policy}, DRAW_COUNT)
    with write_atomically(output) as path, open_figure(path, metadata={"Title": PREVIEW_SIGNATURE}) as figure:
        plot_preview(figure, examples["original"], examples["views"], full_policy.describe())
    print(f"{full_policy.describe()}\nWrote {output}.")
