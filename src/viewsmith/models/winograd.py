"""3×3 convolution by Winograd's F(4×4, 3×3) algorithm (Lavin and Gray 2016), as matrix products.

It needs a quarter of the multiplications. cuDNN has it built in, but PyTorch's float32 CPU kernels do not.
The feature maps are stored pixels-first (H×W×N×C), so that every transform is a product with a small matrix
over contiguous memory. `python -m benchmarks.winograd` measures the gain.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

TILE_SIZE = 4
PATCH_SIZE = TILE_SIZE + 2
# With fewer input channels, or fewer tiles in a batch, the transforms cost more than they save.
MIN_CHANNEL_COUNT = 32
MIN_TILE_COUNT = 32
# On AMD CPUs with AVX-512, MKL's matrix products reach half the rate of convolutions. Only AMD has SSE4a.
HAS_FAST_MATMUL = not all(map(torch.cpu.get_capabilities().get, ("sse4a", "avx512_f")))
# Permutes N×C×H×W into H×W×N×C, and back.
PIXELS_FIRST = (2, 3, 0, 1)

_INPUT_TRANSFORM = torch.tensor(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1.0],
    ]
)
_FIRST_COEFFICIENT = _INPUT_TRANSFORM[0, 0].item()
_OUTPUT_TRANSFORM = torch.tensor(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1.0]]
)
_KERNEL_TRANSFORM_1D = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_KERNEL_TRANSFORM = torch.kron(_KERNEL_TRANSFORM_1D, _KERNEL_TRANSFORM_1D)
# This entry of a patch adds equally to all 16 outputs of its tile, so the bias goes there.
_BIAS_INDEX = PATCH_SIZE + 1


def is_faster_than_conv2d(feature_maps: Tensor) -> bool:
    """Returns whether `apply_convolution` supports an input and is expected to be faster than conv2d.

    Args:
        feature_maps: A batch of shape (N, C, H, W).
    """
    batch_size, channel_count, height, width = feature_maps.shape
    tile_count = math.ceil(height / TILE_SIZE) * math.ceil(width / TILE_SIZE)
    return (
        HAS_FAST_MATMUL
        and feature_maps.is_cpu
        and feature_maps.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and channel_count >= MIN_CHANNEL_COUNT
        and batch_size * tile_count >= MIN_TILE_COUNT
        and 2 * height * width > tile_count * TILE_SIZE**2  # otherwise the tiles are mostly padding
    )


def apply_convolution(feature_maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Computes conv2d with a 3×3 kernel and a padding of 1.

    Args:
        feature_maps: A float32 batch of shape (N, C, H, W) on the CPU.
        weight: The kernels, of shape (K, C, 3, 3).
        bias: The bias of shape (K,), or None.

    Returns:
        A tensor of shape (N, K, H, W), whose memory layout is pixels-first or channels-last.
    """
    _, channel_count, height, width = feature_maps.shape
    kernels = (_KERNEL_TRANSFORM @ weight.permute(3, 2, 0, 1).reshape(9, -1)).view(
        PATCH_SIZE**2, -1, channel_count
    )
    if height % TILE_SIZE == width % TILE_SIZE == 0:
        return _Convolution.apply(feature_maps, kernels, bias)
    output = _Convolution.apply(
        F.pad(feature_maps, (0, -width % TILE_SIZE, 0, -height % TILE_SIZE)), kernels, bias
    )
    return output[:, :, :height, :width].contiguous(memory_format=torch.channels_last)


def apply_max_pool(feature_maps: Tensor, kernel_size: int) -> Tensor:
    """Computes max_pool2d. A pixels-first input is read without a copy, and gives a channels-last output.

    Args:
        feature_maps: A batch of shape (N, C, H, W).
        kernel_size: The edge length and the stride of the pooling window.
    """
    batch_size, channel_count, height, width = feature_maps.shape
    if not _is_pixels_first(feature_maps) or height % kernel_size:
        return F.max_pool2d(feature_maps, kernel_size)
    # For the pooling kernel, each strip of rows is a channels-last image with N × C channels.
    strip_count = height // kernel_size
    strips = feature_maps.permute(PIXELS_FIRST).view(strip_count, kernel_size, width, -1).permute(0, 3, 1, 2)
    pooled = F.max_pool2d(strips, kernel_size).permute(0, 2, 3, 1)
    pooled = pooled.view(strip_count, -1, batch_size, channel_count)
    return pooled.permute(PIXELS_FIRST).contiguous(memory_format=torch.channels_last)


def _is_pixels_first(feature_maps: Tensor) -> bool:
    return feature_maps.permute(PIXELS_FIRST).is_contiguous()


