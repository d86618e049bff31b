"""The layout of trained weights in artifact files. Importing this module does not import torch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from viewsmith.core.storage import Array

if TYPE_CHECKING:
    from torch import Tensor, nn

# The HDF5 group that holds a network's state dict.
WEIGHTS_PREFIX = "weights/"


def convert_to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """Converts tensors to contiguous NumPy arrays.

    Args:
        tensors: Named tensors on any device.
    """
    return {name: tensor.contiguous().numpy(force=True) for name, tensor in tensors.items()}


def dump_weights(model: nn.Module) -> dict[str, Array]:
    """Returns a model's state dict as the entries of an artifact.

    Args:
        model: The model to save.
    """
    return convert_to_arrays(model.state_dict(prefix=WEIGHTS_PREFIX))


def extract_weights(artifact: Mapping[str, Array]) -> dict[str, Array]:
    """Returns the state dict in an artifact.

    Args:
        artifact: All arrays of an artifact file.
    """
    return {
        name.removeprefix(WEIGHTS_PREFIX): array
        for name, array in artifact.items()
        if name.startswith(WEIGHTS_PREFIX)
    }


def restore_weights(model: nn.Module, artifact: Mapping[str, Array]) -> None:
    """Loads the state dict in an artifact into a model.

    Args:
        model: A model of the saved architecture.
        artifact: All arrays of an artifact file.
    """
    import torch

    model.load_state_dict(
        {name: torch.from_numpy(array) for name, array in extract_weights(artifact).items()}
    )
