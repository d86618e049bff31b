"""Declarations of tables and figures, from which the rules and the report are derived."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from viewsmith.experiments.study import Study

# A module-level function, or its import path as `module:function`. The Snakefile imports every
# declaration, so a function whose module imports pandas, matplotlib or torch is given by its path.
FunctionReference = Callable[..., Any] | str


@dataclass(frozen=True)
class Output:
    """What the declarations of tables and figures have in common.

    Attributes:
        name: The file's name without its suffix.
        caption: The caption in the report, as a format string that may use `config` and `variant`. An
            output with a caption always appears in the report. With None, only a template can show it.
        function: Computes the table or draws the figure.
        inputs: The first arguments of `function`. The name of a table passes a DataFrame. The file pattern
            of a stage, such as `hits/{cell}.h5`, passes the list of all matching paths. A study that lacks
            one of the inputs does not have this output.
        get_arguments: Returns the remaining arguments of `function`, which are the only settings that the
            output depends on. They must be serializable as JSON.
        is_enabled: Returns whether a study that has the inputs has this output.
        rule: The name of the Snakemake rule, or None for the default. Outputs with one rule share one job.
        category: The category in `snakemake --report`, or None to leave the output out of it.
    """

    name: str
    _: KW_ONLY
    caption: str | None = None
    function: FunctionReference | None = None
    inputs: tuple[str, ...] = ()
    get_arguments: Callable[[Study], Iterable[Any]] = lambda study: ()
    is_enabled: Callable[[Study], bool] = lambda study: True
    rule: str | None = None
    category: str | None = None


@dataclass(frozen=True, kw_only=True)
class Table(Output):
    """Declares `tables/<name>.csv`: derived by `function`, joined from `parts`, or written by a stage.

    `function` returns a DataFrame, or a dict of them by name if it computes several tables. Its default
    rule is `compute_<name>`.

    Attributes:
        parts: The file patterns of stages whose CSV files are joined to this table.
        has_latex: Whether to write `latex/<name>.tex`. False suits a row per trial, policy or step.
        hidden_columns: The columns that the report leaves out.
    """

    parts: tuple[str, ...] = ()
    has_latex: bool = True
    hidden_columns: tuple[str, ...] = ("policy",)

    @property
    def rule_name(self) -> str:
        """The name of the rule that calls `function`."""
        return self.rule or f"compute_{self.name}"


@dataclass(frozen=True, kw_only=True)
class Figure(Output):
    """Declares `figures/<name>.png` and `figures/<name>.pdf`.

    `function` receives an empty matplotlib figure before its inputs. Its default rule is `draw_charts`.

    Attributes:
        list_variants: Returns the variants of a figure that has several files, `<name>-<variant>.png`.
            `function` then receives the variant as its last argument.
        get_metric_name: Returns the metric that the figure shows, whose `quantity` then replaces "accuracy"
            in the axis labels.
    """

    category: str | None = "Charts"
    list_variants: Callable[[Study], Iterable[str]] | None = None
    get_metric_name: Callable[[Study], str] | None = None

    @property
    def rule_name(self) -> str:
        """The name of the rule that calls `function`."""
        return self.rule or "draw_charts"


class OutputCall(NamedTuple):
    """The function call that makes one output file of a study. Paths are relative to the results directory.

    Attributes:
        path: The path of the CSV or PNG file.
        function: The function's import path.
        inputs: For each input, whether it is read as one table, and its paths.
        arguments: The arguments that follow the inputs.
        quantity: The word that replaces "accuracy" in the axis labels of a figure.
    """

    path: str
    function: str
    inputs: list[tuple[bool, list[str]]]
    arguments: list[Any]
    quantity: str = "accuracy"


def get_import_path(function: FunctionReference) -> str:
    """Returns the path from which `pkgutil.resolve_name` imports a function.

    Args:
        function: A module-level function, or its import path.
    """
    return function if isinstance(function, str) else f"{function.__module__}:{function.__qualname__}"
