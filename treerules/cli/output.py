"""How commands write their results."""

from collections.abc import Callable
from inspect import signature
from pathlib import PurePath
from typing import Any

import treerules
from treerules.api.names import TARGETS
from treerules.audit.serialise import json_text
from treerules.util.errors import OptionError, choose
from treerules.util.files import write


def extension_of(output: str | None) -> str:
    return PurePath(output or "").suffix.lower()


def output_format(to: str | None, output: str | None) -> str:
    """The format asked for, or else implied by the output's extension."""
    if to is not None:
        return choose("--to", to.lower(), TARGETS)
    extension = extension_of(output)
    for name, target in TARGETS.items():
        if extension in target.extensions:
            return name
    if extension:
        raise OptionError(f"No format has the extension {extension}. Name the file .rules, or add --to.")
    return "text"


def format_options(to: str) -> set[str]:
    """The options that change what a format shows. In some, `data` only guides a conversion."""
    names = set(signature(getattr(treerules, f"to_{to}")).parameters)
    return names if "target" in names else names - {"data"}


def exporter(to: str | None, output: str | None, **options: Any) -> Callable[[Any], None]:
    """A function that writes rules. Options that the format lacks are refused now, before any long work."""
    to = output_format(to, output)
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(given.keys() - format_options(to)):
        raise OptionError(
            f"--{name.replace('_', '-')} does not apply to {to} output. Drop it, or change --to."
        )
    return lambda rules: write(output, getattr(treerules, f"to_{to}")(rules, **given))


def show(result: Any, as_json: bool, output: str | None) -> None:
    """Write a result as text, or as the JSON of its `to_dict`, or of itself if it is plain data."""
    if as_json:
        result = json_text(result.to_dict() if hasattr(result, "to_dict") else result, 2)
    write(output, f"{result}\n")


def records(frame: Any) -> list[dict[str, Any]]:
    """A DataFrame's rows for JSON, with null for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
