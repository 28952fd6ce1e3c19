"""`outline`: a rule list as people see it, a multiway tree in which every rule stands exactly once.

`lower` may reorder tests and copy rules, which suits a machine. Pictures, explanations and importances
need the decisions as they were written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from operator import or_
from typing import NamedTuple

from treerules.compile.implied_tree import implied_tree
from treerules.logic.space import Box, Space
from treerules.model.conditions import (
    Compound,
    Condition,
    Simple,
    deciding_tests,
    first_matches,
    is_never,
    narrowed,
    simple_parts,
)
from treerules.model.rules import Block, Rule, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.tree import NO_NODE, Tree, nested_rules
from treerules.model.wording import is_handwritten
from treerules.util.allocation import bulk_allocation


@dataclass(slots=True)
class Node:
    parent: int
    conditions: tuple[Condition, ...] = ()
    """What leads here from the parent. Empty where that is the failure of a whole rule."""
    share: float | None = None
    """The part of a blended row that comes this way."""
    children: list[int] = field(default_factory=list)
    leaf: Rule | None = None


class Outline(NamedTuple):
    nodes: list[Node]
    """The root first, and each child after its parent."""
    is_list: bool
    """Whether the rules overlap, so that each decision is one whole rule and the next follows its failure."""
    is_implied: bool
    """Whether it is a tree of flat rules that leave out part of their paths, which earlier rules imply."""
    by_id: dict[RuleId | None, int]
    """The node of each rule."""
    known_paths: dict[int, tuple[Condition, ...]]

    def trail(self, node: int) -> Iterator[int]:
        """A node and its ancestors."""
        while node != NO_NODE:
            yield node
            node = self.nodes[node].parent

    def path(self, node: int) -> tuple[Condition, ...]:
        """What holds for every row at a node, with the bounds on each feature merged."""
        if self.is_list:
            return self.nodes[node].conditions
        for step in reversed(list(takewhile(lambda step: step not in self.known_paths, self.trail(node)))):
            path = self.known_paths[self.nodes[step].parent]
            for condition in self.nodes[step].conditions:
                merged = narrowed(path, condition)
                path = (*path, condition) if merged is None else merged
            self.known_paths[step] = path
        return self.known_paths[node]

    def deciding_features(self, node: int) -> list[str]:
        """The features that an inner node asks about."""
        conditions = self.nodes[self.nodes[node].children[0]].conditions
        return list(dict.fromkeys(test.feature for test in deciding_tests(conditions)))


def outline(rules: RuleSet, tree_index: int = 0) -> Outline:
    """The outline of one of the lists."""
    with bulk_allocation():
        return rules.cached(
            f"outline {tree_index}", lambda: _outline(rules.lists[tree_index], len(rules.lists) > 1)
        )


def _outline(block: Block, in_ensemble: bool) -> Outline:
    is_list = is_implied = False
    flat = block.is_flat and not block.blends
    if flat and not in_ensemble and is_handwritten(block.conditions):
        is_list = True  # as a tree, its rules would lose the form that their writer gave them
    elif flat and not _is_look_up(block.rules):
        tree = _tree_behind(block.rules)
        if tree is None and not in_ensemble:
            tree = implied_tree(block.rules, balanced=False)
            is_implied = tree is not None
        is_list = tree is None and not in_ensemble
        block = block if tree is None else nested_rules(tree)
    nodes = [Node(NO_NODE)]
    by_id = {}
    pending = [(0, Rule((), block))]

    def branch(parent: int, conditions: tuple[Condition, ...], share: float | None) -> int:
        nodes[parent].children.append(len(nodes))
        nodes.append(Node(parent, conditions, share))
        return len(nodes) - 1

    while pending:
        node, opener = pending.pop()
        if not isinstance(opener.outcome, Block):
            nodes[node].leaf, by_id[opener.id] = opener, node
            continue
        rules = opener.outcome.rules
        total = sum(rule.share or 0 for rule in rules)
        rest: tuple[Condition, ...] = ()  # what the parent's branches so far have left
        for index, run in enumerate(_runs(rules[:-1], is_list)):
            node = branch(node, rest, None) if index else node
            taken = [run[0].conditions]
            rest = (taken[0][0].negated(),) if len(taken[0]) == 1 and not is_list else ()
            if len(run) > 1:
                taken = [(part,) for part in first_matches(_tests(run))]
                rest = taken.pop()
            for rule, conditions in zip(run, taken, strict=True):
                pending.append((branch(node, conditions, (rule.share or 0) / total if total else None), rule))
        if len(rules) > 1 and total:
            # No single branch takes a missing value.
            (left,) = simple_parts(rest)
            node = branch(node, (left.or_missing(False),), (rules[-1].share or 0) / total)
        elif len(rules) > 1:
            node = branch(node, rest, None)
        pending.append((node, rules[-1]))
    return Outline(nodes, is_list, is_implied, by_id, {0: ()})


def _runs(rules: Sequence[Rule], apart: bool) -> list[list[Rule]]:
    """Neighbours that each have one test, on one feature, together; every other rule alone."""
    runs: list[list[Rule]] = []
    last = None
    for rule in rules:
        test, *others = rule.conditions
        feature = None if apart or others or isinstance(test, Compound) else test.feature
        feature = None if is_handwritten([test]) and rule.share is None else feature
        if feature is None or feature != last:
            runs.append([])
        runs[-1].append(rule)
        last = feature
    return runs


def _tests(run: Sequence[Rule]) -> list[Simple]:
    return list(simple_parts(rule.conditions[0] for rule in run))


def _is_look_up(rules: Sequence[Rule]) -> bool:
    """Whether a flat list is one multiway split already: no two tests overlap, and every rule can fire."""
    if len(rules) < 3 or len(_runs(rules[:-1], False)) > 1:
        return False
    tests = _tests(rules[:-1])
    parts = first_matches(tests)
    return parts[:-1] == tests and not any(map(is_never, parts))


def _tree_behind(rules: tuple[Rule, ...]) -> Tree | None:
    """The tree whose leaves, from left to right, are these flat rules; None if there is none."""
    conditions = [condition for rule in rules for condition in rule.conditions]
    if any(isinstance(condition, Compound) for condition in conditions):
        return None
    space = Space(conditions)
    boxes = [space.box(rule.conditions) for rule in rules[:-1]]
    tree = Tree()
    pending = [(tree.add(), 0, len(rules), space.full, dict[str, list[int]]())]
    while pending:
        node, start, end, region, unions = pending.pop()
        if end - start == 1:
            if any(region[name] & ~mask for name, mask in (boxes[start:end] or [{}])[0].items()):
                return None
            tree.set_leaf(node, rules[start])
            continue
        cuts = list(_cuts(boxes, start, min(end, len(boxes)), region, end == len(rules), unions))
        if not cuts:
            return None
        # The default states no conditions, so a deeper cut can look clean too. The true one parts off most.
        count, name, mask = max(cuts)
        tree.tests[node] = (space.condition(name, mask, region[name]),)
        pending.append((tree.add(node, True), start, start + count, {**region, name: mask}, {}))
        pending.append(
            (tree.add(node, False), start + count, end, {**region, name: region[name] & ~mask}, unions)
        )
    return tree


def _cuts(
    boxes: list[Box], start: int, stop: int, region: Box, has_default: bool, unions: dict[str, list[int]]
) -> Iterator[tuple[int, str, int]]:
    """For each feature, how many of the first boxes it parts from all the others, and their mask.

    `unions` keeps, by feature, the union of the last 0, 1, 2... masks, for all stretches with this `stop`.
    """
    for name, first in boxes[start].items():
        allowed = region[name]
        if not allowed & ~first or not allowed & first:
            continue
        if name not in unions:
            masks = (box.get(name, -1) for box in reversed(boxes[start:stop]))
            unions[name] = list(accumulate(masks, or_, initial=0))
        mask = 0
        for count in range(1, stop - start + 1):
            mask |= boxes[start + count - 1].get(name, -1) & allowed
            if mask == allowed or (start + count == stop and not has_default):
                break
            if not mask & unions[name][stop - start - count]:
                yield count, name, mask
                break
