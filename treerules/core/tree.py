"""Tree: binary decisions in flat parallel lists, and `extract`, which turns them into rules."""

from dataclasses import dataclass, field, replace
from typing import Any

from treerules.core.conditions import Condition, Fallback, narrowed
from treerules.core.memory import bulk_allocation
from treerules.core.rules import Block, Rule
from treerules.core.ruleset import RuleSet

NO_NODE = -1


@dataclass(slots=True)
class Tree:
    """Node 0 is the root, and a child always comes after its parent.

    A multiway split is a chain along `no`. Learners and importers build trees; `lower` gives them to
    the evaluator and the emitters, with the very `Rule` objects of the RuleSet as leaves.
    """

    tests: list[tuple[Condition, ...]] = field(default_factory=list)
    """The conditions that must all hold for a row to go to `yes`; empty at a leaf."""
    yes: list[int] = field(default_factory=list)
    no: list[int] = field(default_factory=list)
    leaves: list[Rule | None] = field(default_factory=list)
    """At a leaf, the rule that answers. Its conditions and share play no part."""
    shares: dict[int, tuple[float, float]] = field(default_factory=dict)
    """At a blending node, the weights of `yes` and of `no`."""

    def __len__(self) -> int:
        return len(self.tests)

    def add(self, parent: int = NO_NODE, on_yes: bool = True) -> int:
        """A blank node under `parent`. The caller sets either its `tests` or its `leaves` entry."""
        node = len(self.tests)
        self.tests.append(())
        self.yes.append(NO_NODE)
        self.no.append(NO_NODE)
        self.leaves.append(None)
        if parent != NO_NODE:
            (self.yes if on_yes else self.no)[parent] = node
        return node

    def leaf(self, node: int) -> Rule:
        rule = self.leaves[node]
        assert rule is not None
        return rule

    def blend_weight(self, node: int) -> float:
        """The `w` of `w * yes + (1 - w) * no`, the answer when a blending node's feature is missing."""
        yes, no = self.shares[node]
        return yes / (yes + no) if yes else 0.0

    def masses(self) -> list[float]:
        """The training weight that reached each node; a leaf without figures counts as one."""
        masses = [0.0] * len(self)
        for node in reversed(range(len(self))):
            rule = self.leaves[node]
            if rule is None:
                masses[node] = masses[self.yes[node]] + masses[self.no[node]]
            else:
                mass = rule.support.mass if rule.support else None
                masses[node] = 1.0 if mass is None else mass
        return masses


def extract(trees: list[Tree], *, flat: bool | None = None, **header: Any) -> RuleSet:
    """Rules from trees, given the other fields of a RuleSet. Leaves are numbered in file order.

    By default one tree becomes flat rules. Ensembles, blended trees and surrogate tests stay nested,
    since flat rules would repeat each test for every leaf below it.
    """
    with bulk_allocation():
        if flat is None:
            flat = len(trees) == 1 and not trees[0].shares and not _has_surrogates(trees[0])
        for tree in trees:
            _tidy(tree)
        rules = RuleSet(lists=tuple(map(flat_rules if flat else nested_rules, trees)), **header)
    # The evaluator can walk these as they are, and need not lower the rules again.
    rules.derived("walked trees", lambda: trees)
    return rules


def reshaped(rules: RuleSet, trees: list[Tree], flat: bool) -> RuleSet:
    """The same model, written from its lowered trees as flat or nested rules."""
    blocks = []
    for tree in trees:
        block = flat_rules(tree) if flat else nested_rules(tree)
        seen: set[int | None] = set()
        walk = []
        for depth, rule in block.walk():
            if rule.id is not None and rule.id in seen and not isinstance(rule.outcome, Block):
                # A copy keeps the probabilities, but its rows are counted where the rule first stands.
                rule = rule._replace(id=None, support=rule.support and rule.support._replace(rows=0.0))
            seen.add(rule.id)
            walk.append((depth, rule))
        blocks.append(Block.from_walk(walk).numbered(keep=True))
    return replace(rules, lists=tuple(blocks))


def flat_rules(tree: Tree) -> Block:
    """One rule per reachable leaf, with the conditions of its path merged; the last is the default."""
    assert not tree.shares
    rules = []
    pending: list[tuple[int, tuple[Condition, ...] | None]] = [(0, ())]
    while pending:
        node, path = pending.pop()
        if path is None:
            continue
        leaf, test = tree.leaves[node], tree.tests[node]
        if leaf is not None:
            rules.append(Rule(path, leaf.outcome, leaf.support, leaf.id))
            continue
        # The failure of several conditions is no condition; the order of the rules implies it.
        pending.append((tree.no[node], narrowed(path, test[0].negated()) if len(test) == 1 else path))
        for condition in test:
            path = None if path is None else narrowed(path, condition)
        pending.append((tree.yes[node], path))
    last = next((place for place, rule in enumerate(rules) if not rule.conditions), len(rules) - 1)
    return Block([*rules[:last], rules[last]._replace(conditions=())])


def nested_rules(tree: Tree) -> Block:
    """One list per chain of decisions along `no`; a blending list holds the tests of one split."""
    tests, yes, no, leaves, shares = tree.tests, tree.yes, tree.no, tree.leaves, tree.shares
    chains: dict[int, list[Rule]] = {}  # by first node, each in reverse

    def branch(conditions: tuple[Condition, ...], child: int, share: float | None) -> Rule:
        leaf = leaves[child]
        if leaf is None:
            return Rule(conditions, Block(reversed(chains.pop(child))), None, None, share)
        return Rule(conditions, leaf.outcome, leaf.support, leaf.id, share)

    for node in reversed(range(len(tree))):
        if leaves[node] is None:
            yes_share, no_share = shares.get(node, (None, None))
            rest = no[node]
            chain = chains.pop(rest) if _continues(tree, node, rest) else [branch((), rest, no_share)]
            chain.append(branch(tests[node], yes[node], yes_share))
            chains[node] = chain
    return Block(reversed(chains[0]) if chains else [branch((), 0, None)])


def _continues(tree: Tree, node: int, rest: int) -> bool:
    if tree.leaves[rest] is not None:
        return False
    if node not in tree.shares or rest not in tree.shares:
        return node not in tree.shares and rest not in tree.shares
    (first,), (second,) = tree.tests[node], tree.tests[rest]
    assert not isinstance(first, Fallback) and not isinstance(second, Fallback)
    return first.feature == second.feature and tree.shares[node][1] == sum(tree.shares[rest])


def _tidy(tree: Tree) -> None:
    """Number the leaves, and drop `or missing` where no missing value can arrive."""
    tests, leaves, bits = tree.tests, tree.leaves, dict[str, int]()
    pending, number = [(0, 0)], 0
    while pending:
        node, present = pending.pop()
        leaf = leaves[node]
        if leaf is not None:
            number += 1
            leaves[node] = Rule((), leaf.outcome, leaf.support, number)
            continue
        on_yes = on_no = present
        test = tests[node][0]
        if len(tests[node]) == 1 and not isinstance(test, Fallback) and node not in tree.shares:
            bit = bits.get(test.feature) or bits.setdefault(test.feature, 1 << len(bits))
            if not test.missing:
                on_yes |= bit
            elif not present & bit:
                on_no |= bit
            elif test.on_present() is None:
                tests[node] = (test.or_missing(False),)
        pending += (tree.no[node], on_no), (tree.yes[node], on_yes)


def _has_surrogates(tree: Tree) -> bool:
    return any(isinstance(condition, Fallback) for test in tree.tests for condition in test)
