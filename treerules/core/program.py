"""Trees as arrays for the evaluation kernel, in which every step is one comparison.

Text becomes numbers, so that a set of categories is a set of ranges, and a set of ranges becomes a
binary search. A step asks `value >= threshold`, which NaN fails; where a missing value belongs with
the larger values, the step reads the negated column instead.
"""

import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.core.conditions import Condition, Fallback, Ranges, Simple, simple_parts
from treerules.core.lower import lower
from treerules.core.memory import bulk_allocation
from treerules.core.rules import Rule
from treerules.core.ruleset import RuleSet
from treerules.core.space import MISSING, Space, atoms
from treerules.core.table import Floats
from treerules.core.tree import Tree

STOP = 0
"""The slot of a step that ends a walk. Feature `f` has slot `2f + 1`, and negated `2f + 2`."""

_LONGEST_RUN = 6


class Steps(NamedTuple):
    slots: NDArray[np.uint32]
    thresholds: Floats
    children: NDArray[np.uint32]
    """Two per step: where to go on failing, then on passing. A stop leads to itself."""
    stops: NDArray[np.int32]
    """At a stop, the position of its leaf, or for a fork -1 minus the position of the fork."""
    roots: NDArray[np.uint32]
    forks: NDArray[np.uint32]
    """For each blending node, the first steps of `yes` and `no`."""
    fork_weights: Floats


class Program(NamedTuple):
    steps: Steps
    leaves: list[Rule]
    """The leaves of all trees. Lowering may repeat a rule."""
    codes: dict[str, dict[str, int]]
    """For each text feature, the number given to each category that a condition names."""


def program(rules: RuleSet) -> Program:
    return rules.derived("program", lambda: _Builder(rules).build())


