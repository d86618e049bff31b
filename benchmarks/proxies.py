"""Measures how well the label-free metrics rank policies, compared with the accuracy on labels.

python -m benchmarks.proxies flowers=data/flowers/train cifar10=data/cifar10-jpeg/train

Each directory holds class directories, without the test images. An interrupted run resumes.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import CPU_COUNT, Row, create_parser, print_table
from benchmarks.quick_study import QUICK_CELL, QUICK_CONFIG, build_sample_policy, prepare_search_dataset
from viewsmith.core.metric import get_metric
from viewsmith.core.registry import METRICS
from viewsmith.core.trial import Scoring
from viewsmith.experiments.context import open_stage_context


def _compare_metrics(name: str, image_directory: str, policy_count: int, length: float) -> Iterator[Row]:
    data_path = Path(f"results/curves/data/{name}.h5")
    prepare_search_dataset(image_directory, data_path)
    metrics = [metric for metric in METRICS if not get_metric(metric).requires_labels]
    with open_stage_context(QUICK_CONFIG.dump_search_settings(), data_path, CPU_COUNT) as context:
        factory = context.factory
        default_policy = factory.build_default_policy(QUICK_CELL.method)
        scorings = [
            factory.fitness_scoring,
            *(Scoring(metric=metric, split="validation") for metric in metrics),
        ]
        trials = [
            factory.build_trial(
                QUICK_CELL, build_sample_policy(index, default_policy), 0, scoring, length=length
            )
            for index in range(policy_count)
            for scoring in scorings
        ]
        outcomes = context.run_trials(trials)
    accuracies = np.array([outcome.accuracy for outcome in outcomes[:: len(scorings)]])
    gains = accuracies - accuracies[0]
    for offset, metric in enumerate(metrics, 1):
        scores = np.array([outcome.smoothed or 0 for outcome in outcomes[offset :: len(scorings)]])
        ranked_gains, correlation = gains[np.argsort(-scores)], stats.spearmanr(scores, gains).statistic
        summary = ranked_gains[0], ranked_gains[:3].mean(), gains.mean(), gains.max()
        yield [name, metric, f"{correlation:+.2f}", *(f"{gain:+.1f}" for gain in summary)]


def main() -> None:
    """Prints a row for each dataset and label-free metric."""
    parser = create_parser(__doc__)
    parser.add_argument("datasets", nargs="+", metavar="NAME=DIRECTORY")
    parser.add_argument("--policies", type=int, default=24)
    parser.add_argument("--length", type=float, default=0.2, help="as a fraction of quick.yaml's training")
    options = parser.parse_args()
    rows = (
        row
        for name, directory in (argument.split("=", 1) for argument in options.datasets)
        for row in _compare_metrics(name, directory, options.policies, options.length)
    )
    print_table(
        "data | metric | rank correlation | the metric's best policy | the metric's best three"
        " | the mean of all policies | the best policy by labels",
        rows,
    )


if __name__ == "__main__":
    main()
