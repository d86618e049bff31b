"""Runs a trained network over a split in blocks, so that memory use stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from viewsmith.core import interruption
from viewsmith.core.metric import BLOCK_ROW_COUNT, Block, FeatureSource
from viewsmith.core.trial import Trial
from viewsmith.training.device_utils import enable_autocast
from viewsmith.training.protocols import WorkCallback
from viewsmith.training.split_loader import SplitLoader
from viewsmith.training.workload import INFERENCE_WORK


class DivergenceError(Exception):
    """The network's outputs are not finite."""


@dataclass(frozen=True, eq=False)
class FeatureExtractor(FeatureSource):
    """Computes a network's outputs on one split, and raises DivergenceError if they are not finite.

    Attributes:
        model: The network, in evaluation mode.
        loader: The split's images.
        trial: The trial that determines the precision and the input normalization.
        report_work: Receives the work of every forward pass.
    """

    model: nn.Module
    loader: SplitLoader
    trial: Trial
    report_work: WorkCallback

    @property
    def labels(self) -> Tensor:
        return self.loader.labels

    @property
    def groups(self) -> Tensor:
        return self.loader.groups

    def __len__(self) -> int:
        return len(self.loader)

    def iterate_blocks(self) -> Iterator[Block]:
        return map(self.extract_block, torch.arange(len(self)).split(BLOCK_ROW_COUNT))

    def extract_block(self, indices: Tensor, quarter_turns: int = 0) -> Block:
        output_chunks, label_chunks = [], []
        for images, labels in map(self.loader.load_batch, indices.split(self.loader.chunk_size)):
            rotated_images = images.rot90(quarter_turns, (2, 3)) if quarter_turns else images
            with enable_autocast(self.trial.compute):
                inputs = self.loader.prepare_network_input(rotated_images, self.trial)
                output_chunks.append(self.model(inputs).float())
            label_chunks.append(labels)
            interruption.raise_if_interrupted()
            self.report_work(len(images) * INFERENCE_WORK)
        outputs = torch.cat(output_chunks)
        if not outputs.square().sum().isfinite():
            raise DivergenceError
        return outputs, torch.cat(label_chunks)
