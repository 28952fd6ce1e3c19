"""The exact comparison of two single lists: every box in which they answer differently."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

from treerules.audit.diff.result import Change
from treerules.audit.diff.schemas import schema_of
from treerules.audit.listing import leaf_predictions
from treerules.language.phrases import write_condition, write_conditions
from treerules.logic.boxes import FAILS, BoxSpace, leaf_paths, overlap
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.reach import RULES_AT_ONCE
from treerules.logic.rows.terms import Row
from treerules.logic.space import Box, atoms
from treerules.model.conditions import AnyOf, Condition, all_of
from treerules.model.rules import Block, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature

_WORK, _WORK_ON_WORDS = 700_000, 100_000
_MOST_PIECES, _MOST_PIECES_OF_A_PAIR = 30_000, 8
_MOST_PARTS_OF_AN_OR = 4
_SIDES_TO_JOIN = 16
_TOO_TANGLED = "the lists are too long or tangled to search in full"


class Region(NamedTuple):
    """A change, with what it takes to count its rows."""

    change: Change
    conditions: tuple[Condition, ...]
    pairs: list[tuple[RuleId, RuleId]]
    """The ids of the old and the new rule, for each two that answer somewhere in it."""

    def with_rows(self, rows: int, example: dict[str, Any] | None = None) -> "Region":
        return self._replace(change=self.change._replace(rows=rows, example=example or self.change.example))


class _Leaf(NamedTuple):
    box: Box
    answer: Any
    id: RuleId

    @property
    def key(self) -> Hashable:
        return self.answer, isinstance(self.answer, bool)  # which Python would take for a number


class _Piece(NamedTuple):
    box: Box
    cells: Row
    """Those that put a real row in it."""
    pairs: list[tuple[_Leaf, _Leaf]]
    unless_earlier: bool = False


def differing_regions(old: RuleSet, new: RuleSet) -> tuple[list[Region], str | None]:
    """Disjoint regions, for two lists on one schema, and why there may be more."""
    answers = [[own if own == own else None for own in leaf_predictions(rules)] for rules in (old, new)]
    if old.lists == new.lists and repr(answers[0]) == repr(answers[1]):
        return [], None
    if old.size.rules + new.size.rules > 2 * RULES_AT_ONCE:
        return [], _TOO_TANGLED
    schema = schema_of(old, new)
    search, found = _Search(old.lists + new.lists, answers, schema), dict[Hashable, list[_Piece]]()
    for piece in search.pieces():
        ((before, after),) = piece.pairs
        found.setdefault((before.key, after.key), []).append(piece)
    space, test = search.space, cache(search.space.test)
    write = cache(lambda test, alone: write_condition(test, schema, alone))

    def region(piece: _Piece) -> Region:
        box, cells, leaves, unless = piece
        plain = (test(name, mask) for name, mask in box.items() if mask != space.full[name])
        conditions = tuple(_conditions(space, box) if space.is_policy else plain)
        when = " and ".join(write(condition, len(conditions) == 1) for condition in conditions)
        pairs = list(dict.fromkeys((before.id, after.id) for before, after in leaves))
        old_ids, new_ids = (tuple(sorted(set(ids), key=_numbers_first)) for ids in zip(*pairs, strict=True))
        shown = tuple(cells if unless or space.compounds or space.is_policy else box)
        (before, after), example = leaves[0], space.example(cells)
        change = Change(when, before.answer, after.answer, example, None, old_ids, new_ids, unless, shown)
        return Region(change, conditions, pairs)

    regions = [region(piece) for pieces in found.values() for piece in _joined(space, pieces)]
    if search.doubtful is None:
        return regions, None if search.complete else _TOO_TANGLED
    where = " and ".join(write_conditions(space.tests(search.doubtful), schema))
    return regions, f"they may differ where {where}, though no such row was found"


def _conditions(space: BoxSpace, box: Box) -> Iterator[Condition]:
    """Of an `or` that fails, only the options that the other tests leave open need saying."""
    for name, mask in box.items():
        failed = space.compounds.get(name) if mask == FAILS else None
        if isinstance(failed, AnyOf):
            options = (own for own in failed.options if all(overlap(box, space.box(own)).values()))
            yield from (all_of(option).negated() for option in options)
        elif mask != space.full[name]:
            yield space.test(name, mask)


def _numbers_first(rule_id: RuleId) -> tuple[bool, RuleId]:
    return isinstance(rule_id, str), rule_id


def differing_rows(
    blocks: Sequence[Block], answers: Sequence[Iterable[Hashable]], schema: Mapping[str, Feature], most: int
) -> tuple[list[Row], bool]:
    """The deciding cells of rows where two lists' leaves have unequal answers, and whether those are all."""
    if sum(len(block.answers.ids) for block in blocks) > 2 * RULES_AT_ONCE:
        return [], False
    search = _Search(blocks, answers, schema)
    rows = [piece.cells for piece in islice(search.pieces(), most)]
    return rows, search.complete and search.doubtful is None