class _Builder:
    def __init__(self, rules: RuleSet) -> None:
        self.trees: list[Tree] = rules.derived("walked trees", lambda: lower(rules))
        self.slot_of = {feature.name: 2 * place + 1 for place, feature in enumerate(rules.used_features)}
        self.codes: dict[str, dict[str, int]] = {
            feature.name: {} for feature in rules.used_features if not feature.kind.has_cuts
        }
        self.steps: list[tuple[int, float, int, int, int]] = []
        self.leaves: list[Rule] = []
        self.forks: list[int] = []
        self.fork_weights: list[float] = []

    def build(self) -> Program:
        with bulk_allocation():
            roots = [self._tree(tree) for tree in self.trees]
            slots, thresholds, failed, passed, stops = zip(*self.steps, strict=True)
        steps = Steps(
            np.array(slots, np.uint32),
            np.array(thresholds, np.float64),
            np.array([failed, passed], np.uint32).T.ravel(),
            np.array(stops, np.int32),
            np.array(roots, np.uint32),
            np.array(self.forks, np.uint32),
            np.array(self.fork_weights, np.float64),
        )
        return Program(steps, self.leaves, self.codes)

    def _tree(self, tree: Tree) -> int:
        first_steps = [0] * len(tree)
        long_runs = {run[0]: run for run in _runs(tree, self.slot_of) if len(run) > _LONGEST_RUN}
        for node in reversed(range(len(tree))):
            leaf = tree.leaves[node]
            if leaf is not None:
                first_steps[node] = self._stop(len(self.leaves))
                self.leaves.append(leaf)
                continue
            yes, no = first_steps[tree.yes[node]], first_steps[tree.no[node]]
            first = yes
            for condition in reversed(tree.tests[node]):
                first = self._condition(condition, first, no)
            if node in tree.shares:
                (test,) = tree.tests[node]
                assert not isinstance(test, Fallback)
                self.forks += yes, no
                self.fork_weights.append(tree.blend_weight(node))
                first = self._if_present(test, first, self._stop(-len(self.fork_weights)))
            first_steps[node] = first
            if node in long_runs:
                first_steps[node] = self._shortcut(tree, long_runs[node], first_steps)
        return first_steps[0]

    def _shortcut(self, tree: Tree, run: list[int], first_steps: list[int]) -> int:
        """One search in place of a run of tests on one feature. A missing value still walks the run."""
        tests = [self._as_ranges(test) for node in run for test in simple_parts(tree.tests[node])]
        space, feature = Space(tests), tests[0].feature
        targets = [first_steps[tree.no[run[-1]]]] * (len(space.cuts[feature]) + 1)
        undecided = space.full[feature] & ~MISSING
        for node, test in zip(run, tests, strict=True):
            for atom in atoms(space.mask(test) & undecided):
                targets[atom - 1] = first_steps[tree.yes[node]]
            undecided &= ~space.mask(test)
        search = self._search(feature, space.cuts[feature], targets, missing_second=False)
        return self._if_present(tests[0], search, first_steps[run[0]])

    def _condition(self, condition: Condition, yes: int, no: int) -> int:
        if isinstance(condition, Fallback):
            first = yes if condition.missing else no
            for test in reversed(condition.tests):
                first = self._if_present(test, self._condition(test, yes, no), first)
            return first
        if condition.feature not in self.slot_of:
            # Flat rules leave out a test that no row meets or that every row answers alike.
            return yes if condition.missing else no
        ranges = self._as_ranges(condition)
        low, high = (yes, no) if ranges.starts else (no, yes)
        missing = yes if ranges.missing else no
        if not ranges.cuts:
            return self._if_present(ranges, low, missing)
        if len(ranges.cuts) == 1:
            return self._compare(ranges.feature, ranges.cuts[0], low, high, missing == high)
        targets = [high if place % 2 else low for place in range(len(ranges.cuts) + 1)]
        return self._search(ranges.feature, ranges.cuts, targets, missing == high)

    def _search(self, feature: str, cuts: Sequence[float], targets: list[int], missing_second: bool) -> int:
        """Join neighbouring stretches pairwise. A missing value follows the first stretch or the second."""
        while cuts:
            joined = [
                self._compare(
                    feature, cut, targets[2 * pair], targets[2 * pair + 1], missing_second and not pair
                )
                for pair, cut in enumerate(cuts[::2])
            ]
            targets, cuts, missing_second = joined + targets[2 * len(joined) :], cuts[1::2], False
        return targets[0]

    def _as_ranges(self, levels: Simple) -> Ranges:
        if isinstance(levels, Ranges):
            return levels
        codes = self.codes[levels.feature]
        edges: set[int] = set()
        for value in sorted(levels.values):
            code = codes.setdefault(value, len(codes))
            edges ^= {code - 1, code}
        return Ranges(levels.feature, levels.excluded, tuple(map(float, sorted(edges))), levels.missing)

    def _compare(self, feature: str, cut: float, low: int, high: int, missing_high: bool) -> int:
        slot = self.slot_of[feature]
        if missing_high:
            self.steps.append((slot + 1, -cut, high, low, 0))
        else:
            self.steps.append((slot, math.nextafter(cut, math.inf), low, high, 0))
        return len(self.steps) - 1

    def _if_present(self, test: Simple, present: int, missing: int) -> int:
        self.steps.append((self.slot_of[test.feature], -math.inf, missing, present, 0))
        return len(self.steps) - 1

    def _stop(self, meaning: int) -> int:
        step = len(self.steps)
        self.steps.append((STOP, 0.0, step, step, meaning))
        return step


def _runs(tree: Tree, features: Container[str]) -> Iterator[list[int]]:
    """The chains along `no` whose nodes all test one of the features, and it alone."""
    tested = [
        test[0].feature if len(test) == 1 and not isinstance(test[0], Fallback) else None
        for test in tree.tests
    ]
    within = set()
    for node, feature in enumerate(tested):
        if (
            feature is not None
            and tested[tree.no[node]] == feature
            and node not in within
            and feature in features
        ):
            run = [node]
            while tested[tree.no[run[-1]]] == feature:
                run.append(tree.no[run[-1]])
            within.update(run)
            yield run
