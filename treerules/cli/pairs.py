"""Options whose values are NAME=VALUE, as the dicts that the public functions take."""

from collections.abc import Container, Iterable

from treerules.cli.options import Names
from treerules.util.errors import OptionError

_SIGNS = ("1", "+1", "-1")


def class_weights(entries: Names) -> str | dict[str, float] | None:
    if not entries or entries == ["balanced"]:
        return entries[0] if entries else None
    try:
        return {label: float(weight) for label, weight in (entry.rsplit("=", 1) for entry in entries)}
    except ValueError:
        raise OptionError("Write --class-weight balanced, or CLASS=NUMBER for each class.") from None


def renamed_inputs(entries: Names, features: Iterable[str]) -> dict[str, str] | None:
    """A feature's own name may hold an equals sign."""
    renames = {}
    for entry in entries or ():
        if "=" not in entry:
            raise OptionError(f"--column {entry} names no column: write FEATURE=COLUMN.")
        fitting = (name for name in features if entry.startswith(f"{name}="))
        feature = max(fitting, key=len, default=entry.partition("=")[0])
        renames[feature] = entry[len(feature) + 1 :]
    return renames or None


def renamed_outputs(entries: Names) -> dict[str, str] | None:
    if not all("=" in entry for entry in entries or ()):
        raise OptionError("Write --rename OUTPUT=NAME, as in --rename prediction=decision.")
    return dict(entry.rpartition("=")[::2] for entry in entries or ()) or None


def directions(entries: Names) -> dict[str, int] | None:
    found: dict[str, int] = {}
    for entry in entries or ():
        name, _, sign = entry.rpartition("=")
        if not name or sign.strip() not in _SIGNS:
            raise OptionError(
                f"Write --monotone COLUMN=1 for rising or COLUMN=-1 for falling, not {entry!r}."
            )
        if found.setdefault(name, int(sign)) != int(sign):
            raise OptionError(f"--monotone gives both directions for {name!r}. Keep one.")
    return found or None


def allowed_changes(entries: Names, columns: Container[str]) -> dict[str, int] | None:
    """A column without a direction may move either way."""
    found = {}
    for entry in entries or ():
        name, equals, sign = entry.rpartition("=")
        if entry in columns or not equals:
            name, sign = entry, "0"
        if sign.strip() not in (*_SIGNS, "0"):
            raise OptionError(f"Write --vary COLUMN, COLUMN=1 for up or COLUMN=-1 for down, not {entry!r}.")
        found[name] = int(sign)
    return found or None


def definitions(derive: Names) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in getattr(derive, "entries", ()):  # whole, since an expression may hold commas
        name, sign, expression = (part.strip() for part in entry.partition("="))
        if not (name := name.strip("`")) or not sign or name in found:
            raise OptionError(f"Write --derive 'NAME = EXPRESSION', once for each name, not {entry[:60]!r}.")
        found[name] = expression
    return found
