"""Changes to a row that give a term a wanted value, or bring it nearer: each operator run backwards.

They are only proposals, since rounding, a shared column or a column's own test may spoil one.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import chain, islice
from typing import Any

from treerules.logic.rows.terms import OPERATIONS, Row, Term
from treerules.logic.rows.values import ALL_FLOATS, ValueGrid, passing_values
from treerules.model.conditions import Ranges, Simple
from treerules.model.dates import DAY, END_OF_TIME, FIRST_INSTANT, HOUR, to_datetime, to_instant
from treerules.model.derived import DATE_PARTS
from treerules.model.patterns import Pattern
from treerules.model.schema import Kind

_USUAL_DAY = to_instant(datetime(2024, 6, 12))
_USUAL_NUMBERS = (100.0, 20.0, 50.0, 200.0, 10.0)
_DEEPEST, _MOST_CALLS = 100, 2000
# From the result and the other operand: the first operand, and the second.
_INVERSES: dict[str, tuple[Callable[[float, float], float], ...]] = {
    "add": (lambda result, b: result - b,) * 2,
    "subtract": (lambda result, b: result + b, lambda result, a: a - result),
    "multiply": (lambda result, b: result / b,) * 2,
    "quotient": (lambda result, b: result * b, lambda result, a: a / result),
    "days": (lambda result, b: b + round(result * DAY, 0), lambda result, a: a - round(result * DAY, 0)),
}
# Operands whose result is not a number, and so missing.
_NOT_NUMBERS = {
    "add": (math.inf, -math.inf),
    "subtract": (math.inf, math.inf),
    "multiply": (math.inf, 0.0),
    "quotient": (math.inf, math.inf),
}


def usual_value(term: Term) -> float | str:
    """A value that suits any operator. It differs between columns, so that a mix-up of two would show."""
    if term.kind.is_temporal:
        return _USUAL_DAY + DAY * (term.index % 3)
    if term.kind is Kind.NUMBER:
        return _USUAL_NUMBERS[term.index % len(_USUAL_NUMBERS)]
    if term.operator == "year":
        return OPERATIONS["year"](_USUAL_DAY)
    return 1.0 if term.kind.has_cuts else "other"


class Moves:
    def __init__(
        self, allowed: Mapping[Term, Simple], grid_of: Callable[[Term], ValueGrid], turn: int = 0
    ) -> None:
        """`allowed` has tests that columns must keep passing. Each `turn` starts from other operands."""
        self.allowed, self.grid_of, self.turn = allowed, grid_of, turn
        self._calls = 0

    def towards(self, term: Term, wanted: Any, row: Row, depth: int = 0) -> Iterator[Row]:
        self._calls += 1
        if wanted != wanted or term.operator == "constant" or depth > _DEEPEST or self._calls > _MOST_CALLS:
            return
        if term.operator == "input":
            cells = dict.fromkeys(self._cells(term, wanted))
            yield from ({**row, term.detail: cell} for cell in cells if cell != row[term.detail])
            return
        if wanted is not None and term.operator != "coalesce":
            unfit = [own for own in term.operands if own.value(row) is None]
            unfit += (
                term.operands[1:] if term.operator == "quotient" and not term.operands[1].value(row) else ()
            )
            if unfit:
                row = self._all_set([(own, usual_value(own)) for own in unfit], row, depth)
                yield row
        given = [operand.value(row) for operand in term.operands]
        for *before, (operand, value) in self._plans(term, wanted, given):
            ready = self._all_set(before, row, depth)
            if ready is not row:
                yield ready
            yield from self.towards(operand, value, ready, depth + 1)

    def _may_be_infinite(self, term: Term) -> bool:
        return any(own.operator == "input" and self.grid_of(own) is ALL_FLOATS for own in term.steps)

    def _all_set(self, wanted: Iterable[tuple[Term, Any]], row: Row, depth: int) -> Row:
        for term, value in wanted:
            if term.value(row) != value:
                row = next(self.towards(term, value, row, depth + 1), row)
        return row

    def _cells(self, column: Term, wanted: Any) -> list[Any]:
        """What a column can hold that is nearest to a value."""
        test, cells = self.allowed.get(column), [wanted]
        grid = self.grid_of(column)
        if isinstance(wanted, float):
            cells = [grid.around(float(f"{wanted:.12g}"))[0]] * (not grid.tick) + [*grid.around(wanted)]
        if test is None or (cells := list(filter(test.holds, cells))) or wanted is None:
            return cells
        if isinstance(test, Ranges):
            ends = (end for stretch in grid.stretches(test) for end in stretch)
            return sorted(ends, key=lambda end: abs(end - wanted))[:1]
        return [cell for cell in passing_values(test, column.kind, grid) if cell is not None]

    def _plans(self, term: Term, wanted: Any, given: list[Any]) -> Iterator[list[tuple[Term, Any]]]:
        """Values for some operands that would together give the wanted one."""
        name, operands = term.operator, term.operands
        order = [(index + self.turn) % len(operands) for index in range(len(operands))]
        if name == "coalesce":
            for index in order[:1] if wanted is None else order:
                end = len(operands) - 1 if wanted is None else index
                yield [*((operand, None) for operand in operands[:end]), (operands[end], wanted)]
        elif wanted is None:
            yield from ([(operands[index], None)] for index in order)
            if name == "quotient":
                yield [(operands[1], 0.0)]
            if name in _NOT_NUMBERS and self._may_be_infinite(term):
                yield list(zip(operands, _NOT_NUMBERS[name], strict=True))
        elif None in given:
            return
        elif name in ("least", "greatest"):
            past = [
                own
                for own, value in zip(operands, given, strict=True)
                if OPERATIONS[name](value, wanted) != wanted
            ]
            yield from ([(own, wanted) for own in (*past, operands[index])] for index in order)
        else:
            for index in order:
                yield from (
                    [(operands[index], value)] for value in _operand_values(term, index, wanted, given)
                )


def _operand_values(term: Term, index: int, wanted: Any, given: list[Any]) -> Iterator[Any]:
    """Values of one operand that give the wanted result, while the other stays as it is."""
    name, other, kind = term.operator, given[index - 1], term.operands[index].kind
    if name in _INVERSES:
        with suppress(ZeroDivisionError):
            yield _INVERSES[name][index](wanted, other)
    elif name in DATE_PARTS:
        yield from _instants_with(name, wanted, other)
    elif name == "like":
        yield from _matching(term.detail, other) if wanted else _not_matching(other)
    elif name == "equal":
        yield from [other] if wanted else (*_beyond(other, kind, 1), *_beyond(other, kind, -1))
    elif name == "less":
        side = 1 if index else -1
        yield from _beyond(other, kind, side) if wanted else (other, *_beyond(other, kind, -side))
    else:
        yield from {"negate": [-wanted], "abs": [wanted, -wanted], "date": [wanted]}[name]


def _beyond(value: Any, kind: Kind, side: int) -> list[Any]:
    """Values on one side of a value, ever nearer to it."""
    if isinstance(value, str):
        return [value + "x" if side > 0 else "other"]
    if kind.is_temporal:
        return [value + side * step for step in (DAY, HOUR, 1e6, 1.0)]
    return [value + side, value + side * abs(value) / 1000, math.nextafter(value, side * math.inf)]


def _instants_with(part: str, wanted: float, instant: float) -> Iterator[float]:
    """Instants at which a part has the wanted value: first near this one, then months and years away."""
    moment, tick = to_datetime(instant), HOUR if part == "hour" else DAY

    def in_month(months: int) -> Iterator[float]:
        with suppress(ValueError, OverflowError):
            year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
            yield to_instant(moment.replace(year=year, month=month + 1))

    def candidates() -> Iterator[float]:
        if part == "year":
            with suppress(ValueError, OverflowError):
                yield from in_month(12 * (int(wanted) - moment.year))
                yield to_instant(datetime(int(wanted), 1, 1))
            return
        for count in range(1, 25 if part == "hour" else 32):
            yield from (instant + count * tick, instant - count * tick)
        for months in (*range(1, 96), *range(96, 29 * 12, 12)):
            yield from (*in_month(months), *in_month(-months))

    found = (own for own in candidates() if FIRST_INSTANT <= own < END_OF_TIME)
    nearest = (own for own in found if OPERATIONS[part](own) == wanted)
    # Of the many days of one month, two are enough.
    return chain(
        islice(nearest, 2), (own for own in nearest if part != "month" or to_datetime(own).day == moment.day)
    )


def _matching(pattern: Pattern, text: str) -> Iterator[str]:
    """Text that matches. Some of it keeps the present text, so that other patterns may still match."""
    segments = [Pattern((segment,)).spelt("", "x", str) for segment in pattern.segments]
    yield from ("x".join(segments), "".join(segments))
    for gap in range(1, len(segments)):
        yield "".join([*segments[:gap], text, *segments[gap:]])
    for start in (0, max(0, len(text) - len(pattern.segments[0]))):
        letters = zip(pattern.segments[0], text[start:].ljust(len(pattern.segments[0]), "x"), strict=False)
        yield "y".join(["".join(fixed or own for fixed, own in letters), *segments[1:]])


def _not_matching(text: str) -> list[str]:
    middle = len(text) // 2
    longer = text + "z", "z" + text, text[:middle] + "z" + text[middle:]
    return ["other", *longer, text[1:], text[:-1], "z", ""]


def near_misses(pattern: Pattern) -> list[str]:
    """Text on which a pattern would be misread: in another case, with more or less, or as other wildcards."""
    match = pattern.spelt("x", "x", str)
    fillings = (("", "x"), ("x", ""), ("x", "xx"), ("é", "é"), ("\n", "\n"), ("%", "_"), ("X y", "X"))
    plain = [pattern.spelt(*filling, str) for filling in fillings]
    symbols = sorted({own for segment in pattern.segments for own in segment if own and not own.isalnum()})
    swapped = [match.replace(symbol, other) for symbol in symbols for other in ("x", "")]
    alike = [match.swapcase(), match + " ", match + "\n", match + "z", "z" + match, match[:-1]]
    return list(dict.fromkeys([match, *plain, *swapped, *alike]))
