"""The smallest change to a row that gives it another outcome.

Smallest means: fewest values made missing or unheard of, then fewest values changed, then the least
relative distance moved.
"""

import heapq
import math
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.listing import Entry, listing
from treerules.audit.rows import entries_reached
from treerules.core.conditions import Condition, Fallback, Levels, Ranges, Simple, holds, narrowed
from treerules.core.evaluate import predictions, scores
from treerules.core.ruleset import Combine, RuleSet
from treerules.core.schema import Feature, Kind
from treerules.core.space import Space, atoms
from treerules.core.spelling import bound, number_text
from treerules.core.table import Floats, Table
from treerules.language.display import answer, cell
from treerules.language.literals import write_name
from treerules.tables.reading import read_for

_MOST_REGIONS_TRIED = 20_000
_MOST_GREEDY_STEPS = 8
_CELLS_AT_ONCE = 1 << 20

Row = Mapping[str, Any]
Cost = tuple[int, int, float]
Region = tuple[Condition, ...]


class Edit(NamedTuple):
    feature: str
    old: Any
    new: Any
    words: str
    """The new value for a reader, such as "just above 2.5"."""


class Change(NamedTuple):
    edits: list[Edit]
    prediction: Any
    proven: bool
    """Whether no smaller change exists. With no edits, whether no change at all does."""

    def __str__(self) -> str:
        if not self.edits:
            return (
                "No change gives another outcome."
                if self.proven
                else "No change was found that gives another outcome."
            )
        title = "Smallest change" if self.proven else "A small change, not proven the smallest,"
        edits = (
            f"  {write_name(edit.feature)}: from {cell(edit.old)} to {edit.words}" for edit in self.edits
        )
        return "\n".join([f"{title} that gives {answer(self.prediction, quoted=True)}:", *edits])


class _Move(NamedTuple):
    cost: Cost
    edit: Edit


def smallest_change(rules: RuleSet, row: Row) -> Change:
    search = _Search(rules, row)
    return (search.exact() if rules.combine is Combine.FIRST else None) or search.greedy()


