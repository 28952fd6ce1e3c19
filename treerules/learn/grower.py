"""Driving the grow kernel: its memory, and sharing one tree among the cores."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treerules.learn.kernels import grow as phases
from treerules.learn.kernels import layout
from treerules.learn.kernels.layout import Growth, Scratch, Settings, SortedSample
from treerules.learn.kernels.sorting import select
from treerules.learn.node_arrays import NodeArrays
from treerules.learn.presort import CELLS_WORTH_A_THREAD, Presorted
from treerules.learn.thresholds import (
    SortedColumn,
    any_crossed,
    is_safe,
    midpoints,
    safe_midpoints,
    short_cuts,
)
from treerules.model.table import Floats, Integers
from treerules.util.errors import DataError
from treerules.util.jit import checkpoint, in_threads, worker_count

_FEWEST_ROWS_PER_JOB = 100
_SUBTREES_PER_WORKER = 4
_MOST_SPREAD_ENTRIES = 1 << 28  # in addition to one for each cell of the table


class Grower:
    """Grows trees of one configuration on one table, or on weighted samples of it."""

    def __init__(
        self, data: Presorted, settings: Settings, tie_order: tuple[int, ...], seen_values: bool
    ) -> None:
        self.data, self.settings, self.tie_order, self.seen_values = data, settings, tie_order, seen_values
        self._sorted: dict[int, SortedColumn] = {}

    def grow(
        self, weights: Floats | None = None, *, parallel: bool = True, seed: int = 0, trial: bool = False
    ) -> NodeArrays:
        """A tree on the rows whose weight is above zero; by default on all rows, as they are weighted.

        A `trial` is only scored, never written, so its thresholds stay plain midpoints.
        """
        return self.grow_with_order(weights, parallel, seed, trial)[0]

    def grow_with_order(
        self, weights: Floats | None = None, parallel: bool = True, seed: int = 0, trial: bool = False
    ) -> tuple[NodeArrays, Any]:
        """Also the rows in the order of their leaves, or in the table's order if some were spread."""
        root = self.start(weights, seed)
        shared = parallel and not self.settings.columns_sampled and worker_count() > 1
        if self.settings.multiway:  # each branch would be a job of its own
            shared &= self.data.rows > _FEWEST_ROWS_PER_JOB * max(self.data.level_counts)
        order = np.arange(self.data.rows) if self._spreads else root.sample.origins[: root.size]
        arrays = _grow_shared(root) if shared and self.data.is_large else root.finish()
        del root  # frees the entries before columns are sorted for the thresholds
        arrays.label(self.tie_order)
        arrays = arrays.with_min_leaf(self.settings.min_leaf) if self._spreads else arrays
        tests = arrays.tests
        tests["threshold"] = np.inf  # where the only cut is between present and missing
        cut = np.flatnonzero(tests["high_row"] >= 0)
        sides = np.array([tests["low_row"][cut], tests["high_row"][cut]])
        if self.settings.random_cuts:  # anywhere in the gap; the values must be finite
            low, high = self.data.encoded.matrix[sides, tests["column"][cut]]
            tests["threshold"][cut] = np.random.default_rng(seed).uniform(low, high)
        else:
            tests["threshold"][cut] = self.thresholds(tests["column"][cut], sides, parallel, trial=trial)
        return arrays, order

    def start(self, weights: Floats | None = None, seed: int = 0) -> "Job":
        data = self.data
        if weights is None:
            weights, origins = data.weights, np.arange(data.rows, dtype=np.int32)
            entries = data.sort(data.rows * self._spreads)
        else:
            chosen = np.zeros(data.rows + 1, np.uint32)
            chosen[:-1] = present = weights > 0
            origins = np.flatnonzero(present).astype(np.int32)
            entries = np.empty((len(data.values), len(origins) * (1 + self._spreads) + 1), np.uint64)
            select(data.entries, chosen, entries)
        outcomes, own_weights = data.outcomes[origins], weights[origins]
        level_starts = np.cumsum([0, *data.level_counts])
        shared = self._class_rows(outcomes, own_weights), weights, level_starts, self._x_log_x(own_weights)
        sample = _sample(entries, outcomes, own_weights, origins, *shared)
        root = Job(self.settings, sample, 0, len(origins), 0, seed, self._spreads)
        if self.settings.monotone:
            wanted = data.training.wanted
            sign = -1 if wanted.positive == 0 else 1  # the kernel sees the share of the second class
            directions = [sign * wanted.monotone.get(name, 0) for name in data.training.table.columns]
            root.constrain(directions, (-np.inf, np.inf))
        return root

    @cached_property
    def _spreads(self) -> bool:
        """Whether rows may be copied into several branches, so that a subtree outgrows its stretch."""
        return self.settings.missing == layout.SPREAD and any(
            np.isnan(values).any() for values in self.data.values
        )

    def _class_rows(self, outcomes: Floats, weights: Floats) -> Floats:
        if self.data.has_labels and not self._spreads:
            labels, by_class = outcomes.astype(np.intp), np.zeros(self.settings.classes)
            by_class[labels] = weights
            if (by_class[labels] == weights).all():
                return np.column_stack([np.arange(len(by_class)), by_class])
        return np.empty((0, 2))

    def _x_log_x(self, weights: Floats) -> Floats:
        needed = self.settings.criterion == layout.ENTROPY or self.settings.gain_ratio
        if not needed or self._spreads or weights.sum() > 4 * self.data.rows or (weights % 1).any():
            return np.empty(0)
        x = np.arange(weights.sum() + 1)
        return x * np.log2(np.maximum(x, 1))

    def thresholds(
        self,
        columns: Integers,
        sides: NDArray[Any],
        parallel: bool = False,
        short: bool = True,
        trial: bool = False,
    ) -> Floats:
        """Midpoints, or `short` numbers near them, that suit float32.

        With `seen_values`, each is the last value up to the midpoint.
        `sides` holds the training rows just below each cut, and those just above.
        """
        groups = {column: np.flatnonzero(columns == column) for column in np.unique(columns).tolist()}
        low, high = gaps = np.empty(sides.shape)
        for column, own in groups.items():
            gaps[:, own] = self.data.values[column][sides[:, own]]
        if trial and not self.seen_values:
            return midpoints(low, high, rounded=False)
        if self.seen_values or not short:
            thresholds = midpoints(low, high, rounded=not self.seen_values)
        elif self.settings.multiway:  # ID3 keeps its textbook's midpoints, but not between whole numbers
            whole = (gaps == np.rint(gaps)).all(axis=0)
            thresholds = np.where(whole, short_cuts(low, high), midpoints(low, high))
        else:
            thresholds = short_cuts(low, high)
        below, above = np.full((2, len(low)), np.nan)  # left so in a column with no unsafe threshold
        threaded = parallel and self.data.rows > CELLS_WORTH_A_THREAD

        def find_neighbours(column: int) -> None:
            values, own = self.data.values[column], groups[column]
            if column not in self._sorted:
                if threaded and not self.seen_values and not any_crossed(thresholds[own], values):
                    return
                self._sorted[column] = SortedColumn(values)
            own = own[thresholds[own].argsort()]  # searches in rising order share the cache
            below[own], above[own] = self._sorted[column].neighbours(thresholds[own])

        in_threads(find_neighbours, groups, threaded)
        if self.seen_values:
            thresholds = below
        elif (unsafe := ~is_safe(thresholds, below, above) & ~np.isnan(above)).any():
            # Nearly all can stay in their own gap, which is settled for every column at once.
            moved = np.where(unsafe, safe_midpoints(below, above), thresholds)
            for column in np.unique(columns[np.isnan(moved)]).tolist():
                own = np.flatnonzero(np.isnan(moved) & (columns == column))
                moved[own] = self._sorted[column].made_safe(thresholds[own], low[own], high[own])
            thresholds = moved
        return thresholds + 0.0


