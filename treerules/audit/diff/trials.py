"""Two models on rows: how many flip, in which regions, and boundary rows where nothing can be proved."""

from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from treerules.audit.diff.regions import Region
from treerules.audit.diff.result import Change
from treerules.audit.diff.schemas import raw_row, schema_of, with_derived
from treerules.audit.diff.swaps import CHANGES, FALLS, RISES, STAYS, Stakes, SwapCells
from treerules.audit.metrics.from_rows import amounts
from treerules.logic.probes import probe_rows
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Integers, Table
from treerules.runtime.predict import Outputs, batches
from treerules.runtime.reference import expected_answers
from treerules.tables.columns import joined

if TYPE_CHECKING:
    from treerules.importers.native import NativeAnswers

_MOST_PROBES, _MOST_TESTS_PROBED, _LONGEST_PROBED_WHOLE = 50_000, 20_000, 200
_CELLS_COUNTED_AT_ONCE = 1 << 21  # each round of counting visits every region
LARGEST_SHIFTS = 5
ROUNDING = 1e-9
ROWS_THAT_SHOW_SIZE = 1000


class Trial:
    """What two models on one schema answer for a table.

    `new_table` is the same rows as the new model reads them, if that differs.
    `native` has, for a side that is a fitted model, the model's own answers, which overrule its rules.
    `slack` is that of `rounding_slack`, by default for this table.
    """

    def __init__(
        self,
        old: RuleSet,
        new: RuleSet,
        table: Table,
        new_table: Table | None = None,
        native: "Sequence[NativeAnswers | None]" = (None, None),
        slack: float | None = None,
    ) -> None:
        table = with_derived(table, old, new)
        self.old, self.new, self.table = old, new, table
        self.overruled = 0
        """On how many rows a model and its own rules differ."""
        self._before = self._predicted(old, table, native[0])
        self._after = self._predicted(new, new_table or table, native[1])
        self._moves = self._compared(rounding_slack(old, new, table) if slack is None else slack)
        self.flipped: Integers = np.flatnonzero(self._moves != STAYS)

    def _predicted(self, rules: RuleSet, table: Table, native: "NativeAnswers | None") -> NDArray[Any]:
        """Numbers, or the indices of classes, where the one after the last is `missing`."""
        outputs, classes = Outputs(rules, table), rules.classes
        answers = outputs.classes() % (len(classes) + 1) if classes else outputs.predictions()
        if native is None:
            return answers
        for start, part in batches(rules, table):
            own = native.take(slice(start, start + part.rows))
            wrong = np.flatnonzero(own.differing(rules, expected_answers(rules, part)))
            given = own.predictions[wrong].tolist()
            answers[start + wrong] = list(map(classes.index, given)) if classes else given
            self.overruled += len(wrong)
        return answers

    def _compared(self, slack: float | None) -> Integers:
        old, new, before, after = self.old, self.new, self._before, self._after
        if old.is_classifier and new.is_classifier:
            return np.where(same_labels(old, new)[before, after], STAYS, CHANGES)
        if old.is_classifier or new.is_classifier:
            pairs = zip(*self.answers(np.arange(self.table.rows)), strict=True)
            return np.array([STAYS if _typed(was) == _typed(now) else CHANGES for was, now in pairs], np.intp)
        stays = (before == after) | (np.isnan(before) & np.isnan(after))
        if slack is not None:
            stays |= np.isclose(before, after, ROUNDING, slack)
        return np.select([stays, after > before, after < before], [STAYS, RISES, FALLS], CHANGES)

    def answers(self, rows: Integers) -> tuple[list[Any], list[Any]]:
        """The old and the new ones, with None for `missing`."""
        return _decoded(self.old, self._before[rows]), _decoded(self.new, self._after[rows])

    def swap_cells(self, stakes: Stakes) -> SwapCells:
        """One for each row."""
        old, new = (
            answers if rules.is_classifier else np.isnan(answers).astype(np.intp)
            for rules, answers in ((self.old, self._before), (self.new, self._after))
        )
        rows = np.ones(self.table.rows)
        money = amounts(self.table, stakes.amount.name) if stakes.amount else rows
        return SwapCells(old, new, self._moves, stakes.outcome.truths(self.table), rows, money)

    def changes(self, counted: bool) -> list[Change]:
        """A row for each change of label, or the rows whose numbers move furthest."""
        rows, sizes = self.flipped, list[int | None]()
        before, after = self._before[rows], self._after[rows]
        if self.old.is_classifier and self.new.is_classifier:
            pairs = before.astype(np.intp) * (len(self.new.classes) + 1) + after
            _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
            rows, sizes = rows[np.sort(firsts)], counts[np.argsort(firsts)].tolist() if counted else []
        elif self.old.is_classifier or self.new.is_classifier:
            rows = rows[:LARGEST_SHIFTS]
        else:
            rows = rows[np.argsort(-np.abs(after - before), kind="stable")[:LARGEST_SHIFTS]]
        examples = (raw_row(self.table, row, self.old) for row in rows.tolist())
        return [
            Change(None, was, now, example, size, shown=tuple(example))
            for was, now, example, size in zip_longest(*self.answers(rows), examples, sizes)
        ]


