"""Which rows do some boxes leave uncovered? The one search behind `simplify`, `check` and `diff`.

The question is as hard as satisfiability, and is answered in the same way: draw every forced
conclusion, then split. A set of boxes is an integer with one bit per box, so each step treats all at once.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import accumulate, islice
from operator import or_, xor

from treerules.logic.boxes import FAILS, PASSES, BoxSpace, overlap, runs
from treerules.logic.rows.terms import Row
from treerules.logic.space import MISSING, Box, atoms

_REMEMBERED_BITS = 1 << 25  # per feature
_FEATURES_PER_STEP, _SLICES_PER_STEP = 16, 64
_STEPS_TO_RELATE, _STEPS_TO_SOLVE = 4, 200
_MASKS_PER_EDGE = 5  # that can be compared in the time that one edge of a stretch takes
_WITNESSES_TRIED = 8
_BOXES_WORTH_A_GUESS, _MOST_GUESSES = 12, 4


class OutOfWork(Exception):
    """A search has used its budget. Budgets count steps, not seconds, so every machine answers alike."""


class _Axis(dict[int, tuple[int, int]]):
    """For any mask on one feature: the boxes that admit some of it, and those that refuse some of it."""

    def __init__(self, masks: dict[int, int], everything: int) -> None:
        self.masks, self.everything = masks, everything
        self.restricting = reduce(or_, masks.values())
        flips = {0: everything & ~self.restricting}
        for mask, boxes in masks.items():
            for edge in atoms(mask ^ (mask << 1)):
                flips[edge] = flips.get(edge, 0) ^ boxes
        self.edges = sorted(flips)
        admitting = list(accumulate(map(flips.__getitem__, self.edges), xor))
        # Both sets in one integer, for each stretch between edges, then for each two, each four and so on.
        self.width = everything.bit_length()
        self.levels = [[boxes | (boxes ^ everything) << self.width for boxes in admitting]]
        while len(self.levels[-1]) > 1:
            self.levels.append(list(map(or_, self.levels[-1][::2], self.levels[-1][1::2])))
        self.capacity = _REMEMBERED_BITS // (self.width + self.edges[-1])

    def __missing__(self, mask: int) -> tuple[int, int]:
        if len(self) > self.capacity:
            self.clear()
        is_scattered = (mask ^ (mask << 1)).bit_count() * _MASKS_PER_EDGE > len(self.masks)
        found = self[mask] = self._by_boxes(mask) if is_scattered else self._by_stretches(mask)
        return found

    def _by_boxes(self, mask: int) -> tuple[int, int]:
        admit, refuse = self.everything ^ self.restricting if mask else 0, 0
        for own, boxes in self.masks.items():
            if shared := own & mask:
                admit |= boxes
            if shared != mask:
                refuse |= boxes
        return admit, refuse

    def _by_stretches(self, mask: int) -> tuple[int, int]:
        both = 0
        for start, stop in runs(mask):
            low, high = bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop)
            for level in self.levels:
                if low >= high:
                    break
                if low & 1:
                    both |= level[low]
                if high & 1:
                    both |= level[high - 1]
                low, high = (low + 1) >> 1, high >> 1
        return both & (1 << self.width) - 1, both >> self.width


class Cover:
    """An index of boxes, none of them empty. Bit `i` of a set stands for `boxes[i]`."""

    def __init__(self, space: BoxSpace, boxes: Sequence[Box], work: int = 0) -> None:
        self.space, self.full = space, space.full
        self.work = work
        """The steps left; a search raises OutOfWork past zero."""
        self.boxes = list(boxes)
        self.options: dict[str, int] = {}
        """For each compound, its own boxes, which follow the given ones."""
        for name, options in space.options.items():
            first = len(self.boxes)
            self.boxes += options
            self.options[name] = (1 << len(self.boxes)) - (1 << first)
        self.is_plain = space.is_free and not space.compounds
        """Whether every box holds a real row."""
        masks: dict[str, dict[int, int]] = {}
        for index, box in enumerate(self.boxes):
            for name, mask in box.items():
                known = masks.setdefault(name, {})
                known[mask] = known.get(mask, 0) | 1 << index
        everything = (1 << len(self.boxes)) - 1
        self.axes = {name: _Axis(known, everything) for name, known in masks.items()}

    def option(self, name: str, box: Box) -> int:
        """The bit of one of a compound's boxes; zero for an empty box."""
        options, own = self.space.options[name], self.options[name]
        return (own & -own) << options.index(box) if box in options else 0

    def meeting(self, region: Box, among: int) -> int:
        """The boxes that share a row with the region."""
        axes = self.axes
        self.work -= 1 + len(region) // _FEATURES_PER_STEP
        if self.work < 0:
            raise OutOfWork
        for name, mask in region.items():
            if name in axes:
                among &= axes[name][mask][0]
        return among

    def tightened(self, region: Box, avoid: int) -> tuple[Box, int, int] | None:
        """The region less each box that takes a whole slice off it; None if that leaves nothing.

        A side of a box is open if a row of the region can fail it, so a box with one open side is a slice.
        Also given are the boxes that still reach into the region, and those of them with fewest open sides.
        """
        axes, boxes, full = self.axes, self.boxes, self.full
        live = self.meeting(region, avoid)
        if not live:
            return region, 0, 0
        names: Collection[str] = axes
        if live.bit_count() * 4 <= len(axes):
            names = {name for index in atoms(live) for name in boxes[index]}
        while live:
            once = twice = thrice = 0  # the boxes with at least so many open sides
            open_sides = {}
            for name in names:
                axis = axes[name]
                if open_here := live & (axis[region[name]][1] if name in region else axis.restricting):
                    thrice |= twice & open_here
                    twice |= once & open_here
                    once |= open_here
                    open_sides[name] = open_here
            self.work -= 1 + len(names) // _FEATURES_PER_STEP
            if once != live:
                return None
            if twice == live:
                return region, live, live ^ thrice or live
            slicing, narrowed = live ^ twice, {}
            self.work -= slicing.bit_count() // _SLICES_PER_STEP
            for name, open_here in open_sides.items():
                if slices := open_here & slicing:
                    left = region.get(name, full[name])
                    while slices:
                        index = slices.bit_length() - 1
                        slices ^= 1 << index
                        left &= ~boxes[index][name]
                    if not left:
                        return None
                    narrowed[name] = left
            # Sorted, so that the order of a set never shows in a result.
            region = region | dict(sorted(narrowed.items()))
            live, names = self.meeting(narrowed, twice), open_sides
        return region, 0, 0

    def outside(self, region: Box, avoid: int) -> Iterator[Box]:
        """Disjoint boxes that make up the rows of the region that are in none of the boxes to avoid."""
        pending = [region]
        while pending:
            found = self.tightened(pending.pop(), avoid)
            if found is None:
                continue
            region, live, nearest = found
            if (self.space.is_policy if live else not self.is_plain) and self.witness(region) is None:
                continue
            if live:
                pending += self._halves(region, live, nearest)
            else:
                yield region

    def witness(self, region: Box) -> Box | None:
        """A part of the region whose real features settle its compound tests; None if it holds no row."""
        return region if self.is_plain else self.find_uncovered(region, 0)

    def find_uncovered(self, region: Box, avoid: int) -> Box | None:
        """A `witness` in the region that is in none of the boxes to avoid; None if they cover it."""
        return next(self.witnesses(region, avoid), None)

    def find_row(self, region: Box, avoid: int = 0) -> Row | None:
        """The cells of a real row in the region and outside the boxes to avoid. None proves nothing."""
        failed = []
        for box in islice(self.witnesses(region, avoid), _WITNESSES_TRIED):
            if (row := self.space.row(box)) is not None:
                return row
            self.work -= _STEPS_TO_SOLVE
            failed.append(box)
        return next((row for box in failed[:2] if (row := self.space.row(box, True)) is not None), None)

    def witnesses(self, region: Box, avoid: int) -> Iterator[Box]:
        """As `outside`, but they may overlap. A compound is only looked into once a region decides it."""
        return self.outside(region, avoid) if self.is_plain else self._settled(region, avoid)

    def settled_parts(self, region: Box) -> Iterator[Box]:
        """Disjoint boxes on real features alone that make up the region."""
        parts = self._settled(region, 0, disjoint=True)
        return ({name: mask for name, mask in part.items() if name not in self.options} for part in parts)

    def restated(self, region: Box) -> Box:
        """The same rows, with what compound tests force said outright, and nothing that the rest imply."""
        known = None
        while region != known and (found := self._propagated(region, 0)):
            known, region = region, found[0]
            for name in [name for name in region if region[name] == PASSES and name in self.options]:
                options = (overlap(region, self.boxes[index]) for index in atoms(self.options[name]))
                left = list(islice((own for own in options if all(own.values()) and self.witness(own)), 2))
                region = left[0] if len(left) == 1 else region
        for name in sorted(region, key=lambda name: name not in self.options):
            rest = self.full[name] & ~region[name]
            if not rest or self.witness({**region, name: rest}) is None:
                region = self.space.with_mask(region, name, self.full[name])
            elif name in self.space.cuts:
                mask = region[name]
                parts = [
                    mask & MISSING,
                    *((1 << stop) - (1 << start) for start, stop in runs(mask & ~MISSING)),
                ]
                region = {
                    **region,
                    name: sum(own for own in parts if own and self.witness({**region, name: own})) or mask,
                }
        return region

    def _settled(self, region: Box, avoid: int, disjoint: bool = False) -> Iterator[Box]:
        options, conflicts, guesses = self.options, dict[str, int](), 0 if disjoint else _MOST_GUESSES
        # Each with the compounds that it passes by one of their options, and the last of those.
        pending = [(region, avoid, frozenset[str](), "")]
        while pending:
            region, avoid, passed, chosen = pending.pop()
            found = self._propagated(region, avoid)
            if found is None:
                conflicts[chosen] = conflicts.get(chosen, 0) + 1
                continue
            region, live, nearest = found
            unmet = [n for n, mask in region.items() if mask == PASSES and n in options and n not in passed]
            if unmet:
                # A compound that has failed goes first, or it would fail again for each choice of the rest.
                left = {name: self.meeting(region, options[name] & ~avoid) for name in unmet}
                name = min(unmet, key=lambda name: left[name].bit_count() / (1 + conflicts.get(name, 0)))
                for index in reversed(list(atoms(left[name]))):
                    earlier = left[name] & (1 << index) - 1 if disjoint else 0
                    pending.append(
                        (overlap(region, self.boxes[index]), avoid | earlier, passed | {name}, name)
                    )
            elif live:
                pending += ((half, avoid, passed, "") for half in self._halves(region, live, nearest))
                if guesses and self.space.is_policy and live.bit_count() > _BOXES_WORTH_A_GUESS:
                    guesses -= 1
                    pending.append((self._guess(region, live), avoid, passed, ""))
            else:
                yield region

    def _propagated(self, region: Box, avoid: int) -> tuple[Box, int, int] | None:
        """As `tightened`, where the options of each compound that fails are to be avoided too."""
        options, found = self.options, None
        while True:
            failing = (options[name] for name, mask in region.items() if mask == FAILS and name in options)
            if (wider := reduce(or_, failing, avoid)) == avoid and found:
                self.work -= 0 if self.space.is_free else _STEPS_TO_RELATE
                return found if self.space.is_possible(region) else None
            if (found := self.tightened(region, wider)) is None:
                return None
            region, avoid = found[0], wider

    def _guess(self, region: Box, live: int) -> Box:
        """A part of the region that is clear of most boxes, in one pass where splits would take one each."""
        region, full = region.copy(), self.full
        self.work -= live.bit_count() // _FEATURES_PER_STEP
        for index in atoms(live):
            sides = [(name, region.get(name, full[name]), mask) for name, mask in self.boxes[index].items()]
            exits = [(name, allowed & ~mask) for name, allowed, mask in sides if allowed & ~mask]
            if exits and all(allowed & mask for _, allowed, mask in sides):
                name, rest = min(exits, key=lambda side: self.axes[side[0]].restricting.bit_count())
                region[name] = rest
        return region

    def _halves(self, region: Box, live: int, nearest: int) -> tuple[Box, Box]:
        """The split that leaves fewest boxes on both sides. For the leaves of a tree, it is the tree's."""
        splits = []
        for name, mask in self.boxes[(nearest & -nearest).bit_length() - 1].items():
            allowed, axis = region.get(name, self.full[name]), self.axes[name]
            if allowed & ~mask:
                inner, outer = allowed & mask, allowed & ~mask
                load = sum((axis[half][0] & live).bit_count() ** 2 for half in (inner, outer))
                splits.append((load, name, inner, outer))
        _, name, inner, outer = min(splits)
        return {**region, name: inner}, {**region, name: outer}

    def candidate_matches(
        self, region: Box, avoid: int, listed: int, wanted: int
    ) -> Iterator[tuple[int, Box, int]]:
        """The wanted boxes that may be the first of the listed ones to take a row of the region.

        Each comes with a region and boxes to avoid, whose `outside` is exactly those rows.
        """
        while wanted := self.meeting(region, wanted):
            first = wanted & -wanted
            avoid |= listed & (first - 1)
            found = self.tightened(region, avoid)
            if found is None:
                return
            region, index = found[0], first.bit_length() - 1
            part = overlap(region, self.boxes[index])
            if all(part.values()):
                yield index, part, avoid
            wanted ^= first

    def find_first_match(self, region: Box, avoid: int, listed: int, wanted: int) -> Box | None:
        """A part of the region, clear of the boxes to avoid, whose first listed box is a wanted one."""
        for _, part, earlier in self.candidate_matches(region, avoid, listed, wanted):
            if (found := self.find_uncovered(part, earlier)) is not None:
                return found
        return None
