"""SQL for the leaf that each row reaches, by which the engine groups its totals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from treerules.database.grouping import Layer
from treerules.database.scoring import rule_columns, scored_layer
from treerules.database.table import DatabaseTable
from treerules.model.rules import Block
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Target
from treerules.runtime.program import program
from treerules.targets.sql.lookups import lookup

_MOST_RULES_SPARK_COMPILES = 64  # as one method that Java then turns into machine code


class LeafRows:
    """A row for each pair of a table's row and a list of the rules. Blended rows are left out.

    Grouping by the leaves of all lists at once would merge few rows. `looks_up` is for users of `of_leaf`.
    """

    def __init__(
        self, table: DatabaseTable, rules: RuleSet, beside: Mapping[str, str], looks_up: bool = False
    ) -> None:
        self._dialect, self._firsts = table.dialect, program(rules).first_leaves.tolist()
        if len(rules.lists) == 1 and not (rules.blend or looks_up):
            self.rows = scored_layer(table, _answering_with_leaves(rules), beside)
            self._ids = [self.rows.columns["prediction"]]
        else:
            self.rows, self._ids = _with_rule_ids(table, rules, beside)
        self.ending = f" CROSS JOIN ({_numbers_to(len(self._ids))}) AS trees" if len(self._ids) > 1 else ""
        """What must follow the source of `rows`."""
        if rules.blend:
            self.ending += f" WHERE {' AND '.join(f'{own} IS NOT NULL' for own in self._ids)}"
        self.leaf = self._of_list(
            [f"{own} + ({first - 1})" for own, first in zip(self._ids, self._firsts, strict=False)]
        )
        """The leaf's index among those of all lists."""
        if table.dialect.zero_when_large and rules.size.rules > _MOST_RULES_SPARK_COMPILES:
            self.leaf += f" + {table.dialect.zero_when_large}"

    def of_leaf(self, values: Sequence[str]) -> str:
        """Picks from SQL for each leaf."""
        spans = zip(self._ids, self._firsts, self._firsts[1:], strict=False)
        return self._of_list([lookup(own, values[first:end], self._dialect) for own, first, end in spans])

    def _of_list(self, values: Sequence[str]) -> str:
        return lookup("trees.n", values, self._dialect._replace(array=None))


def blended_rows(table: DatabaseTable, rules: RuleSet, items: Mapping[str, str]) -> DatabaseTable:
    """The rows that are spread over several leaves, whose weights SQL does not give.

    `items` gives the SQL of each column to read, by its name.
    """
    rows, ids = _with_rule_ids(table, rules, {f"item {name}": sql for name, sql in items.items()})
    listed = ", ".join(f"{rows.columns[f'item {name}']} AS {table.quoted(name)}" for name in items)
    is_blended = " OR ".join(f"{own} IS NULL" for own in ids)
    return table.of_query(f"SELECT {listed} FROM {rows.source} WHERE {is_blended}")


def numbered(rules: RuleSet) -> RuleSet:
    """The same answers, with the ids of each list counting its leaves from 1."""

    def in_order(block: Block) -> Block:
        ids: Iterator[int] = count(1)
        return block.with_leaves(lambda leaf: leaf._replace(id=next(ids), reason=None))

    if all(own == index for block in rules.lists for index, own in enumerate(block.answers.ids, 1)):
        return rules
    return replace(rules, lists=tuple(map(in_order, rules.lists)))


def _with_rule_ids(
    table: DatabaseTable, rules: RuleSet, beside: Mapping[str, str]
) -> tuple[Layer, list[str]]:
    rules = numbered(rules)
    ids = [f"scored.{name}" for name in rule_columns(table, rules)]
    return scored_layer(table, rules, beside, rule=True), ids


def _answering_with_leaves(rules: RuleSet) -> RuleSet:
    """For one list, rules that answer with the number of its leaf, from 1.

    A lone output needs no fenced step, and PostgreSQL gives a query without one its parallel workers.
    """
    numbers = count(1)
    block = rules.lists[0].with_leaves(
        lambda leaf: leaf._replace(outcome=next(numbers), support=None, reason=None)
    )
    return RuleSet(Target(None, tuple(range(1, rules.leaf_count + 1))), rules.features, (block,))


def _numbers_to(last: int) -> str:
    """A SELECT of `n` from 1 up, as pairs of digits, since engines limit the parts of a UNION."""
    base = int(last**0.5) + 1
    digits = " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(base))
    number = f"high.d * {base} + low.d + 1"
    return (
        f"SELECT {number} AS n FROM ({digits}) AS high CROSS JOIN ({digits}) AS low WHERE {number} <= {last}"
    )
