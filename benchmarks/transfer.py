"""Compares a champion with the default recipe on a wider backbone that trains four times as long.

python -m benchmarks.transfer data/flowers-160 benchmarks/studies/flowers-champion.json

An interrupted run resumes.
"""

from pathlib import Path

import numpy as np
from torch import nn

from benchmarks.harness import CPU_COUNT, create_parser
from benchmarks.quick_study import QUICK_CELL, QUICK_CONFIG
from viewsmith.analysis.gains import estimate_gain
from viewsmith.augment.policy import load_policy
from viewsmith.configuration.dataset import DatasetConfig
from viewsmith.data.prepare import prepare_dataset
from viewsmith.experiments.context import open_stage_context
from viewsmith.models.layers import QuadrantMeans

FIRST_SEED = 6_000_000


def build_wide_backbone() -> nn.Module:
    """Builds `tiny` at twice the width, and so with four times the weights."""
    layers: list[nn.Module] = []
    for in_channels, out_channels, stride in ((3, 64, 2), (64, 128, 2), (128, 128, 1)):
        convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, QuadrantMeans(), nn.Flatten())


def main() -> None:
    """Prints both accuracies and the cumulative gain after every seed."""
    parser = create_parser(__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("champion")
    parser.add_argument("--backbone", default="benchmarks.transfer:build_wide_backbone")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()

    data_path = Path(f"results/transfer/data/{options.directory.name}.h5")
    prepare_dataset(DatasetConfig(name=data_path.stem, path=str(options.directory)), "unused", data_path)
    settings = QUICK_CONFIG.dump_trial_settings() | {"backbone": options.backbone}
    with open_stage_context(settings, data_path, CPU_COUNT) as context:
        factory, is_correct_by_seed = context.factory, []
        policies = load_policy(options.champion), factory.build_default_policy(QUICK_CELL.method)
        for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
            trials = [
                factory.build_trial(QUICK_CELL, policy, seed, factory.confirmation_scoring, length=4)
                for policy in policies
            ]
            champion, default = outcomes = context.run_trials(trials)
            is_correct_by_seed.append(list(map(context.unpack_sample_scores, trials, outcomes)))
            gain = estimate_gain(*np.swapaxes(is_correct_by_seed, 0, 1))
            print(f"champion {champion.accuracy:.1f}, default {default.accuracy:.1f}; {gain}", flush=True)


if __name__ == "__main__":
    main()
