"""The evaluator: what a RuleSet answers on a table whose columns fit its features."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Integers, Table
from treerules.runtime.loading import BLOCK_ROWS, addresses
from treerules.runtime.program import Program, coded, program
from treerules.runtime.sweep import run_sweep, sweep_for
from treerules.runtime.walk import walk
from treerules.util.jit import in_threads, worker_count

BLENDED = -1

_WALKS_WORTH_A_THREAD = 20_000
_WALKS_PER_JOB = 1 << 24  # so that Ctrl-C never waits long for one
_ROWS_WORTH_A_SWEEP = 2 * BLOCK_ROWS
_CELLS_AT_ONCE = 1 << 22  # rows times lists
_NO_NUMBERS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)


class Inputs(NamedTuple):
    """The used features of some rows, as the kernels read them."""

    addresses: Integers
    rows: int
    arrays: Any
    """What the addresses point into, kept alive."""
    scratch: tuple[Any, ...] = ()
    """Space for the walk, if one thread has these rows to itself."""


class Outputs:
    """A model's outputs on some rows. The trees are walked when one first needs it."""

    def __init__(self, rules: RuleSet, rows: Table | Inputs | Floats) -> None:
        """`rows` may also be the sums that a walk would give."""
        self.rules, self.model = rules, program(rules)
        self._sums = rows if isinstance(rows, np.ndarray) else None
        self._leaves: NDArray[np.int32] | None = None
        self._inputs: Any = table_inputs(rules, rows) if isinstance(rows, Table) else rows

    def predictions(self) -> NDArray[Any]:
        model = self.model
        if model.plan.prediction is None:
            return model.leaf_labels[self.leaves()[:, 0]]
        decided = model.functions["prediction"](self.sums())[:, 0]
        return model.labels[decided] if len(model.labels) else decided

    def classes(self) -> Integers:
        """The index of each row's predicted class, or NO_CLASS."""
        if self.model.plan.prediction is None:
            return self.model.leaf_classes[self.leaves()[:, 0]]
        return self.model.functions["prediction"](self.sums())[:, 0]

    def probabilities(self) -> Floats:
        if not self.model.plan.probabilities:
            self.rules.require_probabilities()
        return self.model.functions["probabilities"](self.sums())

    def scores(self) -> Floats:
        """Rows by scores, before the link."""
        return self.model.functions["scores"](self.sums())

    def sums(self) -> Floats:
        if self._sums is None:
            self._sums = _sums(self.model, self._inputs)
        return self._sums

    def leaves(self) -> NDArray[np.int32]:
        """Rows by lists: the index of the leaf reached, or BLENDED where a row mixes several."""
        if self._leaves is None:
            model = self.model
            leaves = np.empty((self._inputs.rows, len(model.offsets)), np.int32)
            _in_parts(model, len(leaves), partial(_walk, model, self._inputs, leaves=leaves))
            self._leaves = leaves
        return self._leaves

    def rule_ids(self) -> NDArray[Any]:
        """Rows by lists: the id of the rule that fired, or BLENDED."""
        return np.append(self.model.leaf_ids, BLENDED)[self.leaves()]


class Visits(NamedTuple):
    """Rows at the leaves of one list. A blended row stands once for each leaf that it mixes."""

    tree: int
    rows: Integers
    leaves: Integers
    weights: Floats


def visits(rules: RuleSet, table: Table) -> Iterator[Visits]:
    """Where every row goes in every list, a batch of rows at a time."""
    model = program(rules)
    for start, part in batches(rules, table):
        inputs, leaves = table_inputs(rules, part), np.empty((part.rows, len(rules.lists)), np.int32)
        if not len(model.steps.forks):
            rows, weights = np.arange(start, start + part.rows), np.ones(part.rows)
            reached = Outputs(rules, inputs).leaves().T
            yield from (Visits(tree, rows, own, weights) for tree, own in enumerate(reached))
            continue
        mixed = np.empty((1, 3))
        while (count := _walk(model, inputs, 0, part.rows, leaves=leaves, mixed=mixed)) > len(mixed):
            mixed = np.empty((count, 3))
        whole = np.nonzero(leaves != BLENDED)
        found = np.vstack([np.column_stack([whole[0], leaves[whole], np.ones(len(whole[0]))]), mixed[:count]])
        found = found[found[:, 2] > 0]
        trees = np.searchsorted(model.first_leaves, found[:, 1], "right") - 1
        ends = np.bincount(trees, minlength=len(rules.lists)).cumsum()
        for tree, own in enumerate(np.split(found[np.argsort(trees, kind="stable")], ends[:-1])):
            yield Visits(tree, start + own[:, 0].astype(np.intp), own[:, 1].astype(np.intp), own[:, 2])


def batches(rules: RuleSet, table: Table, cells: int = _CELLS_AT_ONCE) -> Iterator[tuple[int, Table]]:
    """Parts of a table, and where each starts, so small that a number per row and list fits in memory."""
    size = max(1, cells // len(rules.lists))
    return ((start, table.take(slice(start, start + size))) for start in range(0, table.rows, size))


def table_inputs(rules: RuleSet, table: Table) -> Inputs:
    codes = program(rules).codes
    arrays = [coded(table.columns[own.name], codes.get(own.name, {})) for own in rules.used_features]
    return Inputs(addresses(arrays, table.rows), table.rows, arrays)


def _sums(model: Program, inputs: Inputs) -> Floats:
    sums, values, sweep = model.base.repeat(inputs.rows, axis=0), model.leaf_scores, None
    if inputs.rows >= _ROWS_WORTH_A_SWEEP and len(model.offsets) > 1:
        sweep = model.rules.cached("sweep", lambda: sweep_for(model))
    if inputs.rows == 1:
        _walk(model, inputs, 0, 1, values, sums)
    elif sweep:
        _in_parts(model, inputs.rows, partial(run_sweep, sweep, inputs.addresses, values=values, sums=sums))
    else:
        _in_parts(model, inputs.rows, partial(_walk, model, inputs, values=values, sums=sums))
    return sums


def _in_parts(model: Program, rows: int, run: Callable[[int, int], Any]) -> None:
    walks = rows * len(model.offsets)
    if walks <= _WALKS_WORTH_A_THREAD:
        run(0, rows)
        return
    parts = max(4 * worker_count(), walks // _WALKS_PER_JOB)
    size = BLOCK_ROWS * -(-rows // (parts * BLOCK_ROWS))
    in_threads(lambda start: run(start, min(start + size, rows)), range(0, rows, size))


def _walk(
    model: Program,
    inputs: Inputs,
    start: int,
    end: int,
    values: Floats = _NO_NUMBERS,
    sums: Floats = _NO_NUMBERS,
    leaves: NDArray[np.int32] = _NO_LEAVES,
    mixed: Floats = _NO_NUMBERS,
) -> int:
    block, lanes, trail = inputs.scratch or scratch_space(model, end - start)
    steps, columns = model.steps, inputs.addresses
    return walk(steps, columns, start, end, values, model.offsets, sums, leaves, mixed, block, lanes, trail)


def scratch_space(model: Program, rows: int) -> tuple[Any, ...]:
    slots, depths = 2 * len(model.rules.used_features) + 1, len(model.steps.forks) // 2 + 1
    block = np.zeros(slots * min(BLOCK_ROWS, 1 << (rows - 1).bit_length()))
    return block, np.empty((3, BLOCK_ROWS), np.uint32), np.empty((depths, 2 + model.width))
