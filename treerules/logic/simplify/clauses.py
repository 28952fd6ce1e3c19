"""One flat list as the searches see it: boxes, and outcomes that are only told apart."""

from collections.abc import Sequence
from typing import NamedTuple

from treerules.logic.boxes import BoxSpace
from treerules.logic.space import Box


class Clause(NamedTuple):
    box: Box
    outcome: int
    """Equal for rules that may stand in for each other."""


class Length(NamedTuple):
    """What `simplify` lowers, the first part before the others."""

    conditions: int
    rules: int
    words: int


def length(space: BoxSpace, clauses: Sequence[Clause]) -> Length:
    parts = [space.length(name, mask) for box, _ in clauses for name, mask in box.items()]
    return Length(sum(part[0] for part in parts), len(clauses), sum(part[1] for part in parts))


def by_outcome(clauses: Sequence[Clause]) -> dict[int, int]:
    """The set of clauses, one bit each, that give each outcome."""
    sets: dict[int, int] = {}
    for place, (_, outcome) in enumerate(clauses):
        sets[outcome] = sets.get(outcome, 0) | 1 << place
    return sets
