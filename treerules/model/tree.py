"""Tree: binary decisions in flat parallel lists, and the rules that say the same."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain, compress
from operator import not_
from typing import Any

from treerules.model.conditions import Compound, Condition, Simple, narrowed, with_tests
from treerules.model.rules import Answers, Block, Rule, RuleId, Support

NO_NODE = -1


@dataclass
class Tree:
    """Node 0 is the root, and a child always comes after its parent.

    A multiway split is a chain along `no`. Learners, importers and the parser build trees, and `lower`
    makes one from any list for the evaluator and the targets.
    """

    tests: list[tuple[Condition, ...]] = field(default_factory=list)
    """The conditions that must all hold for a row to go to `yes`; empty at a leaf."""
    yes: list[int] = field(default_factory=list)
    no: list[int] = field(default_factory=list)
    outcomes: list[Any] = field(default_factory=list)
    supports: list[Support | None] = field(default_factory=list)
    ids: list[RuleId | None] = field(default_factory=list)
    """These three are those of the rule that answers at a leaf, and None elsewhere."""
    shares: dict[int, tuple[float, float]] = field(default_factory=dict)
    """At a blending node, the weights of `yes` and of `no`."""

    def __len__(self) -> int:
        return len(self.tests)

    def add(self, parent: int = NO_NODE, on_yes: bool = True) -> int:
        """A blank node under `parent`. The caller sets its `tests` entry, or calls `set_leaf`."""
        node = len(self.tests)
        self.tests.append(())
        self.yes.append(NO_NODE)
        self.no.append(NO_NODE)
        self.outcomes.append(None)
        self.supports.append(None)
        self.ids.append(None)
        if parent != NO_NODE:
            (self.yes if on_yes else self.no)[parent] = node
        return node

    def add_branches(
        self, node: int, tests: Sequence[tuple[Condition, ...]], shares: Sequence[float | None]
    ) -> list[int]:
        """Make a node a multiway split, and give a blank node for each branch. The last test is not used."""
        later_shares = list(accumulate(share or 0.0 for share in reversed(shares[1:])))
        branches = []
        for test, share, later in zip(tests, shares, reversed(later_shares), strict=False):
            self.tests[node] = test
            if share is not None:
                self.shares[node] = share, later
            branches.append(self.add(node, True))
            node = self.add(node, False)
        return [*branches, node]

    def set_leaf(self, node: int, rule: Rule) -> None:
        self.outcomes[node], self.supports[node], self.ids[node] = rule[1:4]

    @cached_property
    def leaves(self) -> tuple[Rule | None, ...]:
        """For each node of a finished tree, its answer as a rule with no conditions, if it is a leaf."""
        nodes = zip(self.tests, self.outcomes, self.supports, self.ids, strict=True)
        return tuple(
            None if test else Rule((), outcome, support, id_) for test, outcome, support, id_ in nodes
        )

    def leaf(self, node: int) -> Rule:
        rule = self.leaves[node]
        assert rule is not None
        return rule

    def blend_weight(self, node: int) -> float:
        """The `w` of `w * yes + (1 - w) * no`, the answer when a blending node's feature is missing."""
        yes, no = self.shares[node]
        return yes / (yes + no) if yes else 0.0


class TreeBlock(Block):
    """A nested list held as the arrays of its tree, which is in preorder and has one condition a node.

    The rules are made when someone asks for them; scoring a model never does.
    """

    tree: Tree

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    @cached_property
    def rules(self) -> tuple[Rule, ...]:  # type: ignore[override]
        return nested_rules(self.tree).rules

    @property
    def blends(self) -> bool:
        return False

    def leaves(self) -> Iterator[Rule]:
        # In preorder, the node before a leaf is the one whose test leads to it, or else another leaf.
        tests, (ids, outcomes, supports) = self.tree.tests, self.answers
        return map(Rule, compress([(), *tests], map(not_, tests)), outcomes, supports, ids)

    @cached_property
    def conditions(self) -> list[Condition]:
        return list(chain.from_iterable(self.tree.tests))

    @cached_property
    def answers(self) -> Answers:
        tree, is_leaf = self.tree, list(map(not_, self.tree.tests))
        columns: Any = tree.ids, tree.outcomes, tree.supports
        return Answers(*(list(compress(column, is_leaf)) for column in columns))

    def with_tests(self, changed: Callable[[Simple], Simple]) -> "TreeBlock":
        tests = [tuple(with_tests(old, changed) for old in test) for test in self.tree.tests]
        return TreeBlock(replace(self.tree, tests=tests))

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeBlock, (replace(self.tree),)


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
    last = next((index for index, rule in enumerate(rules) if not rule.conditions), len(rules) - 1)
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
    """Whether a node and its `no` child are rules of one list."""
    if tree.leaves[rest] is not None:
        return False
    if node not in tree.shares or rest not in tree.shares:
        return node not in tree.shares and rest not in tree.shares
    (first,), (second,) = tree.tests[node], tree.tests[rest]
    assert not isinstance(first, Compound) and not isinstance(second, Compound)
    return first.feature == second.feature and tree.shares[node][1] == sum(tree.shares[rest])
