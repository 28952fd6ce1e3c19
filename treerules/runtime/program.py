"""A whole model as arrays for the kernels, in which every step is one comparison.

Text becomes numbers, so that a set of categories is a set of ranges, and a set of ranges becomes a
binary search. A step asks `value >= threshold`, which NaN fails; where a missing value belongs with
the larger values, the step reads the negated column instead.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.compile.lower import lower_list
from treerules.compile.outputs import numpy_functions, output_plan
from treerules.model.conditions import AnyOf, Compound, Condition, Ranges, Simple, Surrogates, simple_parts
from treerules.model.rules import Block, Combine
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Column, Floats, Integers
from treerules.model.tree import Tree
from treerules.util.allocation import bulk_allocation

STOP = 0
"""The slot of a step that ends a walk. Feature `f` has slot `2f + 1`, and negated `2f + 2`."""

NO_CLASS = -1
"""The class index of the answer `missing`."""

_SEVERAL_STEPS = -1
_LONGEST_RUN = 6  # of tests on one feature, before one search takes their place

STEP = np.dtype([("threshold", "f8"), ("slot", "u4"), ("children", "u4", 2), ("stop", "i4")], align=True)
"""One record, so that a step costs one cache miss. `children` are where to go on failing and on passing.
A stop leads to itself, and `stop` is the index of its leaf, or for a fork -1 minus the index of the fork."""


class Steps(NamedTuple):
    table: NDArray[Any]
    """Of `STEP` records."""
    roots: NDArray[np.uint32]
    forks: NDArray[np.uint32]
    """For each blending node, the first steps of `yes` and `no`."""
    fork_weights: Floats


class Program:
    """A leaf's index counts the rules that give an answer, through all the lists in file order."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.first_leaves = np.cumsum([0, *(len(block.answers.ids) for block in rules.lists)])
        """For each list, the index of its first leaf; and then the number of leaves."""
        self.plan = output_plan(rules)
        self.width = self.plan.width
        """The kernels add this many scores for every leaf, so a leaf with fewer has zeros after them."""
        self.base = np.array([self.plan.base + (0.0,) * (self.width - self.plan.widths[-1])])
        self.offsets = np.array(self.plan.offsets)
        self.functions: dict[str, Any] = {"np": np}
        """The output plan as functions of the sums. Their code holds numbers, and no text of the model's."""
        exec("\n".join(numpy_functions(self.plan)), self.functions)
        is_text = any(isinstance(label, str) for label in rules.classes)
        answers = [*rules.classes, None] if rules.has_labels and rules.answers_missing else rules.classes
        self.labels = np.array(answers, object if is_text else None)
        """Text stays Python objects, which NumPy neither pads nor trims. The answer `missing` comes last."""
        with bulk_allocation():
            builder = _Builder(rules, self.first_leaves)
            self.steps = builder.build()
        self.codes = builder.codes
        """For each text feature, the number given to each category that a condition names."""
        self.nodes = np.append(np.arange(len(builder.tests)), np.array(builder.nodes, int))
        """For each step, the node that it came from. Nodes are numbered through all the trees."""
        self.first_nodes = builder.first_nodes

    @cached_property
    def leaf_ids(self) -> NDArray[Any]:
        return np.array(self._of_leaves("ids"), object if self.rules.has_names else None)

    @cached_property
    def leaf_classes(self) -> Integers:
        """For rules with labels, the index of each leaf's, or NO_CLASS."""
        indices: dict[Any, int] = {label: index for index, label in enumerate(self.rules.classes)}
        indices[None] = NO_CLASS
        return np.array(list(map(indices.__getitem__, self._of_leaves("outcomes"))))

    @cached_property
    def leaf_labels(self) -> NDArray[Any]:
        return self.labels[self.leaf_classes]

    @cached_property
    def leaf_scores(self) -> Floats:
        """`RuleSet.scores_of` for every leaf."""
        rules = self.rules
        if rules.combine is Combine.VOTE:
            return np.eye(len(rules.classes))[self.leaf_classes]
        if rules.has_labels:
            return np.array(list(map(rules.scores_of, rules.lists[0].leaves())))
        outcomes = self._of_leaves("outcomes")
        if min(self.plan.widths) < self.width:
            zeros = (0.0,) * (self.width - 1)
            outcomes = [scores if isinstance(scores, tuple) else (scores, *zeros) for scores in outcomes]
        numbers = chain.from_iterable(outcomes) if isinstance(outcomes[0], tuple) else outcomes
        return np.fromiter(numbers, np.float64).reshape(len(outcomes), -1)

    def _of_leaves(self, part: str) -> list[Any]:
        return list(chain.from_iterable(getattr(block.answers, part) for block in self.rules.lists))


def program(rules: RuleSet) -> Program:
    return rules.cached("program", lambda: Program(rules))


