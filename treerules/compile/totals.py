"""What the rules below each node of a tree add up to."""

from collections.abc import Callable, Sequence
from operator import mul
from typing import Any, NamedTuple, TypeVar

from treerules.compile.outline import Outline
from treerules.model.rules import Rule
from treerules.model.ruleset import RuleSet

T = TypeVar("T")


class NodeTotals(NamedTuple):
    rules: int
    rows: float | None
    mass: float
    """The training weight that reached them."""
    answer: tuple[float, ...]
    """The weighted mean of their class shares, values or scores; empty if it is not known."""


def from_leaves(
    children: Sequence[Sequence[int]],
    leaves: Sequence[Rule | None],
    of_leaf: Callable[[Rule], T],
    combine: Callable[[list[T]], T],
) -> list[T]:
    """A value for every node, where each child comes after its parent."""
    found: list[Any] = [None] * len(leaves)
    for node in reversed(range(len(leaves))):
        leaf = leaves[node]
        found[node] = combine([found[child] for child in children[node]]) if leaf is None else of_leaf(leaf)
    return found


def mass_of(leaf: Rule, unknown: float = 1.0) -> float:
    mass = leaf.support.mass if leaf.support else None
    return unknown if mass is None else mass


def shown_answer(rules: RuleSet, leaf: Rule) -> tuple[float, ...]:
    """The class shares behind a label, if they are known; or else the leaf's value or scores."""
    if leaf.outcome is None and not rules.has_labels:
        return ()
    return (
        ((leaf.support and leaf.support.probabilities) or ()) if rules.has_labels else rules.scores_of(leaf)
    )


def node_totals(
    shape: Outline, answer: Callable[[Rule], tuple[float, ...]], unknown_mass: float = 1.0
) -> list[NodeTotals]:
    def of_leaf(leaf: Rule) -> NodeTotals:
        return NodeTotals(1, leaf.support and leaf.support.rows, mass_of(leaf, unknown_mass), answer(leaf))

    return from_leaves(
        [node.children for node in shape.nodes], [node.leaf for node in shape.nodes], of_leaf, together
    )


def together(parts: Sequence[NodeTotals]) -> NodeTotals:
    rules, rows, masses, answers = zip(*parts, strict=True)
    mass, answer = sum(masses), ()
    if mass and all(answers) and all(part.mass or part.rows in (0, None) for part in parts):
        answer = tuple(sum(map(mul, masses, values)) / mass for values in zip(*answers, strict=True))
    return NodeTotals(sum(rules), None if None in rows else sum(rows), mass, answer)
