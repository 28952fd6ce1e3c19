"""What the values of some terms imply of the others. A conflict may be missed, but is never invented.

Each term gets a set that holds every value that it can take. Rounding never reverses an order, so the
results of float arithmetic are bounded by those at the ends of the operands' ranges, to the last bit.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import product

from treerules.logic.rows.terms import OPERATIONS, Facts, Term, is_like, steps_of
from treerules.model.conditions import Levels, Ranges, Simple, both, either, is_never, one_of
from treerules.model.dates import DAY, END_OF_TIME, FIRST_INSTANT, HOUR
from treerules.model.patterns import Pattern
from treerules.model.schema import Feature, Kind

_NUMBER = Feature("", Kind.NUMBER)
_TINY, _HUGE = math.ulp(0.0), sys.float_info.max
_TURNING_POINTS = (-_HUGE, -_TINY, 0.0, _TINY, _HUGE)
_MOST_CUTS, _MOST_TICKS = 8, 366
# Each part of a date that comes round again: the time for which it stays the same, and its values.
CYCLES = {
    "month": (DAY, range(1, 13)),
    "day": (DAY, range(1, 32)),
    "weekday": (DAY, range(1, 8)),
    "hour": (HOUR, range(24)),
}


def narrowed_facts(facts: Facts) -> Facts | None:
    """The values left to these terms and to all that they are computed from; None if no row fits."""
    steps = steps_of(facts)
    known = {term: both(facts[term], _domain(term)) if term in facts else _domain(term) for term in steps}
    for term in reversed(steps):
        _narrow_operands(term, known)
    for term in steps:
        if term.operator != "input":
            known[term] = both(known[term], results(term, [known[operand] for operand in term.operands]))
        if is_never(known[term]):
            return None
    return None if _orders_conflict(known) or _patterns_conflict(known) else known


def stretches(test: Ranges) -> Iterator[tuple[float, float]]:
    """The lowest and the highest number of each stretch that passes."""
    for low, high in test.intervals():
        yield -math.inf if low is None else math.nextafter(low, math.inf), math.inf if high is None else high


def between(low: float, high: float, missing: bool = False) -> Ranges:
    """From `low` to `high`, both included."""
    below = () if low == -math.inf else (math.nextafter(low, -math.inf),)
    return Ranges("", not below, (*below, *(() if high == math.inf else (high,))), missing)


def _domain(term: Term) -> Simple:
    if not term.kind.has_cuts:
        return Levels("", True, frozenset(), True)
    if term.kind is Kind.BOOLEAN:
        return one_of(_NUMBER, (0, 1), True)
    if term.kind.is_temporal:
        return between(FIRST_INSTANT, math.nextafter(END_OF_TIME, 0), True)
    return between(-math.inf, math.inf, True)


def _narrow_operands(term: Term, known: Facts) -> None:
    """A term that is present has present operands, and no zero divisor."""
    own = known[term]
    if own.missing or term.operator == "coalesce":
        return
    for operand in term.operands:
        known[operand] = known[operand].or_missing(False)
    if term.operator == "quotient":
        known[term.operands[1]] = both(known[term.operands[1]], between(0, 0).negated())
    elif term.operator == "like":
        text = known[term.operands[0]]
        if isinstance(own, Ranges) and isinstance(text, Levels) and not text.excluded:
            kept = frozenset(level for level in text.values if own.holds(is_like(level, term.detail)))
            known[term.operands[0]] = text._replace(values=kept)


def results(term: Term, operands: list[Simple]) -> Simple:
    """A set that holds every value of a term whose operands lie in these sets."""
    name = term.operator
    if name == "constant":
        return one_of(Feature("", Kind.TEXT) if term.kind is Kind.TEXT else _NUMBER, [term.detail])
    if name == "coalesce":
        return reduce(
            lambda first, rest: either(first.or_missing(False), rest) if first.missing else first, operands
        )
    missing = any(operand.missing for operand in operands)
    if any(operand.on_present() is False for operand in operands):
        return Ranges("", False, (), missing)
    if name == "like":
        return one_of(_NUMBER, _matches(operands[0], term.detail), missing)
    if name == "equal":
        return one_of(_NUMBER, _equalities(*operands), missing)
    numbers = [operand for operand in operands if isinstance(operand, Ranges)]
    if name in CYCLES:
        return one_of(_NUMBER, _parts(name, numbers[0]), missing)
    if len(numbers) == 1:
        return _hull(map(OPERATIONS[name], _extremes(numbers[0])), missing)
    return reduce(
        lambda a, b: _hull(
            (OPERATIONS[name](*pair) for pair in product(_extremes(a), _extremes(b))), missing
        ),
        numbers,
    )


def _matches(text: Simple, pattern: Pattern) -> set[bool]:
    if isinstance(text, Levels) and not text.excluded:
        return {is_like(level, pattern) for level in text.values}
    return {True} if pattern.segments == ((), ()) else {False, True}


def _equalities(a: Simple, b: Simple) -> set[bool]:
    if both(a, b).on_present() is False:
        return {False}
    values = either(a, b)
    if isinstance(values, Levels):
        return {True} if not values.excluded and len(values.values) == 1 else {False, True}
    return {True} if len(_extremes(values)) == 1 else {False, True}


def _parts(name: str, instants: Ranges) -> Iterable[float]:
    tick, values = CYCLES[name]
    ticks = [range(int(low // tick), int(high // tick) + 1) for low, high in stretches(instants)]
    if sum(map(len, ticks)) > _MOST_TICKS:
        return values
    return {OPERATIONS[name](count * tick) for counts in ticks for count in counts}


def _extremes(values: Ranges) -> set[float]:
    """The values at which an operator can have its lowest, its highest or a missing result."""
    ends = [end for stretch in stretches(values) for end in stretch]
    if len(values.cuts) > _MOST_CUTS:
        return _extremes(between(ends[0], ends[-1]))
    return {*ends, *filter(values.holds, _TURNING_POINTS)}


def _hull(results: Iterable[float | None], missing: bool) -> Ranges:
    every = list(results)
    present = [result for result in every if result is not None and result == result]
    missing = missing or len(present) < len(every)
    return between(min(present), max(present), missing) if present else Ranges("", False, (), missing)


def _orders_conflict(known: Facts) -> bool:
    """Two present values are in just one order. Here -1 is that the term with the lower index is less."""
    orders: dict[frozenset[Term], set[int]] = {}
    for term, fact in known.items():
        if term.operator in ("less", "equal") and isinstance(fact, Ranges) and not fact.missing:
            a, b = term.operands
            true_at = 0 if term.operator == "equal" else -1 if a.index < b.index else 1
            left = orders.setdefault(frozenset(term.operands), {0} if a is b else {-1, 0, 1})
            left &= {order for order in left if fact.holds(order == true_at)}
            if not left:
                return True
    return False


def _patterns_conflict(known: Facts) -> bool:
    """Whether some text must match a pattern, and fail a wider one."""
    likes: dict[Term, list[tuple[Pattern, Ranges]]] = {}
    for term, fact in known.items():
        if term.operator == "like" and isinstance(fact, Ranges) and not fact.missing:
            likes.setdefault(term.operands[0], []).append((term.detail, fact))
    return any(
        _is_within(narrow, wide)
        for tests in likes.values()
        for narrow, matched in tests
        if not matched.holds(0)
        for wide, failed in tests
        if not failed.holds(1)
    )


def _is_within(narrow: Pattern, wide: Pattern) -> bool:
    """Whether all text that matches `narrow` matches `wide`. False may only mean that this is not known."""
    characters = {character for segment in wide.segments for character in segment}
    if None in characters and len(narrow.segments) > 1:  # `_` could take what stands for `%`
        return False
    # In place of each wildcard goes a character that only a wildcard of `wide` can match.
    stranger = next(chr(code) for code in range(len(characters) + 1) if chr(code) not in characters)
    return is_like(narrow.spelt(stranger, stranger, str), wide)
