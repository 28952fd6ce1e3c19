"""Rows made from the rules alone, to show that two readings of a model agree where it matters."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np

from treerules.core.boxes import BoxSpace, overlap
from treerules.core.conditions import Condition, Fallback, Levels, Simple, simple_parts
from treerules.core.cover import Cover, OutOfWork
from treerules.core.lower import lower
from treerules.core.memory import bulk_allocation
from treerules.core.ruleset import RuleSet
from treerules.core.schema import Feature, Kind
from treerules.core.space import MISSING, Box, atoms
from treerules.core.table import Column, Table
from treerules.core.tree import Tree

# Getting past overlapping rules is a search. These bound it, so that the whole stays linear.
_MOST_STEPS = 500
_MOST_CASES = 400

_Value = float | str | None
_Probe = dict[str, _Value]


def probe_rows(rules: RuleSet, max_rows: int | None = None, *, seed: int = 0) -> Table:
    """Rows that reach each rule, and each test with a missing value and on both sides of its edges.

    The edges of a set of categories are its members, an unseen category, and look-alikes in another
    case or with a trailing space. There is a column for every feature; a cell that its row leaves
    open is drawn from the values that other rows use. With `max_rows`, rows that reach rules go first.
    """
    rng = random.Random(seed)
    unseen = _unseen_category(rules)
    reaching: list[_Probe] = []
    others: list[_Probe] = []
    with bulk_allocation():
        for tree in lower(rules):
            for reaches_rule, probe in _Prober(tree, rules, unseen).probes():
                (reaching if reaches_rule else others).append(probe)
        probes = reaching + others
        if max_rows is not None and len(probes) > max_rows:
            # Any row reaches a rule in every tree, so an ensemble can spare half for the edges.
            spared = min(len(others), max_rows // 2) if len(rules.lists) > 1 else 0
            probes = rng.sample(reaching, min(max_rows - spared, len(reaching)))
            probes += rng.sample(others, max_rows - len(probes))
        cells: dict[str, dict[int, _Value]] = {name: {} for name in rules.schema}
        for row, probe in enumerate(probes):
            for name, value in probe.items():
                cells[name][row] = value
    draws = np.random.default_rng(seed)
    columns = {f.name: _column(f, cells[f.name], len(probes), unseen, draws) for f in rules.features}
    return Table(columns, len(probes), "the probe rows")


def _unseen_category(rules: RuleSet) -> str:
    known = {level for feature in rules.features for level in feature.levels or ()}
    if any(feature.kind is Kind.TEXT for feature in rules.features):
        known.update(*(test.values for test in simple_parts(rules.conditions()) if isinstance(test, Levels)))
    unseen = "never seen"
    while unseen in known:
        unseen += "!"
    return unseen


def _column(
    feature: Feature, cells: dict[int, _Value], rows: int, unseen: str, draws: np.random.Generator
) -> Column:
    given = [value for value in dict.fromkeys(cells.values()) if value is not None]
    if feature.kind.has_cuts:
        usual = [0.0, 1.0] if feature.kind is Kind.BOOLEAN else [v for v in given if abs(float(v)) < 1e38]
        values = draws.choice(np.array(usual or [0.0]), rows)
        values[list(cells)] = np.array(list(cells.values()), np.float64)
        return Column(Kind.BOOLEAN if feature.kind is Kind.BOOLEAN else Kind.NUMBER, values)
    levels = tuple(dict.fromkeys([*(feature.levels or ()), *map(str, given)])) or (unseen,)
    places: dict[_Value, int] = {level: place for place, level in enumerate(levels)}
    codes = draws.integers(len(feature.levels or levels), size=rows, dtype=np.int32)
    codes[list(cells)] = [places.get(value, -1) for value in cells.values()]
    return Column(Kind.TEXT, codes, levels)


class _Region(NamedTuple):
    """The rows inside one box and outside some others."""

    box: Box
    avoided: int = 0
    """A bit for each box of the prober's index."""

    def narrowed(self, inside: Box, outside: int = 0) -> "_Region | None":
        box = overlap(self.box, inside)
        return _Region(box, self.avoided | outside) if all(box.values()) else None


