"""Gathers the files, tables and figures that a study's experiments declare, for the rules."""

from collections import defaultdict
from collections.abc import Iterable

from viewsmith.core.metric import get_metric
from viewsmith.experiments.experiment import Experiment, load_experiments, load_stage_classes
from viewsmith.experiments.outputs import Figure, Output, OutputCall, Table, get_import_path
from viewsmith.experiments.stage import DATA_PATTERN
from viewsmith.experiments.study import Study

# Every study has these. The report does not read them.
COMMON_OUTPUTS = (
    Table(
        "splits",
        function="viewsmith.report.splits:tabulate_splits",
        inputs=(DATA_PATTERN,),
        rule="tabulate_splits",
        has_latex=False,
    ),
)


class OutputRegistry:
    """The outputs of one study. All paths are relative to its results directory.

    Attributes:
        tables: The study's tables, by name.
        table_parts: The paths of the parts of each joined table, by the table's name.
        table_calls: The calls that compute the derived tables, by rule.
        figure_calls: The calls that draw the figures, by rule.
        categories: The category in `snakemake --report` of each path that has one.
    """

    def __init__(self, study: Study) -> None:
        """Resolves the declarations of a study's experiments.

        Args:
            study: The study.

        Raises:
            ValueError: If a declaration has an input that no stage or earlier table provides.
        """
        self._study = study
        self.tables: dict[str, Table] = {}
        self.table_parts: dict[str, list[str]] = {}
        self.table_calls: dict[str, list[OutputCall]] = defaultdict(list)
        self.figure_calls: dict[str, list[OutputCall]] = defaultdict(list)
        self.categories: dict[str, str] = {}
        # By file pattern or table name. The list is empty if the study lacks that stage or table.
        self._paths = {DATA_PATTERN: [DATA_PATTERN.format(dataset=name) for name in study.sizes]}
        self._final_paths: list[str] = []
        for stage in study.declared_stages:
            units = stage.list_units() if stage.is_enabled else []
            for pattern in stage.get_output_files().values():
                paths = dict.fromkeys(pattern.format_map(unit.wildcards) for unit in units)
                self._paths[pattern] = list(paths)
                if not pattern.startswith("parts/"):
                    self._final_paths += paths
        outputs = list_declared_outputs(study.experiments.values())
        for table in outputs:
            if isinstance(table, Table):
                self._add_table(table)
        for figure in outputs:
            if isinstance(figure, Figure):
                self._add_figure(figure)

    @property
    def latex_tables(self) -> list[str]:
        """The names of the tables that are also written as LaTeX."""
        return [name for name, table in self.tables.items() if table.has_latex]

    @property
    def report_table_paths(self) -> list[str]:
        """The paths of the tables that the report reads."""
        return [get_table_path(name) for name, table in self.tables.items() if table not in COMMON_OUTPUTS]

    @property
    def figure_paths(self) -> list[str]:
        """The paths of all PNG files."""
        return [call.path for calls in self.figure_calls.values() for call in calls]

    @property
    def section_input_paths(self) -> list[str]:
        """The paths of the further files that the report's sections read."""
        experiments = self._study.experiments.values()
        return [path for experiment in experiments for path in self.list_paths(*experiment.report_inputs)]

    @property
    def final_paths(self) -> list[str]:
        """The paths of the tables, the figures and the stages' files outside `parts/`."""
        return list(
            dict.fromkeys([*map(get_table_path, self.tables), *self.figure_paths, *self._final_paths])
        )

    def list_paths(self, *sources: str) -> list[str]:
        """Lists the study's files that match the output patterns of stages.

        Args:
            *sources: File patterns, exactly as the stages declare them, or names of tables.

        Returns:
            The paths, in the order of the stages' units. A disabled stage has none.

        Raises:
            ValueError: If a source is not declared.
        """
        for source in sources:
            if source not in self._paths:
                raise ValueError(f'"{source}" is neither an output file of a stage nor an earlier table.')
        return [path for source in sources for path in self._paths[source]]

    def _add_table(self, table: Table) -> None:
        path = get_table_path(table.name)
        if not self._is_enabled(table):
            paths = []
        elif table.function:
            # A joined table is read from its parts, so that any table can be rebuilt in a single job.
            inputs = [
                (source in self.tables, self.table_parts.get(source) or self.list_paths(source))
                for source in table.inputs
            ]
            self.table_calls[table.rule_name].append(self._build_call(table, path, inputs))
            paths = [path]
        elif table.parts:
            if parts := self.list_paths(*table.parts):
                self.table_parts[table.name] = parts
            paths = [path] if parts else []
        else:
            paths = self.list_paths(path)
        self._paths[table.name] = paths
        if paths:
            self.tables[table.name] = table

    def _add_figure(self, figure: Figure) -> None:
        if not self._is_enabled(figure):
            return
        inputs = [(source in self.tables, self.list_paths(source)) for source in figure.inputs]
        variants = [[name] for name in figure.list_variants(self._study)] if figure.list_variants else [[]]
        for variant in variants:
            call = self._build_call(figure, f"figures/{'-'.join([figure.name, *variant])}.png", inputs)
            if figure.get_metric_name:
                call = call._replace(quantity=get_metric(figure.get_metric_name(self._study)).quantity)
            self.figure_calls[figure.rule_name].append(call._replace(arguments=call.arguments + variant))

    def _is_enabled(self, output: Output) -> bool:
        return output.is_enabled(self._study) and all(map(self.list_paths, output.inputs))

    def _build_call(self, output: Output, path: str, inputs: list[tuple[bool, list[str]]]) -> OutputCall:
        assert output.function, f"{path} needs a `function`"
        if output.category:
            self.categories[path] = output.category
        arguments = list(output.get_arguments(self._study))
        return OutputCall(path, get_import_path(output.function), inputs, arguments)


def get_table_path(name: str) -> str:
    """Returns the path of a table, relative to the results directory.

    Args:
        name: The table's name.
    """
    return f"tables/{name}.csv"


def list_declared_outputs(experiments: Iterable[Experiment]) -> list[Output]:
    """Lists the tables and figures that a study can have.

    Args:
        experiments: The study's experiments.
    """
    return [*COMMON_OUTPUTS, *(output for experiment in experiments for output in experiment.list_outputs())]


def list_declared_rules() -> set[str]:
    """Returns the names of the rules for the stages, tables and figures of all registered experiments."""
    output_rules = {
        output.rule_name
        for output in list_declared_outputs(load_experiments().values())
        if isinstance(output, Table | Figure) and output.function
    }
    return {*load_stage_classes(), *output_rules, "collect_table"}
