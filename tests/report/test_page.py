"""The report of an experiment that declares outputs and has no template."""

import pandas as pd
import pytest

from viewsmith.configuration.config import Config
from viewsmith.core.registry import EXPERIMENTS
from viewsmith.experiments.experiment import Experiment
from viewsmith.experiments.outputs import Figure, Table
from viewsmith.report.page import ReportPage

PROVENANCE = {
    "data": {"sample": {"notes": ["A note."], "conflicts": {}, "channels": 1, "classes": ["a"]}},
    "versions": {"viewsmith": "1", "torch": "2"},
    "device": "cpu",
    "precision": "float32",
}


def format_verdict(config, tables):
    return f"{config.name} has {len(tables)} tables."


EXPERIMENT = Experiment(
    stages=(),
    outputs=(
        Table("scores", caption="The scores of {config.name}.", hidden_columns=("seconds",)),
        Table("steps", caption=None),
        Figure("curve", caption="The curve of {variant}.", list_variants=lambda study: ["a", "b"]),
        Figure("disabled", caption="A figure that the study lacks."),
    ),
    format_verdict=format_verdict,
)


@pytest.fixture
def html(monkeypatch, tmp_path):
    monkeypatch.setitem(EXPERIMENTS, "custom", f"{__name__}:EXPERIMENT")
    config = Config(name="mine", datasets=[{"name": "sample"}], studies=["custom"])
    tables = {
        "scores": pd.DataFrame({"arm": ["<b>"], "seconds": [1.0]}),
        "steps": pd.DataFrame({"step_index": [1]}),
    }
    (figure_path := tmp_path / "curve.png").write_bytes(b"png")
    figure_paths = {"curve-a": figure_path, "curve-b": figure_path}
    return ReportPage(config, tables, figure_paths, PROVENANCE, tmp_path).render_html()


def test_outputs_with_a_caption_appear_once_without_a_template(html):
    assert html.count("<caption>The scores of mine.</caption>") == 1
    assert html.count("<img") == 2 and "<figcaption>The curve of b.</figcaption>" in html
    assert "step index" not in html and "lacks" not in html


def test_table_escapes_its_values_and_omits_hidden_columns(html):
    assert "&lt;b&gt;" in html and "seconds" not in html


def test_verdict_and_data_notes_precede_the_section(html):
    assert html.index("<h1>mine has 2 tables.</h1>") < html.index("A note.") < html.index("<h2>custom</h2>")
