"""The whole statement or expression, checked against the engine's limits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

from treerules.compile.outputs import output_names, rule_names
from treerules.compile.reasons import ReasonPlan
from treerules.language.summary import header_lines
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.forms import ALL_COLUMNS, Form, passing_all
from treerules.targets.sql.formulas import enclosed
from treerules.targets.sql.inputs import bound_inputs, input_steps
from treerules.targets.sql.layout import operand_count, write_chain
from treerules.targets.sql.names import KEPT_NEWLINE, first_clash, output_columns, quoted
from treerules.targets.sql.outputs import Brief, OutputColumns
from treerules.targets.sql.predicates import Predicates
from treerules.targets.sql.reasons import reason_columns
from treerules.targets.sql.steps import SelectChain, Step
from treerules.targets.text.writer import rules_hash
from treerules.util.errors import ExportError, OptionError, choose, suggestion
from treerules.util.templates import render

MOST_RULES_OF_A_SMALL_MODEL = 200
_MOST_CONDITIONS_OF_A_SMALL_MODEL = 2000
_RULES_THAT_SLOW_PARSING = 5000
_OPERANDS_PER_RULE = 10
_TREES_THAT_REPAY_AN_INPUT = 4


def fitted(dialect: Dialect, rules: RuleSet, max_bytes: int | None) -> Dialect:
    """The dialect as it serves a model of this size, and for the user's server."""
    size = rules.size
    # An ensemble names each category in thousands of sets.
    dialect = dialect._replace(
        text=cache(dialect.text), category=dialect.category and cache(dialect.category)
    )
    if size.rules > _RULES_THAT_SLOW_PARSING and dialect.threshold_when_large:
        dialect = dialect._replace(threshold=dialect.threshold_when_large)
    if len(rules.lists) == 1:
        dialect = dialect._replace(at_least_in_ensembles=None, zero_when_large=None, joins_inputs=False)
    is_large = size.rules > MOST_RULES_OF_A_SMALL_MODEL or size.conditions > _MOST_CONDITIONS_OF_A_SMALL_MODEL
    if not is_large:
        dialect = dialect._replace(slow_to_compile=False, zero_when_large=None)
    if is_large and len(rules.lists) > 1 and not rules.terms:  # nobody reads these, so speed comes first
        dialect = dialect._replace(number=dialect.number_when_large or dialect.number)
    else:
        dialect = dialect._replace(position_when_large=None)
    if dialect.list_operands:
        trees = dialect.list_operands * len(rules.lists) // (_OPERANDS_PER_RULE * size.rules)
        dialect = dialect._replace(quick_sum_terms=max(1, trees))
    return dialect._replace(max_bytes=max_bytes or dialect.max_bytes)


def feature_columns(rules: RuleSet, renames: Mapping[str, str], dialect: Dialect) -> dict[str, str]:
    """The column that each raw feature is read from."""
    for name in renames.keys() - rules.schema.keys():
        raise OptionError(f"The rules have no feature {name!r} to rename.{suggestion(name, rules.schema)}")
    for name in (name for name in renames if rules.schema[name].is_derived):
        raise OptionError(f"{name!r} is computed, so it is read from no column. Rename its inputs instead.")
    columns = {feature.name: renames.get(feature.name, feature.name) for feature in rules.columns}
    if clash := first_clash(columns.values(), dialect):
        raise ExportError(
            f"{dialect.title} cannot tell the columns {clash[0]!r} and {clash[1]!r} apart. "
            "Give one another name with --column."
        )
    return columns


def write_expression(rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], output: str) -> str:
    sql = _expression(rules, dialect, columns, output)
    return _finished(f"/* Rules: sha256 {rules_hash(rules)} */\n{sql}\n", dialect)


def _expression(rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], output: str) -> str:
    names = output_names(rules, rules.has_probabilities, True)
    spelt = {column: name for name, column in output_columns(rules, dialect).items()}
    index = names.index(output if output in names else choose("expression", spelt.get(output, output), names))
    steps = SelectChain(dialect, (), inline=True)
    operands, bound = bound_inputs(rules, columns, steps)
    outputs = OutputColumns(rules, Predicates(dialect, rules.schema, operands), steps)
    if output in rule_names(rules):
        sql = outputs.rule_id(rule_names(rules).index(output))
    else:
        sql = outputs.columns(probabilities=index > 0, rule=False, label=index == 0)[index]
    one_case = rules.combine is Combine.FIRST and sql.startswith("CASE") and sql.endswith("END")
    sql = sql if one_case else enclosed(sql)
    operand_count(sql, dialect)
    if dialect.binding and bound:
        sql = dialect.binding.format(sql, ", ".join(bound))
    if dialect.slow_to_compile:
        sql = f"(SELECT tr_value FROM (VALUES ({sql}, {dialect.uncompiled})) AS tr_step (tr_value))"
    return sql


