"""Loads the templates of the report, of generated configs and of exported transforms."""

import jinja2


def create_template_environment() -> jinja2.Environment:
    """Creates a Jinja environment that escapes HTML and rejects undefined variables."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader("viewsmith"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
