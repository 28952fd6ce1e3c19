"""`to_sql`: its options, checked and handed on."""

import re
from collections.abc import Mapping, Sequence

from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.dialects import DIALECTS, dialect_name
from treerules.targets.sql.forms import Form
from treerules.targets.sql.names import qualified
from treerules.targets.sql.query import feature_columns, fitted, write_expression, write_select
from treerules.targets.sql.reasons import sql_reason_plan
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import ExportError, OptionError

DEFAULT_DIALECT = "duckdb"
DEFAULT_TABLE = "data"


def to_sql(
    model: RuleSet,
    dialect: str = DEFAULT_DIALECT,
    table: str | None = None,
    *,
    source: str | None = None,
    columns: Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
    probabilities: bool | Sequence[Label] = False,
    rule: bool = False,
    reasons: int | None = None,
    toward: Label | None = None,
    rename: Mapping[str, str] | None = None,
    view: str | None = None,
    replace: bool = False,
    expression: str | bool | None = None,
    max_bytes: int | None = None,
) -> str:
    """One SELECT: the `keep` columns, `prediction`, and on request `probability_<class>` and `rule`.

    It reads `table` ("data" by default), or `source`, which is SQL such as a subquery or dbt's
    `{{ ref('loans') }}`. `columns` maps features to columns of other names. `view` wraps the SELECT in
    CREATE VIEW. `expression` names one output to write as a bare expression; True is the prediction.
    `reasons` adds `reason_1` and so on: each row's top reasons `toward` a class.
    `keep` may be "*", and `probabilities` a list of classes. `rename` gives outputs other names, and
    `replace` lets the view replace an older one.
    `max_bytes` replaces the engine's default limit on the length of a statement.
    """
    engine = fitted(DIALECTS[dialect_name(dialect)], model, max_bytes)
    kept = [keep] if isinstance(keep, str) else list(keep)
    try:
        with bulk_allocation():
            read = feature_columns(model, columns or {}, engine)
            plan = sql_reason_plan(model, reasons, toward, engine)
            if expression:
                if plan:
                    raise OptionError("Reasons take several steps, so export a SELECT or a view for them.")
                if table or source or view or kept or probabilities or rule or rename or replace:
                    raise OptionError(
                        "An expression is one value with no FROM, so it takes no table, source, view, keep, "
                        "probabilities, rule or rename. Name the output instead, as in --expression rule."
                    )
                return write_expression(
                    model, engine, read, "prediction" if expression is True else expression
                )
            if probabilities:
                model.require_probabilities()
            created = None if view is None else qualified(view, engine)
            form = Form(kept, probabilities or False, rule, rename or {}, created, replace)
            form.check()
            return write_select(model, engine, read, _relation(table, source, engine), form, plan)
    except UnicodeEncodeError as error:
        raise ExportError(
            f"SQL cannot hold {error.object[error.start]!r}, which is not Unicode text."
        ) from None


def _relation(table: str | None, source: str | None, dialect: Dialect) -> str:
    if source is None:
        return qualified(DEFAULT_TABLE if table is None else table, dialect)
    if table is not None:
        raise OptionError("Give a table or a source, not both.")
    source = source.strip().rstrip(";")
    if not source:
        raise OptionError("The source is empty. Give a subquery, or name a table.")
    if not dialect.nests_with and re.match(r"[(\s]*with\s", source, re.IGNORECASE):
        raise OptionError(
            f"{dialect.title} takes no WITH in a subquery. Make the source a view, or a plain SELECT."
        )
    if re.match(r"(select|with)\s|--", source, re.IGNORECASE):
        source = f"({source}\n)" if "--" in source else f"({source})"
    # Several engines demand a name for a subquery.
    return f"{source} AS source_rows" if source.startswith("(") and source.endswith(")") else source
