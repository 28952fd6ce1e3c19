"""The exact comparison of two single lists: every box in which they answer differently."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import chain, islice
from typing import Any, NamedTuple

from treerules.core.boxes import BoxSpace, leaf_paths
from treerules.core.conditions import Condition
from treerules.core.cover import Cover, OutOfWork
from treerules.core.reach import RULES_AT_ONCE
from treerules.core.rules import Rule
from treerules.core.ruleset import Combine, RuleSet
from treerules.core.space import Box

_WORK = 700_000
_MOST_PIECES, _MOST_PIECES_OF_A_PAIR = 30_000, 8
_SIDES_TO_JOIN = 16


class Region(NamedTuple):
    conditions: tuple[Condition, ...]
    old: Any
    new: Any
    pairs: list[tuple[int, int]]
    """The ids of the old and the new rule, for each two that answer somewhere in it."""
    example: dict[str, Any]
    named: tuple[str, ...]
    """The features whose values in the example matter."""
    unless_earlier: bool
    rows: int | None = None


class _Leaf(NamedTuple):
    box: Box
    answer: Any
    id: int

    @property
    def key(self) -> Hashable:
        return self.answer, isinstance(self.answer, bool)


class _Piece(NamedTuple):
    box: Box
    witness: Box
    pairs: list[tuple[_Leaf, _Leaf]]
    unless_earlier: bool = False


def differing_regions(old: RuleSet, new: RuleSet) -> tuple[list[Region], bool]:
    """Disjoint regions, for two lists on one schema, and whether they are all."""
    if old.lists == new.lists and _answers(old) == _answers(new):
        return [], True
    if old.size.rules + new.size.rules > 2 * RULES_AT_ONCE:
        return [], False
    space = BoxSpace(chain(old.conditions(), new.conditions()), old.schema)
    found: dict[Hashable, list[_Piece]] = {}
    search = _Search(space, _leaves(space, old), _leaves(space, new))
    with suppress(OutOfWork):
        for piece in search.pieces():
            ((before, after),) = piece.pairs
            found.setdefault((before.key, after.key), []).append(piece)
    regions = [
        Region(
            space.tests(box),
            pairs[0][0].answer,
            pairs[0][1].answer,
            sorted({(before.id, after.id) for before, after in pairs}),
            space.example(witness),
            tuple(name for name in (witness if unless or space.surrogates else box) if name in old.schema),
            unless,
        )
        for pieces in found.values()
        for box, witness, pairs, unless in _joined(space, pieces)
    ]
    return regions, search.complete


def _answers(rules: RuleSet) -> list[tuple[Any, bool]]:
    """What each leaf decides, and whether that is a boolean, which Python would take for a number."""
    leaves: list[Rule] = list(rules.lists[0].leaves())
    answers: list[Any] = [leaf.outcome for leaf in leaves]
    if rules.combine is not Combine.FIRST:
        import numpy as np

        from treerules.core.evaluate import labels, linked, winners

        totals = np.array([rules.scores_of(leaf) for leaf in leaves]) + (rules.base or 0)
        decided = labels(rules)[winners(rules, totals)] if rules.classes else linked(rules, totals)[:, 0]
        answers = decided.tolist()
    return [(answer, isinstance(answer, bool)) for answer in answers]


def _leaves(space: BoxSpace, rules: RuleSet) -> list[_Leaf]:
    answered = zip(leaf_paths(rules.lists[0]), _answers(rules), strict=True)
    leaves = (_Leaf(space.box(rule.conditions), answer, rule.id or 0) for rule, (answer, _) in answered)
    return [leaf for leaf in leaves if all(leaf.box.values())]


class _Search:
    def __init__(self, space: BoxSpace, old: list[_Leaf], new: list[_Leaf]) -> None:
        self.old, self.new, self.leaves = old, new, old + new
        self.cover = Cover(space, [leaf.box for leaf in self.leaves], _WORK)
        self.complete = False

    def pieces(self) -> Iterator[_Piece]:
        """For each old rule, its rows that a new rule with another answer takes."""
        cover, first_new = self.cover, len(self.old)
        listed = (1 << len(self.leaves)) - (1 << first_new)
        giving: dict[Hashable, int] = {}
        for place, leaf in enumerate(self.new, first_new):
            giving[leaf.key] = giving.get(leaf.key, 0) | 1 << place
        # Of the rules that both lists hold in the same order, a row meets the same one first in both.
        old_kept = new_kept = 0
        before, after = (
            [(frozenset(leaf.box.items()), leaf.key) for leaf in side] for side in (self.old, self.new)
        )
        for old_start, new_start, size in SequenceMatcher(None, before, after).get_matching_blocks():
            old_kept |= (1 << size) - 1 << old_start
            new_kept |= (1 << size) - 1 << first_new + new_start
        room = _MOST_PIECES
        for place, leaf in enumerate(self.old):
            rivals = listed & ~giving.get(leaf.key, 0) & ~(new_kept if old_kept >> place & 1 else 0)
            for rival, part, avoid in cover.contests(leaf.box, (1 << place) - 1, listed, rivals):
                pair = [(leaf, self.leaves[rival])]
                boxes = list(islice(cover.outside(part, avoid), _MOST_PIECES_OF_A_PAIR + 1))
                if len(boxes) > _MOST_PIECES_OF_A_PAIR:
                    # Earlier rules riddle the box with holes: saying so reads better than the shreds.
                    yield _Piece(part, cover.witness(boxes[0]) or part, pair, unless_earlier=True)
                else:
                    yield from (_Piece(box, cover.witness(box) or box, pair) for box in boxes)
                if (room := room - len(boxes)) < 0:
                    return
        self.complete = True


def _joined(space: BoxSpace, pieces: list[_Piece]) -> list[_Piece]:
    """The same rows in fewer boxes: two that differ on one feature become one, if that reads no worse."""
    found: dict[int, _Piece] = {}
    # By a feature and the masks of all the others, the last box that has those.
    seen: dict[Hashable, int] = {}
    for number, piece in enumerate(pieces):
        keys = []
        while not piece.unless_earlier:
            box, sides = piece.box, frozenset(piece.box.items())
            keys = [(side[0], sides - {side}) for side in islice(reversed(box.items()), _SIDES_TO_JOIN)]
            for name, other in ((key[0], seen[key]) for key in keys if seen.get(key) in found):
                masks = box[name], found[other].box[name]
                if space.length(name, sum(masks))[0] <= max(space.length(name, mask)[0] for mask in masks):
                    earlier = found.pop(other)
                    union = space.with_mask(earlier.box, name, sum(masks))
                    piece = _Piece(union, earlier.witness, earlier.pairs + piece.pairs)
                    break
            else:
                break
        seen.update(dict.fromkeys(keys, number))
        found[number] = piece
    return list(found.values())
