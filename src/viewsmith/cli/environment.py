"""Locates the installed workflow and its configs, and detects the resources of this machine."""

from pathlib import Path

from viewsmith.cli.arguments import DEFAULT_CONFIG_PATH
from viewsmith.configuration.config import Config
from viewsmith.configuration.loading import load_config
from viewsmith.execution.allocation import ResourceAllocation

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel contains the workflow. An editable install leaves it in the checkout.
WORKFLOW_DIRECTORY = (
    _PACKAGE_DIRECTORY / "workflow"
    if (_PACKAGE_DIRECTORY / "workflow").exists()
    else _PACKAGE_DIRECTORY.parents[1]
)


def resolve_config_path(path: Path) -> Path:
    """Resolves a name such as `demo` to the built-in config, unless a file has that name.

    Args:
        path: A config argument from the command line.
    """
    built_in_path = WORKFLOW_DIRECTORY / f"config/{path}.yaml"
    return built_in_path if not path.is_file() and built_in_path.is_file() else path


def read_config(paths: list[Path] | None) -> Config:
    """Loads the configs that a command was given.

    Args:
        paths: Paths or built-in names, in merge order. None selects DEFAULT_CONFIG_PATH.
    """
    return load_config(map(resolve_config_path, paths or [DEFAULT_CONFIG_PATH]))


def detect_machine_resources(device: str = "auto") -> ResourceAllocation:
    """Counts the cores and GPUs that this process may use.

    Args:
        device: The config's `device`. With `cpu`, no GPU is counted and torch is not imported.
    """
    from snakemake.utils import available_cpu_count

    if device == "cpu":
        return ResourceAllocation(available_cpu_count(), 0)
    import torch

    return ResourceAllocation(available_cpu_count(), torch.cuda.device_count())