class _Search:
    def __init__(self, rules: RuleSet, row: Row) -> None:
        self.rules, self.row = rules, row
        self.outcome = predictions(rules, self._table([[]])).tolist()[0]
        self._moves: dict[Simple, _Move] = {}

    def exact(self) -> Change | None:
        """Try the nearest row of each rule with another outcome, stepping around rules that catch it."""
        listed, order = listing(self.rules), count()
        pending: list[tuple[Cost, int, Region, Entry]] = []

        def push(region: Region | None, extra: tuple[Condition, ...], goal: Entry) -> None:
            for test in extra:
                region = None if region is None else narrowed(region, test)
            if region is not None:
                heapq.heappush(pending, (_total(self._moves_into(region)), next(order), region, goal))

        for entry in listed.entries:
            if entry.rule.outcome != self.outcome:
                push(
                    (),
                    tuple(test for test in listed.conditions(entry) if not isinstance(test, Fallback)),
                    entry,
                )
        for _ in range(_MOST_REGIONS_TRIED):
            if not pending:
                return Change([], self.outcome, True)
            _, _, region, goal = heapq.heappop(pending)
            moves = self._moves_into(region)
            row = {**self.row, **{move.edit.feature: move.edit.new for move in moves}}
            fired = listed.entries[entries_reached(self.rules, self._table([moves]))[0, 0]]
            if fired.rule.outcome != self.outcome:
                return Change([move.edit for move in moves], fired.rule.outcome, True)
            unmet = next((test for test in listed.conditions(goal) if not holds(test, row)), None)
            for way in _cases(unmet) if unmet else _ways_out(listed.conditions(fired)):
                push(region, way, goal)
        return None

    def greedy(self) -> Change:
        """Try every change of one value. While none is enough, keep the one that comes closest and go on."""
        space = Space(self.rules.conditions())
        regions = (
            space.condition(name, 1 << atom) for name, full in space.full.items() for atom in atoms(full)
        )
        every = sorted(
            (move for test in regions for move in self._moves_into((test,))), key=lambda move: move.cost
        )
        for options in ([move for move in every if not move.cost[0]], every):
            kept: list[_Move] = []
            while options and len(kept) < _MOST_GREEDY_STEPS:
                outcomes, leads = self._tried([[*kept, move] for move in options])
                flipped = next((i for i, outcome in enumerate(outcomes) if outcome != self.outcome), None)
                kept.append(options[int(leads.argmin()) if flipped is None else flipped])
                if flipped is not None:
                    return self._trimmed(kept, outcomes[flipped])
                options = [move for move in options if move.edit.feature != kept[-1].edit.feature]
        return Change([], self.outcome, len(space.full) < 2)

    def _trimmed(self, moves: list[_Move], outcome: Any) -> Change:
        """Without the early steps that the later ones made needless."""
        proven = len(moves) == 1 and not moves[0].cost[0]
        for move in moves[:-1]:
            others = [other for other in moves if other is not move]
            (found,), _ = self._tried([others])
            if found != self.outcome:
                moves, outcome = others, found
        return Change([move.edit for move in moves], outcome, proven)

    def _tried(self, trials: list[list[_Move]]) -> tuple[list[Any], Floats]:
        """Each trial's prediction, and how far the present class is still ahead in it."""
        rules, outcomes, leads = self.rules, [], []
        step = max(1, _CELLS_AT_ONCE // max(len(self.row), 1))
        for start in range(0, len(trials), step):
            table = self._table(trials[start : start + step])
            outcomes += predictions(rules, table).tolist()
            totals = scores(rules, table)
            if totals.shape[1] == 1:
                leads.append(abs(totals[:, 0]))
            else:
                own = rules.classes.index(self.outcome)
                leads.append(totals[:, own] - np.delete(totals, own, axis=1).max(axis=1))
        return outcomes, np.concatenate(leads)

    def _table(self, trials: list[list[_Move]]) -> Table:
        columns = {name: [value] * len(trials) for name, value in self.row.items()}
        for place, moves in enumerate(trials):
            for _, edit in moves:
                columns[edit.feature][place] = edit.new
        return read_for(self.rules, columns) if columns else Table({}, len(trials))

    def _moves_into(self, region: Region) -> list[_Move]:
        moves = []
        for test in region:
            assert not isinstance(test, Fallback)
            if not test.holds(self.row[test.feature]):
                if test not in self._moves:
                    self._moves[test] = _nearest(
                        test, self.rules.schema[test.feature], self.row[test.feature]
                    )
                moves.append(self._moves[test])
        return moves


def _total(moves: list[_Move]) -> Cost:
    return sum(move.cost[0] for move in moves), len(moves), sum(move.cost[2] for move in moves)


def _cases(condition: Condition) -> list[tuple[Simple, ...]]:
    return condition.cases() if isinstance(condition, Fallback) else [(condition,)]


def _ways_out(conditions: tuple[Condition, ...]) -> Iterator[tuple[Condition, ...]]:
    """Conjunctions that together hold every row which fails some condition, and seldom overlap."""
    passed: list[Condition] = []
    for condition in conditions:
        yield from ((*passed, *case) for case in _cases(condition.negated()))
        passed += [] if isinstance(condition, Fallback) else [condition]


def _nearest(test: Simple, feature: Feature, old: Any) -> _Move:
    """The least move of a value that fails a test, to one that passes."""

    def move(new: Any, words: str = "", odd: bool = False, distance: float = 1.0) -> _Move:
        return _Move((odd, 1, distance), Edit(feature.name, old, new, words or cell(new)))

    if test.on_present() is False:
        return move(None, odd=True)
    if isinstance(test, Levels):
        known = feature.levels if feature.levels is not None else sorted(test.values)
        if passing := [level for level in known if test.holds(level)]:
            return move(passing[0])
        if not test.excluded:
            return move(min(test.values), odd=True)
        other = "other" + "_" * max(map(len, [*test.values, *known]), default=0)
        other = "other" if test.holds("other") and "other" not in known else other
        words = "any value" if test.on_present() else "a category that is not named here"
        return move(other, words, odd=feature.levels is not None)
    if feature.kind is Kind.BOOLEAN:
        return move(test.holds(1.0))
    if not test.cuts:
        return move(0.0, "any number")
    edges = [_edge(test, cut, feature.kind) for cut in test.cuts]
    if old is None:
        return move(*edges[0])
    distance, (new, words) = min((_distance(old, edge[0]), edge) for edge in edges)
    return move(new, words, distance=distance)


def _edge(test: Ranges, cut: float, kind: Kind) -> tuple[float, str]:
    """The value beside a cut that passes, and its name."""
    written, below = bound(cut, kind).value, test.holds(cut)
    if (written <= cut) == below:
        return written, number_text(written)
    value = kind.rounded(cut if below else math.nextafter(cut, math.inf))
    if kind is Kind.TRUNCATED:
        return value, number_text(value)
    return value, f"just {'below' if below else 'above'} {number_text(written)}"


def _distance(old: float, new: float) -> float:
    """From 0 to 1 in any unit of measure. Across zero it grows no more, so size breaks the tie."""
    if not math.isfinite(old - new):
        return 1.0
    return abs(new - old) / (abs(new) + abs(old)) + 1e-9 * math.atan(abs(new - old))
