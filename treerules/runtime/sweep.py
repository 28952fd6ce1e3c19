"""The sweep: the sums of an ensemble of small trees, for many rows, by vector instructions.

Each value becomes one byte, its rank among its feature's thresholds. Every step of a tree then runs on
all rows of a block, from the leaves up, and picks one of its children's leaf numbers. That makes many
more comparisons than a walk does, but one instruction makes 32 of them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from treerules.model.table import Floats, Integers
from treerules.runtime.loading import BLOCK_ROWS, load_column
from treerules.runtime.program import Program
from treerules.util.jit import step, unrolled_kernel

_BYTE = 256
_LANES = 32
# Processor cycles for one row, roughly, as measured. They only choose between two ways to one answer.
_SWEEP_STEP, _SEARCH_LEVEL, _RANK_ROW, _WALK_STEP = 0.08, 2.0, 0.5, 4.5


class Sweep(NamedTuple):
    """Scratch space is rows of bytes: first each leaf number, then ranks, then the results of steps."""

    thresholds: Floats
    """For each feature in turn, a complete search tree in which node `n` has children `2n` and `2n + 1`."""
    searches: Integers
    """For each feature: where its search tree starts, its depth, and its first and end row of `ranks`."""
    ranks: Integers
    """For each row of ranks: the rank that its byte counts from, and the byte of a missing value."""
    steps: Integers
    """Children first: the row of ranks and the byte to exceed, then the rows for above, below and result."""
    trees: Integers
    """For each tree: its first and end step, the row of its result, its first leaf and its first sum."""


def sweep_for(model: Program) -> Sweep | None:
    """None if the model cannot be swept, or if walking it would be faster."""
    steps, table, leaf_counts = model.steps, model.steps.table, np.diff(model.first_leaves)
    live = np.flatnonzero(table["slot"])
    walking = _WALK_STEP * np.log2(leaf_counts).sum()
    if len(steps.forks) or leaf_counts.max() > _BYTE or not 0 < _SWEEP_STEP * len(live) < walking:
        return None
    tree_of = np.searchsorted(model.first_nodes, model.nodes, "right") - 1
    live = live[np.lexsort((-model.nodes[live], tree_of[live]))]
    features, negated = np.divmod(table["slot"][live].astype(np.int64) - 1, 2)
    limits = np.where(negated, np.nextafter(-table["threshold"][live], np.inf), table["threshold"][live])
    tables, ranks = [], np.empty(len(live), np.int64)
    ends = np.bincount(features, minlength=len(model.rules.used_features)).cumsum()
    for own in np.split(np.argsort(features, kind="stable"), ends[:-1]):
        distinct, ranks[own] = np.unique(limits[own], return_inverse=True)
        tables.append(_search_tree(distinct))
    # A byte tells 255 thresholds apart, so a feature with more has several rows of ranks.
    windows, bytes_to_exceed = np.divmod(ranks, _BYTE - 1)
    keys, rank_rows = np.unique(features << 32 | windows << 1 | negated, return_inverse=True)
    sizes = np.array(list(map(len, tables)))
    depths = np.log2(sizes).astype(np.int64)
    if _SWEEP_STEP * len(live) + _SEARCH_LEVEL * depths.sum() + _RANK_ROW * len(keys) > walking:
        return None
    first_ranks = np.searchsorted(keys >> 32, np.arange(len(tables) + 1))
    first_steps = np.searchsorted(tree_of[live], np.arange(len(steps.roots) + 1))
    rows = table["stop"] - model.first_leaves[tree_of]
    rows[live] = _BYTE + len(keys) + np.arange(len(live)) - first_steps[tree_of[live]]
    above, below = (rows[table["children"][live, side]] for side in (1 - negated, negated))
    return Sweep(
        np.concatenate(tables),
        np.column_stack([sizes.cumsum() - sizes, depths, first_ranks[:-1], first_ranks[1:]]),
        np.column_stack([(keys & 0xFFFFFFFF) // 2 * (_BYTE - 1), keys % 2 * (_BYTE - 1)]),
        np.column_stack([_BYTE + rank_rows, bytes_to_exceed, above, below, rows[live]]).astype(np.int32),
        np.column_stack(
            [first_steps[:-1], first_steps[1:], rows[steps.roots], model.first_leaves[:-1], model.offsets]
        ),
    )


def run_sweep(plan: Sweep, columns: Any, first_row: int, end_row: int, values: Floats, sums: Floats) -> None:
    scratch = _aligned(int(plan.steps[:, 4].max()) + 1)
    scratch[:_BYTE] = np.arange(_BYTE)[:, None]
    totals, cells = np.empty((sums.shape[1], BLOCK_ROWS)), np.zeros(BLOCK_ROWS)
    by_score = np.ascontiguousarray(values.T)
    _sweep(plan, columns, first_row, end_row, by_score, sums, scratch, totals, cells, cells.astype(np.uint32))


def _aligned(rows: int) -> Any:
    """Rows of bytes that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(rows * BLOCK_ROWS + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: rows * BLOCK_ROWS].reshape(rows, BLOCK_ROWS)


