"""The baseline: training as in lightly's documentation, with PIL transforms, a DataLoader and float32.

It shares no training code with viewsmith, so the tests also use its models as a reference. Each model's
`forward` maps a list of views to the loss.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from lightly import transforms as lightly_transforms
from lightly.loss import NegativeCosineSimilarity, NTXentLoss, SwaVLoss
from lightly.models import modules
from lightly.models.utils import deactivate_requires_grad, update_momentum
from lightly.transforms.utils import IMAGENET_NORMALIZE
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision import models, transforms

from viewsmith.data.images import Split


def _build_thesis_backbone() -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_channels, hidden_channels, out_channels, pool in (
        (3, 32, 64, nn.MaxPool2d(2)),
        (64, 128, 128, nn.MaxPool2d(2)),
        (128, 256, 256, nn.AdaptiveMaxPool2d(4)),
    ):
        layers += [nn.Conv2d(in_channels, hidden_channels, 3, padding=1), nn.ReLU()]
        layers += [
            nn.Conv2d(hidden_channels, out_channels, 3, padding=1),
            nn.ReLU(),
            pool,
            nn.BatchNorm2d(out_channels),
        ]
    return nn.Sequential(*layers, nn.Flatten())


def _build_tiny_backbone() -> nn.Sequential:
    layers: list[nn.Module] = []
    for in_channels, out_channels, stride in ((3, 32, 2), (32, 64, 2), (64, 64, 1)):
        layers += [
            nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten())


def _build_resnet18_backbone() -> nn.Sequential:
    return nn.Sequential(*list(models.resnet18().children())[:-1], nn.Flatten())


BACKBONES = {
    "thesis": _build_thesis_backbone,
    "tiny": _build_tiny_backbone,
    "resnet18": _build_resnet18_backbone,
}
FEATURE_COUNTS = {"thesis": 4096, "tiny": 256, "resnet18": 512}


class BYOL(nn.Module):
    """BYOL as in lightly's example."""

    def __init__(self, backbone: nn.Module, feature_count: int) -> None:
        super().__init__()
        self.online = nn.Sequential(backbone, modules.BYOLProjectionHead(feature_count, 1024, 256))
        self.predictor = modules.BYOLPredictionHead(256, 1024, 256)
        self.target = copy.deepcopy(self.online)
        deactivate_requires_grad(self.target)
        self.criterion = NegativeCosineSimilarity()

    def forward(self, views: list[Tensor]) -> Tensor:
        update_momentum(self.online, self.target, m=0.99)
        p0, p1 = (self.predictor(self.online(view)) for view in views)
        z0, z1 = (self.target(view).detach() for view in views)
        return 0.5 * (self.criterion(p0, z1) + self.criterion(p1, z0))


