"""A list cut into cells, disjoint boxes of one outcome each, and the tree that they form."""

from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import accumulate, islice, pairwise
from operator import or_
from typing import NamedTuple

from treerules.logic.boxes import BoxSpace
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.simplify.clauses import Clause
from treerules.logic.space import Box, overlap_unions

_SPARE_CELLS = 300  # past twice the rules, the rules overlap so much that their cells are a worse start
_WORK_PER_CELL = 40
_SAMPLES_PER_RULE = 2
_DEEPEST = 100
_LONGEST_LOOK_UP = 32


class Pieces(NamedTuple):
    """Disjoint boxes of the rows that the rules of a list take."""

    by_rule: list[list[Box]]
    is_complete: bool
    """False where there are too many, and these are only some."""


class Cell(NamedTuple):
    box: Box
    outcome: int
    branches: list[range]
    """For each subtree that holds this cell, from the root down, the indices of all its cells."""


def pieces_of(space: BoxSpace, clauses: list[Clause]) -> Pieces:
    room = 2 * len(clauses) + _SPARE_CELLS
    cover = Cover(space, [box for box, _ in clauses], room * _WORK_PER_CELL)
    by_rule: list[list[Box]] = [[] for _ in clauses]
    with suppress(OutOfWork):
        for index, (box, _) in enumerate(clauses):
            by_rule[index] += islice(cover.outside(box, (1 << index) - 1), max(room + 1, _SAMPLES_PER_RULE))
            room -= len(by_rule[index])
        return Pieces(by_rule, room >= 0)
    return Pieces(by_rule, False)


def cells_of(space: BoxSpace, clauses: list[Clause], pieces: Pieces) -> list[Cell]:
    """A test's smaller branch comes first, since only it states the test."""
    owned = zip(clauses, pieces.by_rule, strict=True)
    everything = [Clause(box, clause.outcome) for clause, boxes in owned for box in boxes]
    found: list[tuple[Clause, list[list[int]]]] = []
    pending: list[tuple[list[Clause], list[list[int]]]] = [(everything, [])]
    while pending:
        group, spans = pending.pop()
        if len({outcome for _, outcome in group}) == 1:
            group = [Clause(_hull(space, [box for box, _ in group]), group[0].outcome)]
        elif len(group) > _LONGEST_LOOK_UP:
            group = _merged_look_up(space, group)
        if len(group) > 1 or not spans:
            spans = [*spans, [len(found), len(found)]]
        halves = _halves(group) if len(group) > 1 and len(spans) < _DEEPEST else None
        if halves is not None:
            pending += ((half, spans) for half in sorted(halves, key=_changes, reverse=True))
            continue
        found += ((clause, spans) for clause in group)
        for span in spans:
            span[1] = len(found)
    return [Cell(*clause, [range(*span) for span in spans]) for clause, spans in found]


def _hull(space: BoxSpace, boxes: list[Box]) -> Box:
    """The smallest box that holds them all."""
    masks = {name: reduce(or_, (box.get(name, space.full[name]) for box in boxes)) for name in boxes[0]}
    return {name: mask for name, mask in masks.items() if mask != space.full[name]}


def _merged_look_up(space: BoxSpace, group: list[Clause]) -> list[Clause]:
    """One cell for each outcome, if the cells differ only in the categories of one feature."""
    first = group[0].box
    name = next((name for name in first if first[name] != group[1].box.get(name)), "")
    if name not in space.levels or not all(
        name in box and box | {name: first[name]} == first for box, _ in group
    ):
        return group
    masks: dict[int, int] = {}
    for box, outcome in group:
        masks[outcome] = masks.get(outcome, 0) | box[name]
    return [Clause(first | {name: mask}, outcome) for outcome, mask in masks.items()]


def _changes(group: list[Clause]) -> int:
    """About how many rules the cells will need."""
    return 1 + sum(a.outcome != b.outcome for a, b in pairwise(group))


def _halves(group: list[Clause]) -> tuple[list[Clause], list[Clause]] | None:
    """The most even division by a test on one feature that cuts through no cell, if there is one."""
    for name in group[0].box:
        if not all(name in box for box, _ in group):
            continue
        masks = [box[name] for box, _ in group]
        spans = Counter(map(overlap_unions(masks).__getitem__, masks))  # the cells within each union
        if len(spans) > 1:
            rising = sorted(spans)
            below = list(accumulate(spans[span] for span in rising[:-1]))
            cut = min(range(len(below)), key=lambda cut: abs(2 * below[cut] - len(group)))
            low = sum(rising[: cut + 1])
            return [c for c in group if c.box[name] & low], [c for c in group if not c.box[name] & low]
    return None
