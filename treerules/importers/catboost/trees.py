"""CatBoost's trees as tests on its inputs, with counters turned into the sets of categories that pass them.

A column's values fall into atoms: the stretches between its borders, or its categories and then all others.
A set of atoms is a bit mask. Each test is narrowed by those above it, which removes the branches that no row
reaches, and often leaves a combination with a single column to test.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

from treerules.importers.catboost import categories
from treerules.importers.catboost.splits import Above, Counter, CounterTable, ModelSplits, OneHot
from treerules.importers.foreign import ForeignAnyOf, ForeignSplit, Nodes
from treerules.importers.inputs import Input
from treerules.importers.steps import set_bits
from treerules.model.conditions import Ranges
from treerules.model.rules import Rule, Support
from treerules.model.table import Integers
from treerules.util.errors import ConversionError

MAX_LISTED = 5_000_000

Box = dict[int, int]
"""The rows whose value in each of some columns is in a mask."""


class Leaf(NamedTuple):
    scores: float | tuple[float, ...]
    weight: float


class Branch(NamedTuple):
    split: int
    no: "Branch | Leaf"
    yes: "Branch | Leaf"


class Symmetric(NamedTuple):
    """Each level makes one split, whose outcome is a bit of the leaf's index, from the lowest up."""

    splits: list[int]
    leaves: list[Leaf]


class _Test(NamedTuple):
    boxes: list[Box]
    """Disjoint."""
    passes: bool
    """Whether the rows in them pass the split. The other rows do the opposite."""


def built_trees(
    model: ModelSplits, trees: list[Symmetric | Branch | Leaf], inputs: list[Input]
) -> list[Nodes]:
    return list(map(_TreeBuilder(model, inputs).nodes, trees))


