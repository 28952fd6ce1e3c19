"""Exact steps that keep the order of a list: drop rules, drop and shorten conditions, merge rules."""

import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from treerules.logic.boxes import BoxSpace, overlap, runs
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.simplify.clauses import Clause, by_outcome, length
from treerules.logic.simplify.partition import Pieces
from treerules.logic.space import MISSING, Box, atoms

_WORK_PER_RULE = 400
_WORK_IN_RESERVE = 30_000
_WORK_FOR_ONE_RULE = 5_000
_PARTNERS_TRIED, _PIECES_TRIED = 30, 3
_PLAINEST = (1, 1)  # one bound or one category


class Polisher:
    """One sweep from the first rule to the last. Another sweep may find more.

    Each change keeps what the list from that rule on decides, for the rows that earlier rules leave.
    So the index can hold the rules as they were: a rule that has only grown still takes its old rows,
    and one that has lost any is left out of `listed`, which makes later rules answer for those rows too.

    Most changes that are tried would alter some decision. One of the list's pieces usually shows that at
    once, which saves the search.
    """

    def __init__(self, space: BoxSpace, clauses: list[Clause], pieces: Pieces) -> None:
        self.space, self.clauses = space, clauses
        self.cover = Cover(space, [box for box, _ in clauses])
        self.listed = (1 << len(clauses)) - 1
        self.giving = by_outcome(clauses)
        self.absorbed = 0
        # The current rule: its box, and bitsets of the rules around it and of later ones that differ.
        self.box: Box = {}
        self.before = self.after = self.rivals = 0
        self.by_rule = pieces.by_rule if self.cover.is_plain else [[] for _ in clauses]
        owned = zip(clauses, self.by_rule, strict=True)
        every = [Clause(box, clause.outcome) for clause, boxes in owned for box in boxes]
        self.pieces, self.pieces_giving = (
            Cover(space, [box for box, _ in every], sys.maxsize),
            by_outcome(every),
        )
        # The pieces of the current rule, and a bitset of those of later rules that differ.
        self.own_pieces: list[Box] = []
        self.rival_pieces = 0

    def run(self) -> list[Clause]:
        kept, work = [], _WORK_IN_RESERVE + self.space.extra_work
        later_pieces = (1 << sum(map(len, self.by_rule))) - 1
        for index, (box, outcome) in enumerate(self.clauses):
            self.own_pieces = self.by_rule[index]
            later_pieces &= later_pieces << len(self.own_pieces)
            self.rival_pieces = later_pieces & ~self.pieces_giving.get(outcome, 0)
            if self.absorbed >> index & 1:
                continue
            self.before, self.after = self.listed & ((1 << index) - 1), self.listed & -(2 << index)
            self.rivals, self.box, needed = self.after & ~self.giving[outcome], box, True
            work += _WORK_PER_RULE
            granted = self.cover.work = min(work, _WORK_FOR_ONE_RULE + self.space.extra_work)
            with suppress(OutOfWork):
                if needed := self._indispensable(box) is not None:
                    self._drop_conditions()
                    self._shorten_conditions()
                    self._absorb(self.after & ~self.rivals & ~self.absorbed)
            work -= granted - self.cover.work
            if needed:
                kept.append(Clause(self.box, outcome))
            if not needed or any(box.get(name, self.space.full[name]) & ~self.box[name] for name in self.box):
                self.listed ^= 1 << index
        return [*kept[:-1], Clause({}, kept[-1].outcome)]

    def _indispensable(self, region: Box) -> Box | None:
        """Rows of the region that would get another outcome, or none, if this rule passed them on."""
        if not self.after:
            return self.cover.find_uncovered(region, self.before)
        for piece in self.own_pieces[:_PIECES_TRIED]:
            if all((part := overlap(piece, region)).values()):
                takers = self.cover.meeting(part, self.after)
                if first := takers & -takers & self.rivals:
                    return overlap(part, self.cover.boxes[first.bit_length() - 1])
        return self.cover.find_first_match(region, self.before, self.after, self.rivals)

    def _contested(self, region: Box) -> Box | None:
        """Rows of a region beside the rule that would get another outcome if the rule took them."""
        if met := self._rivals_in(region):
            return overlap(region, self.pieces.boxes[met.bit_length() - 1])
        return self.cover.find_first_match(region, self.before, self.after, self.rivals)

    def _rivals_in(self, region: Box) -> int:
        return self.pieces.meeting(region, self.rival_pieces)

    def _drop_conditions(self) -> None:
        for name, mask in list(self.box.items()):
            full = self.space.full[name]
            if self._contested({**self.box, name: full & ~mask}) is None:
                self.box = self.space.with_mask(self.box, name, full)

    def _shorten_conditions(self) -> None:
        """Drop bounds, listed values and `or missing`, or list the other side of a set."""
        for name, mask in list(self.box.items()):
            if self.space.length(name, mask) > _PLAINEST and name not in self.space.compounds:
                inside = self._values_with(self._indispensable, name, mask, at_least_one=True)
                outside = self._values_with(self._contested, name, self.space.full[name] & ~mask)
                shortest = self.space.simplest(name, mask, inside | outside)
                self.box = self.space.with_mask(self.box, name, shortest)

    def _values_with(
        self, find: Callable[[Box], Box | None], name: str, mask: int, at_least_one: bool = False
    ) -> int:
        """The values in the mask at which `find` finds rows. A stretch of numbers counts as a whole."""
        stretches = []
        if name in self.space.cuts:
            stretches = [(1 << stop) - (1 << start) for start, stop in runs(mask & ~MISSING)]
        if at_least_one and stretches == [mask]:
            return mask
        rest = mask
        while rest and (found := find({**self.box, name: rest})) is not None:
            rest &= ~found[name] & ~sum(stretch for stretch in stretches if stretch & found[name])
        return mask & ~rest

    def _absorb(self, partners: int) -> None:
        """Grow over later rules that have this rule's outcome and test the same features."""
        space = self.space
        for name in self.box:
            partners &= self.cover.axes[name].restricting
        for partner in islice(atoms(partners), _PARTNERS_TRIED):
            other, own = self.clauses[partner], self.box
            added = [(name, extra) for name, mask in own.items() if (extra := other.box[name] & ~mask)]
            if len(added) > 2:
                continue
            union = own
            for name, extra in added:
                union = space.with_mask(union, name, own[name] | extra)
            if any(self._rivals_in({**union, name: extra}) for name, extra in added):
                continue
            merged, apart = [Clause(union, other.outcome)], [Clause(own, other.outcome), other]
            if length(space, merged) < length(space, apart) and all(
                self._contested({**union, name: extra}) is None for name, extra in added
            ):
                self.box = union
                self.absorbed |= 1 << partner
