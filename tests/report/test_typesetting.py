import pandas as pd
import pytest

from viewsmith.report.typesetting import format_latex_table


def test_latex_table_has_booktabs_rules_and_formats_values_by_column():
    table = pd.DataFrame(
        {
            "verdict": ["no_detectable_gain", "better"],
            "batch_size": [32, 256],
            "ci_low": [-1.234, 5],
            "p": [None, 0.000123],
            "current": [True, False],
            "policy": ["{}", "{}"],
            "sentence": ["Omitted.", "Omitted."],
        }
    )
    assert format_latex_table(table).splitlines() == [
        r"\begin{tabular}{lrrrl}",
        r"\toprule",
        r"verdict & batch size & ci low & p & current \\",
        r"\midrule",
        r"no detectable gain & 32 & $-$1.23 & -- & yes \\",
        r"better & 256 & 5.00 & 0.00012 & no \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b & 5% #1 $2 {c}", r"a\_b \& 5\% \#1 \$2 \{c\}"),
        (r"\input{x}", r"\textbackslash input\{x\}"),
        ("a~b^c", r"a\textasciitilde b\textasciicircum c"),
        ("<a> 1–2", r"\textless{}a\textgreater{} 1--2"),
        ("007", "007"),
    ],
)
def test_latex_table_escapes_text(text, expected):
    assert format_latex_table(pd.DataFrame({"dataset": [text]})).splitlines()[4] == rf"{expected} \\"


def test_latex_table_escapes_column_names_and_accepts_no_rows():
    lines = format_latex_table(pd.DataFrame(columns=["top 5%", "a<b"])).splitlines()
    assert lines[2:5] == [r"top 5\% & a\textless{}b \\", r"\midrule", r"\bottomrule"]
