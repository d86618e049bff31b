"""A custom backbone with dropout, for tests that interrupt a training."""

import os
import time
from pathlib import Path

from torch import nn

DELAY_SECONDS = 0.5


class ForwardPassCounter(nn.Module):
    """Appends one byte to `passes-<pid>` per training pass, and sleeps if the file `slow` exists."""

    def forward(self, images):
        if self.training:
            with Path(f"passes-{os.getpid()}").open("a") as file:
                file.write(".")
            if Path("slow").exists():
                time.sleep(DELAY_SECONDS)
        return images


def build():
    layers = nn.Conv2d(3, 16, 4, stride=4), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(ForwardPassCounter(), *layers, nn.Flatten())