class Job:
    """One subtree to grow, from a stretch of a sample."""

    def __init__(
        self,
        settings: Settings,
        sample: SortedSample,
        start: int,
        end: int,
        depth: int,
        seed: int,
        spreads: bool,
    ) -> None:
        self.settings, self.sample, self.size = settings, sample, end - start
        self.columns, self.spreads = len(sample.entries), spreads
        self.growth = Growth(
            np.zeros(1, layout.TASK),
            *self._tree_arrays(min(2 * self.size + 16, 4096)),
            np.zeros(self.columns, layout.CANDIDATE),
            np.empty(sample.level_starts[-1], np.int64),
        )
        self.growth.task[["nodes", "random"]] = 1, seed
        self.growth.nodes[["start", "end", "depth"]][0] = start, end, depth
        self.run(phases.START)

    def constrain(self, directions: Any, bounds: tuple[float, float]) -> None:
        """For a monotone tree: each column's direction, and the bounds on the root's mean."""
        self.growth.candidates["direction"] = directions
        self.growth.nodes[["lower", "upper"]][0] = bounds

    @property
    def is_pending(self) -> bool:
        return bool(self.growth.task["pending"][0])

    def run(self, phase: int, part: int = 0, parts: int = 1) -> None:
        """Run a phase, on one part of the columns."""
        settings, width = self.settings, max(self.settings.classes, 1) + 1
        levels = int(np.diff(self.sample.level_starts).max()) + 4
        scratch = Scratch(
            np.empty(self.size, np.uint64),
            np.empty((self.size, 3)),
            np.empty((6, width)),
            np.empty((levels, width)),
            np.empty(levels),
            np.empty((3, levels), np.int64),
            np.empty(self.columns, np.int64),
        )
        order_sums = np.empty((2, self.size + 1, 2)) if settings.criterion == layout.ABSOLUTE else None
        votes = np.empty((2, levels)) if settings.surrogates else None
        cuts = (None, True) if settings.random_cuts else (True, None)
        span = self.columns * part // parts, self.columns * (part + 1) // parts
        while True:
            checkpoint()
            if not phases.grow(
                settings, self.sample, self.growth, scratch, phase, span, order_sums, votes, *cuts
            ):
                self._make_room()
            elif phase != phases.WHOLE_TREE or not self.is_pending:
                return

    def finish(self) -> NodeArrays:
        self.run(phases.WHOLE_TREE)
        return self.arrays()

    def split_once(self) -> list["Job"]:
        """Split the root with all cores, and return a job for each child."""
        parts = min(worker_count(), self.columns)
        in_threads(partial(self.run, phases.SEARCH, parts=parts), range(parts))
        self.run(phases.DIVIDE)
        in_threads(partial(self.run, phases.PARTITION, parts=parts), range(parts))
        children = self.growth.nodes[1 : 1 + self.growth.nodes["branches"][0]]
        jobs = in_threads(self._child, children[["start", "end", "depth"]].tolist())
        for job, bounds in zip(jobs, children[["lower", "upper"]].tolist(), strict=True):
            job.constrain(self.growth.candidates["direction"], bounds)
        return jobs

    def arrays(self) -> NodeArrays:
        growth, task = self.growth, self.growth.task[0]
        nodes, tests, levels = task["nodes"], task["tests"], task["levels"]
        return NodeArrays(
            growth.nodes[:nodes], growth.counts[:nodes], growth.tests[:tests], growth.levels[:levels]
        )

    def _child(self, stretch: tuple[int, int, int]) -> "Job":
        start, end, depth = stretch
        sample = self.sample
        if self.spreads:
            sample, start, end = _moved(sample, start, end, 2 * (end - start)), 0, end - start
        return Job(self.settings, sample, start, end, depth, 0, self.spreads)

    def _tree_arrays(self, nodes: int) -> tuple[Any, Any, Any, Any, Any]:
        counts, levels = np.empty((nodes, self.settings.classes)), np.empty((nodes, 2), np.int64)
        return (
            np.zeros(nodes, layout.NODE),
            counts,
            np.zeros(nodes, layout.TEST),
            levels,
            np.zeros(nodes, np.int64),
        )

    def _make_room(self) -> None:
        needed, present = int(self.growth.task["room"][0]), len(self.sample.rows)
        if needed > present:
            if (needed - len(self.sample.full_weights)) * self.columns > _MOST_SPREAD_ENTRIES:
                raise DataError(
                    "Spreading rows with missing values over so many branches would take too much memory. "
                    "Use --missing common, or ignore the column with the most categories."
                )
            self.sample = _moved(self.sample, 0, present, needed + needed // 2)
            return
        larger = self._tree_arrays(2 * len(self.growth.nodes))
        for new, old in zip(larger, self.growth[1:6], strict=True):
            new[: len(old)] = old
        self.growth = Growth(self.growth.task, *larger, self.growth.candidates, self.growth.level_branches)


def _sample(entries: Any, outcomes: Floats, weights: Floats, origins: Any, *shared: Any) -> SortedSample:
    """`shared` is the fields from `class_rows` on."""
    room, size = entries.shape[1], len(origins)
    positions = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.uint32)
    sample = SortedSample(entries, np.empty((room, 2)), *positions, *shared)
    sample.rows[:size, 0], sample.rows[:size, 1], sample.origins[:size] = outcomes, weights, origins
    return sample


