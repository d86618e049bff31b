"""Times the preparation of JPEG files, and ImageFolder with a DataLoader on all cores."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from benchmarks.context import BenchmarkContext
from benchmarks.harness import Row, format_table, measure_best_seconds
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset

# The file count, the files' width and height, and the prepared image size.
CASES = [(60_000, (32, 32), 32), (400, (1600, 1200), 224), (100, (4000, 3000), 32), (100, (4000, 3000), 224)]
MEMORY_FILE_COUNTS = (6_000, 60_000)
# Without noise, an upscaled image would compress and decode much faster than a photo.
NOISE_AMPLITUDE = 3
# This runs in a new interpreter, so that the peak excludes this module's imports.
PEAK_MEMORY_SCRIPT = """
import sys
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset
dataset = DatasetConfig(name="photos", path=sys.argv[1], image_size=96)
prepare_dataset(dataset, "unused", sys.argv[2], int(sys.argv[3]))
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def compare_preparation(bench: BenchmarkContext) -> Iterator[str]:
    """Measures the time and the peak memory of preparation.

    Args:
        bench: The images and the hardware.
    """
    yield from format_table(
        "JPEG files | their size | kB per file | prepared px | ImageFolder (s) | viewsmith (s) | speed-up",
        (_time_preparation(bench, *case) for case in CASES),
    )
    yield from format_table(
        "files | prepared (MB) | peak resident (MB)",
        (_measure_peak_memory(bench, file_count) for file_count in MEMORY_FILE_COUNTS),
    )


def _write_jpeg_files(bench: BenchmarkContext, file_count: int, shape: tuple[int, int]) -> Path:
    directory = bench.scratch_directory / f"photos-{file_count}-{shape[0]}"
    if not directory.exists():
        split, random = bench.sample_images(file_count), np.random.default_rng(0)
        noise = random.integers(-NOISE_AMPLITUDE, NOISE_AMPLITUDE + 1, (shape[1], shape[0], 1), np.int16)
        for index, (image, label) in enumerate(zip(split.images, split.labels, strict=True)):
            Path(directory, str(label % 2)).mkdir(parents=True, exist_ok=True)
            pixels = (np.asarray(Image.fromarray(image).resize(shape)) + noise).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(directory / f"{label % 2}/{index}.jpg", quality=90)
    return directory


def _time_preparation(
    bench: BenchmarkContext, file_count: int, shape: tuple[int, int], image_size: int
) -> Row:
    directory, core_count = _write_jpeg_files(bench, file_count, shape), bench.core_count
    transform = transforms.Compose(
        [transforms.Resize(image_size), transforms.CenterCrop(image_size), transforms.PILToTensor()]
    )

    def load_with_torchvision() -> object:
        images = datasets.ImageFolder(directory, transform)
        batch_size = min(64, file_count // (10 * core_count) + 1)
        loader = DataLoader(images, batch_size, num_workers=core_count, multiprocessing_context="fork")
        return torch.cat([batch.clone() for batch, _ in loader])

    dataset = DatasetConfig(name="photos", path=str(directory), image_size=image_size)
    output_path = bench.scratch_directory / "photos.h5"
    seconds = measure_best_seconds(
        [load_with_torchvision, lambda: prepare_dataset(dataset, "unused", output_path, core_count)], 2
    )
    kilobytes = sum(path.stat().st_size for path in directory.glob("*/*")) / file_count / 1000
    return [file_count, f"{shape[0]} × {shape[1]}", kilobytes, image_size, *seconds, seconds[0] / seconds[1]]


def _measure_peak_memory(bench: BenchmarkContext, file_count: int) -> Row:
    directory = _write_jpeg_files(bench, file_count, (32, 32))
    output_path = bench.scratch_directory / "photos.h5"
    command = [
        sys.executable,
        "-c",
        PEAK_MEMORY_SCRIPT,
        *map(str, (directory, output_path, bench.core_count)),
    ]
    peak_kibibytes = int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [file_count, output_path.stat().st_size / 1e6, peak_kibibytes * 1024 / 1e6]
