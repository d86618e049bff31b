"""Computes the tables and draws the figures that the output registry lists."""

import pkgutil
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from viewsmith.core.files import write_atomically
from viewsmith.core.storage import read_tables, write_table
from viewsmith.experiments.outputs import OutputCall


def write_outputs(calls: Iterable[OutputCall], results_directory: Path) -> None:
    """Writes derived tables as CSV, and figures as PNG and as PDF.

    Args:
        calls: One call per table or figure. Equal calls, whose function returns a dict of tables, run once.
        results_directory: The study's results directory.
    """
    read_cached_tables, results = cache(read_tables), dict[str, Any]()
    for call in calls:
        path, function, arguments = results_directory / call.path, pkgutil.resolve_name(call.function), []
        for is_table, relative_paths in call.inputs:
            input_paths = [results_directory / relative_path for relative_path in relative_paths]
            arguments.append(read_cached_tables(tuple(input_paths)) if is_table else input_paths)
        arguments += call.arguments
        if path.suffix == ".png":
            _write_figure(function, arguments, call.quantity, path)
            continue
        if (key := repr(call._replace(path=""))) not in results:
            results[key] = function(*arguments)
        write_table(results[key][path.stem] if isinstance(results[key], dict) else results[key], path)


def _write_figure(plot_figure: Callable[..., None], arguments: list[Any], quantity: str, path: Path) -> None:
    from viewsmith.experiments.plotting import open_figure  # matplotlib would slow the table jobs

    with (
        write_atomically(path) as png_path,
        write_atomically(path.with_suffix(".pdf")) as pdf_path,
        open_figure(png_path, pdf_path) as figure,
    ):
        plot_figure(figure, *arguments)
        for axes in figure.axes:
            for label in (axes.xaxis.label, axes.yaxis.label):
                label.set_text(label.get_text().replace("accuracy", quantity))
