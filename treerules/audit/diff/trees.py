"""Two ensembles, or two blended trees, compared tree by tree."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.diff.regions import differing_rows
from treerules.audit.diff.result import Edit
from treerules.logic.probes import probe_rows
from treerules.model.links import Link
from treerules.model.rules import Block, Combine
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Table
from treerules.runtime.predict import BLENDED, Outputs

_MOST_TREES_PROBED = 20
_MOST_ROWS_OF_A_PAIR = 2000


class TreeComparison(NamedTuple):
    proved: bool
    """Whether each tree gives every row the same scores in both, and the trees combine alike."""
    edits: list[Edit]
    rows: Table | None = None
    """Rows whose scores differ."""


def are_comparable(old: RuleSet, new: RuleSet) -> bool:
    """Whether the scores of both mean the same."""

    def meaning(rules: RuleSet) -> tuple[Any, ...]:
        link = None if rules.is_classifier else (rules.link, rules.scale)  # labels are decided before it
        return repr(rules.classes), rules.combine, rules.score_count, bool(rules.tree_class), link

    return meaning(old) == meaning(new) and old.combine is not Combine.FIRST


def compare_trees(old: RuleSet, new: RuleSet) -> TreeComparison:
    """For two comparable models on one schema."""
    pairs, in_order = _unequal_pairs(old, new)
    differing: list[tuple[int | None, int | None]] = []
    wanted: list[Any] = []
    for before, after in pairs:
        if len(differing) == _MOST_TREES_PROBED:
            break
        if before is not None and after is not None and _feed(old, before) == _feed(new, after):
            first, second = old.lists[before], new.lists[after]
            rows, complete = differing_rows(
                first, second, old.schema, old.scores_of, new.scores_of, _MOST_ROWS_OF_A_PAIR
            )
            if complete and not rows and not _blends(first) and not _blends(second):
                continue
            wanted += rows
        differing.append((before, after))
    if not differing and old.base == new.base:
        return TreeComparison(in_order and old.ties == new.ties, [])
    # The search knows nothing of blending and may run out of steps, so the trees' own probes are added,
    # and a row that misses every value, which blends every rule.
    lists = [
        rules.lists[i]
        for pair in differing
        for rules, i in zip((old, new), pair, strict=True)
        if i is not None
    ]
    table = probe_rows(old, lists=lists, wanted=[{}, dict.fromkeys(old.schema), *wanted])
    table = table.take(_scores_differ(old, new, table))
    edits = [edit for pair in differing for edit in _edits(old, new, *pair, table)]
    if table.rows and old.base != new.base:
        zeros = (0.0,) * old.score_count
        edits.insert(0, Edit(None, None, None, None, old.base or zeros, new.base or zeros, table.row(0)))
    return TreeComparison(False, edits, table)


def _scores_differ(old: RuleSet, new: RuleSet, table: Table) -> Flags:
    return (Outputs(old, table).scores() != Outputs(new, table).scores()).any(axis=1)


def _unequal_pairs(old: RuleSet, new: RuleSet) -> tuple[list[tuple[int | None, int | None]], bool]:
    """The trees that have no twin, paired in their order; and whether the sums run in the same order."""
    forms = [[_form(rules, index) for index in range(len(rules.lists))] for rules in (old, new)]
    moved = [
        [i for i, form in enumerate(own) if form not in other[i : i + 1]]
        for own, other in (forms, forms[::-1])
    ]
    twins = Counter(forms[0][i] for i in moved[0]) & Counter(forms[1][i] for i in moved[1])

    def single(side: int) -> Iterator[int]:
        left = twins.copy()
        for index in moved[side]:
            left[forms[side][index]] -= 1
            if left[forms[side][index]] < 0:
                yield index

    # Votes are counted exactly, but another order may round a sum another way.
    return list(zip_longest(single(0), single(1))), not twins or old.combine is Combine.VOTE


def _form(rules: RuleSet, index: int) -> Hashable:
    """All that a tree's scores depend on."""
    return _feed(rules, index), tuple(
        (depth, rule.conditions, rule.share, None if isinstance(rule.outcome, Block) else rule.outcome)
        for depth, rule in rules.lists[index].walk()
    )


def _feed(rules: RuleSet, index: int) -> int:
    return rules.tree_class[index] if rules.tree_class else 0


def _blends(block: Block) -> bool:
    return any(rule.share is not None for _, rule in block.walk())


def _edits(old: RuleSet, new: RuleSet, before: int | None, after: int | None, table: Table) -> Iterator[Edit]:
    """One for each two rules that give some row different scores."""
    (old_ids, old_scores), (new_ids, new_scores) = _answers(old, before, table), _answers(new, after, table)
    differ = (old_scores != new_scores).any(axis=1)
    if before is not None and after is not None and _feed(old, before) != _feed(new, after):
        differ[:] = True
    first_rows = {(old_ids[row], new_ids[row]): row for row in np.flatnonzero(differ)[::-1].tolist()}
    if len(first_rows) > 1:  # an edited rule also shows in each row that blends it
        first_rows.pop((None, None), None)
    for row in sorted(first_rows.values()):
        yield Edit(
            None if before is None else before + 1,
            None if after is None else after + 1,
            old_ids[row],
            new_ids[row],
            tuple(old_scores[row].tolist()),
            tuple(new_scores[row].tolist()),
            table.row(row),
        )


def _answers(rules: RuleSet, index: int | None, table: Table) -> tuple[list[int | None], Any]:
    """The rule and the scores that one tree gives each row. An absent tree adds nothing."""
    if index is None:
        return [None] * table.rows, np.zeros((table.rows, 1 if rules.tree_class else rules.score_count))
    target = replace(rules.target, classes=()) if rules.tree_class else rules.target
    alone = RuleSet(
        target,
        rules.features,
        (rules.lists[index],),
        rules.combine,
        link=Link.IDENTITY if rules.tree_class else rules.link,
        blend=rules.blend,
    )
    ids = Outputs(alone, table).rule_ids()[:, 0].tolist()
    return [None if rule == BLENDED else rule for rule in ids], Outputs(alone, table).scores()
