"""The evaluator: what a RuleSet answers on a table whose columns fit its features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.core.jit import in_threads, worker_count
from treerules.core.program import program
from treerules.core.rules import Rule
from treerules.core.ruleset import Combine, Link, RuleSet
from treerules.core.schema import Kind
from treerules.core.table import Floats, Integers, Table
from treerules.core.walk_kernel import BLOCK_ROWS, walk

BLENDED = -1
_STEPS_WORTH_A_THREAD = 20_000


def predictions(rules: RuleSet, table: Table) -> NDArray[Any]:
    if not rules.is_classifier:
        return linked(rules, scores(rules, table))[:, 0]
    if rules.combine is Combine.FIRST:
        return labels(rules)[_leaf_classes(rules)][leaves_reached(rules, table)[:, 0]]
    return labels(rules)[class_positions(rules, table)]


def labels(rules: RuleSet) -> NDArray[Any]:
    """The classes as an array; text stays Python objects, which NumPy neither pads nor trims."""
    return np.array(rules.classes, object if isinstance(rules.classes[0], str) else None)


def class_positions(rules: RuleSet, table: Table) -> Integers:
    """Each row's predicted class, as a position in `classes`."""
    if rules.combine is Combine.FIRST:
        return _leaf_classes(rules)[leaves_reached(rules, table)[:, 0]]
    return winners(rules, scores(rules, table))


def winners(rules: RuleSet, totals: Floats) -> Integers:
    """The class that each row of scores decides for."""
    order = np.array(rules.tie_order)
    if totals.shape[1] < len(order):
        return (totals[:, 0] >= 0 if order[0] == 1 else totals[:, 0] > 0).astype(np.intp)
    return order[(totals[:, order] if rules.ties else totals).argmax(axis=1)]


def probabilities(rules: RuleSet, table: Table) -> Floats:
    rules.require_probabilities()
    return as_probabilities(rules, scores(rules, table))


def as_probabilities(rules: RuleSet, totals: Floats) -> Floats:
    shares = linked(rules, totals)
    return np.hstack([1 - shares, shares]) if shares.shape[1] < len(rules.classes) else shares


def linked(rules: RuleSet, totals: Floats) -> Floats:
    z = totals if rules.scale == 1 else rules.scale * totals
    with np.errstate(over="ignore"):
        match rules.link:
            case Link.IDENTITY:
                return z
            case Link.LOGISTIC:
                return 1 / (1 + np.exp(-z))
            case Link.SOFTMAX:
                powers = np.exp(z - z.max(axis=1, keepdims=True))
                return powers / powers.sum(axis=1, keepdims=True)
            case Link.EXP:
                return np.exp(z)
            case Link.SOFTPLUS:
                return np.logaddexp(0, z)
            case Link.SQUARE:
                return z * np.abs(z)
            case Link.STEP:
                return (z > 0).astype(np.float64)


def scores(rules: RuleSet, table: Table) -> Floats:
    """Rows by scores: the lists combined, before the link."""
    totals = np.zeros((table.rows, rules.score_count))
    if rules.base:
        totals += rules.base
    _walk(rules, table, totals, np.empty((0, 0), np.int32))
    if rules.divisor > 1:
        totals /= rules.divisor
    return totals


def leaves_reached(rules: RuleSet, table: Table) -> NDArray[np.int32]:
    """Rows by lists: positions in `leaf_rules(rules)`, or BLENDED where a row mixes several."""
    leaves = np.empty((table.rows, len(rules.lists)), np.int32)
    _walk(rules, table, np.empty((0, 0)), leaves)
    return leaves


def leaf_rules(rules: RuleSet) -> list[Rule]:
    """What `leaves_reached` points into. A rule may stand more than once: know it by its id."""
    return program(rules).leaves


def rule_ids(rules: RuleSet, table: Table) -> Integers:
    """Rows by lists: the id of the rule that fired, or BLENDED."""
    ids = rules.derived("leaf ids", lambda: np.array([*(rule.id for rule in leaf_rules(rules)), BLENDED]))
    return ids[leaves_reached(rules, table)]


def leaf_scores(rules: RuleSet) -> Floats:
    """What each of `leaf_rules` adds to the scores."""
    return rules.derived(
        "leaf scores", lambda: np.array([rules.scores_of(rule) for rule in leaf_rules(rules)])
    )


def _leaf_classes(rules: RuleSet) -> Integers:
    def make() -> Integers:
        positions: dict[Any, int] = {label: place for place, label in enumerate(rules.classes)}
        return np.array([positions[rule.outcome] for rule in leaf_rules(rules)])

    return rules.derived("leaf classes", make)


def _walk(rules: RuleSet, table: Table, totals: Floats, leaves: NDArray[np.int32]) -> None:
    steps, _, codes = program(rules)
    inputs = []
    for feature in rules.used_features:
        column = table.columns[feature.name]
        if column.kind is Kind.TEXT:
            known = codes[feature.name]
            inputs.append(column.recoded(known, len(known), np.nan, np.float64))
        else:
            inputs.append(column.values)
    # The kernel reads raw memory, so nothing else may reach it.
    assert all(values.dtype == np.float64 and values.shape == (table.rows,) for values in inputs)
    columns = np.array([(values.ctypes.data, values.strides[0]) for values in inputs], np.int64).reshape(
        -1, 2
    )
    values = leaf_scores(rules) if len(totals) else np.empty((0, 0))
    feeds = np.array(rules.feeds or [0] * len(rules.lists), np.int64)
    deepest = len(steps.fork_weights) + 1

    def run(rows: tuple[int, int]) -> None:
        block = np.zeros((2 * len(inputs) + 1) * BLOCK_ROWS)
        lanes = np.empty((3, BLOCK_ROWS), np.uint32)
        trail, partial = np.empty(deepest, np.int64), np.empty((deepest, values.shape[1]))
        walk(steps, columns, *rows, values, feeds, totals, leaves, block, lanes, trail, partial)

    parts = 4 * worker_count() if table.rows * len(rules.lists) > _STEPS_WORTH_A_THREAD else 1
    size = max(BLOCK_ROWS, -(-table.rows // parts))
    in_threads(run, ((start, min(start + size, table.rows)) for start in range(0, table.rows, size)))
