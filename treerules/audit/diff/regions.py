"""The exact comparison of two single lists: every box in which they answer differently."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from treerules.logic.boxes import BoxSpace, leaf_paths
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.reach import RULES_AT_ONCE
from treerules.logic.space import Box, atoms
from treerules.model.conditions import Condition
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature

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
        return self.answer, isinstance(self.answer, bool)  # which Python would take for a number


class _Piece(NamedTuple):
    box: Box
    witness: Box
    pairs: list[tuple[_Leaf, _Leaf]]
    unless_earlier: bool = False


def differing_regions(old: RuleSet, new: RuleSet) -> tuple[list[Region], bool]:
    """Disjoint regions, for two lists on one schema, and whether they are all."""
    if old.lists == new.lists and repr(_answers(old)) == repr(_answers(new)):
        return [], True
    if old.size.rules + new.size.rules > 2 * RULES_AT_ONCE:
        return [], False
    space = BoxSpace(chain(old.conditions(), new.conditions()), old.schema)
    found: dict[Hashable, list[_Piece]] = {}
    search = _Search(space, *(_leaves(space, rules.lists[0], _answers(rules)) for rules in (old, new)))
    with suppress(OutOfWork):
        for piece in search.pieces():
            ((before, after),) = piece.pairs
            found.setdefault((before.key, after.key), []).append(piece)
    test, example = cache(space.test), _Examples(space)
    regions = [
        Region(
            tuple(test(name, mask) for name, mask in box.items() if mask != space.full[name]),
            pairs[0][0].answer,
            pairs[0][1].answer,
            sorted({(before.id, after.id) for before, after in pairs}),
            example.whole | example.cells(witness),
            tuple(name for name in (witness if unless or space.surrogates else box) if name in old.schema),
            unless,
        )
        for pieces in found.values()
        for box, witness, pairs, unless in _joined(space, pieces)
    ]
    return regions, search.complete


def differing_rows(
    old: Block,
    new: Block,
    schema: Mapping[str, Feature],
    old_answer: Callable[[Rule], Hashable],
    new_answer: Callable[[Rule], Hashable],
    most: int,
) -> tuple[list[dict[str, Any]], bool]:
    """The deciding cells of rows where two rules meet with unequal answers, and whether those are all."""
    if sum(1 for block in (old, new) for _ in block.leaves()) > 2 * RULES_AT_ONCE:
        return [], False
    tests = (test for block in (old, new) for _, rule in block.walk() for test in rule.conditions)
    space = BoxSpace(tests, schema)
    sides = (old, old_answer), (new, new_answer)
    search = _Search(space, *(_leaves(space, block, map(answer, block.leaves())) for block, answer in sides))
    example, rows = _Examples(space), []
    with suppress(OutOfWork):
        for piece in islice(search.pieces(), most):
            rows.append(example.cells(piece.witness))
    return rows, search.complete


class _Examples:
    """`BoxSpace.example`, at a cost that does not grow with the features that a box leaves open."""

    def __init__(self, space: BoxSpace) -> None:
        self.whole = space.example({})
        self.value = cache(lambda name, mask: space.value(space.schema[name], mask))

    def cells(self, box: Box) -> dict[str, Any]:
        return {name: self.value(name, mask) for name, mask in box.items() if name in self.whole}


def _answers(rules: RuleSet) -> list[Any]:
    """What each leaf decides."""
    leaves: list[Rule] = list(rules.lists[0].leaves())
    answers: list[Any] = [leaf.outcome for leaf in leaves]
    if rules.combine is not Combine.FIRST:
        import numpy as np

        from treerules.runtime.predict import Outputs

        sums = np.array([rules.scores_of(leaf) for leaf in leaves]) + (rules.base or 0)
        answers = Outputs(rules, sums).predictions().tolist()
    return answers


def _leaves(space: BoxSpace, block: Block, answers: Iterable[Any]) -> list[_Leaf]:
    answered = zip(leaf_paths(block), answers, strict=True)
    leaves = (_Leaf(space.box(rule.conditions), answer, rule.id or 0) for rule, answer in answered)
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
        twins: dict[int, int] = {}
        new_kept = 0
        before, after = (
            [(frozenset(leaf.box.items()), leaf.key) for leaf in side] for side in (self.old, self.new)
        )
        for old_start, new_start, size in SequenceMatcher(None, before, after).get_matching_blocks():
            twins |= {old_start + step: first_new + new_start + step for step in range(size)}
            new_kept |= (1 << size) - 1 << first_new + new_start
        room, open_rivals, swallowed = _MOST_PIECES, listed, self._swallowed(twins, listed & ~new_kept)
        for place, leaf in enumerate(self.old):
            rivals = open_rivals & ~giving.get(leaf.key, 0)
            if place in twins:  # its twin takes the rows that no earlier rule does
                rivals &= ~new_kept & (1 << twins[place]) - 1
            open_rivals &= ~swallowed.get(place, 0)
            for rival, part, avoid in cover.candidate_matches(leaf.box, (1 << place) - 1, listed, rivals):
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

    def _swallowed(self, twins: dict[int, int], edited: int) -> dict[int, int]:
        """For old rules without a twin: the edited rules inside them, which meet no later old rule."""
        last = {frozenset(leaf.box): index for index, leaf in enumerate(self.old) if index not in twins}
        found: dict[int, int] = {}
        for rival in atoms(edited):
            box = self.leaves[rival].box
            index = last.get(frozenset(box))
            if index is not None and not any(mask & ~self.old[index].box[name] for name, mask in box.items()):
                found[index] = found.get(index, 0) | 1 << rival
        return found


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
