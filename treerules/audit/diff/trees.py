"""Two ensembles, or two blended trees, compared tree by tree."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from treerules.audit.diff.regions import differing_rows, has_shares
from treerules.audit.diff.result import TreeEdit
from treerules.audit.diff.schemas import raw_row, schema_of, with_derived
from treerules.compile.outputs import output_plan
from treerules.logic.probes import probe_rows
from treerules.model.links import Link
from treerules.model.rules import Block, Combine
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Floats, Table
from treerules.runtime.predict import BLENDED, Outputs

_MOST_TREES_PROBED = 20
_MOST_ROWS_OF_A_PAIR = 2000


def are_comparable(old: RuleSet, new: RuleSet) -> bool:
    """Whether the scores of both mean the same."""

    def meaning(rules: RuleSet) -> tuple[Any, ...]:
        link = None if rules.is_classifier else (rules.link, rules.scale)  # labels are decided before it
        scores = rules.combine, rules.score_count, bool(rules.tree_class), rules.pooling, rules.members
        return repr(rules.classes), scores, link

    return meaning(old) == meaning(new) and old.combine is not Combine.FIRST


def compare_trees(old: RuleSet, new: RuleSet) -> tuple[bool, list[TreeEdit], Table | None]:
    """Whether two comparable models on one schema are proved alike; their edits; rows whose scores differ."""
    (pairs, in_order), schema = _unequal_pairs(old, new), schema_of(old, new)
    differing: list[tuple[int | None, int | None]] = []
    wanted: list[Any] = []
    for before, after in pairs:
        if len(differing) == _MOST_TREES_PROBED:
            break
        if before is not None and after is not None and _first_sum(old, before) == _first_sum(new, after):
            blocks = old.lists[before], new.lists[after]
            scores = map(old.scores_of, blocks[0].leaves()), map(new.scores_of, blocks[1].leaves())
            rows, complete = differing_rows(blocks, scores, schema, _MOST_ROWS_OF_A_PAIR)
            if complete and not rows and not any(map(has_shares, blocks)):
                continue
            wanted += rows
        differing.append((before, after))
    if not differing and old.base == new.base:
        return in_order and old.ties == new.ties, [], None
    # The search ignores blending and may run out of steps, so the trees' own probes are added,
    # and a row that misses every value, which blends every rule.
    sides = (side for pair in differing for side in zip((old, new), pair, strict=True))
    lists = [rules.lists[index] for rules, index in sides if index is not None]
    blank = dict.fromkeys(name for name, feature in schema.items() if not feature.is_derived)
    table = with_derived(probe_rows(old, lists=lists, wanted=[{}, blank, *wanted], schema=schema), old, new)
    table = table.take(_unequal(Outputs(old, table).scores(), Outputs(new, table).scores()))
    edits = [edit for pair in differing for edit in _edits(old, new, *pair, table)]
    if table.rows and old.base != new.base:
        bases = output_plan(old).base, output_plan(new).base
        edits.insert(0, TreeEdit(None, None, None, None, *bases, raw_row(table, 0, old)))
    return False, edits, table


def _unequal(ours: Floats, theirs: Floats) -> Flags:
    """The rows whose scores differ. Two that are both missing do not."""
    rows: Any = ((ours != theirs) & ((ours == ours) | (theirs == theirs))).any(axis=1)
    return rows


def _unequal_pairs(old: RuleSet, new: RuleSet) -> tuple[list[tuple[int | None, int | None]], bool]:
    """The trees that only one model has, paired in order; and whether the sums run in the same order."""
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
    return _first_sum(rules, index), tuple(
        (depth, rule.conditions, rule.share, None if isinstance(rule.outcome, Block) else rule.outcome)
        for depth, rule in rules.lists[index].walk()
    )


def _first_sum(rules: RuleSet, index: int) -> int:
    """The first sum that a tree adds to, which also tells the models of a pool apart."""
    return rules.cached("plan", lambda: output_plan(rules)).offsets[index]


def _edits(
    old: RuleSet, new: RuleSet, before: int | None, after: int | None, table: Table
) -> Iterator[TreeEdit]:
    """One for each two rules that give some row different scores."""
    (old_ids, old_scores), (new_ids, new_scores) = _answers(old, before, table), _answers(new, after, table)
    differ = _unequal(old_scores, new_scores)
    if before is not None and after is not None and _first_sum(old, before) != _first_sum(new, after):
        differ[:] = True
    first_rows = {(old_ids[row], new_ids[row]): row for row in np.flatnonzero(differ)[::-1].tolist()}
    if len(first_rows) > 1:  # an edited rule also shows in each row that blends it
        first_rows.pop((None, None), None)
    old_tree, new_tree = (None if index is None else index + 1 for index in (before, after))
    for row in sorted(first_rows.values()):
        was, now = tuple(old_scores[row].tolist()), tuple(new_scores[row].tolist())
        yield TreeEdit(old_tree, new_tree, old_ids[row], new_ids[row], was, now, raw_row(table, row, old))


def _answers(rules: RuleSet, index: int | None, table: Table) -> tuple[list[int | None], Any]:
    """The rule and the scores that one tree gives each row. An absent tree adds nothing."""
    if index is None:
        return [None] * table.rows, np.zeros((table.rows, output_plan(rules).width))
    block, rules = rules.lists[index], rules.owners[index]
    target, link = (
        (replace(rules.target, classes=()), Link.IDENTITY) if rules.tree_class else (rules.target, rules.link)
    )
    if target.classes and rules.score_count == 1:
        link = Link.LOGISTIC  # a mean of lone scores needs one
    alone = RuleSet(target, rules.features, (block,), rules.combine, link=link, blend=rules.blend)
    outputs = Outputs(alone, table)
    return [None if rule == BLENDED else rule for rule in outputs.rule_ids()[:, 0].tolist()], outputs.scores()
