"""Converts the budget of a search to a number of full trials."""

from __future__ import annotations

import json
import logging
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from viewsmith.configuration.cells import Cell, SearchRun
from viewsmith.configuration.search import SearchConfig
from viewsmith.core.files import write_text
from viewsmith.core.trial import Trial
from viewsmith.experiments.job_cost import MAX_COUNTED_WORKERS
from viewsmith.search.strategy import RUNGS

if TYPE_CHECKING:
    from viewsmith.experiments.context import StageContext

logger = logging.getLogger(__name__)

BUDGET_FORMAT = 1
TIMED_TRIALS_PER_WORKER = 2


def compute_trial_budget(context: StageContext, run: SearchRun, search: SearchConfig) -> float:
    """Computes how many full trials a search may train.

    Args:
        context: The context with the search's settings. A budget in hours times a few trials in it.
        run: The search.
        search: The config's `search` section.

    Returns:
        The number of trials, at least 1.
    """
    factory, budget, cell = context.factory, search.budget, run.get_cell(run.methods[0])
    trial = factory.build_trial(cell, factory.build_default_policy(cell.method), 0, factory.fitness_scoring)
    image_count = (
        _convert_hours_to_images(budget.hours, context, cell, trial) if budget.hours else budget.images
    )
    if image_count:
        return max(1, image_count / trial.pretrained_image_count)
    return budget.trials or search.population * search.generations


def _convert_hours_to_images(hours: float, context: StageContext, cell: Cell, trial: Trial) -> int:
    """Stores the result, so that all searches of a cell get one budget and a resumed search keeps it."""
    path = Path(
        context.runner.results_directory, "journal", f"budget-{cell.name}-{hours:g}h-{trial.key[:8]}.json"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not (image_count := _read_image_count(path)):
            image_count = max(1, round(3600 * hours * _measure_images_per_second(context, trial)))
            content = {"format": BUDGET_FORMAT, "hours": hours, "images": image_count}
            write_text(json.dumps(content) + "\n", path)
    logger.info("%g hours are %s images, as stored in %s", hours, f"{image_count:,}", path)
    return image_count


def _read_image_count(path: Path) -> int | None:
    """Returns None if the file is missing or damaged."""
    try:
        return int(json.loads(path.read_bytes())["images"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


def _measure_images_per_second(context: StageContext, trial: Trial) -> float:
    """Times trials at the first rung, where scoring costs most. The fastest one excludes the warm-up."""
    worker_count = min(context.runner.worker_count, MAX_COUNTED_WORKERS)
    # With random seeds, the journal cannot return the timings of another machine.
    seeds = [secrets.randbits(48) for _ in range(TIMED_TRIALS_PER_WORKER * worker_count)]
    trials = [trial.model_copy(update={"seed": seed}).stop_at_fraction(RUNGS[0]) for seed in seeds]
    images_per_second = max(outcome.images_seen / outcome.seconds for outcome in context.run_trials(trials))
    context.runner.checkpoints.delete_rung_checkpoints(trials)
    return images_per_second * worker_count
