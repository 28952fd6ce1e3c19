"""Rules as boxes: one mask per feature, so that a set of rows can be cut and compared exactly."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from treerules.logic.rows.finder import RowFinder, as_value
from treerules.logic.rows.terms import Row
from treerules.logic.rows.values import ALL_FLOATS, plain_number
from treerules.logic.space import MISSING, Box, Space, atoms
from treerules.model.bounds import count_comparisons
from treerules.model.conditions import AnyOf, Compound, Condition, Levels, Simple, Surrogates
from treerules.model.rules import Block, Rule
from treerules.model.schema import Feature, Kind

PASSES, FAILS = 2, 4
_WORK_PER_OPTION = 200
_UNSEEN = "any other value"


class BoxSpace(Space):
    """A Space in which a compound test, which is no box, becomes a feature of its own with two values.

    A derived feature is one more axis, so a box may hold no real row. `is_possible` and `row` look into that.
    """

    def __init__(self, conditions: Iterable[Condition], schema: Mapping[str, Feature]) -> None:
        distinct = dict.fromkeys(conditions)
        super().__init__(distinct)
        self.schema = schema
        self.is_free = not any(schema[name].is_derived or schema[name].kind.is_temporal for name in self.full)
        """Whether the features are independent, so that any choice of one atom for each is a real row."""
        self.compounds: dict[str, Compound] = {}
        self.options: dict[str, list[Box]] = {}
        """For each compound, the boxes in which it passes."""
        self._compound_boxes: dict[Compound, tuple[str, int]] = {}
        self._names: dict[Hashable, str] = {}
        self._lengths: dict[tuple[str, int], tuple[int, int]] = {}
        for test in distinct:
            if isinstance(test, Compound):
                self._add(test)
        ors = [name for name, test in self.compounds.items() if isinstance(test, AnyOf)]
        self.is_policy = bool(ors) or not self.is_free
        """Whether it has an `or`, a derived feature or a date."""
        self.extra_work = _WORK_PER_OPTION * sum(len(self.options[name]) for name in ors)
        """What one search may need beyond its usual budget."""

    def _add(self, test: Compound) -> None:
        if test in self._compound_boxes:
            return
        options = test.cases()
        for part in (part for option in options for part in option if isinstance(part, Compound)):
            self._add(part)
        boxes = {frozenset(box.items()): box for box in map(self.box, options) if all(box.values())}
        name = f"compound {len(self.compounds)}"
        while name in self.schema:
            name += "'"
        name = self._names.setdefault(frozenset(boxes), name)
        if name not in self.compounds:
            self.compounds[name], self.options[name] = test, list(boxes.values())
            self.full[name] = PASSES | FAILS
        self._compound_boxes[test] = name, PASSES
        if isinstance(test, Surrogates):
            self._compound_boxes[test.negated()] = name, FAILS

    def box(self, conditions: Iterable[Condition]) -> Box:
        """The masks of the conditions, less those that every row passes. A contradiction is a zero."""
        box: Box = {}
        for test in conditions:
            if isinstance(test, Compound):
                name, mask = self._compound_boxes[test]
            else:
                name, mask = test.feature, self.mask(test)
            if mask != self.full[name]:
                box[name] = box.get(name, mask) & mask
        return box

    def test(self, name: str, mask: int) -> Condition:
        """The inverse of `box`, for one feature."""
        if name in self.compounds:
            return self.compounds[name] if mask == PASSES else self.compounds[name].negated()
        return self.condition(name, mask)

    def simplest(self, name: str, mask: int, care: int) -> int:
        """The shortest mask found that agrees with `mask` on the atoms in `care`."""
        if not care & ~mask:
            return self.full[name]
        if name in self.compounds:
            return mask
        return min(mask, self.mask(self.condition(name, mask, care)), key=lambda m: self.length(name, m))

    def with_mask(self, box: Box, name: str, mask: int) -> Box:
        changed = {**box, name: mask}
        if mask == self.full[name]:
            del changed[name]
        return changed

    def length(self, name: str, mask: int) -> tuple[int, int]:
        """What `measured` gives for the test of a mask."""
        length = self._lengths.get((name, mask))
        if length is None:
            length = (0, 0) if mask == self.full[name] else measured(self.test(name, mask), self.schema)
            self._lengths[name, mask] = length
        return length

    def tests(self, box: Box, written: Iterable[Condition] = ()) -> tuple[Condition, ...]:
        """The inverse of `box`. The first of `written` that equals a test stands for it, in its own words."""
        known: dict[tuple[str, int], Condition] = {}
        for test in written:
            known |= {side: test for side in self.box([test]).items() if side not in known}
        sides = (side for side in box.items() if side[1] != self.full[side[0]])
        return tuple(known[side] if side in known else self.test(*side) for side in sides)

    @cached_property
    def finder(self) -> RowFinder:
        return RowFinder(self.schema)

    @cached_property
    def _finder_of_extremes(self) -> RowFinder:
        return RowFinder(self.schema, ALL_FLOATS)

    @cached_property
    def _simple(self) -> Any:
        return lru_cache(1 << 14)(self.condition)

    def simple_tests(self, box: Box) -> list[Simple]:
        """The tests on real features. In a `Cover.witness` these already settle the compound ones."""
        return [self._simple(name, mask) for name, mask in box.items() if name not in self.compounds]

    def is_possible(self, box: Box) -> bool:
        """False if the relations between derived features leave no row in the box."""
        return self.is_free or self.finder.is_possible(self.simple_tests(box))

    def row(self, box: Box, extreme: bool = False) -> Row | None:
        """The raw cells that put a row in a `Cover.witness`; None if none are found.

        Only with `extreme` may a column that feeds arithmetic hold a huge, tiny or infinite number.
        """
        if not self.is_free:
            return (self._finder_of_extremes if extreme else self.finder).find(self.simple_tests(box))
        return {name: self._plain(name, mask) for name, mask in box.items() if name not in self.compounds}

    @cached_property
    def _plain(self) -> Any:
        return lru_cache(1 << 14)(lambda name, mask: self.value(self.schema[name], mask))

    @cached_property
    def _any_row(self) -> Row:
        names = self.full.keys() - self.compounds.keys()
        if self.is_free:
            return {name: self._plain(name, self.full[name]) for name in self.schema if name in names}
        columns = set[str]().union(*(self.finder.terms.named(name).columns for name in names))
        return {name: self.finder.usual(name) for name in self.schema if name in columns}

    def example(self, cells: Row) -> dict[str, Any]:
        """A whole row as a user would give it, with these cells and a plain value in each other column."""
        row = self._any_row | cells
        return row if self.is_free else {name: as_value(row[name], self.schema[name].kind) for name in row}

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
        return plain_number(low, self.stretch(name, atom)[1])


def is_policy(lists: Sequence[Block], schema: Mapping[str, Feature]) -> bool:
    """As `BoxSpace.is_policy`, for whole models."""
    if any(feature.is_derived or feature.kind.is_temporal for feature in schema.values()):
        return True
    forms = {form for block in lists for form in set(map(type, block.conditions))}
    return any(issubclass(form, AnyOf) for form in forms)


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
    if isinstance(test, AnyOf):
        parts = [measured(part, schema) for part in test.tests]
        return sum(part[0] for part in parts), sum(part[1] for part in parts)
    if isinstance(test, Levels):
        return 1, max(1, len(test.values) + test.missing)
    return count_comparisons(test, schema), max(1, len(test.cuts) + test.missing)


def left_by_others(space: BoxSpace, conditions: Sequence[Condition]) -> list[Box]:
    """For each condition, what the rest of its rule allows of the feature that it tests."""
    boxes = [space.box([condition]) for condition in conditions]
    others = [{name: space.full[name] for name in box} for box in boxes]
    for order in (1, -1):
        passed: Box = {}
        for box, other in zip(boxes[::order], others[::order], strict=True):
            for name, mask in box.items():
                other[name] &= passed.get(name, -1)
                passed[name] = passed.get(name, -1) & mask
    return others


def overlap(a: Box, b: Box) -> Box:
    """The rows in both; a mask of zero shows that there are none."""
    both = a | b
    for name in a.keys() & b.keys():
        both[name] &= a[name]
    return both


def runs(mask: int) -> Iterator[tuple[int, int]]:
    """The start and the stop of each stretch of set bits."""
    edges = atoms(mask ^ (mask << 1))
    return zip(edges, edges, strict=True)
