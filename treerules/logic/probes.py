"""Rows made from the rules as they are written, to show that two readings agree where it matters.

Nothing here comes from lowering, or a fault there could hide the rows that would show it.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from treerules.logic.boxes import is_policy, left_by_others, overlap
from treerules.logic.cover import OutOfWork
from treerules.logic.policy_probes import look_alikes, policy_rows
from treerules.logic.reach import Reach
from treerules.logic.space import MISSING, Box, atoms
from treerules.model.conditions import AnyOf, Condition, Levels, Simple, Surrogates, simple_parts
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.table import Column, Integers, Table
from treerules.util.allocation import bulk_allocation

_MOST_STEPS = 2000  # getting past overlapping rules is a search, which this keeps linear
_LONGEST_PROBED_IN_FULL = 200

Value = float | str | None
Cells = Mapping[str, Value]


class _Probe(NamedTuple):
    """The cells that a row fixes. Rows at the edges of one rule share all but one of them."""

    cells: Cells
    edge: tuple[str, Value] | None = None


def probe_rows(
    rules: RuleSet,
    max_rows: int | None = None,
    *,
    seed: int = 0,
    lists: Sequence[Block] | None = None,
    wanted: Sequence[Cells] = (),
    schema: Mapping[str, Feature] | None = None,
) -> Table:
    """Rows that reach each rule, and each test with a missing value and on both sides of its edges.

    The edges of a set of categories are its members, an unseen category, and look-alikes in another
    case or with a trailing space. `policy_probes.py` describes those of derived features.
    There is a column for every feature that is not derived; a cell that its row leaves open is drawn
    from the values that other rows use. With `max_rows`, rows that reach rules go first.
    `lists`, on `schema`, are probed in place of the rules' own, and each of `wanted` is one more row.
    """
    lists, schema = rules.lists if lists is None else lists, schema or rules.schema
    columns = [feature for feature in schema.values() if not feature.is_derived]
    rng, unseen = random.Random(seed), _unseen_category(rules)
    reaching = [_Probe(cells) for cells in wanted]
    others: list[_Probe] = []
    with bulk_allocation():
        if is_policy(lists, schema):
            room = None if max_rows is None else max(0, max_rows - len(wanted))
            reaching += map(_Probe, policy_rows(lists, schema, unseen, room, rng))
            return _table(columns, reaching[:max_rows], unseen, np.random.default_rng(seed))
        for block in lists:
            for probe in _Prober(block, schema, unseen).probes():
                (others if probe.edge else reaching).append(probe)
        probes = reaching + others
        if max_rows is not None and len(probes) > max_rows:
            # Any row reaches a rule in every tree, so an ensemble can spare half for the edges.
            spared = min(len(others), max_rows // 2) if len(lists) > 1 else 0
            probes = rng.sample(reaching, min(max_rows - spared, len(reaching)))
            probes += rng.sample(others, max_rows - len(probes))
        return _table(columns, probes, unseen, np.random.default_rng(seed))


def _unseen_category(rules: RuleSet) -> str:
    known = {level for feature in rules.features for level in feature.levels or ()}
    if any(feature.kind is Kind.TEXT for feature in rules.features):
        known.update(*(test.values for test in simple_parts(rules.conditions()) if isinstance(test, Levels)))
    unseen = "never seen"
    while unseen in known:
        unseen += "!"
    return unseen


def _table(
    features: Sequence[Feature], probes: list[_Probe], unseen: str, draws: np.random.Generator
) -> Table:
    distinct = {id(probe.cells): probe.cells for probe in probes}
    groups = {key: group for group, key in enumerate(distinct)}
    shared: dict[str, dict[int, Value]] = {feature.name: {} for feature in features}
    edges: dict[str, dict[int, Value]] = {feature.name: {} for feature in features}
    for group, cells in enumerate(distinct.values()):
        for name, value in cells.items():
            shared[name][group] = value
    for row, (_, edge) in enumerate(probes):
        if edge:
            edges[edge[0]][row] = edge[1]
    group_of_row = np.array([groups[id(probe.cells)] for probe in probes], np.intp)
    columns = {
        f.name: _column(f, group_of_row, shared[f.name], edges[f.name], unseen, draws) for f in features
    }
    return Table(columns, len(probes), "the probe rows")


def _column(
    feature: Feature,
    group_of_row: Integers,
    shared: dict[int, Value],
    edges: dict[int, Value],
    unseen: str,
    draws: np.random.Generator,
) -> Column:
    """`shared` has a value for some groups of rows, and `edges` for some single rows."""
    rows, fixed = len(group_of_row), [*shared.values(), *edges.values()]
    given = [value for value in dict.fromkeys(fixed) if value is not None]
    if feature.kind.has_cuts:
        usual = [0.0, 1.0] if feature.kind is Kind.BOOLEAN else [v for v in given if abs(float(v)) < 1e38]
        kind = Kind.NUMBER if feature.kind.is_number else feature.kind
        column, values = (
            Column(kind, draws.choice(np.array(usual or [0.0]), rows)),
            np.array(fixed, np.float64),
        )
    else:
        levels = tuple(dict.fromkeys([*(feature.levels or ()), *map(str, given)])) or (unseen,)
        codes: dict[Value, int] = {level: code for code, level in enumerate(levels)}
        column = Column(
            Kind.TEXT, draws.integers(len(feature.levels or levels), size=rows, dtype=np.int32), levels
        )
        values = np.array([codes.get(value, -1) for value in fixed], np.int32)
    chosen = np.full(rows, -1)
    chosen[list(shared)] = range(len(shared))
    chosen = chosen[group_of_row]
    chosen[list(edges)] = range(len(shared), len(fixed))
    column.values[chosen >= 0] = values[chosen[chosen >= 0]]
    return column


class _Prober:
    def __init__(self, block: Block, schema: Mapping[str, Feature], unseen: str) -> None:
        self.block, self.schema, self.unseen = block, schema, unseen
        self.reach = Reach(block, schema, search=False)
        self.space = self.reach.space
        self.typical: dict[tuple[str, int], Value] = {}
        self.prefixes: dict[tuple[int, Condition], int] = {}

    def probes(self) -> Iterator[_Probe]:
        for depth, rule, box, _, region, _, reached, holes in self.reach.visits():
            if holes is not None:
                yield from self._edge_rows(region, holes, rule, box, depth)
                is_leaf = reached and not isinstance(rule.outcome, Block)
                if is_leaf and (cells := self._row_in(overlap(region, box), holes)) is not None:
                    yield _Probe(cells)

    def _edge_rows(self, left: Box, avoided: int, rule: Rule, box: Box, depth: int) -> Iterator[_Probe]:
        """Rows for which one condition of a rule decides, since the others hold."""
        space, conditions, inside = self.space, rule.conditions, overlap(left, box)
        is_leaf = not isinstance(rule.outcome, Block)
        # With nothing to avoid, one row serves for every edge, and no search is needed.
        common = None if avoided or space.compounds else self._row_in(inside, 0)
        reached = common if is_leaf else None  # the row that reaches the rule lies on some edges already
        prefix = -1
        for condition, others in zip(conditions, left_by_others(space, conditions), strict=True):
            # A large flat tree repeats the tests near its root in rule after rule, and once is enough.
            if not depth and len(self.block.rules) > _LONGEST_PROBED_IN_FULL:
                known = len(self.prefixes)
                if (prefix := self.prefixes.setdefault((prefix, condition), known)) < known:
                    continue
            allowed = {name: mask & left.get(name, -1) for name, mask in others.items()}
            assert not isinstance(condition, AnyOf)
            for *absent, part in condition.cases() if isinstance(condition, Surrogates) else [(condition,)]:
                name = part.feature
                for value, atom in self._edges(part):
                    if common is not None:
                        cells = common if atom & allowed.get(name, left.get(name, -1)) else None
                    else:
                        pinned = overlap(inside | allowed, {**space.box(absent), name: atom})
                        cells = self._row_in(pinned, avoided)
                    if cells is not None and (cells is not reached or cells.get(name, ...) != value):
                        yield _Probe(cells, (name, value))

    def _edges(self, test: Simple) -> Iterator[tuple[Value, int]]:
        """The values at the edges of a condition, each with its atom."""
        name, space = test.feature, self.space
        yield None, MISSING
        if isinstance(test, Levels):
            listed = sorted(test.values)
            unlisted = space.level_mask(name, self.unseen)
            others = [level for level in look_alikes(listed) if space.level_mask(name, level) == unlisted]
            yield from ((level, space.level_mask(name, level)) for level in (*listed, self.unseen, *others))
            return
        boolean = self.schema[name].kind is Kind.BOOLEAN
        for cut in test.cuts:
            below = space.mask_below(name, cut)
            yield 0.0 if boolean else cut, below
            yield 1.0 if boolean else math.nextafter(cut, math.inf), below << 1

    def _row_in(self, region: Box, avoided: int) -> Cells | None:
        box, surrogates = region if all(region.values()) else None, self.space.compounds
        if box is not None and (avoided or surrogates):
            cover = self.reach.cover
            cover.work = _MOST_STEPS
            try:
                box = cover.find_uncovered(box, avoided)
            except OutOfWork:
                return None
        if box is None:
            return None
        return {name: self._value(name, mask) for name, mask in box.items() if name not in surrogates}

    def _value(self, name: str, mask: int) -> Value:
        """A value in a mask: present, finite and seen in training, as far as the mask allows."""
        key = name, mask
        if key not in self.typical:
            values = [self._atom_value(name, atom) for atom in islice(atoms(mask & ~MISSING), 2)]
            self.typical[key] = min(values, key=lambda value: value in (-math.inf, math.inf), default=None)
        return self.typical[key]

    def _atom_value(self, name: str, atom: int) -> Value:
        if name in self.space.levels:
            named = self.space.levels[name]
            if atom <= len(named):
                return named[atom - 1]
            return min(set(self.schema[name].levels or ()).difference(named), default=self.unseen)
        if self.schema[name].kind is Kind.BOOLEAN:
            return float(atom > 1)
        low, high = self.space.stretch(name, atom)
        return high if high < math.inf else low if low > -math.inf else 0.0
