"""The public `Policy` class, and the functions that read and write policy files."""

import json
from typing import TYPE_CHECKING

from viewsmith.core.errors import UserError
from viewsmith.core.files import MAX_SETTINGS_BYTES, StrPath, read_limited_bytes, write_text
from viewsmith.core.policy import PolicySpec

if TYPE_CHECKING:
    from viewsmith.augment.batched import BatchedViews
    from viewsmith.augment.export import ExportedTransform


class Policy(PolicySpec):
    """An augmentation policy, which decides how the views of an image are drawn.

    A policy is immutable and hashable. `load_policy` reads one from a file. `transform` applies it to single
    images in a data loader, and `batched` to batches on any device. Both draw views from the same
    distribution as the search did.
    """

    def transform(self, size: int) -> "ExportedTransform":
        """Builds a transform from one image to a list of views, like lightly's multi-view transforms.

        The transform can be pickled, and its randomness follows `torch.manual_seed`.

        Args:
            size: The edge length of a full-size view, in pixels.

        Returns:
            A callable that takes a Pillow image of any size, and returns one normalized C×H×W float32 tensor
            per view. A policy for images with more than 8 bits, or with other bands than RGB, also takes an
            H×W or H×W×C array with the dtype and units of the study's files.

        Raises:
            ValueError: If `size` is not an integer of at least 4. The transform itself raises ValueError for
                an image whose bit depth or value range does not match the policy.

        Examples:
            ```python
            policy = viewsmith.load_policy("policy.json")
            dataset = lightly.data.LightlyDataset("photos", transform=policy.transform(128))
            views, label, file_name = dataset[0]
            ```
        """
        from viewsmith.augment.export import ExportedTransform, export_source

        return ExportedTransform(export_source(self, size))

    def batched(self, size: int) -> "BatchedViews":
        """Builds a module that draws the views of a whole batch, on the batch's device.

        Each image gets its own random parameters, which follow `torch.manual_seed`.

        Args:
            size: The edge length of a full-size view, in pixels.

        Returns:
            A `torch.nn.Module` that takes N×C×H×W images, and returns one normalized float32 batch per view.
            The images are uint8, uint16, or floats in 0 to 1. If the study's files held floats, the images
            are floats in the same units. The module raises ValueError for values in another range.

        Examples:
            ```python
            generate_views = viewsmith.load_policy("policy.json").batched(128)
            for images in loader:
                views = generate_views(images.cuda())
            ```
        """
        from viewsmith.augment.batched import BatchedViews

        return BatchedViews(self, size)


def load_policy(path: StrPath) -> Policy:
    """Reads a policy from a JSON file.

    Args:
        path: The path of a policy file, such as one in a study's `policies` directory.

    Returns:
        The validated policy.

    Raises:
        UserError: If the file cannot be read, is not JSON, or is not a valid policy.

    Examples:
        ```python
        import viewsmith

        transform = viewsmith.load_policy("policy.json").transform(128)
        ```
    """
    try:
        content = json.loads(read_limited_bytes(path, MAX_SETTINGS_BYTES, "policy"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"Cannot read the policy {path}: {error}") from None
    return Policy.parse(content, f"The policy {path}")


def save_policy(policy: Policy, path: StrPath) -> None:
    """Writes a policy as indented JSON.

    Args:
        policy: The policy to write.
        path: The path of the file, which is replaced if it exists.
    """
    write_text(json.dumps(policy.to_dict(), indent=2) + "\n", path)
