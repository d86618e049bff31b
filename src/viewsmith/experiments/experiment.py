"""The declaration of an experiment, and access to those in `registry.EXPERIMENTS`."""

import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from viewsmith.configuration.config import Config
from viewsmith.core.registry import EXPERIMENTS
from viewsmith.experiments.outputs import FunctionReference, Output
from viewsmith.experiments.stage import BaseStage, Stage


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Declares an entry of the config's `studies`.

    If a module `settings.py` lies beside the declaration, its class `SETTINGS` becomes the config section
    that has the experiment's name.

    Attributes:
        stages: The stages, in the order in which they run.
        outputs: The tables and figures that no single stage declares.
        format_verdict: Returns the experiment's sentences in the verdict. It receives the config and a dict
            of all tables by name.
        template: The Jinja template of the report's section. Outputs with a caption that it does not show
            follow it. With None, the section has only a heading and those outputs.
        build_template_variables: Returns further variables for `template`. It receives the config, the
            tables and the results directory.
        report_inputs: The patterns of the files that `build_template_variables` reads.
        requires_labels: Whether datasets without labels are refused.
        validate_config: Raises a UserError for a config that would fail only after a job has started.
    """

    stages: tuple[type[BaseStage], ...]
    outputs: tuple[Output, ...] = ()
    format_verdict: FunctionReference
    template: Path | None = None
    build_template_variables: FunctionReference | None = None
    report_inputs: tuple[str, ...] = ()
    requires_labels: bool = False
    validate_config: Callable[[Config], None] = lambda config: None

    def list_outputs(self) -> list[Output]:
        """Lists the tables and figures of the stages, and then those in `outputs`."""
        return [*(output for stage in self.stages for output in stage.outputs), *self.outputs]


def load_experiments(names: Collection[str] = EXPERIMENTS) -> dict[str, Experiment]:
    """Imports the declarations of experiments.

    Args:
        names: Keys of `registry.EXPERIMENTS`. The default is all of them.

    Returns:
        The declarations by name, in the registry's order.
    """
    return {name: pkgutil.resolve_name(path) for name, path in EXPERIMENTS.items() if name in names}


def load_stage_classes() -> dict[str, type[BaseStage]]:
    """Returns the stages of all experiments, by the names of their rules."""
    return {stage.name: stage for experiment in load_experiments().values() for stage in experiment.stages}


def list_progress_labels() -> dict[str, str]:
    """Returns what `status` and `estimate` call each rule that takes time, in the order of a run."""
    stage_labels = {
        name: stage.label
        for name, stage in load_stage_classes().items()
        if issubclass(stage, Stage) and stage.label
    }
    return {
        "prepare_data": "preparing the images",
        **stage_labels,
        "build_report": "tables, figures and the report",
    }
