"""SHAP values on a table."""

from itertools import chain

import numpy as np

from treerules.compile.shapley import Decision, Game, Score, game, gauss_points
from treerules.model.conditions import Compound, Ranges, simple_parts
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats, Table
from treerules.runtime.program import as_ranges, coded
from treerules.runtime.shapley_kernel import EDGE, add_credits
from treerules.util.jit import checkpoint, in_threads, worker_count

_BLOCK_ROWS = 128
_CELLS_AT_ONCE = 1 << 21  # of inputs, and of scratch space


def shap_matrix(rules: RuleSet, table: Table, score: Score) -> tuple[Floats, float]:
    """Rows by `credited_features`, and the base from which they lead to the score."""
    own = game(rules, score)
    values = np.zeros((len(own.features), table.rows))
    solver = rules.cached(f"solver {score}", lambda: Solver(own))
    for features, totals in zip(own.players, solver.totals(table), strict=True):
        values[list(features)] += totals / len(features)
    return values.T, own.base


def yes_shares(decision: Decision, table: Table) -> Floats:
    """1 or 0 for each row, or NaN where it is blended."""
    shares = np.zeros(table.rows)
    shares[table.passing(decision.test, np.arange(table.rows))] = 1.0
    if decision.blend_weight is not None:
        shares[table.columns[next(simple_parts(decision.test)).feature].missing] = np.nan
    return shares


class _SetTests:
    """Decisions that each test one feature for a set of categories or of ranges, made all at once."""

    def __init__(self, inputs: dict[Decision, int]) -> None:
        self.codes: dict[str, int] = {}
        tests = [as_ranges(next(simple_parts(decision.test)), self.codes) for decision in inputs]
        self.feature, self.inputs = tests[0].feature, list(inputs.values())
        self.cuts = np.fromiter(chain.from_iterable(test.cuts for test in tests), float)
        self.owners = np.repeat(np.arange(len(tests)), [len(test.cuts) for test in tests])
        self.starts = np.array([test.starts for test in tests])
        blends = [decision.blend_weight is not None for decision in inputs]
        self.if_missing = np.where(blends, np.nan, [test.missing for test in tests])

    def yes_shares(self, table: Table) -> Floats:
        """Decisions by rows. Each cut below a value turns the answer for it round."""
        cells = coded(table.columns[self.feature], self.codes).astype(float)
        values, of_rows = np.unique(cells, return_inverse=True)
        turns = np.zeros((len(self.starts), len(values) + 1), np.uint8)
        turns[:, 0] = self.starts
        np.add.at(turns, (self.owners, np.searchsorted(values, self.cuts, "right")), np.uint8(1))
        shares = turns[:, :-1].cumsum(axis=1, dtype=np.uint8) % 2
        return np.where(np.isnan(values), self.if_missing[:, None], shares).take(of_rows, axis=1)


class Solver:
    """A game as arrays. The kernel compares a column with one cut; NumPy makes any other decision."""

    def __init__(self, game: Game, rounder: float = 0.0) -> None:
        self.game, self.rounder = game, rounder
        self.blends = any(decision.blend_weight is not None for decision in game.decisions)
        self.inputs: dict[str | Decision, int] = {}
        tests = np.array(list(map(self._test, game.decisions))).reshape(-1, 5)
        by_feature: dict[str, dict[Decision, int]] = {}
        self.others: dict[str | Decision, int] = {}
        for source, index in self.inputs.items():
            if isinstance(source, str) or len(source.test) > 1 or isinstance(source.test[0], Compound):
                self.others[source] = index
            else:
                by_feature.setdefault(source.test[0].feature, {})[source] = index
        self.sets = list(map(_SetTests, by_feature.values()))
        edges = list(chain.from_iterable(game.trees))
        depths, earlier, decisions, on_yes, players, covers, values = (
            list(zip(*edges, strict=True)) or [()] * 7
        )
        self.edges = found = np.zeros(len(edges), EDGE)
        found["depth"], found["earlier_depth"], found["on_yes"] = depths, earlier, on_yes
        found["player"], found["cover"], found["value"] = players, covers, np.array(values, float)
        found["is_leaf"] = [value is not None for value in values]
        found["input"], found["cut"], *shares = tests[list(decisions)].T
        for name, share in zip(("if_low", "if_high", "if_missing"), shares, strict=True):
            found[name] = np.where(found["on_yes"], share, 1 - share)
        self.points = np.array([point for count in game.point_counts for point in gauss_points(count)])
        ends = np.cumsum([0, *map(len, game.trees)]), np.cumsum([0, *game.point_counts])
        self.trees = np.column_stack([side for own in ends for side in (own[:-1], own[1:])])

    def _test(self, decision: Decision) -> tuple[float, ...]:
        """The input and its cut, and the share in `yes` at or below the cut, above it and if missing."""
        test, blended = decision.test[0], decision.blend_weight
        if len(decision.test) == 1 and isinstance(test, Ranges) and len(test.cuts) == 1:
            index = self.inputs.setdefault(test.feature, len(self.inputs))
            return (
                index,
                test.cuts[0],
                test.starts,
                not test.starts,
                test.missing if blended is None else blended,
            )
        return self.inputs.setdefault(decision, len(self.inputs)), 0.5, 0.0, 1.0, blended or 0.0

    def totals(self, table: Table) -> Floats:
        """Players by rows."""
        totals = np.zeros((len(self.game.players), table.rows))
        if not totals.size:
            return totals
        depths, points = int(self.edges["depth"].max()) + 1, max(self.game.point_counts)
        block = max(1, min(_BLOCK_ROWS, table.rows, _CELLS_AT_ONCE // (depths * points)))
        size = min(_CELLS_AT_ONCE // len(self.inputs), table.rows // worker_count())
        size = block * (size // block + 1)

        def run(start: int) -> None:
            part = table.take(slice(start, start + size))
            inputs = np.zeros((len(self.inputs), -(-part.rows // block) * block))
            for tests in self.sets:
                inputs[tests.inputs, : part.rows] = tests.yes_shares(part)
            for source, index in self.others.items():
                own = part.columns[source].values if isinstance(source, str) else yes_shares(source, part)
                inputs[index, : part.rows] = own
            known, (reach, below) = np.ones((depths, block)), np.ones((2, depths, points, block))
            scratch = known, reach, below, np.empty(block), np.zeros(depths, np.intp)
            for first in range(0, part.rows, block):
                checkpoint()
                cells, found = inputs[:, first : first + block].copy(), np.zeros((len(totals), block))
                add_credits(
                    self.edges, self.trees, self.points, self.blends, self.rounder, cells, found, *scratch
                )
                totals[:, start + first : start + first + block] = found[:, : part.rows - first]

        in_threads(run, range(0, table.rows, size))
        return totals