def write_select(
    rules: RuleSet,
    dialect: Dialect,
    columns: Mapping[str, str],
    source: str,
    form: Form,
    reasons: ReasonPlan | None,
) -> str:
    further = reasons.names if reasons else ()
    wanted, given = form.columns(rules, dialect, further), dialect
    names, keep = list(wanted.values()), list(columns.values()) if form.keeps_all else form.keep
    if clash := first_clash([*keep, *names], dialect):
        raise ExportError(
            f"The result would have the columns {clash[0]!r} and {clash[1]!r}, which {dialect.title} cannot "
            "tell apart. Leave one out, or rename it."
        )
    if dialect.column_for_many_trees and len(rules.lists) > _TREES_THAT_REPAY_AN_INPUT * len(columns):
        dialect = dialect._replace(column=dialect.column_for_many_trees, compare=None, has_many_trees=True)
    lets = [feature.name for feature in rules.needed_features if feature.is_derived]
    steps = SelectChain(dialect, [source, *keep, *columns.values(), *lets], inline=False)
    # With *, any name but a working one may be that of a column.
    layout = dialect._replace(joins_inputs=True) if form.keeps_all and dialect.lateral else dialect
    taken = [*names, *(lets if form.keeps_all else ())]
    operands, read, first = input_steps(rules, layout, columns, steps.prefix, keep, taken)
    predicates = Predicates(dialect, rules.schema, operands)
    ranked = reason_columns(rules, reasons, predicates, steps) if reasons else []
    found = [*OutputColumns(rules, predicates, steps).columns(bool(form.probabilities), form.rule), *ranked]
    outputs = [*output_names(rules, bool(form.probabilities), form.rule), *further]
    results = [sql for output, sql in zip(outputs, found, strict=True) if output in wanted]
    if dialect.slow_to_compile or (
        dialect.list_operands and sum(operand_count(sql, dialect) for sql in results) > dialect.list_operands
    ):
        results = [
            sql if sql.isidentifier() or isinstance(sql, Brief) else steps.define(f"output_{index}", sql)
            for index, sql in enumerate(results, 1)
        ]
    kept = [quoted(column, dialect) for column in keep]
    chain = [*first, *steps.arranged(results, kept, read)]
    if any(step.fenced for step in chain):
        results = list(map(dialect.past_fence.format, results))
    chain.append(
        Step("", kept, [(sql, quoted(name, dialect)) for sql, name in zip(results, names, strict=True)])
    )
    if dialect.lateral and len(chain) == 2 and not chain[0].computed:
        del chain[0]  # nothing is joined to it
    if form.keeps_all:
        chain = passing_all(chain, dialect) or [_of_expressions(rules, given, columns, wanted, bool(reasons))]
    _check_shape(chain, dialect)
    view = form.opening(dialect)
    select = write_chain(chain, source.replace("\n", KEPT_NEWLINE), dialect)
    if view and dialect.view_characters and len(select) > dialect.view_characters:
        raise ExportError(
            f"The view takes {len(select):,} characters, past the limit of {dialect.view_characters:,} for "
            f"{dialect.title}. Export a SELECT and fill a table with it, or use a smaller model."
        )
    header = {"title": dialect.title, "rules": rules.size.rules, "trees": len(rules.lists)}
    header |= {"scorecard": bool(rules.terms), "remarks": header_lines(rules)}
    return _finished(render("sql.j2", **header, hash=rules_hash(rules), view=view, select=select), dialect)


def _of_expressions(
    rules: RuleSet, dialect: Dialect, columns: Mapping[str, str], names: Mapping[str, str], has_reasons: bool
) -> Step:
    """All the source's columns and then the outputs, without any working column."""
    if not has_reasons:
        with suppress(ExportError):
            outputs = [
                (_expression(rules, dialect, columns, o), quoted(n, dialect)) for o, n in names.items()
            ]
            return Step("", [ALL_COLUMNS], outputs)
    raise ExportError(
        f"This query needs working columns, which * would pass on in {dialect.title}. Name each to keep."
    )


def _check_shape(chain: Sequence[Step], dialect: Dialect) -> None:
    widest = max(len(step.carried) + len(step.computed) for step in chain) + bool(dialect.uncompiled)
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