def merged_changes(old: RuleSet, new: RuleSet, changes: list[Change]) -> list[Change]:
    """Those of a whole table, from `Trial.changes` of its parts in order."""
    if old.is_classifier and new.is_classifier:
        found: dict[Any, Change] = {}
        for change in changes:
            if (first := found.setdefault((change.old, change.new), change)) is not change:
                found[change.old, change.new] = first._replace(rows=(first.rows or 0) + (change.rows or 0))
        return list(found.values())

    def shift(change: Any) -> float:
        return 0.0 if None in (change.old, change.new) else abs(change.new - change.old)

    are_numbers = not old.is_classifier and not new.is_classifier
    return (sorted(changes, key=shift, reverse=True) if are_numbers else changes)[:LARGEST_SHIFTS]


class RegionCounts:
    """Counts the rows in each region, and makes the first of them its example."""

    def __init__(self, old: RuleSet, new: RuleSet, regions: list[Region]) -> None:
        self.old, self.new = old, new
        self._regions = [region.with_rows(0) for region in regions]
        self._waiting: list[Table] = []
        self._by_pair: dict[int, list[int]] = {}
        for index, pairs in enumerate(pair_numbers(old, new, regions) if regions else ()):
            for pair in pairs:
                self._by_pair.setdefault(pair, []).append(index)

    def add(self, flipped: Table) -> None:
        if self._regions and flipped.rows:
            self._waiting.append(flipped)
            if sum(table.rows for table in self._waiting) * len(flipped.columns) >= _CELLS_COUNTED_AT_ONCE:
                self._count()

    def regions(self) -> list[Region]:
        if self._waiting:
            self._count()
        return self._regions

    def _count(self) -> None:
        """A row need only be tested against the regions in which its two rules answer."""
        parts, self._waiting = self._waiting, []
        columns = {name: joined([part.columns[name] for part in parts]) for name in parts[0].columns}
        flipped = Table(columns, sum(part.rows for part in parts))
        old_leaves, new_leaves = (Outputs(rules, flipped).leaves()[:, 0] for rules in (self.old, self.new))
        pairs = old_leaves.astype(np.int64) * self.new.leaf_count + new_leaves
        order = np.argsort(pairs, kind="stable")
        distinct, starts = np.unique(pairs[order], return_index=True)
        for pair, candidates in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
            for index in self._by_pair.get(pair, ()):
                region = self._regions[index]
                if len(rows := flipped.passing(region.conditions, candidates)):
                    known = region.change.rows or 0
                    example = region.change.example if known else raw_row(flipped, int(rows[0]), self.old)
                    self._regions[index] = region.with_rows(known + len(rows), example)


def pair_numbers(old: RuleSet, new: RuleSet, regions: list[Region]) -> list[set[int]]:
    """For each region, its pairs of rules as `old index * new.leaf_count + new index`."""
    before, after = ({own: at for at, own in enumerate(rules.lists[0].answers.ids)} for rules in (old, new))
    return [{before[was] * new.leaf_count + after[now] for was, now in region.pairs} for region in regions]


def may_round(old: RuleSet, new: RuleSet) -> bool:
    """Whether equal numbers may differ in their last digits, as terms summed in another order do."""
    is_sum = len(old.lists + new.lists) > 2 or old.blend or new.blend
    return is_sum and not old.is_classifier and not new.is_classifier


def rounding_slack(old: RuleSet, new: RuleSet, table: Table) -> float | None:
    """The difference that counts as rounding even near zero, by the usual size of the first answers."""
    if not may_round(old, new):
        return None
    numbers = Outputs(old, table.take(slice(ROWS_THAT_SHOW_SIZE))).predictions()
    return ROUNDING * float(np.median(np.abs(np.nan_to_num(numbers)))) if len(numbers) else 0.0


def same_labels(old: RuleSet, new: RuleSet) -> Flags:
    """A row for each old class and a column for each new one, with `missing` last."""
    before, after = (list(map(_typed, [*rules.classes, None])) for rules in (old, new))
    indices = {label: index for index, label in enumerate(after)}
    return np.array([indices.get(label, -1) for label in before])[:, None] == np.arange(len(after))


def _typed(answer: Any) -> tuple[Any, bool]:
    """Python holds True equal to 1, but they are different labels."""
    return answer, isinstance(answer, bool)


def _decoded(rules: RuleSet, answers: NDArray[Any]) -> list[Any]:
    if rules.is_classifier:
        return np.array([*rules.classes, None], object)[answers].tolist()
    return [number if number == number else None for number in answers.tolist()]


def boundary_rows(old: RuleSet, new: RuleSet) -> Table:
    """Rows on both sides of each test. Of large ensembles, the lists that only one of them holds go first."""
    ours, theirs = (
        dict.fromkeys(part for block in side.lists for part in _parts(block)) for side in (old, new)
    )
    in_turn = dict.fromkeys(
        block for pair in zip_longest(ours, theirs) for block in pair if block is not None
    )
    lists = sorted(in_turn, key=lambda block: block in ours and block in theirs)
    sizes = accumulate(sum(1 + len(rule.conditions) for _, rule in block.walk()) for block in lists)
    count = max(2, sum(size <= _MOST_TESTS_PROBED for size in sizes))
    return probe_rows(old, _MOST_PROBES, lists=lists[:count], schema=schema_of(old, new))


def _parts(block: Block) -> list[Block]:
    """A long list is probed rule by rule, since getting past all earlier rules is a search."""
    if len(block.rules) <= _LONGEST_PROBED_WHOLE or block.blends:
        return [block]
    otherwise = Rule((), next(block.leaves()).outcome)
    return [Block([rule._replace(support=None, id=None), otherwise]) for rule in block.rules]
