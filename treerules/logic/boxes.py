"""Rules as boxes: one mask per feature, so that a set of rows can be cut and compared exactly."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from treerules.logic.space import MISSING, Box, Space, atoms
from treerules.model.bounds import comparisons
from treerules.model.conditions import Condition, Levels, Surrogates
from treerules.model.rules import Block, Rule
from treerules.model.schema import Feature, Kind, shortest_between

_PASSES, _FAILS = 2, 4
_UNSEEN = "any other value"


class BoxSpace(Space):
    """A Space in which a surrogate test, which is no box, becomes a feature of its own with two values."""

    def __init__(self, conditions: Iterable[Condition], schema: Mapping[str, Feature]) -> None:
        distinct = dict.fromkeys(conditions)
        super().__init__(distinct)
        self.schema = schema
        self.surrogates: dict[str, Surrogates] = {}
        self._surrogate_boxes: dict[Surrogates, Box] = {}
        self._lengths: dict[tuple[str, int], tuple[int, int]] = {}
        for test in distinct:
            if isinstance(test, Surrogates) and test not in self._surrogate_boxes:
                name = f"surrogates {len(self.surrogates)}"
                while name in schema:
                    name += "'"
                self.surrogates[name], self.full[name] = test, _PASSES | _FAILS
                self._surrogate_boxes |= {test: {name: _PASSES}, test.negated(): {name: _FAILS}}

    def box(self, conditions: Iterable[Condition]) -> Box:
        """The masks of the conditions, less those that every row passes. A contradiction is a zero."""
        box: Box = {}
        for test in conditions:
            if isinstance(test, Surrogates):
                ((name, mask),) = self._surrogate_boxes[test].items()
            else:
                name, mask = test.feature, self.mask(test)
            if mask != self.full[name]:
                box[name] = box.get(name, mask) & mask
        return box

    def test(self, name: str, mask: int) -> Condition:
        """The inverse of `box`, for one feature."""
        if name in self.surrogates:
            return self.surrogates[name] if mask == _PASSES else self.surrogates[name].negated()
        return self.condition(name, mask)

    def simplest(self, name: str, mask: int, care: int) -> int:
        """The shortest mask found that agrees with `mask` on the atoms in `care`."""
        if not care & ~mask:
            return self.full[name]
        if name in self.surrogates:
            return mask
        return min(mask, self.mask(self.condition(name, mask, care)), key=lambda m: self.length(name, m))

    def with_mask(self, box: Box, name: str, mask: int) -> Box:
        changed = {**box, name: mask}
        if mask == self.full[name]:
            del changed[name]
        return changed

    def impossible(self, name: str) -> Iterator[Box]:
        """The boxes in which a surrogate feature is at odds with the features that it reads."""
        for mask, opposite in ((_PASSES, _FAILS), (_FAILS, _PASSES)):
            test = self.test(name, opposite)
            assert isinstance(test, Surrogates)
            boxes = ({**self.box(case), name: mask} for case in test.cases())
            yield from (box for box in boxes if all(box.values()))

    def length(self, name: str, mask: int) -> tuple[int, int]:
        """As `measured`, for a mask."""
        length = self._lengths.get((name, mask))
        if length is None:
            length = (0, 0) if mask == self.full[name] else measured(self.test(name, mask), self.schema)
            self._lengths[name, mask] = length
        return length

    def tests(self, box: Box) -> tuple[Condition, ...]:
        return tuple(self.test(name, mask) for name, mask in box.items() if mask != self.full[name])

    def example(self, box: Box) -> dict[str, Any]:
        """A plain row in the box, with a value for each feature of the space; None is missing."""
        return {
            name: self.value(feature, box.get(name, self.full[name]))
            for name, feature in self.schema.items()
            if name in self.full
        }

    def value(self, feature: Feature, mask: int) -> Any:
        name = feature.name
        if mask == MISSING:
            return None
        atom = next(atoms(mask & ~MISSING))
        if name in self.levels:
            named = self.levels[name]
            if atom <= len(named):
                return named[atom - 1]
            others = (*(feature.levels or ()), _UNSEEN, _UNSEEN + "." * max(map(len, named), default=0))
            return next(level for level in others if level not in self._indices[name])
        low, high = self.stretch(name, atom)
        if feature.kind is Kind.BOOLEAN:
            return not low <= 0 <= high
        while mask >> (atom + 1) & 1:
            atom += 1
        return _plain_number(low, self.stretch(name, atom)[1])


def leaf_paths(block: Block) -> Iterator[Rule]:
    """Each leaf, led by the conditions of the blocks around it. As a flat list they decide as it does."""
    paths: list[tuple[Condition, ...]] = [()]
    for depth, rule in block.walk():
        paths[depth + 1 :] = [paths[depth] + rule.conditions]
        if not isinstance(rule.outcome, Block):
            yield rule._replace(conditions=paths[-1])


def measured(test: Condition, schema: Mapping[str, Feature]) -> tuple[int, int]:
    """The conditions that a reader sees in a test, and its words: bounds, listed values and `or missing`."""
    if isinstance(test, Surrogates):
        return sum(measured(part, schema)[0] for part in test.tests), 0
    if isinstance(test, Levels):
        return 1, max(1, len(test.values) + test.missing)
    cuts = len(test.cuts)
    return 1 if cuts < 2 else comparisons(test, schema[test.feature].kind), max(1, cuts + test.missing)


def _plain_number(low: float, high: float) -> float:
    """A round number from low to high, near the bound if there is only one."""
    if math.isinf(low) and low < high:
        return 0.0 if high == math.inf else float(math.floor(high))
    if math.isinf(high) and low < high:
        return float(math.ceil(low))
    return low if low == high else shortest_between(low, math.nextafter(high, math.inf))


def overlap(a: Box, b: Box) -> Box:
    """The rows in both; a mask of zero shows that there are none."""
    both = a.copy()
    for name, mask in b.items():
        both[name] = both.get(name, mask) & mask
    return both


def runs(mask: int) -> Iterator[tuple[int, int]]:
    """The start and the stop of each stretch of set bits."""
    edges = atoms(mask ^ (mask << 1))
    return zip(edges, edges, strict=True)
