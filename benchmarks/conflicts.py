"""Runs the conflict check on prepared training images, both unchanged and randomly rotated.

python -m benchmarks.conflicts results/*/data/*.h5
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, print_table
from viewsmith.data.conflicts import check_conflicts
from viewsmith.data.images import Split
from viewsmith.data.prepared import PreparedData


def _generate_rows(paths: list[str]) -> Iterator[Row]:
    for path in paths:
        train, random = PreparedData(path).read_split("train"), np.random.default_rng(0)
        rotated_images = np.stack([np.rot90(image, random.integers(4)) for image in train.images])
        rotated_split = Split(rotated_images, train.labels, None, train.groups)
        for suffix, split in (("", train), (", randomly rotated", rotated_split)):
            results = (
                f"{conflict.accuracy:.0f} ({conflict.chance:.0f}): {conflict.verdict}"
                for conflict in check_conflicts(split).values()
            )
            yield [Path(path).stem + suffix, *results]


if __name__ == "__main__":
    print_table("images | rotation | translation | scale", _generate_rows(sys.argv[1:]))
