"""The arrays that a search works on. A set of rows is a bitset, 64 rows to a word."""

from typing import NamedTuple

import numpy as np

from treerules.model.conditions import Simple
from treerules.util.jit import Array

MOST_RULES = 1000
LONGEST_RULE = 12
_SLOTS = MOST_RULES + 2
_COLUMNS_AT_ONCE = 40


class BinnedRows(NamedTuple):
    codes: Array  # [row, column]: the bin; 0 is missing
    bins: Array  # [column]: how many
    is_set: Array  # [column]: whether its bins have no order
    from_bin: Array  # [column, bin]: bitset of the rows in that bin or a later one
    cost: Array  # [answer, row]
    ideal: Array  # [row]: its cheapest answer
    direction: Array  # [column]: 1 if a condition may only pass its high bins, -1 its low ones, else 0
    rank: Array  # [answer]: no rule may stand above one of a higher rank; all 0 if the order is free


class Draft(NamedTuple):
    """A rule list. Rules live in slots; the last rule in order is the default."""

    size: Array  # rules, conditions
    order: Array  # [position]: slot; the free slots follow the rules
    answer: Array  # [slot]
    length: Array  # [slot]
    column: Array  # [slot, condition]
    mask: Array  # [slot, condition]
    settled: Array  # [slot]: whether this sweep leaves the rule alone


class DraftRule(NamedTuple):
    conditions: list[Simple]
    """One comparison each, so a feature may come twice."""
    answer: float
    """A regression value, or the index of a class."""

    def without(self, index: int) -> list[Simple]:
        return self.conditions[:index] + self.conditions[index + 1 :]


class Workspace(NamedTuple):
    random: Array  # the generator's state
    effort: Array  # steps taken, a measure of time that is the same on any machine
    position: Array  # [slot]
    covers: Array  # [word, slot]: the rows that pass each rule
    owner: Array  # [row]: the slot that decides it
    loss: Array  # [row]
    reach: Array  # bitset of the rows that no earlier rule took
    passing: Array  # [condition]: bitsets, for the rule being revised
    chosen: Array  # bitset
    rows: Array  # the chosen rows, listed
    gains: Array  # for each of them
    columns: Array  # a permutation, of which the first few get a histogram
    histogram: Array  # [index in columns, bin]
    totals: Array  # [position]
    taken: Array  # [position]: how many rows
    least_rows: int  # that a rule must take


def default_only(rows: BinnedRows) -> Draft:
    flags_only = len(rows.rank) == 2 and rows.rank.any()
    answer = rows.rank.argmin() if flags_only else rows.cost.sum(axis=1).argmin()
    return Draft(
        size=np.array([1, 0], np.int64),
        order=np.arange(_SLOTS, dtype=np.int64),
        answer=np.full(_SLOTS, answer, np.int64),
        length=np.zeros(_SLOTS, np.int64),
        column=np.zeros((_SLOTS, LONGEST_RULE), np.int64),
        mask=np.zeros((_SLOTS, LONGEST_RULE), np.int64),
        settled=np.zeros(_SLOTS, bool),
    )


def workspace_for(rows: BinnedRows, rng: np.random.Generator, least_rows: int) -> Workspace:
    count, columns = rows.codes.shape
    words = count // 64
    return Workspace(
        random=rng.integers(2**63, size=1, dtype=np.uint64),
        effort=np.zeros(1, np.int64),
        position=np.zeros(_SLOTS, np.int64),
        covers=np.zeros((words, _SLOTS), np.int64),
        owner=np.zeros(count, np.uint16),
        loss=np.zeros(count, np.float32),
        reach=np.zeros(words, np.int64),
        passing=np.zeros((LONGEST_RULE, words), np.int64),
        chosen=np.zeros(words, np.int64),
        rows=np.zeros(count + 1, np.uint32),
        gains=np.zeros(count + 1, np.float32),
        columns=np.arange(columns, dtype=np.uint32),
        histogram=np.zeros((min(columns, _COLUMNS_AT_ONCE), 65), np.float32),
        totals=np.zeros(_SLOTS),
        taken=np.zeros(_SLOTS, np.int64),
        least_rows=least_rows,
    )
