"""The reference reader: what the written rules answer, read rule by rule as the manual describes.

`verify` and `convert` take their expected answers from here. It must stay plain, and must share
no logic with lowering, the evaluator or any export, or a fault there would pass its own check.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.model.conditions import AnyOf, Condition, Ranges, Surrogates
from treerules.model.links import LINKS
from treerules.model.rules import Block, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Floats, Integers, Table
from treerules.runtime.reference_features import with_features
from treerules.runtime.reference_stages import Measured, calibrated, pooled, transformed


class Expected(NamedTuple):
    predictions: NDArray[Any]
    probabilities: Floats | None
    rule_ids: NDArray[Any]
    """Rows by lists; -1 where a row blends several rules."""
    scores: Floats
    """Rows by scores, before the link; of several models, their pooled outputs."""
    magnitudes: Floats
    """For each row, the sum of the magnitudes of its terms, which bounds rounding errors."""
    output_magnitudes: Floats
    """The same for the probabilities or the value: an error of a share of the one is that of the other."""
    clearance: Floats
    """The error, as such a share, that could change the row's label."""
    vote_clearance: Floats
    """The least of that among the models that vote, whose change of label moves the probabilities too."""


@np.errstate(all="ignore")
def expected_answers(rules: RuleSet, table: Table) -> Expected:
    classes, no_doubt = list(rules.target.classes), np.full(table.rows, np.inf)
    if rules.members:
        ids, (scores, tally), vote_clearance = _of_members(rules, table)
        output = scores
    else:
        (ids, scores), vote_clearance = _of_lists(rules, table), no_doubt
        linked, magnitudes = LINKS[rules.link].reference(np, rules.scale * scores.values), scores.magnitudes
        steepest = 1 if rules.link == "identity" else 2 * np.maximum(1, np.abs(linked).max(axis=1))
        output = Measured(linked, steepest * (rules.scale * magnitudes + (rules.link != "identity")))
    if not classes:
        values, magnitudes = transformed(rules, output)
        return Expected(values[:, 0], None, ids, *scores, magnitudes, no_doubt, no_doubt)
    contest = scores._replace(values=tally) if rules.pooling == "vote" else scores
    if scores.values.shape[1] < len(classes):
        step = 1 if rules.score_class else -1
        rivals = np.hstack([np.full_like(scores.values, rules.boundary), scores.values])
        contest = scores._replace(values=rivals[:, ::step])
        output = output._replace(values=np.hstack([1 - output.values, output.values])[:, ::step])
    if rules.calibration:
        contest = output = calibrated(rules, output)
    if rules.class_weights:
        contest = Measured(scores.values * rules.class_weights, scores.magnitudes * max(rules.class_weights))
    order = list(rules.ties or range(len(classes)))
    winners = np.array(order)[contest.values[:, order].argmax(axis=1)]
    gaps = np.ptp(np.sort(contest.values)[:, -2:], axis=1)
    if rules.threshold is not None:
        positive, contest = classes.index(rules.positive), output  # type: ignore[arg-type]
        winners = np.where(output.values[:, positive] >= rules.threshold, positive, 1 - positive)
        gaps = np.abs(output.values[:, positive] - rules.threshold)
    known = True
    if rules.combine == "first":
        leaves = list(rules.lists[0].leaves())
        written = {rule.id: [*classes, None].index(rule.outcome) for rule in leaves}  # type: ignore[arg-type]
        winners = np.array([written[fired] for fired in ids[:, 0].tolist()], int)
        known = all(rule.support and any(rule.support.counts or ()) for rule in leaves)
    answers = [*classes, None] if rules.answers_missing else classes
    labels = np.array(answers, object if isinstance(classes[0], str) else None)[winners]
    clearance = np.fmin(gaps / (2 * contest.magnitudes), vote_clearance)
    shares = output.values if known else None
    return Expected(labels, shares, ids, *scores, output.magnitudes, clearance, vote_clearance)


def _of_lists(rules: RuleSet, table: Table) -> tuple[Integers, Measured]:
    reader = _Reader(rules, with_features(table, rules.needed_features))
    width = len(rules.classes) if rules.tree_class else reader.width
    ids, scores, magnitudes = [], np.zeros((table.rows, width)) + (rules.base or 0.0), np.zeros(table.rows)
    for index, block in enumerate(rules.lists):
        fired, values = reader.answers(block, table.rows)
        first = rules.tree_class[index] if rules.tree_class else 0
        ids.append(fired)
        scores[:, first : first + reader.width] += values
        magnitudes += abs(values).max(axis=1)
    averaged = len(ids) * reader.width / width if rules.combine in ("mean", "vote") else 1
    magnitudes = magnitudes / averaged + max(map(abs, rules.base), default=0.0)
    return np.array(ids).T, Measured(scores / averaged, magnitudes)


