"""How much of an outline a picture shows, and the figures of each part."""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

from treerules.core.outline import Outline
from treerules.core.rules import Rule
from treerules.core.ruleset import Combine, RuleSet

_DRAWN_WHOLE = 32
_DEFAULT_ENDS = 24
"""Leaves and folded branches that still read well on one page."""
_DEFAULT_DEPTH = 8
_PAGE_SHAPE = 1.5


class Tally(NamedTuple):
    """The rules at or below a node, taken together."""

    rules: int
    rows: float | None
    mass: float
    answer: tuple[float, ...]
    """Class shares, or else the value or scores; empty if unknown."""


def tallies(rules: RuleSet, shape: Outline) -> list[Tally]:
    found = [Tally(0, None, 0.0, ())] * len(shape.nodes)
    for place in reversed(range(len(found))):
        node = shape.nodes[place]
        found[place] = _own(rules, node.leaf) if node.leaf else together([found[c] for c in node.children])
    return found


def together(parts: Sequence[Tally]) -> Tally:
    rows = [part.rows for part in parts if part.rows is not None]
    mass = sum(part.mass for part in parts)
    answer: tuple[float, ...] = ()
    if mass and all(part.answer and (part.mass or part.rows == 0) for part in parts):
        weighted = ([part.mass / mass * value for value in part.answer] for part in parts)
        answer = tuple(map(sum, zip(*weighted, strict=True)))
    return Tally(
        sum(part.rules for part in parts), sum(rows) if len(rows) == len(parts) else None, mass, answer
    )


def _own(rules: RuleSet, leaf: Rule) -> Tally:
    support = leaf.support
    if rules.is_classifier and rules.combine in (Combine.FIRST, Combine.VOTE):
        answer = (support and support.probabilities) or ()
    else:
        answer = rules.scores_of(leaf)
    return Tally(1, support.rows if support else None, (support and support.mass) or 0.0, answer)


def opened(
    shape: Outline, sizes: list[Tally], max_depth: int | None, path: Collection[int]
) -> dict[int, list[int]]:
    """The inner nodes that are drawn with their branches, and those branches.

    Without a depth limit, the nodes that most rows pass open first, until the page is full.
    A highlighted path is always drawn to its end.
    """
    shown: dict[int, list[int]] = {}
    whole = sizes[0].rules <= _DRAWN_WHOLE
    room = sizes[0].rules if whole else _DEFAULT_ENDS - 1
    pending = [(False, 0.0, 0, 0)]
    while pending:
        _, _, depth, node = heapq.heappop(pending)
        children = shape.nodes[node].children
        if max_depth is None and not whole and len(children) > _DEFAULT_ENDS:
            ranked = sorted(children, key=lambda child: (child not in path, -sizes[child].mass))
            children = sorted(ranked[: _DEFAULT_ENDS - 1])
        # A tree that is folded anyway also keeps to the depth of a page.
        shallow = depth < _DEFAULT_DEPTH or shape.is_list or whole
        fits = shallow and len(children) - 1 <= room if max_depth is None else depth < max_depth
        if children and (fits or node in path):
            shown[node] = children
            room -= len(children) - 1
            for child in children:
                heapq.heappush(pending, (child not in path, -sizes[child].mass, depth + 1, child))
    return shown


def fits_sideways(shown: dict[int, list[int]]) -> bool:
    """Whether the tree fills a landscape page better from left to right, as wide and shallow ones do."""
    level, widths = [0], []
    while level:
        widths.append(len(level))
        level = [child for node in level for child in shown.get(node, ())]
    # Leaves of different depths share some of their room.
    breadth = (max(widths) + sum(widths) - len(shown)) / 2
    upright, sideways = (
        max(width / _PAGE_SHAPE, height)
        for width, height in ((110 * breadth, 130 * len(widths)), (230 * len(widths), 50 * breadth))
    )
    return sideways < 0.8 * upright
