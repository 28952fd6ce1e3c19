"""The whole statement or expression, checked against the engine's limits."""

import re
from collections.abc import Mapping, Sequence

from treerules.core.errors import ExportError, OptionError, choose, suggestion
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Kind
from treerules.emit.sql.dialects import Dialect
from treerules.emit.sql.names import KEPT_NEWLINE, first_clash, folded, quoted
from treerules.emit.sql.outputs import Outputs, output_names, rule_names
from treerules.emit.sql.predicates import Operand, Predicates
from treerules.emit.sql.steps import Step, Steps
from treerules.emit.templates import render


def feature_columns(rules: RuleSet, renames: Mapping[str, str], dialect: Dialect) -> dict[str, str]:
    """The column that each used feature is read from."""
    for name in renames.keys() - rules.schema.keys():
        raise OptionError(f"The rules have no feature {name!r} to rename.{suggestion(name, rules.schema)}")
    columns = {feature.name: renames.get(feature.name, feature.name) for feature in rules.used_features}
    if clash := first_clash(dict.fromkeys(columns.values()), dialect):
        raise ExportError(
            f"{dialect.title} cannot tell the columns {clash[0]!r} and {clash[1]!r} apart. "
            "Give one another name with --column."
        )
    return columns


def write_expression(rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], output: str) -> str:
    names = output_names(rules, rules.has_probabilities, True)
    place = names.index(choose("expression", output, names))
    operands = {feature: Operand(quoted(column, dialect)) for feature, column in columns.items()}
    outputs = Outputs(rules, Predicates(dialect, rules.schema, operands), Steps(dialect, (), inline=True), 0)
    if output in rule_names(rules):
        return _finished(outputs.rule_id(rule_names(rules).index(output)), dialect)
    return _finished(outputs.columns(probabilities=place > 0, rule=False)[place], dialect)


def write_select(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    source: str,
    keep: Sequence[str],
    probabilities: bool,
    rule: bool,
    view: str | None,
) -> str:
    names = output_names(rules, probabilities, rule)
    if clash := first_clash([*keep, *names], dialect):
        raise ExportError(
            f"The result would have the columns {clash[0]!r} and {clash[1]!r}, which {dialect.title} cannot "
            "tell apart. Leave one out, or rename it in a source subquery."
        )
    steps = Steps(dialect, [source, *keep, *columns.values()], inline=False)
    # An output's name would hide a column of the same name in some engines.
    hidden = {folded(name, dialect) for name in names}
    operands = {}
    for place, (feature, column) in enumerate(columns.items(), 1):
        operand = _prepared(quoted(column, dialect), rules.schema[feature].kind, dialect)
        if operand.prepared or folded(column, dialect) in hidden:
            operand = operand._replace(sql=steps.define(_short_name(column, place, columns), operand.sql))
        operands[feature] = operand
    first_step = int(any(operand.sql.startswith(steps.prefix) for operand in operands.values()))
    results = Outputs(rules, Predicates(dialect, rules.schema, operands), steps, first_step).columns(
        probabilities, rule
    )
    kept = [quoted(column, dialect) for column in keep]
    inputs = [operand.sql for operand in operands.values() if not operand.sql.startswith(steps.prefix)]
    last = Step("", kept, [(sql, quoted(name, dialect)) for sql, name in zip(results, names, strict=True)])
    chain = [*steps.arranged(results, kept, inputs), last]
    _check_shape(chain, dialect)
    sources = [source.replace("\n", KEPT_NEWLINE), *(step.name for step in chain[:-1])]
    selects = [(step.name, _select_list(step), read) for step, read in zip(chain, sources, strict=True)]
    return _finished(
        render(
            "sql.j2", title=dialect.title, size=rules.size, view=view, selects=selects, fence=dialect.fence
        ),
        dialect,
    )


def _prepared(column: str, kind: Kind, dialect: Dialect) -> Operand:
    if dialect.nan_to_null and kind.is_number:
        return Operand(
            dialect.nan_to_null.format(dialect.as_double.format(dialect.column.format(column))), True
        )
    if dialect.nan_to_null and kind is Kind.TEXT:
        return Operand(dialect.exact_text.format(column), True)
    return Operand(column)


def _short_name(column: str, place: int, columns: Mapping[str, str]) -> str:
    return f"in_{place}_{re.sub(r'[^A-Za-z0-9]+', '_', column)[:40]}"


def _select_list(step: Step) -> list[str]:
    carried = [", ".join(step.carried[start : start + 6]) for start in range(0, len(step.carried), 6)]
    return [*carried, *(f"{sql} AS {name}" for sql, name in step.computed)]


def _check_shape(chain: Sequence[Step], dialect: Dialect) -> None:
    widest = max(len(step.carried) + len(step.computed) for step in chain)
    if widest > dialect.columns:
        raise ExportError(
            f"This needs {widest:,} columns in one SELECT, past the limit of {dialect.columns:,} for "
            f"{dialect.title}. Ask for fewer outputs: --rule adds a column for each tree."
        )
    if len(chain) > dialect.steps:
        raise ExportError(
            f"This needs {len(chain):,} nested queries, past the limit of {dialect.steps:,} for "
            f"{dialect.title}. Use a smaller model, or export Python."
        )


def _finished(sql: str, dialect: Dialect) -> str:
    sql = sql.replace(KEPT_NEWLINE, "\n")
    size = len(sql.encode())
    if dialect.max_bytes and size > dialect.max_bytes:
        raise ExportError(
            f"The SQL takes {size:,} bytes, past the limit of {dialect.max_bytes:,} for {dialect.title} "
            f"({dialect.max_bytes_setting}). Use a smaller model, or if your server takes more, "
            "say how much with --max-bytes."
        )
    return sql
