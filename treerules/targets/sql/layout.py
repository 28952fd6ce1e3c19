"""A chain of steps as one SELECT, through which a filter on a kept column reaches the table."""

import re
from collections.abc import Iterator, Sequence

from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.steps import Step
from treerules.util.errors import ExportError

_NAMES_PER_LINE = 6
_OPERAND = re.compile(r"\[(?:[^\]]|\]\])*\]|'(?:[^']|'')*'|--.*|/\*.*?\*/|\b(?:\d|tr_|NULL)[\w.]*")


def write_chain(chain: Sequence[Step], source: str, dialect: Dialect) -> str:
    """The first step reads `source`, and the last one is the result."""
    *steps, last = chain
    if not steps:
        return _select(last, source)
    if dialect.lateral:
        inputs = f"(\n{_indented(_select(steps[0], source))}\n) AS {steps[0].name}"
        joins = (_values(part, dialect) for step in steps[1:] for part in _divided(step, dialect))
        return "\n".join([_select(last, inputs), *joins])
    parts, width = [], 0
    for step in steps:
        width = (width if step.carried == ["*"] else len(step.carried)) + len(step.computed)
        fence = [dialect.fence.format(", ".join(["NULL"] * width))] if step.fenced and dialect.fence else []
        body = _indented("\n".join([_select(step, source), *fence]))
        parts.append(f"{step.name} AS (\n{body}\n)")
        source = step.name
    return f"WITH {', '.join(parts)}\n{_select(last, source)}"


def operand_count(sql: str, dialect: Dialect) -> int:
    """The names and constants in one expression, where the engine limits them. Too many are refused."""
    if not dialect.list_operands:
        return 0
    count = sum(not token.startswith(("--", "/*")) for token in _OPERAND.findall(sql))
    if count > dialect.list_operands:
        raise ExportError(
            f"This needs {count:,} names and constants in one expression, past the limit of "
            f"{dialect.list_operands:,} for {dialect.title}. Use smaller trees; "
            "or for an ensemble, export a SELECT or a view, which can work in steps."
        )
    return count


def _select(step: Step, source: str) -> str:
    items = [*_lines(step.carried), *(f"{sql} AS {name}" for sql, name in step.computed)]
    return f"SELECT\n{_listed(items)}\nFROM {source}"


def _values(step: Step, dialect: Dialect) -> str:
    values, names = map(list, zip(*step.computed, strict=True))
    if dialect.uncompiled and step.fenced:
        values.append(f"{dialect.uncompiled}  -- keeps JIT from compiling this list")
    listed = ",\n  ".join(_lines(names))
    return f"{dialect.lateral} (VALUES (\n{_listed(values)}\n)) AS {step.name} ({listed})"


def _divided(step: Step, dialect: Dialect) -> Iterator[Step]:
    """The step, in as many lists as the engine's limit on one list calls for."""
    start = total = 0
    for index, (sql, _) in enumerate(step.computed):
        count = operand_count(sql, dialect)
        if dialect.list_operands and total + count > dialect.list_operands:
            yield step._replace(name=f"{step.name}_to_{index}", computed=step.computed[start:index])
            start, total = index, 0
        total += count
    if step.computed:
        yield step._replace(computed=step.computed[start:])


def _lines(names: Sequence[str]) -> list[str]:
    return [", ".join(names[i : i + _NAMES_PER_LINE]) for i in range(0, len(names), _NAMES_PER_LINE)]


def _listed(items: Sequence[str]) -> str:
    return _indented(",\n".join(items))


def _indented(sql: str) -> str:
    return "  " + sql.replace("\n", "\n  ")
