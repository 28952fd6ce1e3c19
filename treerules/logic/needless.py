"""Parts of a rule that make no difference. With `or` or derived features, finding them takes a search."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from treerules.logic.boxes import overlap
from treerules.logic.reach import Reach, Visit
from treerules.logic.space import Box
from treerules.model.conditions import AnyOf, Condition, all_of, any_of

Conditions = tuple[Condition, ...]


class Idleness(StrEnum):
    IMPOSSIBLE = "no row passes it"
    EXCLUDED = "the rule's other conditions rule it out"
    COVERED = "the other options take all its rows"
    HIDDEN = "its rows go to earlier rules, or to the other options"


class IdleOption(NamedTuple):
    conditions: Conditions
    cause: Idleness


def implied_conditions(reach: Reach, conditions: Sequence[Condition], stated: Box) -> Iterator[int]:
    """The indices of conditions that can all go, since the rest imply them within a box."""
    space, kept = reach.space, dict(enumerate(conditions))
    for index, condition in enumerate(conditions):
        others = overlap(stated, space.box(own for other, own in kept.items() if other != index))
        if is_implied(reach, condition, others):
            del kept[index]
            yield index


def is_implied(reach: Reach, condition: Condition, region: Box) -> bool:
    failing = {name: reach.space.full[name] & ~mask for name, mask in reach.space.box([condition]).items()}
    return not failing or reach.is_empty(overlap(region, failing))


def conflicting(reach: Reach, conditions: Sequence[Condition], stated: Box) -> list[Condition]:
    """Some conditions that no row of a box passes together, with none to spare; empty if not found."""
    needed = dict(enumerate(conditions))

    def is_empty(spare: int) -> bool:
        return reach.is_empty(
            overlap(stated, reach.space.box(own for i, own in needed.items() if i != spare))
        )

    if not is_empty(-1):
        return []
    for index in range(len(conditions)):
        if is_empty(index):
            del needed[index]
    return list(needed.values())


def without_idle_options(reach: Reach, visit: Visit) -> tuple[Conditions, list[IdleOption]]:
    """A reached rule's conditions, less the options of an `or` that can never decide; and those options."""
    space, idle = reach.space, list[IdleOption]()

    def trimmed(conditions: Conditions, region: Box, avoid: int) -> Conditions:
        inside = overlap(region, space.box(conditions))
        found: list[Condition] = []
        for condition in conditions:
            new = trimmed_options(condition, inside, avoid) if isinstance(condition, AnyOf) else condition
            is_opened = new is not condition and isinstance(new, AnyOf) and len(new.options) == 1
            found += new.options[0] if is_opened and isinstance(new, AnyOf) else [new]
        return tuple(found)

    def trimmed_options(condition: AnyOf, region: Box, avoid: int) -> Condition:
        (name,), count, kept = space.box([condition]), len(idle), list[int]()
        boxes = [space.box(option) for option in condition.options]
        bits = [reach.cover.option(name, box) for box in boxes]
        left = reach.cover.options[name]
        # From the last, so that of two options that are alike the first stays.
        for index in reversed(range(len(boxes))):
            box, bit = boxes[index], bits[index]
            others, inside = left & ~bit, overlap(region, box)
            is_repeated = bit in bits[:index]
            if (kept or index) and (
                is_repeated or reach.is_empty(inside, avoid | others | (visit.holes or 0))
            ):
                left = left if is_repeated else others
                idle.insert(count, IdleOption(condition.options[index], cause(box, avoid | left)))
            else:
                kept.insert(0, index)
        # Two options could each leave a row to the other, so each leans only on those before it.
        options, earlier = [], avoid
        for index in kept:
            options.append(trimmed(condition.options[index], region, earlier))
            earlier |= bits[index]
        return condition if len(idle) == count else any_of([all_of(option) for option in options])

    def cause(box: Box, others: int) -> Idleness:
        if reach.is_empty(box):
            return Idleness.IMPOSSIBLE
        own = overlap(visit.box, box)
        if reach.is_empty(own):
            return Idleness.EXCLUDED
        return Idleness.COVERED if reach.is_empty(own, others) else Idleness.HIDDEN

    return trimmed(visit.rule.conditions, visit.region, 0), idle
