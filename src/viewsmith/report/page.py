"""Renders report.html, a single file with embedded figures that opens offline."""

import base64
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from viewsmith.configuration.config import Config
from viewsmith.core.templating import create_template_environment
from viewsmith.experiments.experiment import Experiment, load_experiments
from viewsmith.experiments.outputs import Figure, Table, get_import_path
from viewsmith.report.typesetting import format_value


def format_verdict(config: Config, tables: Mapping[str, pd.DataFrame]) -> str:
    """Joins the verdict sentences of a study's experiments.

    Args:
        config: The study's config.
        tables: The study's tables, by name.
    """
    return " ".join(
        pkgutil.resolve_name(get_import_path(experiment.format_verdict))(config, tables)
        for experiment in load_experiments(config.studies).values()
    )


class ReportPage:
    """Renders the report of one study.

    The templates can call `show_figure`, `show_table`, `show_rows` and `show_notes`, and can use `config`,
    `tables` and `provenance`.
    """

    def __init__(
        self,
        config: Config,
        tables: Mapping[str, pd.DataFrame],
        figure_paths: Mapping[str, Path],
        provenance: Mapping[str, Any],
        results_directory: Path,
    ) -> None:
        """Prepares the templates.

        Args:
            config: The study's config.
            tables: The study's tables, by name.
            figure_paths: The study's PNG files, by name without the suffix.
            provenance: The content of provenance.json.
            results_directory: The study's results directory.
        """
        self._config, self._tables, self._figure_paths = config, tables, figure_paths
        self._provenance, self._results_directory = provenance, results_directory
        self._experiments = load_experiments(config.studies)
        outputs = [
            output for experiment in self._experiments.values() for output in experiment.list_outputs()
        ]
        self._declared_tables = {table.name: table for table in outputs if isinstance(table, Table)}
        self._declared_figures = {figure.name: figure for figure in outputs if isinstance(figure, Figure)}
        self._shown_tables: set[str] = set()
        self._shown_figures: set[str] = set()
        self._has_shown_notes = False
        self._environment = create_template_environment()
        self._environment.filters["format_value"] = format_value
        macros: Any = self._environment.get_template("macros.html").module
        self._macros = macros
        self._environment.globals.update(
            config=config,
            tables=tables,
            provenance=provenance,
            show_figure=self._show_figure,
            show_table=self._show_table,
            show_rows=macros.render_table,
            show_notes=self._show_notes,
        )

    def render_html(self) -> str:
        """Returns the whole page."""
        sections = [self._render_section(name, experiment) for name, experiment in self._experiments.items()]
        conflicts = pd.DataFrame(
            {"dataset": name, "transformation": transformation, **conflict}
            for name, data in self._provenance["data"].items()
            for transformation, conflict in data["conflicts"].items()
        )
        return self._environment.get_template("report.html").render(
            headline=format_verdict(self._config, self._tables), sections=sections, conflicts=conflicts
        )

    def _render_section(self, name: str, experiment: Experiment) -> Markup:
        """Renders an experiment's template, followed by the outputs that the template does not show."""
        parts = [Markup("<h2>{}</h2>").format(name)]
        if experiment.template:
            variables = {}
            if experiment.build_template_variables:
                build_variables = pkgutil.resolve_name(get_import_path(experiment.build_template_variables))
                variables = build_variables(self._config, self._tables, self._results_directory)
            environment = self._environment.overlay(
                loader=jinja2.FileSystemLoader(experiment.template.parent)
            )
            parts = [Markup(environment.get_template(experiment.template.name).render(variables))]
        for output in experiment.list_outputs():
            if isinstance(output, Table):
                if output.caption and output.name not in self._shown_tables:
                    parts.append(self._show_table(output.name))
            elif output.caption:
                parts.append(self._show_figure(output.name))
        return Markup("\n").join(filter(None, parts))

    def _show_figure(self, name: str, variant: str | None = None) -> Markup:
        """Renders the files of a figure that the study has and the page does not show yet."""
        figure, parts = self._declared_figures[name], []
        for stem, path in self._figure_paths.items():
            file_variant = stem.removeprefix(f"{name}-")
            is_variant = figure.list_variants and file_variant != stem and variant in (None, file_variant)
            if (stem == name or is_variant) and stem not in self._shown_figures:
                self._shown_figures.add(stem)
                caption = (figure.caption or "").format(config=self._config, variant=file_variant)
                parts.append(
                    self._macros.render_figure(base64.b64encode(path.read_bytes()).decode(), caption)
                )
        return Markup().join(parts)

    def _show_table(self, name: str) -> Markup:
        """Renders a declared table, unless the study lacks it or it is empty."""
        table = self._declared_tables[name]
        self._shown_tables.add(name)
        if name not in self._tables or self._tables[name].empty:
            return Markup()
        caption = (table.caption or "").format(config=self._config)
        return self._macros.render_table(self._tables[name], caption, list(table.hidden_columns))

    def _show_notes(self) -> Markup:
        """Renders the notes of data preparation, on the first call only."""
        if self._has_shown_notes:
            return Markup()
        self._has_shown_notes = True
        return self._macros.render_notes(self._provenance["data"])