class _TreeBuilder:
    def __init__(self, model: ModelSplits, inputs: list[Input]) -> None:
        self.model, self.inputs = model, inputs
        self.hashes = {column: categories.hashes_of(inputs[column]) for column in model.categorical}
        self.borders: dict[int, list[float]] = {column: [] for column in model.numeric}
        for split in model.by_index.values():
            if isinstance(split, Above):
                self.borders[split.column].append(split.border)
        if any(borders != sorted(borders) for borders in self.borders.values()):
            raise ConversionError("The model is damaged: its borders are out of order.")
        self.full = {column: (2 << len(edges)) - 1 for column, edges in (self.hashes | self.borders).items()}
        self.listed = 0
        self.test, self.mask, self.column_test = (
            cache(self._test),
            cache(self._mask),
            cache(self._column_test),
        )
        self.cells, self.cost = cache(self._cells), cache(self._cost)
        # A table of one column can say which column lacks a name, so those go first.
        for split in model.by_index.values():
            if isinstance(split, Counter) and len(split.table.columns) == 1:
                self._require_names(split)

    def nodes(self, tree: Symmetric | Branch | Leaf) -> Nodes:
        queue: list[tuple[Branch | Leaf, Box]] = [
            (self._unfolded(tree) if isinstance(tree, Symmetric) else tree, {})
        ]
        nodes: list[ForeignSplit | ForeignAnyOf | Rule] = []
        for node, region in queue:
            while isinstance(node, Branch):
                boxes, passes = self.test(node.split)
                inside, outside = (node.yes, node.no) if passes else (node.no, node.yes)
                if len(boxes) == 1 and len(boxes[0]) == 1:  # as at nearly every node, so it has a short way
                    ((column, mask),) = boxes[0].items()
                    allowed = region.get(column, self.full[column])
                    if 0 != (shared := allowed & mask) != allowed:
                        test, length = self.column_test(column, shared if column in self.hashes else mask)
                        self._count(length)
                        nodes.append(ForeignSplit(column, test, len(queue), len(queue) + 1))
                        queue += (
                            (inside, region | {column: shared}),
                            (outside, region | {column: allowed ^ shared}),
                        )
                        break
                    node = inside if shared else outside
                    continue
                boxes = self._narrowed(boxes, region)
                if boxes and boxes[0]:
                    nodes.append(self._split(boxes, len(queue)))
                    queue += zip((inside, outside), self._parts(boxes, region), strict=True)
                    break
                node = inside if boxes else outside
            else:
                support = Support(weight=node.weight) if 0 <= node.weight < math.inf else None
                nodes.append(Rule((), node.scores, support))
        return nodes

    def _unfolded(self, tree: Symmetric) -> Branch | Leaf:
        """A symmetric tree as branches. A level is written once for each path to it, so long tests go on top.

        Ahead of a combination go the plain splits that it is made of, which then drop out of it.
        """
        splits = [self.model.by_index[index] for index in tree.splits]
        order: list[int] = []
        for level in sorted(range(len(splits)), key=lambda level: -self.cost(tree.splits[level])):
            if isinstance(split := splits[level], Counter):
                order += [other for other, plain in enumerate(splits) if plain in split.table.bits]
            order.append(level)
        order = list(dict.fromkeys(order))
        indices = [0]
        for level in order:
            indices = [index | bit for index in indices for bit in (0, 1 << level)]
        layer: list[Any] = [tree.leaves[index] for index in indices]
        for level in reversed(order):
            layer = [branch(tree.splits[level], *pair) for pair in zip(layer[::2], layer[1::2], strict=True)]
        return layer[0]

    def _narrowed(self, boxes: list[Box], region: Box) -> list[Box]:
        """What is left to test in a region: no box if none of it passes, and one empty box if all does."""
        if len(boxes) == 1:
            box = self._within(boxes[0], region)
            return [] if box is None else [box]
        left = [box for box in (self._within(box, region) for box in boxes) if box is not None]
        columns = {column: region.get(column, self.full[column]) for box in left for column in box}

        def volume(box: Box) -> int:
            return math.prod((box.get(column, -1) & mask).bit_count() for column, mask in columns.items())

        if sum(map(volume, left)) == volume({}):
            return [{}]
        merged = _merged([self._spelt_out(box, columns) for box in left], columns)
        return [self._within(box, region) or {} for box in merged]

    def _spelt_out(self, box: Box, columns: Box) -> Box:
        """With a mask for each of the columns."""
        return {
            column: box.get(column, allowed if column in self.hashes else self.full[column])
            for column, allowed in columns.items()
        }

    def _within(self, box: Box, region: Box) -> Box | None:
        """The box without what the region settles; None if they share no row."""
        rest = {}
        for column, mask in box.items():
            allowed = region.get(column, self.full[column])
            shared = allowed & mask
            if not shared:
                return None
            if shared != allowed:  # a narrowed list is shorter, but a narrowed threshold would be two
                rest[column] = shared if column in self.hashes else mask
        return rest

    def _parts(self, boxes: list[Box], region: Box) -> tuple[Box, Box]:
        """Regions that hold the rows inside the boxes, and those outside."""
        inside, outside = dict(region), dict(region)
        for column in boxes[0]:
            reached = reduce(or_, (box.get(column, -1) for box in boxes))
            inside[column] = region.get(column, self.full[column]) & reached
        for box in boxes:
            if len(box) == 1:
                ((column, mask),) = box.items()
                outside[column] = outside.get(column, self.full[column]) & ~mask
        return inside, outside

    def _count(self, categories_named: int) -> None:
        self.listed += categories_named
        if self.listed > MAX_LISTED:
            widest = max(self.hashes, key=lambda column: len(self.hashes[column]))
            raise ConversionError(
                f"The rules of this CatBoost model would name categories more than {MAX_LISTED:,} times, "
                f"which is unsupported. {categories.SIMPLER_COUNTERS}. If that is not enough, fit fewer "
                f"trees, or group the rare categories of {categories.listed_columns([widest], self.inputs)}."
            )

    def _split(self, boxes: list[Box], inside: int) -> ForeignSplit | ForeignAnyOf:
        self._count(self._length(boxes))
        cases = [
            [(column, self.column_test(column, mask)[0]) for column, mask in box.items()] for box in boxes
        ]
        if len(cases) == len(cases[0]) == 1:
            return ForeignSplit(*cases[0][0], inside, inside + 1)
        return ForeignAnyOf(cases, inside, inside + 1)

    def _length(self, boxes: list[Box]) -> int:
        """How many categories it takes to write them. A set with the unseen ones is written by the rest."""
        return sum(
            (self.full[column] ^ mask if mask >> len(self.hashes[column]) else mask).bit_count()
            for box in boxes
            for column, mask in box.items()
            if column in self.hashes
        )

    def _cost(self, index: int) -> int:
        return self._length(self.test(index).boxes) if isinstance(self.model.by_index[index], Counter) else 0

    def _column_test(self, column: int, mask: int) -> tuple[Ranges, int]:
        """The test that passes a mask, and how many categories it names."""
        return self._ranges(column, mask), self._length([{column: mask}])

    def _ranges(self, column: int, mask: int) -> Ranges:
        flips, last = (
            set_bits((mask ^ mask >> 1) & self.full[column] >> 1),
            self.full[column].bit_length() - 1,
        )
        if column in self.hashes:
            return Ranges("", bool(mask & 1), tuple(code + 0.5 for code in flips))
        missing = mask >> last if column in self.model.missing_is_high else mask & 1
        return Ranges("", bool(mask & 1), tuple(self.borders[column][atom] for atom in flips), bool(missing))

    def _mask(self, split: Above | OneHot) -> int:
        if isinstance(split, Above):
            return self.full[split.column] & -2 << bisect_left(self.borders[split.column], split.border)
        mask = sum(1 << code for code, own in enumerate(self.hashes[split.column]) if own == split.hash)
        if not mask:
            raise categories.unnamed([split.column], self.inputs)
        return mask

    def _test(self, index: int) -> _Test:
        split = self.model.by_index[index]
        if not isinstance(split, Counter):
            return _Test([{split.column: self.mask(split)}], True)
        self._require_names(split)
        table, (cells, keys) = split.table, self.cells(split.table)
        widest = max(range(len(table.columns)), key=lambda axis: len(self.hashes[table.columns[axis]]))
        rows: dict[tuple[int, ...], int] = defaultdict(int)
        for cell in cells[split.exceptions[keys]].tolist():
            code, cell[widest] = cell[widest], 0
            rows[tuple(cell)] |= 1 << code
        boxes = []
        for cell, mask in rows.items():
            box = {column: 1 << code for column, code in zip(table.columns, cell, strict=False)}
            box[table.columns[widest]] = mask
            for bit, holds in zip(table.bits, cell[len(table.columns) :], strict=True):
                side = self.mask(bit) if holds else ~self.mask(bit)
                box[bit.column] = box.get(bit.column, self.full[bit.column]) & side
            boxes.append(box)
        return _Test(self._narrowed(boxes, {}), not split.unseen_pass)

    def _cells(self, table: CounterTable) -> tuple[Integers, Integers]:
        return categories.named_cells(table, self.hashes, self.inputs)

    def _require_names(self, split: Counter) -> None:
        """A key may go without a name only if it is treated like an unseen one."""
        lacking = split.exceptions
        lacking[self.cells(split.table)[1]] = False
        if lacking.any():
            raise categories.unnamed(split.table.columns, self.inputs)


def branch(split: int, no: Branch | Leaf, yes: Branch | Leaf) -> Branch | Leaf:
    """One leaf in its place if both sides score alike, as the leaves that no training row reached do."""
    if isinstance(no, Leaf) and isinstance(yes, Leaf) and no.scores == yes.scores:
        return Leaf(no.scores, no.weight + yes.weight)
    return Branch(split, no, yes)


def _merged(boxes: list[Box], columns: Iterable[int]) -> list[Box]:
    """Boxes that differ in one column alone become one. All have the same columns, in the same order."""
    for column in columns:
        groups: dict[tuple[int, ...], Box] = {}
        for box in boxes:
            rest = tuple(mask for other, mask in box.items() if other != column)
            groups.setdefault(rest, box)[column] |= box[column]
        boxes = list(groups.values())
    return boxes