def _moved(old: SortedSample, start: int, end: int, room: int) -> SortedSample:
    """A stretch of a sample, at the start of new memory."""
    entries = np.empty((len(old.entries), room), np.uint64)
    np.subtract(old.entries[:, start:end], np.uint64(start), out=entries[:, : end - start])
    shared = old.class_rows, old.full_weights, old.level_starts, old.x_log_x
    return _sample(entries, old.rows[start:end, 0], old.rows[start:end, 1], old.origins[start:end], *shared)


def _grow_shared(root: Job) -> NodeArrays:
    """Split the large nodes column by column, then give each core whole subtrees."""
    large = max(
        root.size // (_SUBTREES_PER_WORKER * worker_count()), 4 * CELLS_WORTH_A_THREAD // root.columns
    )
    jobs, anchors = [root], [(0, 0)]  # for each job, the job and node that its root replaces
    subtrees = []
    for index, job in enumerate(jobs):
        if job.is_pending and (job.size > large or job is root):
            children = job.split_once()
            jobs += children
            anchors += [(index, 1 + branch) for branch in range(len(children))]
            del job.sample  # where rows are spread, each job has a copy
        else:
            subtrees.append(job)
    in_threads(Job.finish, sorted(subtrees, key=lambda job: -job.size))
    return _joined([job.arrays() for job in jobs], anchors)


def _joined(parts: list[NodeArrays], anchors: list[tuple[int, int]]) -> NodeArrays:
    firsts, tests, levels = [0], 0, 0
    for part in parts:
        part.nodes["first_child"] += firsts[-1]
        part.nodes["first_test"] += tests
        part.tests["first_level"] += levels
        firsts.append(firsts[-1] + len(part.nodes) - 1)
        tests, levels = tests + len(part.tests), levels + len(part.levels)
    nodes = np.concatenate([parts[0].nodes[:1], *(part.nodes[1:] for part in parts)])
    for part, (parent, node) in zip(parts, anchors, strict=True):
        nodes[firsts[parent] + node] = part.nodes[0]
    return NodeArrays(
        nodes,
        np.concatenate([parts[0].counts[:1], *(part.counts[1:] for part in parts)]),
        np.concatenate([part.tests for part in parts]),
        np.concatenate([part.levels for part in parts]),
    )