class _Prober:
    def __init__(self, tree: Tree, rules: RuleSet, unseen: str) -> None:
        self.tree, self.schema, self.unseen = tree, rules.schema, unseen
        self.space = BoxSpace(simple_parts(part for test in tree.tests for part in test), rules.schema)
        self.typical: dict[tuple[str, int], _Value] = {}
        # To fail a conjunction, or to pass surrogate tests by failing their opposite, is to avoid boxes.
        conjunctions = [test for test in tree.tests if len(test) > 1]
        surrogates = [part for test in tree.tests for part in test if isinstance(part, Fallback)]
        boxes: list[Box] = []
        self.places: dict[tuple[Condition, ...], range] = {}
        for test in conjunctions + [(side,) for part in surrogates for side in (part, part.negated())]:
            ways = islice(product(*map(_cases, test)), _MOST_CASES)
            found = [box for way in ways if all((box := self.space.box(chain(*way))).values())]
            self.places[test] = range(len(boxes), len(boxes) + len(found))
            boxes += found
        self.cover = Cover(self.space, boxes)

    def probes(self) -> Iterator[tuple[bool, _Probe]]:
        """Each row's fixed cells, and whether it is there to reach a rule."""
        tree = self.tree
        pending: list[tuple[int, _Region | None]] = [(0, _Region({}))]
        while pending:
            node, region = pending.pop()
            if region is None:
                continue
            test = tree.tests[node]
            if not test:
                if (probe := self._row_in(region)) is not None:
                    yield True, probe
                continue
            yield from ((False, probe) for probe in self._edge_rows(region, test))
            if node in tree.shares:
                present = {
                    part.feature: self.space.full[part.feature] ^ MISSING for part in simple_parts(test)
                }
                region = region.narrowed(present)
            if region is not None:
                pending.append((tree.no[node], self._failing(region, test)))
                pending.append((tree.yes[node], self._passing(region, test)))

    def _passing(self, region: _Region, test: Sequence[Condition]) -> _Region | None:
        box = self.space.box(part for part in test if not isinstance(part, Fallback))
        return region.narrowed(
            box, self._bits((part.negated(),) for part in test if isinstance(part, Fallback))
        )

    def _failing(self, region: _Region, test: tuple[Condition, ...]) -> _Region | None:
        if len(test) == 1:
            return self._passing(region, [test[0].negated()])
        return region.narrowed({}, self._bits([test]))

    def _bits(self, tests: Iterable[tuple[Condition, ...]]) -> int:
        return sum(1 << place for place in {place for test in tests for place in self.places[test]})

    def _edge_rows(self, region: _Region, test: Sequence[Condition]) -> Iterator[_Probe]:
        """Rows for which one condition decides, since the others hold."""
        for place, condition in enumerate(test):
            deciding = self._passing(region, [*test[:place], *test[place + 1 :]]) if test[1:] else region
            if deciding is None:
                continue
            for *absent, part in _cases(condition):
                for value, mask in self._edges(part):
                    pinned = deciding.narrowed({**self.space.box(absent), part.feature: mask})
                    if pinned is not None and (probe := self._row_in(pinned)) is not None:
                        probe[part.feature] = value
                        yield probe

    def _edges(self, test: Simple) -> Iterator[tuple[_Value, int]]:
        """The telling values for a condition, each with its atom."""
        name, space = test.feature, self.space
        yield None, MISSING
        if isinstance(test, Levels):
            listed = sorted(test.values)
            yield from ((level, space.mask(Levels(name, False, frozenset([level])))) for level in listed)
            alike = [other for level in listed[:1] for other in (level.swapcase(), level + " ")]
            for level in (self.unseen, *alike):
                if level not in space.levels[name]:
                    yield level, 2 << len(space.levels[name])
            return
        boolean = self.schema[name].kind is Kind.BOOLEAN
        for cut in test.cuts:
            below = 1 << space.mask(test._replace(starts=True, cuts=(cut,))).bit_length() - 1
            yield 0.0 if boolean else cut, below
            yield 1.0 if boolean else math.nextafter(cut, math.inf), below << 1

    def _row_in(self, region: _Region) -> _Probe | None:
        self.cover.work = _MOST_STEPS
        try:
            box = self.cover.escape(*region) if region.avoided else region.box
        except OutOfWork:
            return None
        return None if box is None else {name: self._value(name, mask) for name, mask in box.items()}

    def _value(self, name: str, mask: int) -> _Value:
        """A value in a mask: present, finite and seen in training, as far as the mask allows."""
        key = name, mask
        if key not in self.typical:
            values = [self._atom_value(name, atom) for atom in islice(atoms(mask & ~MISSING), 2)]
            self.typical[key] = min(values, key=lambda value: value in (-math.inf, math.inf), default=None)
        return self.typical[key]

    def _atom_value(self, name: str, atom: int) -> _Value:
        if name in self.space.levels:
            named = self.space.levels[name]
            if atom <= len(named):
                return named[atom - 1]
            return min(set(self.schema[name].levels or ()).difference(named), default=self.unseen)
        if self.schema[name].kind is Kind.BOOLEAN:
            return float(atom > 1)
        low, high = self.space.stretch(name, atom)
        return high if high < math.inf else low if low > -math.inf else 0.0


def _cases(condition: Condition) -> list[tuple[Simple, ...]]:
    return condition.cases() if isinstance(condition, Fallback) else [(condition,)]
