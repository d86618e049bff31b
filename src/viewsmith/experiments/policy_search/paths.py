"""The patterns of the files that several stages or outputs of the policy search read."""

from viewsmith.configuration.cells import Cell, list_search_runs
from viewsmith.configuration.config import Config

EVALUATIONS = "parts/evaluations/{search}.csv"
CHAMPION = "policies/{cell}.champion.json"
BEST_START = "parts/best_start/{cell}.json"
CONFIRMATION = "parts/confirmation/{cell}.csv"
CONFIRMATION_HITS = "hits/{cell}.h5"
CHAMPION_TEST = "parts/champion_tests/{cell}.json"
PRETRAINING_LOSSES = "parts/pretraining_losses/{cell}.csv"
RETRAINING = "parts/retraining/{cell}/{seed}.csv"
RETRAINING_HITS = "parts/retraining/{cell}/{seed}.h5"
DOWNSTREAM_WEIGHTS = "parts/downstream/{cell}.h5"
DOWNSTREAM_LOSSES = "parts/downstream/{cell}.csv"
LANDSCAPE = "landscapes/{cell}.h5"
RECOMMENDED_POLICY = "policies/{cell}.json"
VERDICTS = "tables/verdicts.csv"
EXAMPLES = "parts/examples.h5"


def list_evaluation_paths(config: Config, cell: Cell) -> list[str]:
    """Lists the evaluations of all searches that include a cell.

    Args:
        config: The study's config.
        cell: The cell.
    """
    runs = (run for run in list_search_runs(config) if run.includes_cell(cell))
    return [EVALUATIONS.format_map(run.wildcards) for run in runs]
