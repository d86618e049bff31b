"""A policy as a torch module, for users' own training loops."""

import torch
from torch import Tensor, nn

from viewsmith.augment.views import ViewGenerator, convert_to_unit_range
from viewsmith.core.catalog import MAX_OVERSHOOT, MAX_PIXEL_VALUE, NO_DATA_VALUES
from viewsmith.core.policy import PolicySpec


class BatchedViews(nn.Module):
    """Applies the search's own augmentation, with a seed from torch's global generator in each call."""

    def __init__(self, policy: PolicySpec, size: int) -> None:
        """Creates the module.

        Args:
            policy: The policy. Without `views`, it gets two full-size views.
            size: The edge length of a full-size view, in pixels.
        """
        super().__init__()
        self.policy, self.size = policy.with_views(), size

    @torch.no_grad()
    def forward(self, images: Tensor) -> list[Tensor]:
        """Draws the views of a batch.

        Args:
            images: N×C×H×W, as uint8, as uint16, or as floats in 0 to 1 or in the units of the study's files.

        Returns:
            One normalized batch per view.

        Raises:
            ValueError: If `images` does not have four dimensions, or its values do not match the policy.
        """
        if images.dim() != 4:
            raise ValueError(f"Expected N×C×H×W images, but got the shape {tuple(images.shape)}.")
        with torch.autocast(images.device.type, enabled=False):
            generator = ViewGenerator(self.policy, int(torch.randint(2**62, ())), images.device, self.size)
            return generator.generate_network_inputs(self._scale_images(images).contiguous())

    def _scale_images(self, images: Tensor) -> Tensor:
        """Converts images to uint8 or floats in 0 to 1, as the study's data preparation did."""
        normalization = self.policy.normalization
        if images.dtype != torch.uint8:
            images = images.float() / (65535 if images.dtype == torch.uint16 else 1)
        elif normalization.uses_raw_units:
            raise ValueError(
                "This policy takes values in the units of the study's files, not uint8. Pass floats."
            )
        if normalization.low and normalization.high:
            images = _fill_missing_pixels(convert_to_unit_range(images))
            if (
                normalization.rejects_unit_range
                and ((images >= 0) & (images <= 1)).all()
                and images.frac().any()
            ):
                raise ValueError(
                    f"This policy takes floats from {min(normalization.low):g} to "
                    f"{max(normalization.high):g}, as in the study's files, but all values lie in 0 to 1. "
                    "Do not scale the images."
                )
            bounds = torch.tensor([normalization.low, normalization.high], device=images.device)
            low, high = bounds[:, :, None, None]
            images = (images - low) / (high - low)
            _validate_range(images.mean(dim=(1, 2, 3)), 1, "image means", low.min().item(), high.max().item())
        elif images.dtype != torch.uint8:
            _validate_range(images, MAX_OVERSHOOT, "values", 0, 1)
        return images


def _validate_range(
    scaled_values: Tensor, tolerance: float, description: str, low: float, high: float
) -> None:
    """Rejects values outside 0 to 1, which operators would clip. `low` and `high` undo the scaling."""
    minimum, maximum = (extreme.item() for extreme in scaled_values.aminmax())
    if not -tolerance <= minimum <= maximum <= 1 + tolerance:
        actual_range = " to ".join(f"{low + extreme * (high - low):.4g}" for extreme in (minimum, maximum))
        raise ValueError(
            f"This policy takes floats from {low:.4g} to {high:.4g}, but the {description} range from "
            f"{actual_range}. Pass uint8 or uint16 images, or scale them, and do not normalize them."
        )


def _fill_missing_pixels(images: Tensor) -> Tensor:
    """Replaces NaN and other no-data markers with the minimum of the image's valid values."""
    is_valid = (images.abs() < MAX_PIXEL_VALUE) & ~torch.isin(images, images.new_tensor(NO_DATA_VALUES))
    minima = images.where(is_valid, torch.inf).amin(dim=(1, 2, 3), keepdim=True)
    return images.where(is_valid, minima.nan_to_num(posinf=0))