def _search_tree(thresholds: Floats) -> Floats:
    """Padded with NaN, which no value reaches. Node 0 is not used."""
    size = 1 << len(thresholds).bit_length()
    in_order = np.append(thresholds, np.full(size - len(thresholds), np.nan))
    gaps = (size >> level for level in range(size.bit_length() - 1))
    return np.concatenate([[np.nan], *(in_order[gap // 2 - 1 :: gap] for gap in gaps)])


def _select_rows(context: Any, scratch: Any, *rows: Any) -> Any:
    """`result = above where ranks > byte, else below`, on whole rows of bytes.

    LLVM would vectorise such a loop only behind checks for overlap that cost as much as the work.
    """

    def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), _LANES)
        memory = builder.bitcast(
            target.make_array(scratch)(target, builder, arguments[0]).data, vector.as_pointer()
        )
        ranks, byte, above, below, result = (builder.extract_value(arguments[1], index) for index in range(5))
        first = builder.insert_element(
            vector(ir.Undefined), builder.trunc(byte, vector.element), byte.type(0)
        )
        limit = builder.shuffle_vector(first, first, ir.VectorType(byte.type, _LANES)(None))
        parts = BLOCK_ROWS // _LANES
        starts = [
            builder.gep(memory, [builder.mul(row, row.type(parts))]) for row in (ranks, above, below, result)
        ]
        for part in range(parts):
            *read, written = (builder.gep(start, [byte.type(part)]) for start in starts)
            rank, high, low = (builder.load(pointer, align=1) for pointer in read)
            builder.store(
                builder.select(builder.icmp_unsigned(">", rank, limit), high, low), written, align=1
            )

    return types.none(scratch, types.StarArgTuple(rows)), generate


_select: Any = intrinsic(_select_rows)


@step
def _rank(plan: Sweep, feature: int, cells: Any, nodes: Any, scratch: Any) -> None:
    start, depth = plan.searches[feature, 0], plan.searches[feature, 1]
    thresholds = plan.thresholds[start:]
    for row in range(BLOCK_ROWS):
        nodes[row] = 1
    for _ in range(depth):
        for row in range(BLOCK_ROWS):
            nodes[row] += nodes[row] + np.uint32(cells[row] >= thresholds[nodes[row]])
    for index in range(plan.searches[feature, 2], plan.searches[feature, 3]):
        origin, missing = np.int32((1 << depth) + plan.ranks[index, 0]), np.uint8(plan.ranks[index, 1])
        ranks = scratch[_BYTE + index]
        for row in range(BLOCK_ROWS):
            rank = np.uint8(
                min(max(np.int32(np.int32(nodes[row]) - origin), np.int32(0)), np.int32(_BYTE - 1))
            )
            ranks[row] = rank if cells[row] == cells[row] else missing


@unrolled_kernel
def _sweep(
    plan: Sweep,
    columns: Any,
    first_row: int,
    end_row: int,
    values: Any,
    sums: Any,
    scratch: Any,
    totals: Any,
    cells: Any,
    nodes: Any,
) -> None:
    """Add each tree's `values`, which are scores by leaves, to `sums`. The rest is scratch space."""
    steps, trees = plan.steps, plan.trees
    for start in range(first_row, end_row, BLOCK_ROWS):
        count = min(BLOCK_ROWS, end_row - start)
        for feature in range(len(columns)):
            load_column(columns, feature, start, count, cells)
            _rank(plan, feature, cells, nodes, scratch)
        for score in range(len(totals)):
            for row in range(count):
                totals[score, row] = sums[start + row, score]
        for tree in range(len(trees)):
            for at in range(np.uint64(trees[tree, 0]), np.uint64(trees[tree, 1])):
                _select(scratch, steps[at, 0], steps[at, 1], steps[at, 2], steps[at, 3], steps[at, 4])
            leaves = scratch[trees[tree, 2]]
            for score in range(len(values)):
                own, total = values[score, trees[tree, 3] :], totals[trees[tree, 4] + score]
                for row in range(BLOCK_ROWS):
                    total[row] += own[leaves[row]]
        for score in range(len(totals)):
            for row in range(count):
                sums[start + row, score] = totals[score, row]
