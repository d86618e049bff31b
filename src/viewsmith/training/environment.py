"""The resources that all trials of one worker share."""

from dataclasses import dataclass, field

import torch

from viewsmith.core.trial import Compute
from viewsmith.data.prepared import PreparedData
from viewsmith.training.protocols import TrialStorage, WorkCallback
from viewsmith.training.split_loader import SplitLoader


@dataclass(frozen=True)
class TrainingEnvironment:
    """The dataset, the device and the storage that trials run with.

    Attributes:
        data: The prepared dataset.
        compute: The device and the precision.
        storage: The study's checkpoints and artifacts.
        report_work: Receives the work of every step, for progress reports.
    """

    data: PreparedData
    compute: Compute
    storage: TrialStorage
    report_work: WorkCallback
    _loaders: dict[str, SplitLoader] = field(default_factory=dict, init=False)

    def get_loader(self, split: str) -> SplitLoader:
        """Returns a split's loader. A split is opened on first use, so a search never reads the test split.

        Args:
            split: The name of the split.
        """
        if split not in self._loaders:
            self._loaders[split] = SplitLoader(self.data, split, torch.device(self.compute.device))
        return self._loaders[split]
