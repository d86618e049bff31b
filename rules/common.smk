# Reads the study, and defines the constants and input functions of the rules.
import re
from contextlib import contextmanager
from pathlib import Path

from viewsmith.configuration.loading import load_config, parse_overrides
from viewsmith.core.errors import UserError
from viewsmith.core.registry import compute_code_fingerprint
from viewsmith.core.trial import TRAINING_VERSION
from viewsmith.data.sources import inspect_sources
from viewsmith.experiments.outputs import get_import_path
from viewsmith.experiments.stage import DATA_PATTERN
from viewsmith.experiments.study import Study
from viewsmith.orchestration import slurm
from viewsmith.orchestration.output_registry import OutputRegistry, get_table_path
from viewsmith.orchestration.run_record import RunRecord

# The `configfile:` directive would merge config.yaml under every other config.
CONFIG_FILES = workflow.overwrite_configfiles or [Path(workflow.basedir, "config/config.yaml")]


@contextmanager
def exit_on_user_error():
    """Turns a UserError into an exit with its message and no traceback."""
    try:
        yield
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None


def read_study():
    """Returns the config and the listing of its data sources."""
    config = load_config(CONFIG_FILES, parse_overrides(workflow.config_settings.config_args))
    sources = inspect_sources(config)
    return config.adapt_to_labels(sources.has_labels), sources


with exit_on_user_error():
    CONFIG, SOURCES = (workflow.remote_exec and slurm.read_exported_study()) or read_study()
    STUDY = Study(CONFIG, SOURCES.sizes)
    STUDY.validate_experiments()
    TRIAL_SETTINGS, SEARCH_SETTINGS = CONFIG.dump_trial_settings(), CONFIG.dump_search_settings()
    # Snakemake does not detect a change in a custom backbone's module, so its fingerprint is a param.
    CODE_VERSION = {
        "training": TRAINING_VERSION,
        "backbone": compute_code_fingerprint(TRIAL_SETTINGS["backbone"]),
        "search_backbone": compute_code_fingerprint(SEARCH_SETTINGS["backbone"]),
    }

RESULTS = Path("results", CONFIG.name)
RUN = RunRecord(RESULTS)
OUTPUTS = OutputRegistry(STUDY)
REDUCED_DATA_SETTINGS = CONFIG.dump_reduced_data_settings()
# These outputs are stale regardless of their digests.
INVALIDATED_OUTPUTS = [
    RESULTS / path
    for stage in STUDY.declared_stages
    for path in OUTPUTS.list_paths(*stage.list_invalid_files(RESULTS))
    if (RESULTS / path).exists()
]


def resolve_paths(paths):
    """Prefixes relative paths with the results directory."""
    return [RESULTS / path for path in paths]


def build_choice_pattern(values):
    """Returns a wildcard constraint that matches exactly these values."""
    return "|".join(map(re.escape, dict.fromkeys(values)))


def mark_for_report(path, category):
    """Returns an output that `snakemake --report` gathers, unless `category` is None."""
    if not category:
        return RESULTS / path
    return report(RESULTS / path, category=category, labels={"name": Path(path).stem})


def list_call_inputs(calls):
    """Lists the files that the calls of one table or figure job read."""
    return resolve_paths(dict.fromkeys(path for call in calls for _, paths in call.inputs for path in paths))


def resolve_pattern(pattern):
    """Returns the path of a local stage's file, or a list of paths if the pattern has wildcards."""
    return resolve_paths(OUTPUTS.list_paths(pattern)) if "{" in pattern else RESULTS / pattern


class StageRule:
    """Provides the directives of the jobs of one training stage."""

    def __init__(self, stage):
        self.stage, units = stage, stage.list_units()
        self.allocation = allocate_job_resources(len(units), stage.count_parallel_trials())
        self.constraints = {
            name: build_choice_pattern(unit.wildcards[name] for unit in units) for name in units[0].wildcards
        }
        self.log = Path("logs", stage.name, *("{%s}" % name for name in self.constraints)).with_suffix(".log")
        self._units = {tuple(unit.wildcards.values()): unit for unit in units}

    def get_unit(self, wildcards):
        """Returns the cell, search or run that a job works on."""
        return self._units[tuple(wildcards[name] for name in self.constraints)]

    def get_params(self, wildcards):
        """Returns the stage's own params for a job."""
        return self.stage.get_params(self.get_unit(wildcards))

    def get_inputs(self, wildcards):
        """Returns a job's input paths by name, with its prepared data under `data`."""
        unit = self.get_unit(wildcards)
        data_directory = "reduced" if self.stage.is_reduced and REDUCED_DATA_SETTINGS else "data"
        inputs = {"data": RESULTS / data_directory / f"{unit.dataset}.h5"}
        for name, files in self.stage.get_input_files(unit).items():
            is_pattern = isinstance(files, str)
            inputs[name] = RESULTS / files.format_map(unit.wildcards) if is_pattern else resolve_paths(files)
        return inputs