class SimSiam(nn.Module):
    """SimSiam as in lightly's example."""

    def __init__(self, backbone: nn.Module, feature_count: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(backbone, modules.SimSiamProjectionHead(feature_count, 512, 128))
        self.predictor = modules.SimSiamPredictionHead(128, 64, 128)
        self.criterion = NegativeCosineSimilarity()

    def forward(self, views: list[Tensor]) -> Tensor:
        z0, z1 = map(self.encoder, views)
        p0, p1 = self.predictor(z0), self.predictor(z1)
        return 0.5 * (self.criterion(z0.detach(), p1) + self.criterion(z1.detach(), p0))


class NNCLR(nn.Module):
    """NNCLR as in lightly's example."""

    def __init__(self, backbone: nn.Module, feature_count: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(backbone, modules.NNCLRProjectionHead(feature_count, 512, 128))
        self.predictor = modules.NNCLRPredictionHead(128, 512, 128)
        self.bank = modules.NNMemoryBankModule(size=(4096, 128))
        self.criterion = NTXentLoss(temperature=0.5)

    def forward(self, views: list[Tensor]) -> Tensor:
        z0, z1 = map(self.encoder, views)
        p0, p1 = self.predictor(z0), self.predictor(z1)
        z0, z1 = self.bank(z0.detach(), update=False), self.bank(z1.detach(), update=True)
        return 0.5 * (self.criterion(z0, p1) + self.criterion(z1, p0))


class SwAV(nn.Module):
    """SwAV as in lightly's example."""

    def __init__(self, backbone: nn.Module, feature_count: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(backbone, modules.SwaVProjectionHead(feature_count, 512, 128))
        self.prototypes = modules.SwaVPrototypes(128, n_prototypes=512)
        self.criterion = SwaVLoss()

    def forward(self, views: list[Tensor]) -> Tensor:
        self.prototypes.normalize()
        scores = [self.prototypes(nn.functional.normalize(self.encoder(view), dim=1)) for view in views]
        return self.criterion(scores[:2], scores[2:])


class SimCLR(nn.Module):
    """SimCLR as in lightly's example."""

    def __init__(self, backbone: nn.Module, feature_count: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(backbone, modules.SimCLRProjectionHead(feature_count, 512, 128))
        self.criterion = NTXentLoss(temperature=0.5)

    def forward(self, views: list[Tensor]) -> Tensor:
        return self.criterion(*map(self.encoder, views))


THESIS_MODELS: dict[str, type[nn.Module]] = {"byol": BYOL, "simsiam": SimSiam, "nnclr": NNCLR, "swav": SwAV}
MODELS = THESIS_MODELS | {"simclr": SimCLR}
NORMALIZE = transforms.Compose([transforms.ToTensor(), transforms.Normalize(**IMAGENET_NORMALIZE)])


def build_view_transform(
    method: str, image_size: int, use_thesis_crops: bool = False
) -> Callable[[Image.Image], list[Tensor]]:
    """Builds lightly's transform for a method.

    Args:
        method: A key of `MODELS`.
        image_size: The view size in pixels. It selects the settings of lightly's CIFAR-10 benchmark at 32,
            lightly's defaults at 224, and the settings of its Imagenette benchmark in between.
        use_thesis_crops: Whether SwAV uses the thesis's six crops instead of two full-size views.
    """
    blur_options = {"gaussian_blur": 0} if image_size == 32 else {}
    color_options = blur_options | {"cj_strength": 0.5} if image_size < 224 else {}
    if method == "byol":
        return lightly_transforms.BYOLTransform(
            lightly_transforms.BYOLView1Transform(image_size, **blur_options),
            lightly_transforms.BYOLView2Transform(image_size, **blur_options),
        )
    if method == "swav":
        sizes, counts = ((24, 8), (2, 4)) if use_thesis_crops else ((image_size, 8), (2, 0))
        return lightly_transforms.SwaVTransform(crop_sizes=sizes, crop_counts=counts, **color_options)
    if method == "simsiam":
        return lightly_transforms.SimSiamTransform(image_size, **blur_options)
    return lightly_transforms.SimCLRTransform(image_size, **color_options)


def build_classifier(backbone_name: str, class_count: int) -> nn.Sequential:
    """Builds a backbone with the thesis's classifier head.

    Args:
        backbone_name: A key of `BACKBONES`.
        class_count: The number of output logits.
    """
    return nn.Sequential(
        BACKBONES[backbone_name](),
        *(nn.Linear(FEATURE_COUNTS[backbone_name], 1024), nn.ReLU()),
        *(nn.Linear(1024, 512), nn.ReLU()),
        nn.Linear(512, class_count),
    )


def build_model(method: str, backbone_name: str) -> nn.Module:
    """Builds a backbone with a method's heads and loss.

    Args:
        method: A key of `MODELS`.
        backbone_name: A key of `BACKBONES`.
    """
    return MODELS[method](BACKBONES[backbone_name](), FEATURE_COUNTS[backbone_name])


class InMemoryDataset(Dataset[tuple[Any, int]]):
    """Decoded images in memory, as in torchvision's CIFAR10, so that timings exclude file decoding."""

    def __init__(self, split: Split, transform: Callable[[Image.Image], Any]) -> None:
        self.images, self.labels, self.transform = split.images, split.labels, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


@dataclass(frozen=True)
class PlainLoop:
    """The training loops and their settings.

    Attributes:
        device: `cpu` or `cuda`.
        worker_count: The number of DataLoader workers.
        channels_last: Whether models and images use the channels-last layout.
        bfloat16: Whether forward passes run under bfloat16 autocast.
    """

    device: str = "cpu"
    worker_count: int = 0
    channels_last: bool = False
    bfloat16: bool = False

    def pretrain(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        dataset: InMemoryDataset,
        batch_size: int,
        step_count: int,
    ) -> Iterator[None]:
        """Pretrains a model, and yields after every step.

        Args:
            model: An instance of one of `MODELS`.
            optimizer: The optimizer of the model's parameters.
            dataset: Images with a transform that returns a list of views.
            batch_size: The number of images per step.
            step_count: The number of steps.
        """
        self._move_to_device(model.train())
        for views, _ in self._sample_batches(dataset, batch_size, step_count):
            with self._enable_autocast():
                loss = model([self._move_to_device(view) for view in views])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield

    def finetune(self, classifier: nn.Module, train: Split, step_count: int) -> Iterator[None]:
        """Trains a classifier at batch size 32, and yields after every step.

        Args:
            classifier: The network to train.
            train: The labeled images.
            step_count: The number of steps.
        """
        image_size = train.source.shape[1]
        transform = transforms.Compose(
            [transforms.RandomCrop(image_size, image_size // 8), transforms.RandomHorizontalFlip(), NORMALIZE]
        )
        optimizer = torch.optim.Adam(
            self._move_to_device(classifier.train()).parameters(), 1e-3, weight_decay=5e-4
        )
        for images, labels in self._sample_batches(InMemoryDataset(train, transform), 32, step_count):
            with self._enable_autocast():
                loss = nn.functional.cross_entropy(
                    classifier(self._move_to_device(images)), labels.to(self.device)
                )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield

    @torch.no_grad()
    def extract_features(self, backbone: nn.Module, split: Split) -> Tensor:
        """Computes the float32 features of all images, in eval mode.

        Args:
            backbone: The feature extractor.
            split: The images.
        """
        self._move_to_device(backbone.eval())
        with self._enable_autocast():
            batches = self._create_loader(InMemoryDataset(split, NORMALIZE), 128)
            return torch.cat([backbone(self._move_to_device(images)).float() for images, _ in batches])

    def _sample_batches(self, dataset: InMemoryDataset, batch_size: int, step_count: int) -> DataLoader[Any]:
        return self._create_loader(
            dataset, batch_size, RandomSampler(dataset, num_samples=step_count * batch_size)
        )

    def _create_loader(
        self, dataset: InMemoryDataset, batch_size: int, sampler: Any = None
    ) -> DataLoader[Any]:
        return DataLoader(
            dataset,
            batch_size,
            sampler=sampler,
            num_workers=self.worker_count,
            pin_memory=self.device == "cuda",
            # Other start methods would import torch again in every worker.
            multiprocessing_context="fork" if self.worker_count else None,
        )

    def _move_to_device(self, module_or_tensor: Any) -> Any:
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        return module_or_tensor.to(self.device, memory_format=layout, non_blocking=True)

    def _enable_autocast(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16)
