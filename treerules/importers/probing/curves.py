"""A step's output as a function of one number, and the exact floats at which it crosses each threshold.

A search is a generator that yields inputs and is sent the step's outputs. `run_together` advances many
of them with each call of the step, which costs about the same for one column as for all.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from treerules.importers.float_search import floats_at
from treerules.importers.probing.arrays import Cells, same, values_of
from treerules.importers.probing.runner import MOST_CELLS, Runner, quietly
from treerules.importers.steps import Bins, Computed
from treerules.model.conditions import Ranges, Simple
from treerules.model.schema import Feature
from treerules.model.table import Floats, Integers

T = TypeVar("T")
Search = Generator[Floats, Floats, T]

_MOST_BINS = 1000
_MOST_TURNS = 16
_MOST_FLIPS = 40  # for each threshold, on average
# Rounding can make a function step back, so each cut's surroundings are tried: first every float, then fewer.
_DISTANCES = np.unique([*range(1, 48), *(48 * 1.3 ** np.arange(92))]).astype(np.int64)


class Points(NamedTuple):
    """Inputs by their ranks, in order, and their outputs. Zero is one of them, so no gap overflows."""

    ranks: Integers
    outputs: Floats

    def joined(self, other: "Points") -> "Points":
        ranks, first = np.unique(np.concatenate([self.ranks, other.ranks]), return_index=True)
        return Points(ranks, np.concatenate([self.outputs, other.outputs])[first])


@dataclass(eq=False)
class StepOutput:
    """One output of a step, as a function of the input that it follows."""

    runner: Runner
    source: int
    index: int
    accepted: Callable[[Floats], Floats]
    """Replaces the inputs on which the step raises, so that a search need not mind them."""
    labels: dict[Any, float] | None = None
    """If it gives text: the number that stands for each label."""

    @property
    def dtype(self) -> Any:
        return self.runner.dtypes[self.source]

    def as_numbers(self, cells: Cells) -> Floats:
        labels = self.labels
        if labels is None:
            return cells.astype(np.float64)
        return np.array([labels.setdefault(value, len(labels)) for value in values_of(cells)], np.float64)

    def at(self, ranks: Integers) -> Search[Points]:
        return Points(ranks, (yield floats_at(ranks, self.dtype)))

    def changes(self, points: Points, key: Callable[[Floats], Any], most: float) -> Search[Points | None]:
        """The two neighbouring floats wherever the key of the output changes; None if that is too often."""
        while True:
            keys = key(points.outputs)
            before = np.flatnonzero(~same(keys[1:], keys[:-1]))
            low, high = points.ranks[before], points.ranks[before + 1]
            kept = np.unique(np.concatenate([before, before + 1, np.searchsorted(points.ranks, [0])]))
            points = Points(points.ranks[kept], points.outputs[kept])
            low, high = low[high - low > 1, None], high[high - low > 1, None]
            if not len(low) or len(low) > most:
                return None if len(low) else points
            parts = min(max(2048 // len(low), 4), 64)
            between = np.minimum(low - (low - high) // parts * np.arange(1, parts), high - 1)
            points = points.joined((yield from self.at(np.unique(between))))

    def as_step(self, grid: Points, missing: Any, typical: Floats) -> Search["Bins | Curve"]:
        """As constant stretches if it has few, and otherwise as a curve. `typical` has its usual sizes."""
        stage, name = self.runner.stage, self.runner.names[self.source]
        if found := (yield from self.changes(grid, lambda outputs: outputs, _MOST_BINS)):
            last = np.flatnonzero(~same(found.outputs[1:], found.outputs[:-1]))
            values = values_of(found.outputs[[*last, -1]])
            if self.labels is not None:
                labels = list(self.labels)
                values = [labels[int(code)] for code in values]
            return Bins(tuple(floats_at(found.ranks[last], self.dtype).tolist()), tuple(values), missing)
        if self.labels is not None:
            raise stage.unsupported(f"writes the numbers of {name!r} as text")
        turns = _turns(grid.outputs, typical)
        edges = yield from self.changes(grid, np.isnan, _MOST_TURNS)
        if edges is None or len(turns) > _MOST_TURNS:
            raise stage.impossible(f"rises and falls again and again as {name!r} grows")
        points = grid.joined(edges)
        for index, sign in turns:
            peak = yield from self._peak(grid.ranks[index - 1], grid.ranks[index + 1], sign)
            points = points.joined(peak)
        return Curve(self, points, missing)

    def _peak(self, low: int, high: int, sign: int) -> Search[Points]:
        """The highest point between two, or with a negative sign the lowest."""
        while True:
            found = yield from self.at(np.append(np.arange(low, high, (high - low) // 128 + 1), high))
            best = int(np.nan_to_num(sign * found.outputs, nan=-math.inf).argmax())
            if high - low < 128:
                return Points(found.ranks[[best]], found.outputs[[best]])
            low, high = found.ranks[max(best - 1, 0)], found.ranks[min(best + 1, len(found.ranks) - 1)]


def _turns(outputs: Floats, typical: Floats) -> list[tuple[int, int]]:
    """The index of each peak with 1, and of each trough with -1, leaving out what rounding explains."""
    present = np.flatnonzero(~np.isnan(outputs))
    heights = np.clip(outputs[present], -1e300, 1e300)
    sizes = np.abs(typical[np.isfinite(typical)])
    sizes = np.maximum(np.abs(heights[1:]), np.median(sizes) if len(sizes) else 0.0)
    is_single = (outputs[present].astype(np.float32) == outputs[present]).all()
    rises = np.diff(heights)
    clear = np.flatnonzero(np.abs(rises) > (1e-5 if is_single else 1e-12) * sizes)
    signs = np.sign(rises[clear]).astype(int)
    turns = []
    for turn in np.flatnonzero(signs[1:] != signs[:-1])[: _MOST_TURNS + 1]:
        first, last, sign = clear[turn] + 1, clear[turn + 1], signs[turn]
        turns.append((int(present[first + (sign * heights[first : last + 1]).argmax()]), int(sign)))
    return turns


@dataclass(eq=False)
class Curve(Computed):
    output: StepOutput
    points: Points
    """Between two of these it only rises or only falls, up to rounding."""
    missing: float | None
    _crossings: dict[float, list[float]] = field(default_factory=dict)
    """For each threshold searched so far: the last input before each crossing, taking NaN for -inf."""

    def function(self, values: Floats) -> Floats:
        def search() -> Search[Floats]:
            return (yield values.ravel().astype(np.float64))

        return run_together([(self.output, search())])[0].reshape(values.shape)

    @classmethod
    def prepare(cls, jobs: Sequence[tuple[Any, list[Any]]]) -> None:
        run_together([(curve.output, curve._search(tests)) for curve, tests in jobs])

    def back(self, tests: list[Any], source: Feature) -> list[Simple]:
        self.prepare([(self, tests)])
        ranks, outputs = self.points
        undefined = np.isnan(outputs)
        borders = set(floats_at(ranks[:-1][undefined[1:] != undefined[:-1]], self.output.dtype).tolist())
        moved: list[Simple] = []
        for test in tests:
            flips = (set(self._crossings[cut]) for cut in test.cuts)
            cuts = reduce(set.symmetric_difference, flips, set() if test.missing == test.starts else borders)
            moved.append(
                Ranges(
                    source.name, test.holds(float(outputs[0])), tuple(sorted(cuts)), test.holds(self.missing)
                )
            )
        return moved

    def _search(self, tests: list[Any]) -> Search[None]:
        limits = np.array(sorted({cut for test in tests for cut in test.cuts}.difference(self._crossings)))
        if not len(limits):
            return

        def passed(outputs: Floats) -> Integers:
            return np.where(np.isnan(outputs), 0, np.searchsorted(limits, outputs))

        output, most = self.output, _MOST_FLIPS * (len(limits) + 10)
        distances = _DISTANCES[2 ** (np.finfo(output.dtype).nmant - 8) > _DISTANCES]
        points, tried = self.points, np.empty(0, np.int64)
        while True:
            found = yield from output.changes(points, passed, most)
            if found is None or len(tried) > most:
                name = output.runner.names[output.source]
                raise output.runner.stage.unsupported(
                    f"rounds so unevenly that {name!r} crosses one threshold too many times"
                )
            counts = passed(found.outputs)
            last = np.flatnonzero(counts[1:] != counts[:-1])
            new = np.setdiff1d(found.ranks[last], tried)
            if not len(new):
                break
            around = np.unique(new[:, None] + np.concatenate([-distances, distances]))
            points, tried = found.joined((yield from output.at(around))), np.union1d(tried, new)
        crossings: list[list[float]] = [[] for _ in limits]
        for cut, index in zip(floats_at(found.ranks[last], output.dtype).tolist(), last, strict=True):
            for crossed in range(*sorted(counts[index : index + 2])):
                crossings[crossed].append(cut)
        self._crossings.update(zip(limits.tolist(), crossings, strict=True))


def run_together(searches: Sequence[tuple[StepOutput, Search[Any]]]) -> list[Any]:
    """The result of each search."""
    results: list[Any] = [None] * len(searches)
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    with quietly():
        while answers:
            asked: dict[Runner, dict[int, Floats]] = defaultdict(dict)
            for number, answer in answers.items():
                output, search = searches[number]
                try:
                    asked[output.runner][number] = output.accepted(search.send(answer))
                except StopIteration as finished:
                    results[number] = finished.value
            answers = {}
            for runner, inputs in asked.items():
                found = _evaluated(runner, [(searches[number][0], inputs[number]) for number in inputs])
                answers.update(zip(inputs, found, strict=True))
    return results


def _evaluated(runner: Runner, requests: list[tuple[StepOutput, Floats]]) -> list[Floats]:
    if not requests:
        return []
    asked: dict[int, list[Floats]] = defaultdict(list)
    for output, inputs in requests:
        asked[output.source].append(inputs)
    columns = {source: np.unique(np.concatenate(parts)) for source, parts in asked.items()}
    wanted, size = {output.index for output, _ in requests}, max(MOST_CELLS // 10 // runner.width, 1)
    batches = [
        runner.run(
            {i: cells[start : start + size] for i, cells in columns.items() if start < len(cells)}, wanted
        )
        for start in range(0, max(map(len, columns.values())), size)
    ]
    found = {index: np.concatenate([batch[index] for batch in batches]) for index in wanted}
    return [
        output.as_numbers(found[output.index][np.searchsorted(columns[output.source], inputs)])
        for output, inputs in requests
    ]
