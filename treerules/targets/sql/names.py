"""Names of columns and tables. Users' names are always quoted, so none is taken for a keyword."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from treerules.compile.outputs import probability_names, rule_names
from treerules.model.ruleset import RuleSet
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.literals import TEMPLATE_BRACE
from treerules.util.errors import ExportError, OptionError

KEPT_NEWLINE = "\0"
"""Stands for a newline inside a name or a source until the end, so that indenting leaves it alone."""

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[(?:[^\]]|\]\])+\]|[^."`\[(){};]+'


def quoted(name: str, dialect: Dialect) -> str:
    if not name or "\0" in name:
        raise ExportError(f"{name!r} cannot be a name in SQL. Give the column another name with --column.")
    opening, closing = dialect.quotes[0], dialect.quotes[1]
    if dialect.names_take_escapes:
        return (
            opening + re.sub(r"[\\`]", r"\\\g<0>", name).replace("\n", "\\n").replace("\r", "\\r") + closing
        )
    written = opening + name.replace(closing, 2 * closing) + closing
    if dialect.substituted_name and "${" in name:
        return dialect.substituted_name.format(dialect.text(written))
    return written.replace("\n", KEPT_NEWLINE)


def qualified(name: str, dialect: Dialect) -> str:
    """A table or view, whose parts dots divide. A part that is in quotes may hold anything."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
        raise OptionError(
            f"{name!r} is not the name of a table. Put unusual names in double quotes; "
            "give a subquery or a dbt ref() as the source."
        )

    def bare(part: str) -> str:
        if part[0] in '"`[':
            return part[1:-1].replace(2 * part[-1], part[-1])
        return part.upper() if dialect.upper_case_tables and part.isidentifier() else part

    return ".".join(quoted(bare(part), dialect) for part in re.findall(_PART, name))


def folded(name: str, dialect: Dialect) -> str:
    """What is left of a name once the engine has dropped all it ignores."""
    name = _cut(name, dialect.name_bytes)
    return name.replace("İ", "i").lower() if dialect.names_ignore_case else name


def valid_name(name: str, dialect: Dialect, suffix: str = "") -> str:
    name = name[: dialect.name_characters and dialect.name_characters - len(suffix)]
    name = _cut(name, dialect.name_bytes and dialect.name_bytes - len(suffix)) + suffix
    name = "".join(c if c != "\0" and dialect.fits_names(c) else "_" for c in name)
    if not dialect.names_end_in_spaces:
        name = re.sub(r"\s\Z", "_", name)
    return TEMPLATE_BRACE.sub("_", name)


def output_columns(rules: RuleSet, dialect: Dialect) -> dict[str, str]:
    """For each output that bears a class's or a rule's name, one that the engine takes and can tell apart."""
    named_rules = rule_names(rules) if rules.has_names else []
    return _distinct(probability_names(rules), dialect) | _distinct(named_rules, dialect)


def _distinct(wanted: list[str], dialect: Dialect) -> dict[str, str]:
    def key(name: str) -> str:
        # SQL Server also ignores a letter's width, and how its accent is composed.
        return folded(unicodedata.normalize("NFKC", name) if dialect.names_ignore_width else name, dialect)

    names = [valid_name(name, dialect) for name in wanted]
    while len(counts := Counter(map(key, names))) < len(names):
        # All that clash are numbered, so that no class answers to another's name.
        names = [
            valid_name(wanted[index], dialect, f"_{index + 1}") if counts[key(name)] > 1 else name
            for index, name in enumerate(names)
        ]
    return dict(zip(wanted, names, strict=True))


def _cut(name: str, size: int | None) -> str:
    return name.encode()[:size].decode(errors="ignore")


def first_clash(names: Iterable[str], dialect: Dialect) -> tuple[str, str] | None:
    """Two of the names that the engine cannot tell apart."""
    seen: dict[str, str] = {}
    for name in names:
        key = folded(name, dialect)
        if key in seen:
            return seen[key], name
        seen[key] = name
    return None