def has_shares(block: Block) -> bool:
    return any(rule.share is not None for _, rule in block.walk())


def _leaves(space: BoxSpace, block: Block, answers: Iterable[Any]) -> list[_Leaf]:
    answered = zip(leaf_paths(block), answers, strict=False)
    leaves = (_Leaf(space.box(rule.conditions), answer, rule.id or 0) for rule, answer in answered)
    return [leaf for leaf in leaves if all(leaf.box.values())]


class _Search:
    def __init__(
        self, blocks: Sequence[Block], answers: Sequence[Iterable[Any]], schema: Mapping[str, Feature]
    ) -> None:
        self.space = space = BoxSpace(chain(*(block.conditions for block in blocks)), schema)
        self.old, self.new = map(partial(_leaves, space), blocks, answers)
        self.leaves, self.complete = self.old + self.new, False
        self.cover = Cover(space, [leaf.box for leaf in self.leaves], _WORK + space.extra_work)
        self._work_on_words = _WORK_ON_WORDS
        self.doubtful: Box | None = None
        """A box in which the answers differ, if it holds a row: that was neither found nor ruled out."""

    def pieces(self) -> Iterator[_Piece]:
        """For each old rule, its rows that a new rule with another answer takes, while the budget lasts."""
        with suppress(OutOfWork):
            yield from self._pieces()

    def _pieces(self) -> Iterator[_Piece]:
        cover, first_new = self.cover, len(self.old)
        listed = (1 << len(self.leaves)) - (1 << first_new)
        giving: dict[Hashable, int] = {}
        for index, leaf in enumerate(self.new, first_new):
            giving[leaf.key] = giving.get(leaf.key, 0) | 1 << index
        # Of the rules that both lists hold in the same order, a row meets the same one first in both.
        twins: dict[int, int] = {}
        new_kept = 0
        before, after = (
            [(frozenset(leaf.box.items()), leaf.key) for leaf in side] for side in (self.old, self.new)
        )
        for old_start, new_start, size in SequenceMatcher(None, before, after).get_matching_blocks():
            twins |= {old_start + step: first_new + new_start + step for step in range(size)}
            new_kept |= (1 << size) - 1 << first_new + new_start
        room, open_rivals, contained = _MOST_PIECES, listed, self._contained(twins, listed & ~new_kept)
        for index, leaf in enumerate(self.old):
            rivals = open_rivals & ~giving.get(leaf.key, 0)
            if index in twins:  # its twin takes the rows that no earlier rule does
                rivals &= ~new_kept & (1 << twins[index]) - 1
            open_rivals &= ~contained.get(index, 0)
            for rival, part, avoid in cover.candidate_matches(leaf.box, (1 << index) - 1, listed, rivals):
                pair = [(leaf, self.leaves[rival])]
                boxes = list(islice(cover.outside(part, avoid), _MOST_PIECES_OF_A_PAIR + 1))
                doubtful = self.doubtful
                if len(boxes) > _MOST_PIECES_OF_A_PAIR:
                    # One box "unless an earlier rule fires" reads better than many small ones.
                    cells = next((row for box in boxes if (row := self._row_in(box)) is not None), None)
                    if cells is not None:
                        self.doubtful = doubtful
                        yield _Piece(part, cells, pair, unless_earlier=True)
                else:
                    rows = ((box, self._row_in(box)) for box in chain(*map(self._in_plain_words, boxes)))
                    yield from (_Piece(box, cells, pair) for box, cells in rows if cells is not None)
                if (room := room - len(boxes)) < 0:
                    return
        self.complete = True

    def _row_in(self, box: Box) -> Row | None:
        cells = self.cover.find_row(box)
        if cells is None and self.doubtful is None:
            self.doubtful = box
        return cells

    def _in_plain_words(self, box: Box) -> list[Box]:
        """An edited `or` would be stated twice, passed and failed. What is left is most often shorter."""
        space, cover, forms = self.space, self.cover, [[box]]
        if not space.is_policy:
            return [box]
        # Wording has a budget of its own, so that it never costs a proof.
        kept, cover.work = cover.work, self._work_on_words
        with suppress(OutOfWork):
            forms.append([cover.restated(box)])
            parts = list(islice(cover.settled_parts(box), _MOST_PARTS_OF_AN_OR + 1))
            forms += [list(map(cover.restated, parts))] if len(parts) <= _MOST_PARTS_OF_AN_OR else []
        self._work_on_words, cover.work = cover.work, kept
        return min(
            reversed(forms),
            key=lambda form: sum(space.length(*side)[0] for own in form for side in own.items()),
        )

    def _contained(self, twins: dict[int, int], edited: int) -> dict[int, int]:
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
                    piece = _Piece(union, earlier.cells, earlier.pairs + piece.pairs)
                    break
            else:
                break
        seen.update(dict.fromkeys(keys, number))
        found[number] = piece
    return list(found.values())
