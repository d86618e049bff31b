"""Times probes and loss landscapes against their standard implementations, on all cores."""

from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from lightly.utils.benchmarking.knn import knn_predict
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import plain_loop
from benchmarks.context import BenchmarkContext
from benchmarks.harness import Row, format_table, measure_best_seconds
from viewsmith.core.backbone_spec import BackboneSpec
from viewsmith.core.metric import BLOCK_ROW_COUNT
from viewsmith.core.trial import Compute
from viewsmith.execution.devices import configure_process
from viewsmith.experiments.policy_search.loss_landscape import build_loss_function, draw_random_direction
from viewsmith.metrics import probes
from viewsmith.models.backbones import build_backbone
from viewsmith.models.classifier import build_classifier


def compare_probes(bench: BenchmarkContext) -> Iterable[str]:
    """Compares the linear probe with scikit-learn's, and the kNN probe with lightly's.

    Args:
        bench: The images and the hardware.
    """
    configure_process(Compute(device="cpu", precision="float32", threads=bench.core_count))
    return format_table(
        "probe | images | features | alternative | its time (s) | viewsmith (s) | speed-up",
        (row for case in ((2_000, 256), (45_000, 512)) for row in _time_probes(bench, *case)),
    )


def _time_probes(bench: BenchmarkContext, train_count: int, feature_count: int) -> Iterator[Row]:
    split = bench.sample_images(train_count + train_count // 9)
    pixels = torch.from_numpy(split.images).flatten(1) / 255 - 0.5
    projection = torch.randn(pixels.shape[1], feature_count, generator=torch.Generator().manual_seed(0))
    train, queries = (pixels @ projection).relu().tensor_split([train_count])
    labels = torch.from_numpy(split.labels[:train_count])
    class_count = int(labels.max()) + 1
    blocks = list(zip(train.split(BLOCK_ROW_COUNT), labels.split(BLOCK_ROW_COUNT), strict=True))
    ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(feature_count * probes.RIDGE_PENALTIES.numpy()))

    def predict_with_lightly() -> object:
        bank, query_blocks = F.normalize(train).T, F.normalize(queries).split(512)
        return [knn_predict(block, bank, labels, class_count, 20, 0.1) for block in query_blocks]

    comparisons = {
        ("linear", "scikit-learn's RidgeClassifierCV"): (
            lambda: ridge.fit(train.numpy(), labels.numpy()).predict(queries.numpy()),
            lambda: probes.RidgeProbe(blocks, class_count).predict_scores(queries).argmax(dim=1),
        ),
        ("knn", "lightly's knn_predict"): (
            predict_with_lightly,
            lambda: list(probes.compute_knn_votes(blocks, class_count, queries.split(BLOCK_ROW_COUNT))),
        ),
    }
    for (probe_name, baseline_name), implementations in comparisons.items():
        seconds = measure_best_seconds(implementations, 2)
        yield [probe_name, train_count, feature_count, baseline_name, *seconds, seconds[0] / seconds[1]]


def compare_landscapes(bench: BenchmarkContext) -> Iterable[str]:
    """Compares the time for one point of a loss landscape with a plain implementation's.

    Args:
        bench: The images and the hardware.
    """
    configure_process(Compute(device="cpu", precision="float32", threads=bench.core_count))
    return format_table(
        "backbone | images | plain (s per point) | viewsmith | speed-up | 50 × 50 points, extrapolated (min)",
        (_time_landscape_point(bench, *case) for case in (("tiny", 256), ("thesis", 1000))),
    )


@torch.no_grad()
def _time_landscape_point(bench: BenchmarkContext, backbone_name: str, image_count: int) -> Row:
    split, generator = bench.sample_images(image_count), torch.Generator().manual_seed(0)
    images, labels = torch.from_numpy(split.images).permute(0, 3, 1, 2) / 255, torch.from_numpy(split.labels)
    class_count = int(labels.max()) + 1
    model = build_classifier(build_backbone(BackboneSpec(name=backbone_name)), class_count)
    model.to(memory_format=torch.channels_last)
    batches = list(zip(images.split(256), labels.split(256), strict=True))
    directions = (draw_random_direction(model, generator) for _ in range(2))
    compute_loss = build_loss_function(model, batches, *directions)
    plain_model = plain_loop.build_classifier(backbone_name, class_count).eval()
    plain_batches = [(batch.contiguous(), targets) for batch, targets in batches]
    perturbations = [
        (weight, weight.clone(), *torch.randn(2, *weight.shape) / 100) for weight in plain_model.parameters()
    ]

    def compute_plain_loss() -> float:
        for weight, center, first_direction, second_direction in perturbations:
            weight.copy_(center + 0.1 * first_direction + 0.1 * second_direction)
        return sum(F.cross_entropy(plain_model(batch), targets).item() for batch, targets in plain_batches)

    plain_seconds, seconds = measure_best_seconds([compute_plain_loss, lambda: compute_loss(0.1, 0.1)], 2)
    return [backbone_name, image_count, plain_seconds, seconds, plain_seconds / seconds, seconds * 50**2 / 60]
