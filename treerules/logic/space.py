"""Conditions as bit masks, for reasoning about all possible rows at once.

The cuts and categories that some conditions mention divide each feature into atoms, within which
every value behaves alike. Bit 0 of a mask is the missing value. The other bits are the stretches
between cuts in rising order, or the categories in sorted order and then all unseen ones.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from treerules.model.conditions import Compound, Condition, Levels, Ranges, Simple, simple_parts

MISSING = 1

Box = dict[str, int]
"""A conjunction: a mask per feature that it restricts."""


class Space:
    def __init__(self, conditions: Iterable[Condition]) -> None:
        cuts: dict[str, set[float]] = {}
        levels: dict[str, set[str]] = {}
        for test in set(simple_parts(conditions)):
            if isinstance(test, Ranges):
                cuts.setdefault(test.feature, set()).update(test.cuts)
            else:
                levels.setdefault(test.feature, set()).update(test.values)
        self.cuts = {name: sorted(cuts[name]) for name in sorted(cuts)}
        self.levels = {name: sorted(levels[name]) for name in sorted(levels)}
        marked: dict[str, Sequence[float | str]] = {**self.cuts, **self.levels}
        self._indices = {name: {mark: i for i, mark in enumerate(marks)} for name, marks in marked.items()}
        self.full: Box = {name: (4 << len(marks)) - 1 for name, marks in self._indices.items()}
        self._masks: dict[Simple, int] = {}

    def mask(self, test: Simple) -> int:
        mask = self._masks.get(test)
        if mask is None:
            indices, present = self._indices[test.feature], self.full[test.feature] & ~MISSING
            if isinstance(test, Ranges):
                mask = present if test.starts else 0
                for cut in test.cuts:
                    mask ^= present & -(4 << indices[cut])
            else:
                mask = sum(2 << indices[value] for value in test.values) ^ (present if test.excluded else 0)
            mask = self._masks[test] = mask | test.missing
        return mask

    def box(self, conditions: Iterable[Condition]) -> Box:
        """The masks of simple conditions, in their order. A contradiction shows as a mask of zero."""
        box: Box = {}
        for test in conditions:
            assert not isinstance(test, Compound)
            box[test.feature] = box.get(test.feature, -1) & self.mask(test)
        return box

    def condition(self, feature: str, mask: int, care: int = -1) -> Simple:
        """The simplest condition that agrees with `mask` on the atoms in `care`."""
        care &= self.full[feature]
        missing = bool(mask & care & MISSING)
        inside, outside = (mask & care) >> 1, (~mask & care) >> 1
        if feature in self.levels:
            levels = self.levels[feature]
            unseen = 1 << len(levels)
            excluded = bool(inside & unseen) or (
                not outside & unseen and inside.bit_count() > outside.bit_count()
            )
            listed = frozenset(levels[atom] for atom in atoms(outside if excluded else inside))
            return Levels(feature, excluded, listed, missing)
        starts = bool(inside) and (not outside or inside & -inside < outside & -outside)
        current, other = (inside, outside) if starts else (outside, inside)
        cuts = []
        while other:
            first_other = other & -other
            cuts.append(self.cuts[feature][(current & (first_other - 1)).bit_length() - 1])
            current, other = other, current & -first_other
        return Ranges(feature, starts, tuple(cuts), missing)

    def level_mask(self, feature: str, level: str) -> int:
        """The atom of a category. Those that no condition lists share the last one."""
        return 2 << self._indices[feature].get(level, len(self.levels[feature]))

    def mask_below(self, feature: str, cut: float) -> int:
        """The atom that ends at a cut."""
        return 2 << self._indices[feature][cut]

    def stretch(self, feature: str, atom: int) -> tuple[float, float]:
        """The lowest and highest number in an atom, counted as bits are: 1 is the first stretch."""
        cuts = self.cuts[feature]
        low = math.nextafter(cuts[atom - 2], math.inf) if atom > 1 else -math.inf
        return low, cuts[atom - 1] if atom <= len(cuts) else math.inf


def overlap_unions(masks: Iterable[int]) -> dict[int, int]:
    """For each mask, its union with all that overlap it, directly or through others."""
    groups: dict[int, list[int]] = {}  # by their union
    seen = 0
    for mask in dict.fromkeys(masks):
        union, members = mask, [mask]
        for other in [other for other in groups if other & mask] if mask & seen else ():
            members, more = sorted((members, groups.pop(other)), key=len, reverse=True)
            members += more
            union |= other
        groups[union], seen = members, seen | mask
    return {mask: union for union, members in groups.items() for mask in members}


def atoms(mask: int) -> Iterator[int]:
    """The positions of the set bits, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
