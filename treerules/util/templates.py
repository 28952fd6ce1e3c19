"""The jinja2 templates, which lay out what Python has decided."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    package = Path(__file__).parents[1]
    return Environment(
        # A wheel carries the templates inside the package; a checkout has them beside it.
        loader=FileSystemLoader([package / "templates", package.parent / "templates"]),
        autoescape=select_autoescape(["html.j2"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
