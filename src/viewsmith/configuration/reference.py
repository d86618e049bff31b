"""Generates docs/options.md from the config model. `make docs` runs this module."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from viewsmith.configuration.config import Config
from viewsmith.configuration.dataset import DatasetConfig

INTRODUCTION = """# Options

`make docs` generates this page from the config model in `src/viewsmith/configuration/`.

`config/config.yaml` is read only when no config is given, and a key that is left out has the default below.
With several files (`--configfile base.yaml overrides.yaml`), mappings are merged and lists are replaced.
A relative path starts at the working directory. An unknown key or a bad value stops the run before any job.

Configs are YAML 1.2, and so are the values of `--config key=value`. Names, paths and other text stay as you
type them, so `012345`, `1.10` and `no` need no quotes. Numbers are decimal: `010` is 10, and both `1e5` and
`100_000` are 100000. The maximum of a list applies to each entry, and `seeds` takes up to 1,000 entries.

| key | default | maximum | meaning |
|---|---|---|---|
"""


def format_option_reference() -> str:
    """Returns the Markdown of docs/options.md."""
    return INTRODUCTION + "".join(_format_rows(Config, ""))


def _format_rows(model: type[BaseModel], prefix: str) -> Iterator[str]:
    """Yields a table row for each of a model's own keys, and then the rows of its sections."""
    fields = sorted(model.model_fields.items(), key=lambda item: isinstance(item[1].default, BaseModel))
    for name, field in fields:
        if isinstance(field.default, BaseModel):
            yield from _format_rows(type(field.default), f"{prefix}{name}.")
            continue
        default = "required" if field.is_required() else f"`{json.dumps(field.default)}`".replace('"', "")
        description = " ".join((field.description or "").split())
        yield f"| `{prefix}{name}` | {default} | {_format_maximum(field)} | {description} |\n"
        if name == "datasets":
            yield from _format_rows(DatasetConfig, "datasets[].")


def _format_maximum(field: FieldInfo) -> str:
    annotated: Any = Annotated[field.annotation, field]
    schema = TypeAdapter(annotated).json_schema()
    match = None if "$defs" in schema else re.search(r'"maximum": ([\d.]+)', json.dumps(schema))
    return f"{json.loads(match[1]):,}" if match else ""


if __name__ == "__main__":
    print(format_option_reference(), end="")
