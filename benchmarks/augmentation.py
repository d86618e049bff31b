"""Times augmentation on one thread, from stored images to normalized views."""

from collections import deque
from collections.abc import Callable, Iterable

import kornia.augmentation as K
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from benchmarks import plain_loop
from benchmarks.context import BenchmarkContext
from benchmarks.harness import Row, format_table, measure_best_seconds
from viewsmith.augment.policy import Policy
from viewsmith.augment.recipes import build_default_policy
from viewsmith.augment.views import ViewGenerator
from viewsmith.core.trial import Compute
from viewsmith.data.images import resize_all_to_square
from viewsmith.execution.devices import configure_process

IMAGE_COUNT_BY_SIZE = {32: 512, 96: 128, 224: 32}


def compare_augmentation(bench: BenchmarkContext) -> Iterable[str]:
    """Compares batched augmentation by NNCLR's default recipe with torchvision and kornia.

    Args:
        bench: The images and the hardware.
    """
    configure_process(Compute(device="cpu", precision="float32", threads=1))
    return format_table(
        "px | torchvision v2 on PIL (views/s) | on tensors | kornia | viewsmith"
        " | speed-up over the faster torchvision | over kornia",
        (_time_batch(bench, *case) for case in IMAGE_COUNT_BY_SIZE.items()),
    )


def _time_batch(bench: BenchmarkContext, image_size: int, image_count: int) -> Row:
    arrays = resize_all_to_square(bench.sample_images(image_count).images, image_size)
    policy = build_default_policy("nnclr", image_size)
    pil_images = [Image.fromarray(array) for array in arrays]
    batch = torch.from_numpy(arrays).permute(0, 3, 1, 2).contiguous()
    torchvision_transform, kornia_transform = _build_baseline_transforms(policy, image_size)
    view_generator = ViewGenerator(policy, 0, batch.device)
    all_seconds = measure_best_seconds(
        [
            lambda: [torch.stack([torchvision_transform(image) for image in pil_images]) for _ in range(2)],
            lambda: [torch.stack([torchvision_transform(image) for image in batch]) for _ in range(2)],
            lambda: [kornia_transform(batch / 255) for _ in range(2)],
            lambda: view_generator.generate_network_inputs(batch),
        ]
    )
    *torchvision_seconds, kornia_seconds, viewsmith_seconds = all_seconds
    speedups = min(torchvision_seconds) / viewsmith_seconds, kornia_seconds / viewsmith_seconds
    return [image_size, *(2 * image_count / seconds for seconds in all_seconds), *speedups]


def _build_baseline_transforms(
    policy: Policy, image_size: int
) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    intensities = {operator.name: operator.intensity for operator in policy.operators}
    jitter = [*(intensities[name] - 1 for name in ("Brightness", "Contrast", "Color")), intensities["Hue"]]
    area_range, has_blur = (intensities["RandomResizedCrop"], 1), "GaussianBlur" in intensities
    mean, std = policy.normalization.mean, policy.normalization.std
    torchvision_steps = [
        v2.RandomResizedCrop(image_size, area_range),
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.ColorJitter(*jitter)], p=0.8),
        v2.RandomGrayscale(0.2),
        *([v2.RandomApply([v2.GaussianBlur(13, (0.1, 2))], p=0.5)] if has_blur else []),
        *(v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)),
    ]
    kornia_steps = [
        K.RandomResizedCrop((image_size, image_size), area_range),
        K.RandomHorizontalFlip(),
        K.ColorJitter(*jitter, p=0.8),
        K.RandomGrayscale(p=0.2),
        *([K.RandomGaussianBlur(13, (0.1, 2), p=0.5)] if has_blur else []),
        K.Normalize(torch.tensor(mean), torch.tensor(std)),
    ]
    return v2.Compose(torchvision_steps), torch.nn.Sequential(*kornia_steps)


def compare_transforms(bench: BenchmarkContext) -> Iterable[str]:
    """Compares `Policy.transform` with lightly's transforms on one image at a time, as in a DataLoader.

    Args:
        bench: The images and the hardware.
    """
    torch.set_num_threads(1)
    cases = [(32, (32, 32)), (32, (320, 240)), (96, (96, 96)), (224, (224, 224)), (224, (500, 375))]
    return format_table(
        "method | px | image | lightly (images/s) | viewsmith | speed-up",
        (_time_transform(bench, method, *case) for method in ("simclr", "byol") for case in cases),
    )


def _time_transform(bench: BenchmarkContext, method: str, view_size: int, shape: tuple[int, int]) -> Row:
    arrays = bench.sample_images(4 * IMAGE_COUNT_BY_SIZE[view_size]).images
    images = [Image.fromarray(array).resize(shape) for array in arrays]
    lightly_transform = plain_loop.build_view_transform(method, view_size)
    viewsmith_transform = build_default_policy(method, view_size).transform(view_size)
    lightly_seconds, viewsmith_seconds = measure_best_seconds(
        [lambda: deque(map(lightly_transform, images), 0), lambda: deque(map(viewsmith_transform, images), 0)]
    )
    throughputs = len(images) / lightly_seconds, len(images) / viewsmith_seconds
    return [method, view_size, f"{shape[0]} × {shape[1]}", *throughputs, lightly_seconds / viewsmith_seconds]
