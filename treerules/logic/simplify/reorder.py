"""The order of the rules, which decides how many conditions each of them needs.

The list is cut into cells: disjoint boxes of one outcome each. Given an order of the cells, the rule for a
cell needs only those of its sides that keep out later cells of other outcomes. It may then hold later cells
of its own outcome, which need no rule; the last rule needs no side, and is the default. Annealing looks for
the cheapest order. A set of cells is an integer with one bit per cell.
"""

import random
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from treerules.logic.boxes import BoxSpace, overlap, runs
from treerules.logic.cover import Cover
from treerules.logic.simplify.clauses import Clause, by_outcome, length
from treerules.logic.simplify.partition import Cell, Pieces, cells_of
from treerules.logic.space import MISSING, Box

# Costs. A condition outweighs a rule, which outweighs a listed value or an `or missing`.
_CONDITION, _RULE, _MOST_WORDS = 64, 8, 7
_FIRST_TOLERANCE = 96
# The search's work is counted in cells visited.
_VISITS_PER_PAIR, _VISITS_PER_CELL, _MOST_VISITS = 60, 3_000, 400_000
_VISITS_PER_MOVE, _SIDES_PER_VISIT = 4, 16
_QUICKLY_SEARCHED = 150
_USUAL_SPAN = 64
_LEAST_GAIN = 0.02  # of a new order; without it a long list would be searched again for every stray condition


class _Side(NamedTuple):
    """One test that a cell passes."""

    keeps_out: int
    holds: int
    cost: int
    name: str
    mask: int


def reordered(space: BoxSpace, clauses: list[Clause], pieces: Pieces, effort: float) -> list[Clause]:
    """A list that decides alike, in the best order found; the same list if that gains too little."""
    if not pieces.is_complete:
        return clauses
    cells = cells_of(space, clauses, pieces)
    search, count, before = _Search(space, cells), len(cells), length(space, clauses)
    # A long list that already beats its tree's order has been through this, and is costly to search again.
    if count > _QUICKLY_SEARCHED and length(space, search.clauses(range(count))) > before:
        return clauses
    visits = min(_VISITS_PER_PAIR * count**2, _VISITS_PER_CELL * count, _MOST_VISITS)
    visits = visits // (1 + sum(map(len, search.sides)) // (_SIDES_PER_VISIT * count))
    found = search.clauses(search.annealed(int(visits * effort)))
    after, least = length(space, found), int(_LEAST_GAIN * before.conditions)
    gains = after < before and after.rules <= before.rules and before.conditions - after.conditions >= least
    return found if gains else clauses


