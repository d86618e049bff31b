"""Trains a plain lightly loop with a champion's exported transform, and with lightly's own transform.

python -m benchmarks.exported_gain data/flowers-160 benchmarks/studies/flowers-champion.json
"""

import runpy
from pathlib import Path

import numpy as np

from benchmarks import plain_loop
from benchmarks.harness import create_parser, create_process_pool
from benchmarks.parity import IMAGE_SIZE, OriginalFiles, run_plain_trial
from benchmarks.quick_study import QUICK_CELL, QUICK_CONFIG, open_temporary_dataset
from viewsmith.analysis.gains import estimate_gain
from viewsmith.augment.export import export_source
from viewsmith.augment.policy import load_policy
from viewsmith.core.storage import Array


def _run_trial(files: OriginalFiles, source_path: Path | None, seed: int) -> Array:
    """Trains with the transform that `source_path` defines, or with lightly's if it is None."""
    if source_path:
        transform = runpy.run_path(str(source_path))["transform"]
    else:
        transform = plain_loop.build_view_transform(QUICK_CELL.method, IMAGE_SIZE)
    images_seen = QUICK_CONFIG.pretrain.images
    return run_plain_trial(files, QUICK_CELL.method, seed, images_seen, QUICK_CELL.batch_size, transform)


def main() -> None:
    """Prints both transforms' accuracies by seed, and the gain."""
    parser = create_parser(__doc__)
    parser.add_argument("directory")
    parser.add_argument("champion")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    with (
        open_temporary_dataset(options.directory, name="images") as data_path,
        create_process_pool(options.processes) as pool,
    ):
        source_path = data_path.with_name("exported.py")
        source_path.write_text(export_source(load_policy(options.champion), IMAGE_SIZE), "utf-8")
        files = OriginalFiles(Path(options.directory), data_path)
        arm_futures = [
            [pool.submit(_run_trial, files, path, seed) for seed in range(options.seeds)]
            for path in (source_path, None)
        ]
        exported, lightly = (np.stack([future.result() for future in futures]) for futures in arm_futures)
    print(f"exported {100 * exported.mean(1).round(3)}, lightly's {100 * lightly.mean(1).round(3)}")
    print(estimate_gain(exported, lightly))


if __name__ == "__main__":
    main()
