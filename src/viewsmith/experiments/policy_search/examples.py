"""Generates example views of training images, with the augmentation code that training uses."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from viewsmith.augment.policy import Policy
from viewsmith.augment.views import Frames, ViewGenerator, convert_to_unit_range
from viewsmith.core.catalog import OPERATORS
from viewsmith.core.policy import Operator, ViewGroup
from viewsmith.core.seeds import derive_seed
from viewsmith.core.storage import Array
from viewsmith.data.images import Split, get_display_bands
from viewsmith.data.prepared import PreparedData

EXAMPLE_IMAGE_COUNT = 8
INTENSITY_COUNT = 7


def select_example_images(data: PreparedData) -> Split:
    """Selects EXAMPLE_IMAGE_COUNT evenly spaced training images, which covers several classes.

    Args:
        data: The prepared dataset, whose images are ordered by class.
    """
    indices = np.linspace(0, data.sizes["train"] - 1, EXAMPLE_IMAGE_COUNT).astype(int)
    return data.map_split("train").select_rows(indices)


def generate_policy_examples(
    split: Split, policies: Mapping[str, Policy], pair_count: int = 1
) -> dict[str, Array]:
    """Generates pairs of views of images under several policies.

    Args:
        split: The N images to augment.
        policies: The policies by name.
        pair_count: Number of independent pairs of views per policy.

    Returns:
        uint8 arrays: `original` of shape N×H×W×C, and under every policy's name the views, of shape
        (2·pair_count)×N×H×W×C.
    """
    originals = convert_to_unit_range(torch.tensor(split.images).permute(0, 3, 1, 2))
    examples = {"original": _convert_for_display(originals)}
    for name, policy in policies.items():
        pairs = [_generate_view_pair(split, policy, seed) for seed in range(pair_count)]
        examples[name] = np.concatenate(pairs)
    return examples


def generate_intensity_examples(split: Split) -> dict[str, Array]:
    """Applies every operator to one image, at INTENSITY_COUNT intensities that span the operator's range.

    Operators whose intensity is a probability are omitted.

    Args:
        split: The candidate images. The one whose channels differ most is used.

    Returns:
        For every operator, `<name>/intensities`, and `<name>/images` as uint8 of shape intensities×H×W×C.
    """
    image = split.select_rows(split.images.std(axis=3).mean(axis=(1, 2)).argmax(keepdims=True))
    examples: dict[str, Array] = {}
    for name, spec in OPERATORS.items():
        if spec.draw == "chance":
            continue
        intensities = np.linspace(spec.low, spec.high, INTENSITY_COUNT).round(0 if spec.integer else 2)
        views = []
        for intensity in intensities:
            operator = Operator(name=name, intensity=intensity)
            policy = Policy(sampling="fixed", operators=(operator,), views=(ViewGroup(count=1),))
            views += _generate_views(image, policy)
        examples |= {f"{name}/intensities": intensities, f"{name}/images": np.concatenate(views)}
    return examples


def _generate_view_pair(split: Split, policy: Policy, seed: int) -> list[Array]:
    """Returns a policy's first two views. A policy with one view is applied twice."""
    views = _generate_views(split, policy, seed)
    if len(views) == 1:
        views += _generate_views(split, policy, derive_seed(seed, "again"))
    return views[:2]


def _generate_views(split: Split, policy: Policy, seed: int = 0) -> list[Array]:
    """Returns one uint8 array of shape N×H×W×C per view of the policy."""
    view_generator = ViewGenerator(policy, seed, torch.device("cpu"), split.source.shape[1])
    views_by_image = []
    for frame, original_shape in zip(split.iterate_frames(), split.get_original_shapes(), strict=True):
        shapes = torch.tensor([[frame.shape[:2], original_shape.tolist()]]).float()
        views_by_image.append(view_generator(Frames(torch.tensor(frame).permute(2, 0, 1)[None], shapes)))
    return [_convert_for_display(torch.cat(views)) for views in zip(*views_by_image, strict=True)]


def _convert_for_display(images: Tensor) -> Array:
    """Converts floats from 0 to 1 of shape N×C×H×W to uint8 of shape N×H×W×C, with the displayable bands."""
    images = images[:, get_display_bands(images.shape[1])]
    return (255 * images.clamp(0, 1)).round().byte().permute(0, 2, 3, 1).numpy()
