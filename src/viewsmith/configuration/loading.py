"""Reads and merges config files, the same way for Snakemake and for the command line."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from viewsmith.configuration.config import Config
from viewsmith.core.errors import UserError
from viewsmith.core.files import MAX_SETTINGS_BYTES, StrPath, read_limited_bytes, write_text
from viewsmith.core.validation import validate_unique

MAX_VALUE_COUNT = 50_000


class _TextConstructor(SafeConstructor):
    """Leaves every scalar but null as text, since only its field knows whether `1.10` is a number."""

    def construct_document(self, node: Any) -> Any:
        # With aliases, a few lines can expand to billions of values, so they are counted first.
        pending_nodes, node_count = [node], 0
        while pending_nodes:
            if isinstance(children := pending_nodes.pop().value, list):
                for child in children:  # a mapping's children are (key, value) pairs
                    pending_nodes += child if isinstance(child, tuple) else [child]
                validate_unique(f'the key "{pair[0].value}"' for pair in children if isinstance(pair, tuple))
            node_count += 1
            if node_count + len(pending_nodes) > MAX_VALUE_COUNT:
                raise ValueError(f"it holds more than {MAX_VALUE_COUNT:,} values, which is the limit")
        return super().construct_document(node)


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def parse_yaml(content: str | bytes, origin: str) -> Any:
    """Parses YAML 1.2 for `Config.parse`, which converts the numbers.

    Args:
        content: One YAML document.
        origin: Names the document in error messages, such as "the config a.yaml".

    Returns:
        Nested dicts and lists, whose scalars are None or the text as it was typed.
    """
    parser = YAML(typ="safe", pure=True)
    parser.Constructor = _TextConstructor
    try:
        return parser.load(content)
    except (ValueError, RecursionError, YAMLError) as error:
        raise UserError(f"Cannot read {origin}: {error}{_describe_no_break_space(content)}") from None


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    """Parses the values of `--config`, where Snakemake itself would read `name=1.10` as 1.1.

    Args:
        arguments: Strings of the form `key=value`, where the value is YAML.
    """
    overrides: dict[str, Any] = {}
    for argument in arguments:
        key, separator, value = argument.partition("=")
        if not separator:
            raise UserError(f'--config takes key=value (got "{argument}"). Put targets before --config.')
        layer = {key: parse_yaml(value, f"--config {key}")}
        _validate_exclusive_keys(layer, "--config")
        _merge_layer(overrides, layer)
    return overrides


def load_config(paths: Iterable[str | Path], overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads, merges and validates config files. As in Snakemake, mappings merge and lists are replaced.

    Args:
        paths: The YAML files. A later file overrides an earlier one.
        overrides: Values that override all files, as returned by `parse_overrides`.

    Raises:
        UserError: If a file cannot be read, or the merged config is invalid.
    """
    merged: dict[str, Any] = {}
    for layer in [*(_read_config_file(Path(path)) for path in paths), overrides or {}]:
        _merge_layer(merged, layer)
    return Config.parse(merged, "The config")


def write_config(values: Mapping[str, Any], path: StrPath) -> None:
    """Writes a config with PyYAML, whose quoting also suits readers of YAML 1.1 such as Snakemake.

    Args:
        values: A Config, dumped in JSON mode.
        path: The file to write.
    """
    write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), path)


def _describe_no_break_space(content: str | bytes) -> str:
    """Locates a no-break space. YAML treats it as a letter, so the parser reports a later, valid line."""
    text = content.decode("utf-8", "replace") if isinstance(content, bytes) else content
    for line_number, line in enumerate(text.splitlines(), 1):
        if "\N{NO-BREAK SPACE}" in line.partition("#")[0]:
            return f"\nLine {line_number} has a no-break space (U+00A0). Replace it with a plain space."
    return ""


def _read_config_file(path: Path) -> dict[str, Any]:
    content = parse_yaml(read_limited_bytes(path, MAX_SETTINGS_BYTES, "config"), f"the config {path}")
    if not isinstance(content, dict):
        raise UserError(
            f"The config {path} must hold keys and values, as the file from `viewsmith init` does."
        )
    _validate_exclusive_keys(content, f"The config {path}")
    return content


def _validate_exclusive_keys(
    values: Any, origin: str, model: type[BaseModel] = Config, prefix: str = ""
) -> None:
    """Checks the unmerged `values` of a model and its sections. `prefix` is the model's key path."""
    if not isinstance(values, dict):
        return
    set_keys = [prefix + key for key in getattr(model, "exclusive_keys", ()) if values.get(key)]
    if len(set_keys) > 1:
        raise UserError(f"{origin} sets both {set_keys[0]} and {set_keys[1]}. Keep one.")
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            _validate_exclusive_keys(values.get(name), origin, type(field.default), f"{prefix}{name}.")


def _merge_layer(merged: dict[str, Any], layer: Mapping[str, Any]) -> None:
    for key, value in layer.items():
        previous_value = merged.pop(key, None)  # so that the order of the keys shows which was set last
        if isinstance(value, Mapping):
            merged[key] = previous_value if isinstance(previous_value, dict) else {}
            _merge_layer(merged[key], value)
        else:
            merged[key] = value
