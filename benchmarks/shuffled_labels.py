"""Writes a labels file with randomly permuted labels, on which no policy can have a true gain.

python -m benchmarks.shuffled_labels data/flowers-160 data/flowers-shuffled.csv
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import create_parser
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.sources import list_source


def main() -> None:
    """Writes the labels file."""
    parser = create_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("output_path", type=Path)
    options = parser.parse_args()
    entries = list_source(DatasetConfig(name="shuffled", path=options.directory)).entries
    labels = np.random.default_rng(0).permutation([entry.label for entry in entries])
    file_names = [entry.name for entry in entries]
    pd.DataFrame({"file": file_names, "label": labels}).to_csv(options.output_path, index=False)


if __name__ == "__main__":
    main()
