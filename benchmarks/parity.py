"""Compares each method's accuracy in viewsmith with a plain lightly loop on the original files, by seed.

python -m benchmarks.parity DIRECTORY_OF_IMAGES
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy import ndimage, stats
from torchvision import transforms

from benchmarks import plain_loop
from benchmarks.harness import Row, create_parser, create_process_pool, print_table
from benchmarks.methods_learn import measure_accuracy
from benchmarks.quick_study import open_temporary_dataset
from viewsmith.augment.recipes import build_default_policy
from viewsmith.augment.views import ViewGenerator
from viewsmith.core.seeds import derive_seed
from viewsmith.core.storage import Array
from viewsmith.data.images import Split
from viewsmith.data.prepared import PreparedData
from viewsmith.methods.base import get_method_class
from viewsmith.metrics.probes import RidgeProbe
from viewsmith.training.split_loader import SplitLoader

IMAGE_SIZE = 32


class OriginalFiles(NamedTuple):
    """The image files of a prepared dataset, for the plain loop.

    Attributes:
        image_directory: The source images.
        prepared_path: The prepared file, which supplies only each split's file names, labels and groups.
    """

    image_directory: Path
    prepared_path: Path

    def decode_split(self, split: str, image_size: int | None = None) -> Split:
        """Decodes the files of one split.

        Args:
            split: The split's name.
            image_size: The edge length to resize to in pixels, or None to keep the original size.
        """
        data = PreparedData(self.prepared_path)
        resize = transforms.Resize((image_size, image_size)) if image_size else lambda image: image
        images = [
            np.asarray(resize(Image.open(self.image_directory / name).convert("RGB")))
            for name in data.read_names(split)
        ]
        return Split(images, data.read_labels(split), None, data.read_groups(split))


def run_plain_trial(
    files: OriginalFiles,
    method: str,
    seed: int,
    images_seen: int,
    batch_size: int,
    transform: Callable[..., Any],
    cross_validate: bool = False,
) -> Array:
    """Pretrains in the plain loop, with viewsmith's initial weights and learning rate, and fits a probe.

    Args:
        files: The dataset.
        method: The pretraining method.
        seed: The trial's seed.
        images_seen: The length of the pretraining in images.
        batch_size: The number of images per step.
        transform: Maps a PIL image to a list of views.
        cross_validate: Whether to cross-validate instead of scoring the test split.

    Returns:
        Whether the prediction for each scored image is correct.
    """
    torch.set_num_threads(1)
    loop, step_count = plain_loop.PlainLoop(), math.ceil(images_seen / batch_size)
    train = files.decode_split("train", IMAGE_SIZE)
    held_out = files.decode_split("validation" if cross_validate else "test", IMAGE_SIZE)
    torch.manual_seed(derive_seed(seed, "backbone"))
    backbone = plain_loop.BACKBONES["tiny"]()
    torch.manual_seed(derive_seed(seed, "heads"))
    model = plain_loop.MODELS[method](backbone, plain_loop.FEATURE_COUNTS["tiny"])
    learning_rate = get_method_class(method).learning_rate * (batch_size / 128) ** 0.5
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.ChainedScheduler(
        [
            torch.optim.lr_scheduler.LinearLR(optimizer, 20 / step_count, total_iters=step_count // 20),
            torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count),
        ]
    )
    dataset = plain_loop.InMemoryDataset(files.decode_split("train"), transform)
    for _ in loop.pretrain(model, optimizer, dataset, batch_size, step_count):
        scheduler.step()

    splits, class_count = (train, held_out), len(PreparedData(files.prepared_path).classes)
    blocks = [(loop.extract_features(backbone, split), torch.from_numpy(split.labels)) for split in splits]
    probe = RidgeProbe(blocks if cross_validate else blocks[:1], class_count)
    if not cross_validate:
        return probe.predict_scores(blocks[1][0]).argmax(dim=1).numpy() == held_out.labels
    scores = [
        probe.predict_left_out_scores(
            *block, None if split.groups is None else torch.from_numpy(split.groups)
        )
        for block, split in zip(blocks, splits, strict=True)
    ]
    return torch.cat(scores).argmax(dim=1).numpy() == np.concatenate([train.labels, held_out.labels])


def _measure_plain_accuracy(
    files: OriginalFiles, method: str, seed: int, images_seen: int, batch_size: int, cross_validate: bool
) -> float:
    transform = plain_loop.build_view_transform(method, IMAGE_SIZE)
    return (
        100 * run_plain_trial(files, method, seed, images_seen, batch_size, transform, cross_validate).mean()
    )


def _measure_detail(files: OriginalFiles, method: str) -> list[float]:
    """Returns the mean absolute Laplacian of one normalized view per image, in lightly and in viewsmith."""
    torch.manual_seed(0)
    transform, device = plain_loop.build_view_transform(method, IMAGE_SIZE), torch.device("cpu")
    dataset = plain_loop.InMemoryDataset(files.decode_split("train"), transform)
    lightly_views = torch.stack([dataset[index][0][0] for index in range(len(dataset))])
    loader = SplitLoader(PreparedData(files.prepared_path), "train", device)
    view_generator = ViewGenerator(build_default_policy(method, IMAGE_SIZE), 0, device, IMAGE_SIZE)
    viewsmith_views = view_generator.generate_network_inputs(loader.load_frames(torch.arange(len(loader))))[0]
    kernel = np.array([[[[0, 1, 0], [1, -4, 1], [0, 1, 0]]]])
    return [
        float(np.abs(ndimage.convolve(views.numpy(), kernel)[..., 1:-1, 1:-1]).mean())
        for views in (lightly_views, viewsmith_views)
    ]


def _format_accuracies(accuracies: list[float]) -> str:
    return ", ".join(f"{accuracy:.1f}" for accuracy in accuracies)


def main() -> None:
    """Prints both implementations' accuracies and their paired difference."""
    parser = create_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("--train-images", type=int, default=5_000)
    parser.add_argument("--images-seen", type=int, default=16_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--methods", nargs="+", default=list(plain_loop.MODELS))
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--left-out", action="store_true", help="cross-validate, without the test split")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()

    with (
        open_temporary_dataset(options.directory, options.train_images) as data_path,
        create_process_pool(options.processes) as pool,
    ):
        files = OriginalFiles(Path(options.directory), data_path)
        settings = options.images_seen, options.batch_size, options.left_out
        details = {method: pool.submit(_measure_detail, files, method) for method in options.methods}

        def compare_method(method: str) -> Row:
            all_futures = (
                [
                    pool.submit(_measure_plain_accuracy, files, method, seed, *settings)
                    for seed in options.seeds
                ],
                [pool.submit(measure_accuracy, data_path, method, seed, *settings) for seed in options.seeds],
            )
            expected, actual = ([future.result() for future in futures] for futures in all_futures)
            low, high = stats.ttest_rel(actual, expected).confidence_interval()
            return [
                method,
                *map(_format_accuracies, (expected, actual)),
                f"{np.subtract(actual, expected).mean():+.1f} ({low:+.1f} to {high:+.1f})",
                *(f"{detail:.3f}" for detail in details[method].result()),
            ]

        header = "method | plain loop | viewsmith | difference (95% interval) | detail: lightly | viewsmith"
        print_table(header, map(compare_method, options.methods))
        futures = [pool.submit(measure_accuracy, data_path, None, seed, *settings) for seed in options.seeds]
        print("No pretraining:", _format_accuracies([future.result() for future in futures]))


if __name__ == "__main__":
    main()
