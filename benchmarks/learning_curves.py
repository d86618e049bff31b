"""Trains sample policies at quick.yaml's settings, and writes the curves that the training simulator fits.

python -m benchmarks.learning_curves NAME DIRECTORY_OF_TRAINING_IMAGES --policies 200

An interrupted run resumes, and keeps the rows that the table already has.
"""

from pathlib import Path

import pandas as pd

from benchmarks.harness import CPU_COUNT, REPOSITORY_ROOT, create_parser
from benchmarks.quick_study import QUICK_CELL, QUICK_CONFIG, build_sample_policy, prepare_search_dataset
from viewsmith.augment.policy import Policy
from viewsmith.core.storage import read_table, write_table
from viewsmith.experiments.context import open_stage_context
from viewsmith.search.strategy import RUNGS

CURVES_DIRECTORY = REPOSITORY_ROOT / "benchmarks/curves"
BRACKET_SIZE = 8
# The number of a bracket's policies that train to each rung. They are chosen regardless of their scores.
RUNG_SIZES = (BRACKET_SIZE, 4, 2)
# The first bracket holds the starting recipes, which all train to the end.
FIRST_RUNG_SIZES = (BRACKET_SIZE,) * 3
OPERATOR_FIELDS = ("name", "intensity", "probability")


def parse_policy(text: str) -> Policy:
    """Parses a value of the `operators` column.

    Args:
        text: Operators as `name:intensity:probability`, separated by spaces.
    """
    return Policy(
        operators=[dict(zip(OPERATOR_FIELDS, token.split(":"), strict=True)) for token in text.split()]
    )


def _format_policy(policy: Policy) -> str:
    return " ".join(
        f"{operator.name}:{operator.intensity:g}:{operator.probability:g}" for operator in policy.operators
    )


def main() -> None:
    """Trains the missing policies, and rewrites the table after every bracket."""
    parser = create_parser(__doc__)
    parser.add_argument("name")
    parser.add_argument("directory", help="class directories, without the test images")
    parser.add_argument("--policies", type=int, default=200)
    options = parser.parse_args()

    data_path = Path(f"results/curves/data/{options.name}.h5")
    table_path = CURVES_DIRECTORY / f"{options.name}.csv"
    prepare_search_dataset(options.directory, data_path)
    rows = read_table(table_path).to_dict("records") if table_path.exists() else []
    resume_index = max((row["number"] + 1 for row in rows), default=0)
    with open_stage_context(QUICK_CONFIG.dump_search_settings(), data_path, CPU_COUNT) as context:
        factory = context.factory
        default_policy = factory.build_default_policy(QUICK_CELL.method)
        for start in range(resume_index, options.policies, BRACKET_SIZE):
            policies = [build_sample_policy(start + offset, default_policy) for offset in range(BRACKET_SIZE)]
            bracket_trials = []
            for budget, rung_size in zip(RUNGS, RUNG_SIZES if start else FIRST_RUNG_SIZES, strict=True):
                trials = [
                    factory.build_trial(QUICK_CELL, policy, 0, factory.fitness_scoring).stop_at_fraction(
                        budget
                    )
                    for policy in policies[:rung_size]
                ]
                rows += [
                    {
                        "number": start + offset,
                        "budget": round(budget, 3),
                        "fitness": round(outcome.accuracy, 2),
                        "smoothed": round(outcome.smoothed or 0, 2),
                        "status": outcome.status,
                        "operators": _format_policy(policies[offset]),
                    }
                    for offset, outcome in enumerate(context.run_trials(trials))
                ]
                bracket_trials += trials
            context.runner.checkpoints.delete_rung_checkpoints(bracket_trials)
            write_table(pd.DataFrame(rows), table_path)
            print(f"{start + BRACKET_SIZE} policies", flush=True)


if __name__ == "__main__":
    main()
