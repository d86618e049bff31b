"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

# The start of templates/transform.py.jinja, which identifies an earlier export.
EXPORT_SIGNATURE = '"""An augmentation policy from viewsmith.'


@app.command("export", help="Write a policy as torchvision source code that does not need viewsmith.")
def export_policy(
    policy: Annotated[Path, typer.Argument(help="A policy file.")],
    size: Annotated[int, typer.Option(min=4, help="The default edge length of the views in pixels.")] = 32,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
) -> None:
    """Writes or prints the source code of a policy's transform.

    Args:
        policy: Path of the policy file.
        size: The view size that the exported transform uses unless its caller gives another.
        output: The file to write, or None for standard output.
    """
    from viewsmith.augment.export import export_source
    from viewsmith.augment.policy import load_policy
    from viewsmith.core.files import write_text
    from viewsmith.orchestration.overwriting import validate_replaceable

    source_code = export_source(load_policy(policy), size)
    if output:
        validate_replaceable(output, EXPORT_SIGNATURE)
        write_text(source_code, output)
    else:
        print(source_code, end="")
