"""The `evaluate` command."""

import json
import logging
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from viewsmith.cli.arguments import ConfigOption

if TYPE_CHECKING:
    from viewsmith.augment.policy import Policy
    from viewsmith.configuration.config import Config

app = typer.Typer()


@app.command("evaluate", help="Run one trial in the config's first cell, and print its result as JSON.")
def print_evaluation(
    policy: Annotated[str, typer.Argument(help="A policy file, `default`, or `none` for no pretraining.")],
    config_paths: ConfigOption = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Default: the config's first seed.")] = None,
) -> None:
    """Runs one trial, and prints its result as one line of JSON.

    Args:
        policy: Path of a policy file, `default`, or `none` for no pretraining.
        config_paths: The config files.
        seed: The trial's seed, or None for the config's first seed.
    """
    start_time = time.perf_counter()
    from viewsmith.augment.policy import load_policy
    from viewsmith.cli.environment import read_config
    from viewsmith.orchestration.preflight import check_device

    config = read_config(config_paths)
    policy_or_name = policy if policy in ("default", "none") else load_policy(policy)
    check_device(config, logging.getLogger(__name__).info)
    seed = config.seeds[0] if seed is None else seed
    print(json.dumps(evaluate_policy(config, policy_or_name, seed, start_time)))


def evaluate_policy(config: "Config", policy: "Policy | str", seed: int, start_time: float) -> dict[str, Any]:
    """Trains and scores one trial in a temporary directory, so it neither reads nor writes a journal.

    Args:
        config: The config, of which the first cell is used.
        policy: A policy, `default`, or `none` for no pretraining.
        seed: The trial's seed.
        start_time: The `time.perf_counter()` value from which `setup_seconds` is measured.

    Returns:
        The trial's result and settings, under the JSON keys of `viewsmith evaluate`.
    """
    import torch

    from viewsmith.configuration.cells import list_cells
    from viewsmith.data.prepare import get_assignments_path, prepare_dataset
    from viewsmith.data.prepared import PreparedData
    from viewsmith.experiments.context import open_stage_context

    cell = list_cells(config)[0]
    with tempfile.TemporaryDirectory() as results_directory:
        data_path = Path(results_directory, "data", f"{cell.dataset}.h5")
        data_path.parent.mkdir()
        # The study's splits are reused, since other splits could score its test images here.
        with suppress(FileNotFoundError):
            study_data_path = Path("results", config.name, "data", data_path.name)
            shutil.copy(get_assignments_path(study_data_path), data_path.parent)
        prepare_dataset(config.datasets[0], config.download_folder, data_path, torch.get_num_threads())
        settings = config.adapt_to_labels(bool(PreparedData(data_path).classes)).dump_trial_settings()
        if "threads_per_trial" not in config.model_fields_set:
            settings["threads_per_trial"] = torch.get_num_threads()  # no other trial needs the cores
        with open_stage_context(settings, data_path) as context:
            factory, scoring = context.factory, context.factory.fitness_scoring
            named_policies = {"default": factory.build_default_policy(cell.method), "none": None}
            trial_policy = named_policies[policy] if isinstance(policy, str) else policy
            (outcome,) = context.run_trials([factory.build_trial(cell, trial_policy, seed, scoring)])
    return {
        "accuracy": outcome.accuracy,
        "images_seen": outcome.images_seen,
        "seconds": outcome.seconds,
        "setup_seconds": round(time.perf_counter() - start_time - outcome.seconds, 3),
        "status": outcome.status,
        "cell": cell.name,
        "seed": seed,
        "split": scoring.split,
        "balanced": scoring.balanced,
        "metric": scoring.metric,
        **factory.compute.model_dump(),
    }
