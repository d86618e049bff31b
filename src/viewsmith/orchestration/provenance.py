"""Describes the software, hardware and data of a run, for provenance.json."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from viewsmith.configuration.config import TrialSettings
from viewsmith.core.files import StrPath
from viewsmith.core.trial import TRAINING_VERSION
from viewsmith.data.prepared import PreparedData
from viewsmith.execution.devices import choose_compute

PACKAGES = ("viewsmith", "torch", "torchvision", "lightly", "deap", "numpy", "scipy", "pandas", "snakemake")


def describe_run(
    settings: TrialSettings, data_paths: Mapping[str, StrPath], results_directory: Path
) -> dict[str, Any]:
    """Returns the content of provenance.json.

    Args:
        settings: The study's settings.
        data_paths: The prepared files by data set name.
        results_directory: The study's directory, which stores its precision.
    """
    compute = choose_compute(settings, results_directory)
    datasets = {name: PreparedData(path) for name, path in data_paths.items()}
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "training_version": TRAINING_VERSION,
        "hardware": {
            "platform": platform.platform(),
            "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
            "cpu_instructions": torch.backends.cpu.get_cpu_capability(),
            "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        },
        **compute.model_dump(),
        "data": {
            name: {
                "classes": data.classes,
                "images": data.sizes,
                "image_size": data.image_size,
                "channels": data.channels,
                "has_groups": data.has_groups,
                "fingerprints": data.fingerprints,
                "conflicts": {
                    key: conflict._asdict() | {"verdict": conflict.verdict}
                    for key, conflict in data.conflicts.items()
                },
                "notes": data.notes,
            }
            for name, data in datasets.items()
        },
    }