def _of_members(rules: RuleSet, table: Table) -> tuple[Integers, tuple[Measured, Floats], Floats]:
    answers = [expected_answers(model, table) for model in rules.models]
    outputs = [
        Measured(
            one.predictions[:, None] if one.probabilities is None else one.probabilities,
            one.output_magnitudes,
        )
        for one in answers
    ]
    clearances = [one.vote_clearance for one in answers]
    if rules.pooling == "vote":
        classes, exact = np.array(rules.classes, object), np.zeros(table.rows)
        outputs = [Measured(1.0 * (one.predictions[:, None] == classes), exact) for one in answers]
        clearances = [one.clearance for one in answers]
    return np.hstack([one.rule_ids for one in answers]), pooled(rules, outputs), np.min(clearances, axis=0)


_Reading = Iterator["_Reading"]


class _Reader:
    def __init__(self, rules: RuleSet, table: Table) -> None:
        self.rules, self.columns = rules, table.columns
        self.width = len(_scores(rules, next(rules.lists[0].leaves())))
        self.codes = {
            name: {level: code for code, level in enumerate(column.levels)}
            for name, column in table.columns.items()
        }

    def answers(self, block: Block, rows: int) -> tuple[Integers, Floats]:
        """For each row: the id of the first rule that holds, and its scores."""
        self.ids = np.full(rows, -1, object if self.rules.has_names else int)
        self.values, self.waiting = np.zeros((rows, self.width)), np.ones(rows, bool)
        # Each reading yields the one that it would call, since blocks nest too deeply for recursion.
        stack = [self._read(block, np.arange(rows))]
        while stack:
            if inner := next(stack[-1], None):
                stack.append(inner)
            else:
                stack.pop()
        return self.ids, self.values

    def _read(self, block: Block, rows: Integers) -> _Reading:
        waiting = self.waiting
        if self.rules.blend and block.blends and len(block.rules) > 1:
            tested = self.columns[block.rules[0].conditions[0].feature]  # type: ignore[union-attr]
            blended, mean, later_shares = rows[tested.missing[rows]], np.zeros(1), 0.0
            for rule in reversed(block.rules) if len(blended) else ():
                waiting[blended] = True
                yield self._read(Block([rule._replace(conditions=(), share=None)]), blended)
                share = rule.share or 0.0
                weight = 1.0 if rule is block.rules[-1] else share and share / (share + later_shares)
                mean = weight * self.values[blended] + (1 - weight) * mean
                later_shares += share
            self.ids[blended], self.values[blended] = -1, mean
            rows = rows[waiting[rows]]
        # Neighbouring rules often begin alike, so the rows that pass each leading condition are kept.
        passed: list[tuple[Condition | None, Integers]] = [(None, rows)]
        for index, rule in enumerate(block.rules):
            for count, condition in enumerate(rule.conditions, 1):
                if count == len(passed) or passed[count][0] != condition:
                    previous, left = passed[count - 1]
                    left = left[waiting[left]] if index else left
                    passed[count - 1 :] = (previous, left), (condition, left[self._holds(condition, left)])
            taken = passed[len(rule.conditions)][1]
            taken = taken[waiting[taken]] if index else taken
            if len(taken) and isinstance(rule.outcome, Block):
                yield self._read(rule.outcome, taken)
            elif len(taken):
                self.ids[taken], self.values[taken], waiting[taken] = (
                    rule.id,
                    _scores(self.rules, rule),
                    False,
                )

    def _holds(self, condition: Condition, rows: Integers) -> Flags:
        if isinstance(condition, AnyOf):
            options = ([self._holds(part, rows) for part in option] for option in condition.options)
            return np.any([np.all(option, axis=0) for option in options], axis=0)
        holds: Any = condition.missing
        for test in reversed(condition.tests) if isinstance(condition, Surrogates) else [condition]:
            cells = self.columns[test.feature].values[rows]
            if isinstance(test, Ranges) and len(test.cuts) == 1 and isinstance(holds, bool):
                # NaN fails every comparison, so the side that it does not take is the one to ask for.
                other = cells <= test.cuts[0] if test.starts != holds else cells > test.cuts[0]
                holds = ~other if holds else other
            elif isinstance(test, Ranges):
                even = np.searchsorted(test.cuts, cells) % 2 == 0
                holds = np.where(np.isnan(cells), holds, even if test.starts else ~even)
            elif cells.dtype.kind == "f":  # numbers in a column that is only tested for being missing
                holds = np.where(np.isnan(cells), holds, test.excluded)
            else:
                codes = self.codes[test.feature]
                listed = np.zeros(len(codes) + 1, bool)
                listed[[codes[level] for level in test.values if level in codes]] = True
                holds = np.where(cells < 0, holds, listed[cells] != test.excluded)
        return holds


def _scores(rules: RuleSet, rule: Rule) -> list[Any]:
    classes = rules.target.classes
    if rules.combine == "vote":
        return [float(label == rule.outcome) for label in classes]
    if rules.combine == "first" and classes:
        counts = (rule.support and rule.support.counts) or [0.0] * len(classes)
        return [count / (sum(counts) or 1) for count in counts]
    return (
        list(rule.outcome)
        if isinstance(rule.outcome, tuple)
        else [np.nan if rule.outcome is None else rule.outcome]
    )
