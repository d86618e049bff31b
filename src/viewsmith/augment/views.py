"""Applies a policy to a batch of images, on the batch's device."""

from functools import cache, reduce
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from viewsmith.augment import geometry, pixels
from viewsmith.augment.resampling import resize_crops
from viewsmith.core.catalog import MIN_VIEW_SIZE, OPERATORS
from viewsmith.core.policy import Normalization, Operator, PolicySpec, ViewGroup
from viewsmith.core.seeds import derive_seed

# Large enough to amortize the overhead of a call, and on a CPU small enough to stay in the cache.
CHUNK_PIXELS = {"cpu": 256 * 32 * 32, "cuda": 2048 * 32 * 32}
# If an operator changes a smaller fraction of the images, it is faster to apply it to only those.
MAX_SUBSET_FRACTION = 0.65

# Operators of one view, each with a boolean mask of the images to which it is applied.
MaskedOperators = list[tuple[Operator, Tensor]]


class Frames(NamedTuple):
    """A padded batch of uncropped images with different shapes, from which views are cropped.

    Attributes:
        pixels: N×C×H×W, as uint8 or as floats in 0 to 1. Each image starts at the top left corner.
        shapes: N×2×2 floats: each image's height and width in `pixels`, and then those of its original.
    """

    pixels: Tensor
    shapes: Tensor

    @classmethod
    def from_images(cls, images: Tensor) -> "Frames":
        """Wraps a batch without padding, whose images count as their own originals.

        Args:
            images: N×C×H×W, as uint8 or as floats in 0 to 1.
        """
        lengths = [
            images.new_full((len(images), 2), length, dtype=torch.float32) for length in images.shape[2:]
        ]
        return cls(images, torch.stack(lengths, dim=2))