class _Search:
    def __init__(self, space: BoxSpace, cells: list[Cell]) -> None:
        self.space, self.cells = space, cells
        self.everything = (1 << len(cells)) - 1
        self.axes = Cover(space, [cell.box for cell in cells]).axes
        giving = by_outcome([Clause(cell.box, cell.outcome) for cell in cells])
        self.rivals = [self.everything ^ giving[cell.outcome] for cell in cells]
        sides_of = cache(self._sides)
        self.sides = [[side for test in cell.box.items() for side in sides_of(*test)] for cell in cells]
        self.lone = [self._lone(sides, rivals) for sides, rivals in zip(self.sides, self.rivals, strict=True)]

    def _sides(self, name: str, mask: int) -> list[_Side]:
        """An interval as two bounds, if together they exclude the same cells; else the whole test."""
        whole, stretches = self._side(name, mask), list(runs(mask & ~MISSING))
        if name in self.space.cuts and len(stretches) == 1 and whole.cost >= 2 * _CONDITION:
            (start, stop), missing = stretches[0], mask & MISSING
            low = self._side(name, self.space.full[name] & -(1 << start) | missing)
            high = self._side(name, (1 << stop) - 2 | missing)
            if low.keeps_out | high.keeps_out == whole.keeps_out:
                return [low, high]
        return [whole]

    def _side(self, name: str, mask: int) -> _Side:
        conditions, words = self.space.length(name, mask)
        inside, outside = self.axes[name][mask][0], self.axes[name][self.space.full[name] ^ mask][0]
        cost = conditions * _CONDITION + min(words, _MOST_WORDS)
        return _Side(self.everything & ~inside, self.everything & ~outside, cost, name, mask)

    @staticmethod
    def _lone(sides: list[_Side], rivals: int) -> list[tuple[int, _Side]]:
        """Each side, with the cells of other outcomes that no other side excludes."""
        once = twice = 0
        for side in sides:
            once, twice = once | side.keeps_out, twice | once & side.keeps_out
        return [(alone, side) for side in sides if (alone := side.keeps_out & rivals & ~twice)]

    def rule(self, cell: int, left: int) -> tuple[list[_Side], int, int]:
        """A cell's rule while some cells are left: its sides, its cost, and the cells that it takes."""
        chosen, cost, taken, barred = [], _RULE, left, 0
        for alone, side in self.lone[cell]:
            if alone & left:
                chosen.append(side)
                keeps_out, holds, price, _, _ = side
                barred |= keeps_out
                taken &= holds
                cost += price
        while threats := left & self.rivals[cell] & ~barred:
            side = max(self.sides[cell], key=lambda side: (side.keeps_out & threats).bit_count() / side.cost)
            chosen.append(side)
            barred, taken, cost = barred | side.keeps_out, taken & side.holds, cost + side.cost
        return chosen, cost, taken

    def annealed(self, visits: int) -> list[int]:
        """Make random moves, and accept those that raise the cost less than a falling tolerance."""
        rng, work, order = random.Random(0), visits, list(range(len(self.cells)))
        lefts, costs = self._priced(order, 0, len(order), [self.everything])
        index_of = order.copy()
        best, excess = order, 0
        while work > 0 and len(order) > 1:
            work -= _VISITS_PER_MOVE
            start, moved = self._move(order, index_of, rng)
            stop = start + len(moved)
            if moved == order[start:stop]:
                continue
            tried = order.copy()
            tried[start:stop] = moved
            new_lefts, new_costs = self._priced(tried, start, stop, lefts)
            work -= len(new_costs)
            span = slice(start, start + len(new_costs))
            rise = sum(new_costs) - sum(costs[span])
            if rise <= _FIRST_TOLERANCE * rng.random() * max(work, 0) / visits:
                order, lefts[span], costs[span], excess = tried, new_lefts, new_costs, excess + rise
                for index, cell in enumerate(moved, start):
                    index_of[cell] = index
                if excess <= 0:
                    best, excess = order, 0
        return best

    def _move(self, order: list[int], index_of: list[int], rng: random.Random) -> tuple[int, list[int]]:
        """An index in the order, and the cells from there on rearranged. Long moves are costly, so rare."""
        index = int(rng.random() * len(order))
        cell, kind, longest = order[index], rng.random(), _USUAL_SPAN / (1 - rng.random()) ** 0.5
        if kind < 0.4:
            distance = 1 + int(min(longest, len(order)) * rng.random() * rng.random())
            if kind < 0.2:
                return index, [*order[index + 1 : index + 1 + distance], cell]
            start = max(0, index - distance)
            return start, [cell, *order[start:index]]
        # Within a branch of the tree, one sub-branch, one outcome, or their overlap goes first or last.
        branches = [*self.cells[cell].branches, range(cell, cell + 1)]
        depth = int(rng.random() * (len(branches) - 1))
        branch, inner = branches[depth], branches[depth + 1]
        if len(branch) > longest:
            return index, []
        group = (1 << inner.stop) - (1 << inner.start) if kind < 0.8 else -1
        if kind > 0.6:
            group &= ~self.rivals[cell]
        spread = index_of[branch.start : branch.stop]
        start, first = min(spread), rng.random() < 0.5
        return start, sorted(order[start : max(spread) + 1], key=lambda other: (group >> other & 1) ^ first)

    def _priced(
        self, order: list[int], start: int, stop: int, lefts: list[int]
    ) -> tuple[list[int], list[int]]:
        """The cells left and the cost at each index from `start`, until nothing differs past `stop`."""
        left, new_lefts, costs, rule = lefts[start], [], [], self.rule
        for index in range(start, len(order)):
            if index >= stop and left == lefts[index]:
                break
            new_lefts.append(left)
            cost = 0
            if left >> order[index] & 1:
                _, cost, taken = rule(order[index], left)
                left ^= taken
            costs.append(cost)
        return new_lefts, costs

    def clauses(self, order: Iterable[int]) -> list[Clause]:
        left, found = self.everything, []
        for cell in order:
            if left >> cell & 1:
                chosen, _, taken = self.rule(cell, left)
                box: Box = {}
                for side in sorted(chosen, key=self.sides[cell].index):
                    box = overlap(box, {side.name: side.mask})
                found.append(Clause(box, self.cells[cell].outcome))
                left ^= taken
        return found