class _Builder:
    """Step `n` belongs to node `n`. Most nodes need no other, and those are filled in all at once."""

    def __init__(self, rules: RuleSet, first_leaves: Integers) -> None:
        trees = [block.tree or lower_list(block) for block in rules.lists]
        self.first_nodes = np.cumsum([0, *map(len, trees)])
        self.slot_of = {feature.name: 2 * index + 1 for index, feature in enumerate(rules.used_features)}
        self.codes: dict[str, dict[str, int]] = {
            feature.name: {} for feature in rules.used_features if not feature.kind.has_cuts
        }
        self.tests = list(chain.from_iterable(tree.tests for tree in trees))
        offsets = np.repeat(self.first_nodes[:-1], np.diff(self.first_nodes))
        self.yes = _joined(tree.yes for tree in trees) + offsets
        self.no = _joined(tree.no for tree in trees) + offsets
        self.stops = _joined(map(_leaf_indices, trees, rules.lists, first_leaves.tolist()))
        self.blend_weights = {
            first + node: tree.blend_weight(node)
            for tree, first in zip(trees, self.first_nodes.tolist(), strict=False)
            for node in tree.shares
        }
        self.entries = np.arange(len(self.tests))
        """The first step of each node."""
        self.added: list[tuple[float, int, tuple[int, int], int]] = []
        self.nodes: list[int] = []
        self.forks: list[int] = []
        self.fork_weights: list[float] = []

    def build(self) -> Steps:
        numbers: dict[tuple[Condition, ...], int] = defaultdict(count().__next__)
        kinds = np.fromiter(map(numbers.__getitem__, self.tests), np.intp)
        table = np.fromiter(chain.from_iterable(map(self._one_step, numbers)), np.float64).reshape(-1, 4)
        slots, thresholds, yes_passes, features = (column.take(kinds) for column in table.T)
        slots[list(self.blend_weights)] = _SEVERAL_STEPS
        runs = {run[0]: run for run in self._long_runs(features)}
        for first, run in runs.items():
            # A missing value walks the run itself only where it blends.
            if self.blend_weights.keys().isdisjoint(run):
                slots[run] = STOP
            else:
                slots[first] = _SEVERAL_STEPS
        for node in sorted({*np.flatnonzero(slots == _SEVERAL_STEPS).tolist(), *runs}, reverse=True):
            if slots[node] == _SEVERAL_STEPS:
                self.entries[node] = self._node(node)
            if node in runs:
                self.entries[node] = self._search_run(runs[node], blends=slots[node] != STOP)
            self.nodes += [node] * (len(self.added) - len(self.nodes))
        sides = np.where(yes_passes, [self.no, self.yes], [self.yes, self.no])
        children = np.where(slots > STOP, self.entries[sides], np.arange(len(slots))).T
        found = np.empty(len(slots), STEP)
        found["threshold"], found["slot"] = thresholds, slots.clip(STOP)
        found["children"], found["stop"] = children, self.stops
        return Steps(
            np.append(found, np.array(self.added, STEP)),
            self.entries[self.first_nodes[:-1]].astype(np.uint32),
            np.array(self.forks, np.uint32),
            np.array(self.fork_weights, np.float64),
        )

    def _one_step(self, test: tuple[Condition, ...]) -> tuple[float, ...]:
        """A node's slot and threshold, whether passing means `yes`, and the slot of its only feature."""
        only = test[0] if len(test) == 1 else None
        slot = STOP if only is None or isinstance(only, Compound) else self.slot_of.get(only.feature, STOP)
        if not slot or not isinstance(only, Ranges) or len(only.cuts) != 1:
            return _SEVERAL_STEPS if test else STOP, 0, 0, slot
        return *_comparison(slot, only.cuts[0], only.missing != only.starts), not only.missing, slot

    def _long_runs(self, features: Floats) -> Iterator[list[int]]:
        """The chains along `no` whose nodes all test one feature, and it alone."""
        goes_on = (features != STOP) & (features[self.no] == features)
        begins = goes_on.copy()
        begins[self.no[goes_on]] = False
        firsts = lasts = np.flatnonzero(begins)
        for _ in range(_LONGEST_RUN):
            firsts, lasts = firsts[goes_on[lasts]], self.no[lasts[goes_on[lasts]]]
        for first in firsts.tolist():
            run = [first]
            while goes_on[run[-1]]:
                run.append(int(self.no[run[-1]]))
            yield run

    def _node(self, node: int) -> int:
        yes, no = self.entries.item(self.yes[node]), self.entries.item(self.no[node])
        first = self._conjunction(self.tests[node], yes, no)
        if node in self.blend_weights:
            self.forks += yes, no
            self.fork_weights.append(self.blend_weights[node])
            fork = len(self.tests) + len(self.added)
            self._add(STOP, 0.0, fork, fork, -len(self.fork_weights))
            first = self._if_present(next(simple_parts(self.tests[node])).feature, first, fork)
        return first

    def _search_run(self, run: list[int], blends: bool) -> int:
        """One binary search in place of a run of tests on one feature."""
        tests = [self._as_ranges(test) for node in run for test in simple_parts(self.tests[node])]
        *answers, otherwise = self.entries[[*self.yes[run], self.no[run[-1]]]].tolist()
        cuts = sorted({cut for test in tests for cut in test.cuts})
        ends = {cut: index for index, cut in enumerate(cuts, 1)}
        targets = [otherwise] * (len(cuts) + 1)
        undecided = list(range(len(cuts) + 2))  # from each stretch, a link towards the next one still open
        for test, answer in zip(tests, answers, strict=True):
            for low, high in test.intervals():
                stretch, end = 0 if low is None else ends[low], len(targets) if high is None else ends[high]
                while stretch < end:
                    following = undecided[stretch]
                    if following == stretch:
                        targets[stretch], following = answer, stretch + 1
                    undecided[stretch], stretch = undecided[following], following
        passing = (answer for test, answer in zip(tests, answers, strict=True) if test.missing)
        missing = self.entries.item(run[0]) if blends else next(passing, otherwise)
        return self._if_present(
            tests[0].feature, self._search(tests[0].feature, cuts, targets, False), missing
        )

    def _conjunction(self, conditions: Sequence[Condition], yes: int, no: int) -> int:
        for condition in reversed(conditions):
            yes = self._condition(condition, yes, no)
        return yes

    def _condition(self, condition: Condition, yes: int, no: int) -> int:
        if isinstance(condition, AnyOf):
            for option in reversed(condition.options):
                no = self._conjunction(option, yes, no)
            return no
        missing = yes if condition.missing else no
        if isinstance(condition, Surrogates):
            for test in reversed(condition.tests):
                missing = self._if_present(test.feature, self._condition(test, yes, no), missing)
            return missing
        if condition.feature not in self.slot_of:
            # Flat rules leave out a test that no row meets or that every row answers alike.
            return missing
        ranges = self._as_ranges(condition)
        low, high = (yes, no) if ranges.starts else (no, yes)
        if not ranges.cuts:
            return self._if_present(ranges.feature, low, missing)
        targets = [high if index % 2 else low for index in range(len(ranges.cuts) + 1)]
        return self._search(ranges.feature, ranges.cuts, targets, missing == high)

    def _search(self, feature: str, cuts: Sequence[float], targets: list[int], missing_second: bool) -> int:
        """Join neighbouring stretches pairwise. A missing value follows the first stretch or the second."""
        slot = self.slot_of[feature]
        while cuts:
            joined = []
            for cut, low, high in zip(cuts[::2], targets[::2], targets[1::2], strict=False):
                sides = (high, low) if missing_second else (low, high)
                joined.append(self._add(*_comparison(slot, cut, missing_second), *sides))
                missing_second = False
            targets, cuts = joined + targets[2 * len(joined) :], cuts[1::2]
        return targets[0]

    def _as_ranges(self, test: Simple) -> Ranges:
        return as_ranges(test, self.codes.get(test.feature, {}))

    def _if_present(self, feature: str, present: int, missing: int) -> int:
        if feature not in self.slot_of:
            return missing
        return self._add(self.slot_of[feature], -math.inf, missing, present)

    def _add(self, slot: int, threshold: float, failed: int, passed: int, stop: int = 0) -> int:
        self.added.append((threshold, slot, (failed, passed), stop))
        return len(self.tests) + len(self.added) - 1


