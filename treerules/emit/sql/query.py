"""The whole statement or expression, checked against the engine's limits."""

import re
from collections.abc import Mapping, Sequence

from treerules.core.errors import ExportError, OptionError, choose, suggestion
from treerules.core.output_names import output_names, rule_names
from treerules.core.ruleset import Combine, RuleSet
from treerules.core.schema import Kind
from treerules.emit.sql.dialects import Dialect
from treerules.emit.sql.names import KEPT_NEWLINE, first_clash, folded, quoted
from treerules.emit.sql.outputs import Outputs
from treerules.emit.sql.predicates import Operand, Predicates
from treerules.emit.sql.steps import Step, Steps
from treerules.emit.sql.walks import enclosed
from treerules.emit.templates import render

_RULES_THAT_SLOW_COMPILING = 200
_RULES_THAT_SLOW_PARSING = 5000


def fitted(dialect: Dialect, rules: RuleSet, max_bytes: int | None) -> Dialect:
    """The dialect's facts for a model of this size, and for the user's server."""
    if rules.size.rules > _RULES_THAT_SLOW_PARSING and dialect.threshold_when_large:
        dialect = dialect._replace(threshold=dialect.threshold_when_large)
    if len(rules.lists) == 1:
        dialect = dialect._replace(at_least_in_ensembles=None, zero_when_large=None)
    if rules.size.rules <= _RULES_THAT_SLOW_COMPILING:
        dialect = dialect._replace(advice_when_large=None, zero_when_large=None)
    return dialect._replace(max_bytes=max_bytes or dialect.max_bytes)


def feature_columns(rules: RuleSet, renames: Mapping[str, str], dialect: Dialect) -> dict[str, str]:
    """The column that each used feature is read from."""
    for name in renames.keys() - rules.schema.keys():
        raise OptionError(f"The rules have no feature {name!r} to rename.{suggestion(name, rules.schema)}")
    columns = {feature.name: renames.get(feature.name, feature.name) for feature in rules.used_features}
    if clash := first_clash(columns.values(), dialect):
        raise ExportError(
            f"{dialect.title} cannot tell the columns {clash[0]!r} and {clash[1]!r} apart. "
            "Give one another name with --column."
        )
    return columns


def write_expression(rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], output: str) -> str:
    names = output_names(rules, rules.has_probabilities, True)
    place = names.index(choose("expression", output, names))
    operands = {feature: Operand(quoted(column, dialect)) for feature, column in columns.items()}
    outputs = Outputs(rules, Predicates(dialect, rules.schema, operands), Steps(dialect, (), inline=True))
    if output in rule_names(rules):
        sql = outputs.rule_id(rule_names(rules).index(output))
    else:
        sql = outputs.columns(probabilities=place > 0, rule=False)[place]
    one_case = rules.combine is Combine.FIRST and sql.startswith("CASE") and sql.endswith("END")
    return _finished(f"{sql if one_case else enclosed(sql)}\n", dialect)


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
    operands, prepared = _inputs(rules, dialect, columns, steps.prefix, keep, names)
    results = Outputs(rules, Predicates(dialect, rules.schema, operands), steps).columns(probabilities, rule)
    kept = [quoted(column, dialect) for column in keep]
    last = Step("", kept, [(sql, quoted(name, dialect)) for sql, name in zip(results, names, strict=True)])
    chain = [*steps.arranged(results, kept, [operand.sql for operand in operands.values()]), last]
    if prepared:
        plain = [operand.sql for operand in operands.values() if operand.sql not in prepared]
        computed = [(sql, name) for name, sql in prepared.items()]
        chain.insert(0, Step(f"{steps.prefix}inputs", list(dict.fromkeys(kept + plain)), computed))
    _check_shape(chain, dialect)
    sources = [source.replace("\n", KEPT_NEWLINE), *(step.name for step in chain[:-1])]
    selects = [
        (step.name, _select_list(step), read, step.fence) for step, read in zip(chain, sources, strict=True)
    ]
    return _finished(
        render(
            "sql.j2",
            title=dialect.title,
            rules=rules.size.rules,
            trees=len(rules.lists),
            advice=dialect.advice_when_large,
            view=view,
            selects=selects,
        ),
        dialect,
    )


def _inputs(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    prefix: str,
    keep: Sequence[str],
    outputs: Sequence[str],
) -> tuple[dict[str, Operand], dict[str, str]]:
    """How comparisons name each feature, and by those names, the SQL for what a first step must make."""
    kept, hidden = ({folded(name, dialect): name for name in names} for names in (keep, outputs))
    operands, prepared = {}, {}
    for place, (feature, column) in enumerate(columns.items(), 1):
        kind, key = rules.schema[feature].kind, folded(column, dialect)
        name = sql = quoted(kept.get(key, column), dialect)
        if dialect.prepares_inputs and (kind.is_number or kind is Kind.TEXT):
            sql = (dialect.column if kind.is_number else dialect.exact_text).format(name)
        changed = sql != name
        # In some engines an output hides the column of its name. A kept column must stay as it came.
        if key in hidden or (changed and key in kept):
            name = f"{prefix}input_{place}_{re.sub('[^A-Za-z0-9]', '_', column)[:40]}"
        operands[feature] = Operand(name, changed)
        if sql != name:
            prepared[name] = sql
    return operands, prepared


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
