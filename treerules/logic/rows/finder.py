"""Raw rows that pass tests on columns and derived features: a local search, one column at a time.

Every row is checked by computing its features. That none is found does not show that there is none.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from treerules.logic.rows.moves import Moves, usual_value
from treerules.logic.rows.relations import CYCLES, between, narrowed_facts
from treerules.logic.rows.terms import Facts, Row, Term, Terms, evaluated, independent_groups, steps_of
from treerules.logic.rows.values import ALL_FLOATS, GRIDS, MODERATE, ValueGrid, passing_values
from treerules.model.conditions import Levels, Ranges, Simple, both, is_missing
from treerules.model.dates import DAY, to_datetime
from treerules.model.schema import Feature, Kind

_MOST_STEPS, _MOVES_PER_STEP, _MOVES_PER_VALUE = 40, 48, 16
_REMEMBERED = 1 << 14

_Group = tuple[tuple[Term, Simple], ...]


class RowFinder:
    def __init__(self, schema: Mapping[str, Feature], numbers: ValueGrid = MODERATE) -> None:
        """`numbers` are those that a column may hold if a derived feature reads it."""
        self.schema, self.numbers, self.terms = schema, numbers, Terms(schema)
        self._narrowed = lru_cache(_REMEMBERED)(lambda group: narrowed_facts(dict(group)))
        self._solved = lru_cache(_REMEMBERED)(lambda group: self._solve(group, {}))
        self._choices = lru_cache(_REMEMBERED)(self._values)

    def is_possible(self, tests: Iterable[Simple]) -> bool:
        """False only if no row passes them all."""
        return all(self._narrowed(group) is not None for group in _groups(self.terms.facts(tests)))

    def find(self, tests: Iterable[Simple], start: Row | None = None) -> Row | None:
        """The cells that the tests read. The search begins at `start`, or else at plain values."""
        return self._found(self.terms.facts(tests), start)

    def at_edge(self, tests: Iterable[Simple], feature: str, cut: float, below: bool) -> Row | None:
        """As `find`, with a feature as near to one side of a cut as it can be brought."""
        term, facts = self.terms.tested(feature), self.terms.facts(tests)
        side, grid = Ranges(feature, below, (cut,)), self.grid_of(term)
        spans = list(grid.stretches(side))
        if not spans:
            return None
        edge = spans[0][below]
        if term.operator == "input" or grid.tick > 1 or term.kind is Kind.TRUNCATED:
            side = between(edge, edge)
        facts[term] = both(facts[term], side) if term in facts else side
        row = self._found(facts)
        if row is None or term.operator in ("input", "like"):
            return row
        passes = _checker(facts)
        nearer = chain(self._rows_at(term, edge, row), self._rows_towards(term, edge, side, below, row))
        return next(filter(passes, nearer), row)

    def _rows_at(self, term: Term, edge: float, row: Row) -> Iterator[Row]:
        """Rows like this one in which a number is exactly the edge."""
        if term.kind is Kind.NUMBER:
            # Rounding may leave no cell that gives the exact value. With another cell at 1, one usually does.
            names = (own.detail for own in term.steps if own.operator == "input" and own.kind is Kind.NUMBER)
            for start in (row, *({**row, name: 1.0} for name in names)):
                yield from (moved for moved in self.moves(term, edge, start) if term.value(moved) == edge)

    def _rows_towards(self, term: Term, edge: float, side: Ranges, below: bool, row: Row) -> Iterator[Row]:
        """Rows like this one, with one cell moved as far as it can go before the term leaves its side."""
        step, sign = DAY if term.kind.is_temporal else 1.0, 1 if below else -1
        across = (edge + sign * far for far in (step, abs(edge) / 1000 + 1e-9))
        for moved in chain.from_iterable(self.moves(term, value, row) for value in across):
            changed, value = [name for name in row if moved[name] != row[name]], term.value(moved)
            if len(changed) == 1 and value is not None and not side.holds(value):
                yield self.last_towards(row, changed[0], moved[changed[0]], _checker({term: side}))

    def moves(self, term: Term, wanted: Any, row: Row) -> Iterator[Row]:
        """Rows like this one in which a term may have a wanted value."""
        if term.kind is Kind.BOOLEAN and wanted is not None:
            wanted = float(wanted > 0.5)
        return islice(Moves({}, self.grid_of).towards(term, wanted, row), _MOVES_PER_VALUE)

    def last_towards(self, row: Row, column: str, goal: Any, passes: Callable[[Row], bool]) -> Row:
        """From a row that passes and a `goal` for one cell that fails, the last row that still passes."""
        inside, grid = row[column], self.grid_of(self.terms.named(column))
        if not isinstance(inside, float) or not isinstance(goal, float):
            return row
        while True:
            low, high = sorted((inside, goal))
            middle = next((own for own in grid.around(low / 2 + high / 2) if low < own < high), None)
            if middle is None:
                return {**row, column: inside}
            inside, goal = (middle, goal) if passes({**row, column: middle}) else (inside, middle)

    def grid_of(self, term: Term) -> ValueGrid:
        feeds = term.operator == "input" and term.detail in self.terms.feeding
        return GRIDS.get(term.kind, self.numbers if feeds else ALL_FLOATS)

    def usual(self, column: str) -> Any:
        """A cell for a column that no test reads."""
        return self._choices(self.terms.named(column), None)[0]

    def _found(self, facts: Facts, start: Row | None = None) -> Row | None:
        row: Row = {}
        for group in _groups(facts):
            cells = self._solved(group) if start is None else self._solve(group, start)
            if cells is None:
                return None
            row |= cells
        return row

    def _values(self, term: Term, test: Simple | None) -> list[Any]:
        """Some values of a term that pass a test, the best first."""
        feature = self.schema[term.detail] if term.operator == "input" else Feature("", term.kind)
        test = test or is_missing(feature).negated()
        if isinstance(test, Levels):
            test = both(test, Levels("", True, frozenset(feature.spellings), True))
        values = passing_values(test, term.kind, self.grid_of(term), feature.levels or ())
        prefers_usual = feature.name in self.terms.feeding or (
            (term.kind.is_temporal or term.operator == "year") and test.on_present()
        )
        usual: Any = usual_value(term)
        return [usual, *values] if prefers_usual and term.kind.has_cuts and test.holds(usual) else values

    def _solve(self, group: _Group, start: Row) -> Row | None:
        facts = dict(group)
        if len(group) > 1 or group[0][0].operator != "input":
            if (known := self._narrowed(group)) is None:
                return None
            facts |= {
                term: known[term] for term in known if term.kind is Kind.TEXT or term.operator in CYCLES
            }
        steps = steps_of(facts)
        columns = {term.detail: term for term in steps if term.operator == "input"}
        row: Row = {}
        for name, term in columns.items():
            test = facts.get(term)
            is_kept = name in start and (test is None or test.holds(start[name]))
            if not (cells := [start[name]] if is_kept else self._choices(term, test)):
                return None
            row[name] = cells[0]
        spellings = [(name, own) for name in columns if (own := self.schema[name].spellings)]

        def failing(row: Row) -> list[Term]:
            values = evaluated(steps, row)
            misread = [columns[name] for name, cells in spellings if row[name] in cells]
            return [term for term, fact in facts.items() if not fact.holds(values[term])] + misread

        failed = failing(row)
        return self._repaired(row, facts, failed, failing) if failed else row

    def _repaired(
        self, row: Row, facts: Facts, failed: list[Term], failing: Callable[[Row], list[Term]]
    ) -> Row | None:
        """Take the first move that fails fewer tests. Failing that, take any, or change a cell at random."""
        rng = random.Random(0)
        for turn in range(_MOST_STEPS):
            term, moves = failed[turn % len(failed)], Moves(facts, self.grid_of, turn and rng.randrange(6))
            values = self._choices(term, facts[term])
            values = rng.sample(values, len(values)) if turn > _MOST_STEPS // 8 else values
            options = (islice(moves.towards(term, value, row), _MOVES_PER_VALUE) for value in values)
            tried = []
            for moved in islice(chain.from_iterable(options), _MOVES_PER_STEP):
                tried.append((moved, failing(moved)))
                if len(tried[-1][1]) < len(failed):
                    row, failed = tried[-1]
                    break
            else:
                mending = [own for own in tried if term not in own[1] and turn % 3] or tried
                if mending and rng.random() < 0.75:
                    row, failed = rng.choice(mending)
                elif term.columns:
                    name = rng.choice(sorted(term.columns))
                    row = {**row, name: self._random_cell(self.terms.named(name), row[name], facts, rng)}
                    failed = failing(row)
            if not failed:
                return row
        return None

    def _random_cell(self, column: Term, cell: Any, facts: Facts, rng: random.Random) -> Any:
        test = facts.get(column)
        values = [*self._choices(column, test), *[None] * (test is None)]
        if column.kind is Kind.NUMBER:
            drawn = (
                float(sign * rng.choice((0, 1, 2, 3, 7)) * 10 ** rng.randrange(5)) for sign in (1, 1, -1)
            )
            values += (value for value in drawn if not isinstance(test, Ranges) or test.holds(value))
        return rng.choice(values or [cell])


def as_value(cell: Any, kind: Kind) -> Any:
    """A cell of a `Row` as a user would give it."""
    if cell is None or not kind.is_temporal:
        return bool(cell) if cell is not None and kind is Kind.BOOLEAN else cell
    return to_datetime(cell).date() if kind is Kind.DATE else to_datetime(cell)


def _groups(facts: Facts) -> list[_Group]:
    return [tuple(group.items()) for group in independent_groups(facts)]


def _checker(facts: Facts) -> Callable[[Row], bool]:
    steps = steps_of(facts)

    def passes(row: Row) -> bool:
        values = evaluated(steps, row)
        return all(fact.holds(values[term]) for term, fact in facts.items())

    return passes
