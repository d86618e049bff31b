"""Measures the near-duplicate detector's recall and precision, its effect on the splits, and its time.

python -m benchmarks.near_duplicates DATA FASHION_MNIST [--sections time] [--part tuning]

DATA holds flowers-160, cifar10-jpeg, signs and solar-cells, and FASHION_MNIST the IDX archives. The
thresholds were chosen on the tuning part. The report part has the other half of each dataset, except
that solar-cells is always used whole, and that the sections `splits` and `time` ignore the part.
"""

import io
import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.harness import Row, create_parser, format_table
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.core.storage import Array
from viewsmith.data.built_in import load_fashion_mnist
from viewsmith.data.duplicates.near_duplicates import THUMBNAIL_SIZE, group_near_duplicates
from viewsmith.data.manifest import build_manifest
from viewsmith.data.prepare import prepare_dataset
from viewsmith.data.prepared import PreparedData

RandomGenerator = np.random.Generator
Edit = Callable[[Image.Image, RandomGenerator], Image.Image]
PARTS = ("tuning", "report")
EDIT_COUNT = 10
THREAD_COUNT = 2


def _build_thumbnails(images: Iterable[Image.Image]) -> Array:
    size = (THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    return np.stack([np.atleast_3d(image.resize(size, Image.Resampling.BILINEAR)) for image in images])


def _read_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB")


def _convert_to_image(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


def _reorient_image(image: Image.Image, random: RandomGenerator) -> Image.Image:
    return image.transpose(Image.Transpose(random.integers(7)))


def _reencode_image(image: Image.Image, random: RandomGenerator) -> Image.Image:
    scale = random.uniform(max(0.4, 24 / min(image.size)), 1.5)
    buffer = io.BytesIO()
    resized = image.resize((round(image.width * scale), round(image.height * scale)))
    resized.save(buffer, "JPEG", quality=int(random.integers(50, 91)))
    return Image.open(buffer)


def _crop_image(
    image: Image.Image, random: RandomGenerator, fraction_range: tuple[float, float]
) -> Image.Image:
    """Draws the fractions of the width and of the height independently from `fraction_range`."""
    size = random.uniform(*fraction_range, 2) * image.size
    corner = random.random(2) * (image.size - size)
    return image.crop(tuple(np.rint([*corner, *(corner + size)])))


def _simulate_frame(image: Image.Image, random: RandomGenerator) -> Image.Image:
    """Shifts by up to 4%, zooms by 3%, rotates by 3 degrees, changes exposure by 20% and adds noise."""
    size = np.array(image.size)
    angle = np.radians(random.uniform(-3, 3))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = 0.85 * random.uniform(0.97, 1.03) * rotation
    offset = size * (0.5 + 0.85 * random.uniform(-0.04, 0.04, 2)) - linear @ size / 2
    coefficients = tuple(np.column_stack([linear, offset]).ravel())
    frame = np.asarray(
        image.transform(image.size, Image.Transform.AFFINE, coefficients, Image.Resampling.BICUBIC)
    )
    return _convert_to_image(
        frame * random.uniform(0.8, 1.2) + 4 * random.standard_normal(frame.shape, np.float32)
    )


def _combine_edits(image: Image.Image, random: RandomGenerator) -> Image.Image:
    exposed = _convert_to_image(255 * (np.asarray(image) / 255) ** random.uniform(0.75, 1.33))
    return _reencode_image(_reorient_image(_crop_image(exposed, random, (0.75, 1)), random), random)


EDITS: dict[str, Edit] = {
    "flipped or rotated": _reorient_image,
    "resized, JPEG quality 50-90": _reencode_image,
    "burst frame": _simulate_frame,
    "crop to 90-100% of the width and height": lambda image, random: _crop_image(image, random, (0.9, 1)),
    "crop to 80-90%": lambda image, random: _crop_image(image, random, (0.8, 0.9)),
    "crop to 70-80%": lambda image, random: _crop_image(image, random, (0.7, 0.8)),
    "gamma, crop to 75-100%, flip, resize, JPEG": _combine_edits,
}


def _measure_recalls(images: Iterable[Image.Image], copy_count: int) -> list[str]:
    """Adds `copy_count` copies per edit to `images`, and returns the fraction grouped with their original."""
    random = np.random.default_rng(0)
    edits = [edit for edit in EDITS.values() for _ in range(copy_count)]

    def generate_images() -> Iterator[Image.Image]:
        for edit, image in zip_longest(edits, images):
            yield _simulate_frame(image, random) if edit is _simulate_frame else image
            if edit:
                yield edit(image, random)

    groups = group_near_duplicates(_build_thumbnails(generate_images()))
    pairs = groups[: 2 * len(edits)].reshape(len(EDITS), copy_count, 2)
    return [f"{recall:.1%}" for recall in (pairs[..., 0] == pairs[..., 1]).mean(axis=1)]


def _generate_field(cell_count: int, random: RandomGenerator) -> Image.Image:
    cells = _convert_to_image(random.uniform(0, 255, (cell_count, cell_count, 3)))
    return cells.resize((64, 64), Image.Resampling.BICUBIC)


def _generate_bursts(
    flower_paths: list[Path], cifar_paths: list[Path], random: RandomGenerator
) -> Iterator[tuple[str, int, Array]]:
    """Yields a name, the number of frames per scene, and the thumbnails scene by scene."""
    for name, scenes, frame_count, edit in [
        ("flowers, bursts", map(_read_image, flower_paths[:60]), 8, _simulate_frame),
        ("flowers, bursts", map(_read_image, flower_paths[:30]), 50, _simulate_frame),
        ("flowers, all edits combined", map(_read_image, flower_paths[:300]), 4, _combine_edits),
        ("CIFAR-10, bursts", map(_read_image, cifar_paths[:1000]), 5, _simulate_frame),
        ("4×4 random fields, bursts", (_generate_field(4, random) for _ in range(200)), 8, _simulate_frame),
        (
            "16×16 random fields, bursts",
            (_generate_field(16, random) for _ in range(200)),
            8,
            _simulate_frame,
        ),
        ("white noise, bursts", (_generate_field(64, random) for _ in range(200)), 8, _simulate_frame),
        ("flowers, bursts above the size limit", map(_read_image, flower_paths[:10]), 20, _simulate_frame),
        ("flowers, bursts above the size limit", map(_read_image, flower_paths[:15]), 300, _simulate_frame),
    ]:
        yield (
            name,
            frame_count,
            _build_thumbnails(edit(scene, random) for scene in scenes for _ in range(frame_count)),
        )


def _measure_leak(thumbnails: Array, scenes: Array, groups: Array) -> float:
    """Returns the test accuracy of the nearest neighbor in pixels, over 50 draws of 5 labels and a split."""
    random = np.random.default_rng(0)
    pixels = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    pixels -= pixels.mean(axis=1, keepdims=True)
    pixels /= np.linalg.norm(pixels, axis=1, keepdims=True)
    similarities = pixels @ pixels.T
    accuracies = []
    for _ in range(50):
        labels = random.integers(5, size=len(scenes))[scenes]
        is_test = (random.random(len(groups)) < 0.2)[groups]
        if is_test.any():
            nearest = similarities[is_test][:, ~is_test].argmax(axis=1)
            accuracies.append(np.mean(labels[~is_test][nearest] == labels[is_test]))
    return float(np.mean(accuracies))


def _count_pairs(*labels: Array) -> int:
    """Returns the number of pairs of images that agree in all `labels`."""
    sizes = np.unique(np.stack(labels), axis=1, return_counts=True)[1]
    return int((sizes * (sizes - 1) // 2).sum())


def _compare_with_scenes(thumbnails: Array, scenes: Array) -> list[str]:
    groups = group_near_duplicates(thumbnails, labels=scenes % 2)
    correct_count = _count_pairs(groups, scenes)
    fractions = [
        correct_count / _count_pairs(scenes),
        correct_count / max(1, _count_pairs(groups)),
        _measure_leak(thumbnails, scenes, np.arange(len(scenes))),
        _measure_leak(thumbnails, scenes, groups),
    ]
    return [f"{fraction:.1%}" for fraction in fractions]


def _find_table_directory(directory: Path) -> Path:
    """Returns the directory of labels.csv, which an unpacked archive may nest one level deeper."""
    return next(directory.rglob("labels.csv")).parent


def _read_tracks(directory: Path, part: int) -> tuple[Array, Array]:
    """Returns the frames of every second class and their tracks. Only the training split has tracks."""
    rows = pd.read_csv(directory / "labels.csv").query("split == 'train'")
    rows = rows[rows["label"].factorize()[0] % 2 == part]
    tracks, _ = rows["group"].factorize()
    return _build_thumbnails(_read_image(directory / name) for name in rows["file"]), tracks


def _generate_similar_images(count: int, random: RandomGenerator) -> Iterator[tuple[str, Array]]:
    patterns = np.stack([_generate_field(8, random) for _ in range(4)])
    colors = random.uniform(50, 200, (4, 1, 1, 3))
    y, x = np.mgrid[:64, :64]
    centers = random.uniform(14, 50, (count, 2, 1, 1))
    disks = 60 + 140 * (np.hypot(y - centers[:, 0], x - centers[:, 1]) < 12)[..., None]
    for name, means, sigma in [
        ("4 patterns plus weak noise", patterns, 5),
        ("4 patterns plus strong noise", patterns, 40),
        ("4 colors plus noise", colors, 10),
        ("a disk at random positions plus noise", disks, 10),
        ("a disk at random positions", disks, 0),
    ]:
        images = (means[index % len(means)] + random.normal(0, sigma, (64, 64, 3)) for index in range(count))
        yield name, np.unique(_build_thumbnails(map(_convert_to_image, images)), axis=0)


def _describe_groups(thumbnails: Array) -> Row:
    groups = group_near_duplicates(thumbnails)
    sizes = np.bincount(groups)[groups]
    return [len(groups), f"{np.mean(sizes > 1):.1%}", int(sizes.max())]


def _measure_time(thumbnails: Array, thread_count: int) -> Row:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    groups = group_near_duplicates(thumbnails, thread_count)
    seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    return [len(groups), thread_count, *seconds, int(np.bincount(groups).max())]


def _list_images(directory: Path, pattern: str = "*.jpg") -> list[Path]:
    paths = sorted(directory.rglob(pattern))
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def _read_fashion_mnist(directory: Path) -> list[Image.Image]:
    return list(map(Image.fromarray, load_fashion_mnist(directory).splits["train"].images[..., 0]))


def _prepare_manifest(directory: Path, rows: pd.DataFrame, results_directory: Path) -> pd.DataFrame:
    """Prepares the images of `directory` that `rows` lists, and returns the manifest by file."""
    results_directory.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as source:
        for name in rows["file"]:
            Path(source, name).parent.mkdir(exist_ok=True)
            Path(source, name).symlink_to((directory / name).resolve())
        rows.to_csv(Path(source, "labels.csv"), index=False)
        prepare_dataset(DatasetConfig(name="images", path=source), "unused", results_directory / "images.h5")
    return build_manifest("images", PreparedData(results_directory / "images.h5")).set_index("file")


def _measure_edits(directory: Path, scratch_directory: Path) -> Iterator[Row]:
    """Counts the other images that change their split after one edit, for `EDIT_COUNT` random images."""
    rows = pd.read_csv(directory / "labels.csv")[["file", "label"]]
    original_splits = _prepare_manifest(directory, rows, scratch_directory / "before")["split"]
    counts: dict[tuple[str, str], list[int]] = {}
    for index in np.random.default_rng(0).choice(len(rows), EDIT_COUNT, replace=False):
        relabeled = rows.copy()
        relabeled.loc[index, "label"] = rows["label"][rows["label"] != rows["label"][index]].iloc[0]
        for edit, edited in (("delete one image", rows.drop(index)), ("correct one label", relabeled)):
            for state in ("existing", "new"):
                with tempfile.TemporaryDirectory() as results:
                    if state == "existing":
                        shutil.copy(scratch_directory / "before/images.splits.csv", results)
                    manifest = _prepare_manifest(directory, edited, Path(results))
                edited_splits = manifest["split"].reindex(original_splits.index)
                moved_count = int((edited_splits != original_splits).drop(rows["file"][index]).sum())
                counts.setdefault((edit, state), []).append(moved_count)
    for key, moved_counts in counts.items():
        yield [*key, ", ".join(map(str, sorted(moved_counts)))]


def _measure_track_splits(directory: Path, scratch_directory: Path) -> Iterator[Row]:
    """Splits the frames that have a track, with and without that column."""
    rows = pd.read_csv(directory / "labels.csv").query("split == 'train'")
    tracks = rows.set_index("file")["group"]
    for name, columns in (("with", ["file", "label", "group"]), ("without", ["file", "label"])):
        manifest = _prepare_manifest(directory, rows[columns], scratch_directory / name)
        train, test = (tracks[manifest.index[manifest["split"] == split]] for split in ("train", "test"))
        max_group_size = int(manifest.query("group != ''")["group"].value_counts().max())
        yield [name, len(manifest), len(test), f"{test.isin(train).mean():.1%}", max_group_size]


def _report_recalls(data_directory: Path, fashion_directory: Path, part: int) -> Iterator[str]:
    sources = {
        "flowers": _list_images(data_directory / "flowers-160")[part::2],
        "CIFAR-10": _list_images(data_directory / "cifar10-jpeg")[part::2],
        "solar-cells": _list_images(data_directory / "solar-cells", "*.png"),
    }
    recalls = {
        f"{name} ({len(paths):,})": _measure_recalls(map(_read_image, paths), 250)
        for name, paths in sources.items()
    }
    recalls["Fashion-MNIST (6,000)"] = _measure_recalls(
        _read_fashion_mnist(fashion_directory)[part::2][:6000], 250
    )
    yield from format_table(" | ".join(["copy", *recalls]), zip(EDITS, *recalls.values(), strict=True))


def _report_leaks(data_directory: Path, fashion_directory: Path, part: int) -> Iterator[str]:
    def generate_rows() -> Iterator[Row]:
        flower_paths, cifar_paths = (
            _list_images(data_directory / name)[part::2] for name in ("flowers-160", "cifar10-jpeg")
        )
        for name, frame_count, frames in _generate_bursts(
            flower_paths, cifar_paths, np.random.default_rng(part)
        ):
            scenes = np.arange(len(frames)) // frame_count
            yield [name, f"{scenes[-1] + 1:,} × {frame_count}", *_compare_with_scenes(frames, scenes)]
        frames, tracks = _read_tracks(_find_table_directory(data_directory / "signs"), part)
        shape = f"{tracks.max() + 1:,} × {np.median(np.bincount(tracks)):.0f}"
        yield ["signs, true tracks", shape, *_compare_with_scenes(frames, tracks)]

    header = "scenes | scenes × frames | pair recall | pair precision | 1-NN, ungrouped | 1-NN, grouped"
    yield from format_table(header, generate_rows())


def _report_false_groups(data_directory: Path, fashion_directory: Path, part: int) -> Iterator[str]:
    datasets = [
        (
            "solar-cells",
            _build_thumbnails(map(_read_image, _list_images(data_directory / "solar-cells", "*.png"))),
        ),
        ("signs", _read_tracks(_find_table_directory(data_directory / "signs"), part)[0]),
        ("Fashion-MNIST", _build_thumbnails(_read_fashion_mnist(fashion_directory)[part::2])),
        (
            "flowers",
            _build_thumbnails(map(_read_image, _list_images(data_directory / "flowers-160")[part::2])),
        ),
        *_generate_similar_images(1000, np.random.default_rng(part)),
    ]
    rows = ([name, *_describe_groups(thumbnails)] for name, thumbnails in datasets)
    yield from format_table("dataset | images | in a group | largest group", rows)


def _report_splits(data_directory: Path, fashion_directory: Path, part: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        header = "edit of solar-cells | results directory | other images that change their split, per trial"
        yield from format_table(
            header, _measure_edits(_find_table_directory(data_directory / "solar-cells"), Path(scratch))
        )
        header = "`group` column of signs | images | test images | with their track in train | largest group"
        yield from format_table(
            header, _measure_track_splits(_find_table_directory(data_directory / "signs"), Path(scratch))
        )


def _report_time(data_directory: Path, fashion_directory: Path, part: int) -> Iterator[str]:
    cifar = _build_thumbnails(map(_read_image, _list_images(data_directory / "cifar10-jpeg")))
    fashion = _build_thumbnails(_read_fashion_mnist(fashion_directory)[: 100_000 - len(cifar)])
    mixed = np.concatenate([cifar, fashion.repeat(3, axis=3)])
    rows = (_measure_time(thumbnails, THREAD_COUNT) for thumbnails in (mixed[::10], mixed))
    yield from format_table("images | threads | wall (s) | CPU (s) | largest group", rows)


SECTIONS = {
    "copies": _report_recalls,
    "leaks": _report_leaks,
    "look-alikes": _report_false_groups,
    "splits": _report_splits,
    "time": _report_time,
}


def main() -> None:
    """Prints the tables of the selected sections."""
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("fashion_mnist", type=Path)
    parser.add_argument("--part", choices=PARTS, default="report")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for section in options.sections:
        for line in SECTIONS[section](options.data, options.fashion_mnist, PARTS.index(options.part)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
