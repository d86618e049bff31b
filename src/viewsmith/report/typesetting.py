"""Formats the values of tables for the report and for LaTeX."""

import re

import pandas as pd

FLOAT_FORMATS = {"p": ".2g", "p_seeds": ".2g", "p_adjusted": ".2g", "sharpness": ".3g"}
DEFAULT_FLOAT_FORMAT = ".2f"
# pandas does not escape these characters, and LaTeX's default font encoding prints others for them.
LATEX_SYMBOLS = str.maketrans({"<": r"\textless{}", ">": r"\textgreater{}", "–": "--"})


def format_value(value: object, column: str) -> str:
    """Formats one value of a table as plain text. A missing value becomes a dash.

    Args:
        value: The value, as a Python scalar.
        column: Name of the value's column, which selects the number format.
    """
    if pd.isna(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, FLOAT_FORMATS.get(column, DEFAULT_FLOAT_FORMAT))
    return str(value).replace("_", " ") if column in ("verdict", "against") else str(value)


def format_latex_table(table: pd.DataFrame) -> str:
    """Formats a table as a LaTeX `tabular` for the booktabs package, with all text escaped.

    Args:
        table: The table. Its columns `policy` and `sentence` are too wide for a page, and are omitted.
    """
    table = table.drop(columns=["policy", "sentence"], errors="ignore")
    texts = pd.DataFrame(
        {column: [format_value(value, column) for value in values] for column, values in table.items()}
    )
    return (
        texts.rename(columns=lambda column: column.replace("_", " "))
        .style.hide(axis="index")
        .format(_replace_symbols, escape="latex")
        .format_index(_replace_symbols, axis="columns", escape="latex")
        .to_latex(
            column_format="".join("r" if dtype.kind in "iuf" else "l" for dtype in table.dtypes), hrules=True
        )
    )


def _replace_symbols(escaped_text: str) -> str:
    """Replaces the characters in LATEX_SYMBOLS, and the hyphen of a negative number by a minus sign."""
    return re.sub(r"^-(?=\d)", "$-$", escaped_text.translate(LATEX_SYMBOLS))
