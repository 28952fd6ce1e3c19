"""Counting the rows of each rule in the engine, so that only totals leave it."""

from treerules.database.columns import outcome_sql
from treerules.database.grouping import Query, floats, integers, summed
from treerules.database.leaves import LeafRows, blended_rows
from treerules.database.scoring import columns_read
from treerules.database.table import DatabaseTable
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.runtime.counting import Recount
from treerules.tables.reading import chunks, needed_features
from treerules.util.errors import ExportError
from treerules.util.progress import log, warn

_OUTCOME, _WEIGHT = "treerules_outcome", "treerules_weight"
_MOST_RULES = 100_000
_MOST_RULES_IF_EMBEDDED = 500  # past this, our own evaluator is several times faster


def counted_in(table: DatabaseTable, rules: RuleSet, target: str | None = None) -> RuleSet:
    """What `counted_on` gives for a file."""
    is_labelled = rules.has_labels and (target or rules.target.name) is not None
    outcome = outcome_sql(table, rules.target, target) if is_labelled else "0"
    return count_rules(table, rules, outcome).result(rows_only=not is_labelled)


def count_rules(table: DatabaseTable, rules: RuleSet, outcome: str, weight: str | None = None) -> Recount:
    """One scan; for blended rules another, which fetches the rows that are spread over several.

    `outcome` is SQL as `outcome_sql` gives it, and `weight` as `number_sql` does.
    """
    count = Recount(rules)
    items = {name: table.quoted(column) for name, column in columns_read(table, rules).items()}
    items |= {_OUTCOME: outcome, _WEIGHT: weight or table.dialect.number(1.0)}
    try:
        check_size(table, rules)
        query = _totals_query(table, rules, outcome, weight)
    except ExportError as error:
        tell_fetched(table, error)
        listed = ", ".join(f"{sql} AS {table.quoted(name)}" for name, sql in items.items())
        _count_here(count, table.of_query(f"SELECT {listed} FROM {table.source}"))
        return count
    found = query.fetch()
    leaves, classes, rows = integers(found["leaf"]), floats(found["class"]), floats(found["rows"])
    known, weights = classes >= 0, floats(found["weight"]) if weight else rows
    count.add_totals(leaves[known], classes[known], rows[known], weights[known])
    if rules.blend:
        _count_here(count, blended_rows(table, rules, items))
    return count


def check_size(table: DatabaseTable, rules: RuleSet) -> None:
    if rules.size.rules > (_MOST_RULES_IF_EMBEDDED if table.engine.is_embedded else _MOST_RULES):
        raise ExportError("The rules are too many for one query.")


def tell_fetched(table: DatabaseTable, reason: ExportError) -> None:
    tell = log.info if table.engine.is_embedded else warn
    tell(f"Every row of {table.title} is fetched, to be counted here. {reason}")


def _totals_query(table: DatabaseTable, rules: RuleSet, outcome: str, weight: str | None) -> Query:
    label = outcome if rules.is_classifier else f"CASE WHEN {outcome} IS NOT NULL THEN 0 END"
    pairs = LeafRows(table, rules, {"class": label} | ({"weight": weight} if weight else {}))
    columns = pairs.rows.columns
    keys = {"leaf": pairs.leaf, "class": columns["class"]}
    sums = {"weight": columns["weight"]} if weight else {}
    return Query(table, summed(table, keys, sums, pairs.rows, pairs.ending))


def _count_here(count: Recount, rows: DatabaseTable) -> None:
    features = [*needed_features(count.rules), *(Feature(name, Kind.NUMBER) for name in (_OUTCOME, _WEIGHT))]
    for part in chunks(rows, features):
        count.add(part, part.columns[_OUTCOME].values, part.columns[_WEIGHT].values)
