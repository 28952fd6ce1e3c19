"""Which rules the rows of a table reach."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.listing import listing
from treerules.core.errors import OptionError
from treerules.core.evaluate import BLENDED, leaf_rules, leaves_reached
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Kind
from treerules.core.table import Column, Floats, Integers, Table
from treerules.passes.recount import mixed
from treerules.tables.reading import chunks, needed_features, read_for

_CELLS_AT_ONCE = 1 << 22  # rows times lists


class Visits(NamedTuple):
    """Rows at the rules of one list. A blended row stands once for each rule that it mixes."""

    place: int
    rows: Integers
    entries: Integers
    """Positions in the listing."""
    parts: Floats


def visits(rules: RuleSet, table: Table) -> Iterator[Visits]:
    positions = listing(rules).positions
    for start, part in batches(rules, table):
        for place, entries in enumerate(entries_reached(rules, part).T):
            whole = np.flatnonzero(entries != BLENDED)
            found: list[tuple[Integers, Integers, Floats]] = [(whole, entries[whole], np.ones(len(whole)))]
            if len(whole) < part.rows:
                for rule, rows, parts in mixed(rules.lists[place], part, np.flatnonzero(entries == BLENDED)):
                    found.append((rows, np.full(len(rows), positions[place][rule.id]), parts))
            rows, entries, parts = map(np.concatenate, zip(*found, strict=True))
            yield Visits(place, start + rows, entries, parts)


def batches(rules: RuleSet, table: Table, cells: int = _CELLS_AT_ONCE) -> Iterator[tuple[int, Table]]:
    """Parts of a table, and where each starts, so small that a figure per row and list fits in memory."""
    step = max(1, cells // len(rules.lists))
    return ((start, table.take(slice(start, start + step))) for start in range(0, table.rows, step))


def entries_reached(rules: RuleSet, table: Table) -> Integers:
    """Rows by lists: the position in the listing of the rule that fired, or BLENDED."""
    leaves, leaf_list = leaves_reached(rules, table), leaf_rules(rules)
    entries = rules.derived("leaf entries", lambda: np.full(len(leaf_list) + 1, BLENDED, np.int32))
    found = entries[leaves]
    # A leaf does not know its list, so it is looked up when a row first reaches it.
    unknown = (found == BLENDED) & (leaves != BLENDED)
    for place in np.flatnonzero(unknown.any(axis=0)):
        positions = listing(rules).positions[place]
        new = np.unique(leaves[unknown[:, place], place])
        entries[new] = [positions[leaf_list[leaf].id] for leaf in new.tolist()]
    return entries[leaves] if unknown.any() else found


def rules_reached(rules: RuleSet, row: Table, place: int) -> list[int | None]:
    """The ids of the rules that one row reaches in a list."""
    entries = listing(rules).entries
    found = next(found for found in visits(rules, row) if found.place == place)
    return [entries[entry].rule.id for entry in found.entries]


def chunks_for(rules: RuleSet, data: Any) -> Iterator[Table]:
    """The columns that the rules read, a part at a time."""
    return chunks(data, needed_features(rules), names=list(rules.schema))


def presentable(table: Table) -> Table:
    """The same rows. Dates and the like, which rules can only test for being missing, read "present"."""
    columns = {
        name: Column(Kind.TEXT, -column.missing.astype(np.int32), ("present",))
        for name, column in table.columns.items()
        if column.unusable or column.problem
    }
    return replace(table, columns=table.columns | columns)


def is_row(data: Any) -> bool:
    """Whether this is one row, as a mapping or Series of single values, and no table."""
    return (
        hasattr(data, "items")
        and not hasattr(data, "columns")
        and not isinstance(data, type)
        and not any(np.ndim(value) for _, value in data.items())
    )


def one_row(rules: RuleSet, data: Any, row: Any) -> Table:
    """A mapping of values as a table of one row, or the row of `data` with that number, from 1."""
    if is_row(row):
        return presentable(read_for(rules, {name: [value] for name, value in row.items()}))
    if not isinstance(row, Integral) or int(row) < 1:
        raise OptionError(f"The row cannot be {row!r}: give its number, counting from 1, or its values.")
    if data is None:
        raise OptionError(f"Row {row} of which table? Give the data too.")
    before = 0
    for table in chunks_for(rules, data):
        if int(row) <= before + table.rows:
            return presentable(table.take([int(row) - before - 1]))
        before += table.rows
    raise OptionError(f"There is no row {row:,}: the table has {before:,}.")