class ViewGenerator:
    """Generates views, with separate random parameters for each image and view.

    Every operator has its own random stream. Two policies with the same seed therefore get the same draws
    for the operators that they share, which reduces the noise in their comparison.
    """

    def __init__(self, policy: PolicySpec, seed: int, device: torch.device, size: int | None = None) -> None:
        """Creates the generator.

        Args:
            policy: The policy, with its `views` filled in.
            seed: The seed from which each operator's stream is derived.
            device: The device of the images.
            size: The edge length of a full-size view, in pixels. None uses the width of the images.
        """
        self._policy = policy
        self._seed = seed
        self._device = device
        self._size = size
        self._generators: dict[str, Generator] = {}

    def __call__(self, images: Tensor | Frames) -> list[Tensor]:
        """Generates views without normalizing them.

        Args:
            images: Frames, or N×C×H×W images as uint8 or as floats in 0 to 1.

        Returns:
            One batch of floats in 0 to 1 per view. A view that no operator changes may alias `images`.
        """
        frames = images if isinstance(images, Frames) else Frames.from_images(images)
        full_size = self._size or frames.pixels.shape[3]
        has_full_size = not isinstance(images, Frames) and images.shape[2:] == (full_size, full_size)
        groups = self._policy.group_by_view
        stages_by_view = [
            self._draw_operator_masks(index, len(frames.pixels)) for index in range(len(groups))
        ]
        crops = {}
        for index, group in enumerate(groups):
            view_size = max(MIN_VIEW_SIZE, round(group.size * full_size))
            crop_operators = stages_by_view[index]["crop"] if index < self._policy.views[0].count else []
            if crop_operators or group.area[0] < 1 or view_size != full_size or not has_full_size:
                crops[index] = self._draw_boxes(frames.shapes, group, crop_operators), view_size
        cropped_batches = resize_crops(frames.pixels, list(crops.values())) if crops else []
        cropped_by_view = dict(zip(crops, cropped_batches, strict=True))
        uncropped = convert_to_unit_range(frames.pixels) if len(crops) < len(groups) else frames.pixels
        return [
            self._apply_stages(cropped_by_view.get(index, uncropped), stages, read_only_images=uncropped)
            for index, stages in enumerate(stages_by_view)
        ]

    def generate_network_inputs(self, images: Tensor | Frames) -> list[Tensor]:
        """Generates normalized views, one chunk of images at a time.

        Args:
            images: Frames, or N×C×H×W images as uint8 or as floats in 0 to 1.

        Returns:
            One batch per view, as `normalize_images` returns it.
        """
        width = (images.pixels if isinstance(images, Frames) else images).shape[3]
        chunk_size = compute_chunk_size(self._size or width, self._device)
        chunks = (
            map(Frames, images.pixels.split(chunk_size), images.shapes.split(chunk_size))
            if isinstance(images, Frames)
            else images.split(chunk_size)
        )
        normalization = self._policy.normalization
        views_by_chunk = [[normalize_images(view, normalization) for view in self(chunk)] for chunk in chunks]
        if len(views_by_chunk) == 1:
            return views_by_chunk[0]
        return [torch.cat(view_chunks) for view_chunks in zip(*views_by_chunk, strict=True)]

    def _draw_operator_masks(self, view_index: int, image_count: int) -> dict[str, MaskedOperators]:
        """Draws the images to which each operator is applied in one view, and groups operators by stage."""
        stages: dict[str, MaskedOperators] = {"crop": [], "affine": [], "pixels": []}
        draws_by_stream: dict[str, Tensor] = {}
        for operator in self._policy.operators:
            if probability := operator.get_view_probability(view_index):
                stream_name = f"coin {operator.coin or operator.name}"
                if stream_name not in draws_by_stream:
                    generator = self._get_generator(stream_name)
                    draws_by_stream[stream_name] = geometry.draw_uniform(generator, image_count)
                mask = draws_by_stream[stream_name] < probability
                stages[OPERATORS[operator.name].stage].append((operator, mask))
        return stages

    def _apply_stages(
        self, images: Tensor, stages: dict[str, MaskedOperators], read_only_images: Tensor
    ) -> Tensor:
        """Applies the affine and pixel operators. Other views share `read_only_images`."""
        matrices = []
        for operator, mask in stages["affine"]:
            kernel = getattr(geometry, OPERATORS[operator.name].kernel)
            matrices.append(kernel(self._draw_magnitudes(operator, mask), images.shape[-1]))
        if matrices:
            images = geometry.warp_images(images, reduce(torch.bmm, matrices))
        for operator, mask in stages["pixels"]:
            is_writable = images is not read_only_images
            images = self._apply_pixel_operator(operator, mask, images, is_writable)
        return images

    def _apply_pixel_operator(
        self, operator: Operator, mask: Tensor, images: Tensor, is_writable: bool
    ) -> Tensor:
        spec = OPERATORS[operator.name]
        kernel = getattr(pixels, spec.kernel)
        magnitudes = self._draw_magnitudes(operator, mask)
        context = pixels.Context(self._get_generator(operator.name), operator.intensity)
        if images.is_cpu and is_writable:  # on a GPU, counting the changed images would synchronize
            indices = (magnitudes != spec.neutral).nonzero()[:, 0]
            if not len(indices):
                return images
            if len(indices) < MAX_SUBSET_FRACTION * len(images):
                changed_images = kernel(images.index_select(0, indices), magnitudes[indices], context)
                return images.index_copy_(0, indices, changed_images)
        return kernel(images, magnitudes, context)

    def _draw_boxes(
        self, shapes: Tensor, group: ViewGroup, crop_operators: MaskedOperators
    ) -> geometry.Boxes:
        """Draws crop boxes on the originals, as lightly would, and converts them to pixels of the frames."""
        frame_shapes, original_shapes = shapes.unbind(dim=1)
        min_areas, max_areas = (shapes.new_full((len(shapes),), area) for area in group.area)
        for operator, mask in crop_operators:
            max_area = operator.intensity if self._policy.has_fixed_sampling(operator) else 1
            min_areas = min_areas.masked_fill(mask, operator.intensity)
            max_areas = max_areas.masked_fill(mask, max_area)
        boxes = geometry.draw_crops(min_areas, max_areas, original_shapes, self._get_generator("crop"))
        return geometry.Boxes(*torch.stack(boxes) * (frame_shapes / original_shapes).T.repeat(2, 1))

    def _draw_magnitudes(self, operator: Operator, mask: Tensor) -> Tensor:
        """Draws one magnitude per image. It is the neutral one where `mask` is false."""
        spec = OPERATORS[operator.name]
        draws = geometry.draw_uniform(self._get_generator(operator.name), len(mask))
        if spec.draw == "chance":
            return (mask & (draws < operator.intensity)).float()
        if self._policy.has_fixed_sampling(operator):
            draws = torch.ones_like(draws)
        elif spec.draw == "two_sided":
            draws = 2 * draws - 1
        return spec.neutral + (operator.intensity - spec.neutral) * draws * mask

    def _get_generator(self, stream_name: str) -> Generator:
        if stream_name not in self._generators:
            seed = derive_seed(self._seed, stream_name)
            self._generators[stream_name] = Generator(self._device).manual_seed(seed)
        return self._generators[stream_name]


def compute_chunk_size(image_size: int, device: torch.device) -> int:
    """Computes how many images are augmented in one call.

    Args:
        image_size: The edge length of a full-size view, in pixels.
        device: The device of the images.
    """
    return max(1, CHUNK_PIXELS["cpu" if device.type == "cpu" else "cuda"] // image_size**2)


def convert_to_unit_range(images: Tensor) -> Tensor:
    """Converts uint8 images to float32 in 0 to 1.

    Args:
        images: Images of any shape. Those of another dtype are returned unchanged.
    """
    return images.float().div_(255) if images.dtype == torch.uint8 else images


def normalize_images(images: Tensor, normalization: Normalization) -> Tensor:
    """Converts images to a network's input.

    Args:
        images: N×C×H×W floats in 0 to 1.
        normalization: The mean and the standard deviation of each channel.

    Returns:
        The standardized images in channels-last layout. Gray images are expanded to three channels.
    """
    scale, shift = _compute_scale_and_shift(normalization, images.device)
    return (images * scale).add_(shift).contiguous(memory_format=torch.channels_last)


@cache
def _compute_scale_and_shift(normalization: Normalization, device: torch.device) -> tuple[Tensor, Tensor]:
    mean, std = torch.tensor([normalization.mean, normalization.std])[:, :, None, None]
    # The copy to a GPU is synchronous, so every CUDA stream may read the cached tensors.
    return (1 / std).to(device), (-mean / std).to(device)