def as_ranges(test: Simple, codes: dict[str, int]) -> Ranges:
    """A set of categories as a set of their codes. A category that `codes` lacks gets the next number."""
    if isinstance(test, Ranges):
        return test
    edges: set[int] = set()
    for value in sorted(test.values):
        code = codes.setdefault(value, len(codes))
        edges ^= {code - 1, code}
    return Ranges(test.feature, test.excluded, tuple(map(float, sorted(edges))), test.missing)


def coded(column: Column, codes: dict[str, int]) -> NDArray[Any]:
    """The numbers that steps compare: for text its code, which is the highest if no condition names it."""
    return (
        column.recoded(codes, len(codes), np.nan, np.float64) if column.kind is Kind.TEXT else column.values
    )


def _comparison(slot: int, cut: float, missing_is_high: bool) -> tuple[int, float]:
    """The slot and threshold of a step that parts values at a cut. The side that takes no NaN passes."""
    return (slot + 1, -cut) if missing_is_high else (slot, math.nextafter(cut, math.inf))


def _leaf_indices(tree: Tree, block: Block, first: int) -> Iterable[int]:
    return map(dict(zip(block.answers.ids, count(first))).get, tree.ids, repeat(first))


def _joined(lists: Iterable[Iterable[int]]) -> Integers:
    return np.fromiter(chain.from_iterable(lists), np.intp)