class _Convolution(torch.autograd.Function):
    """Processes one row of tiles at a time, so that the intermediate results fit the cache."""

    @staticmethod
    def forward(ctx: Any, feature_maps: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        ctx.is_input_pixels_first = _is_pixels_first(feature_maps)
        feature_maps = feature_maps.permute(PIXELS_FIRST).contiguous()
        height, width, batch_size, _ = feature_maps.shape
        output = torch.empty_permuted((batch_size, kernels.shape[1], height, width), PIXELS_FIRST)
        saved_patches = []
        for input_rows, vertical_transform, output_rows in _iterate_strips(height):
            patches = _transform_to_patches(feature_maps[input_rows], vertical_transform, _INPUT_TRANSFORM)
            products = patches.bmm(kernels.mT)
            if bias is not None:
                products[_BIAS_INDEX] += bias
            rows = _transform_horizontally(products, _OUTPUT_TRANSFORM, width)
            torch.mm(
                _OUTPUT_TRANSFORM, rows.flatten(1), out=output.permute(PIXELS_FIRST)[output_rows].flatten(1)
            )
            if any(ctx.needs_input_grad):
                saved_patches.append(patches)
        ctx.save_for_backward(kernels, *saved_patches)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        kernels, *saved_patches = ctx.saved_tensors
        gradient = gradient.permute(PIXELS_FIRST).contiguous()
        height, width, batch_size, output_channel_count = gradient.shape
        input_gradient = gradient.new_zeros(height, width, batch_size, kernels.shape[2])
        kernel_gradient, bias_gradient = torch.empty_like(kernels), gradient.new_zeros(output_channel_count)
        for (input_rows, vertical_transform, output_rows), patches in zip(
            _iterate_strips(height), saved_patches, strict=True
        ):
            products = _transform_to_patches(gradient[output_rows], _OUTPUT_TRANSFORM.T, _OUTPUT_TRANSFORM.T)
            bias_gradient += products[_BIAS_INDEX].sum(dim=0)
            kernel_gradient.baddbmm_(products.mT, patches, beta=int(output_rows.start > 0))
            patch_gradient = products.bmm(kernels)
            rows = _transform_horizontally(patch_gradient, _INPUT_TRANSFORM.T[1:-1], width)
            # A patch's outer two columns lie in the neighboring tiles, and each has a single term.
            columns = patch_gradient.view(PATCH_SIZE, PATCH_SIZE, width // TILE_SIZE, -1)
            rows[:, :-1, -1].add_(columns[0, :, 1:], alpha=_FIRST_COEFFICIENT)
            rows[:, 1:, 0].add_(columns[-1, :, :-1])
            input_gradient[input_rows].flatten(1).addmm_(vertical_transform.T, rows.flatten(1))
        input_gradient = input_gradient.permute(PIXELS_FIRST)
        if not ctx.is_input_pixels_first:
            input_gradient = input_gradient.contiguous(memory_format=torch.channels_last)
        return input_gradient, kernel_gradient, bias_gradient if ctx.needs_input_grad[2] else None


def _iterate_strips(height: int) -> Iterator[tuple[slice, Tensor, slice]]:
    """Yields the input rows, the transform without padding and the output rows of each tile row."""
    for top in range(0, height, TILE_SIZE):
        start, end = max(top - 1, 0), min(top + TILE_SIZE + 1, height)
        yield (
            slice(start, end),
            _INPUT_TRANSFORM[:, start - top + 1 : end - top + 1],
            slice(top, top + TILE_SIZE),
        )


def _transform_to_patches(strip: Tensor, vertical_transform: Tensor, horizontal_transform: Tensor) -> Tensor:
    """Transforms a strip from rows × W × N × C to (6 columns × 6 rows) × (tiles × N) × C.

    Every product is batched and writes to contiguous memory, because only those use several threads well.
    """
    _, width, batch_size, channel_count = strip.shape
    padding = (horizontal_transform.shape[1] - TILE_SIZE) // 2
    columns = strip.new_empty(width + 2 * padding, PATCH_SIZE, batch_size * channel_count)
    columns[:padding] = columns[width + padding :] = 0
    torch.bmm(
        vertical_transform.expand(width, -1, -1),
        strip.flatten(2).transpose(0, 1),
        out=columns[padding : width + padding],
    )
    tiles = columns.flatten(1).unfold(0, horizontal_transform.shape[1], TILE_SIZE).mT
    patches = horizontal_transform.expand(len(tiles), -1, -1).bmm(tiles).view(len(tiles), PATCH_SIZE**2, -1)
    return patches.transpose(0, 1).reshape(PATCH_SIZE**2, -1, channel_count)


def _transform_horizontally(patches: Tensor, horizontal_transform: Tensor, width: int) -> Tensor:
    """Transforms patches horizontally, to 6 rows × tiles × 4 columns × (N × C)."""
    by_row_and_tile = patches.view(PATCH_SIZE, PATCH_SIZE * width // TILE_SIZE, -1).transpose(0, 1)
    return (
        horizontal_transform.expand(len(by_row_and_tile), -1, -1)
        .bmm(by_row_and_tile)
        .unflatten(0, (PATCH_SIZE, -1))
    )
