"""How much of an outline a picture shows."""

import heapq
from collections.abc import Collection
from typing import NamedTuple

from treerules.compile.outline import Outline
from treerules.compile.totals import NodeTotals

_DRAWN_WHOLE = 32
_DEFAULT_ENDS = 24
"""Leaves and folded branches that still read well on one page."""
_DEFAULT_DEPTH = 8
_LANDSCAPE, _PORTRAIT = 1.5, 0.85


class Part(NamedTuple):
    """As much of a picture as fits a printed page."""

    root: int
    ends: int
    """The most leaves and folded branches."""
    sequels: range = range(0)
    """The numbers of the parts that may go on from its folded branches."""


def opened(
    shape: Outline, sizes: list[NodeTotals], max_depth: int | None, path: Collection[int], part: Part | None
) -> dict[int, list[int]]:
    """The inner nodes that are drawn with their branches, and those branches.

    Without a depth limit, the nodes that most rows pass open first, until the page is full.
    A highlighted path is always drawn to its end.
    """
    shown: dict[int, list[int]] = {}
    root, ends = (part.root, part.ends) if part else (0, _DEFAULT_ENDS)
    whole = sizes[root].rules <= (ends if part else _DRAWN_WHOLE)
    room = sizes[root].rules if whole else ends - 1
    pending = [(False, 0.0, 0, root)]
    while pending:
        _, _, depth, node = heapq.heappop(pending)
        children = shape.nodes[node].children
        if max_depth is None and not whole and len(children) > ends:
            ranked = sorted(children, key=lambda child: (child not in path, -sizes[child].mass))
            children = sorted(ranked[: ends - 1])
        # A tree that is folded anyway also keeps to the depth of a page.
        shallow = depth < _DEFAULT_DEPTH or shape.is_list or whole
        fits = shallow and len(children) - 1 <= room if max_depth is None else depth < max_depth
        if children and (fits or node in path):
            shown[node] = children
            room -= len(children) - 1
            for child in children:
                heapq.heappush(pending, (child not in path, -sizes[child].mass, depth + 1, child))
    return shown


def fits_sideways(shown: dict[int, list[int]], part: Part | None) -> bool:
    """Whether the tree fills a page better from left to right, as wide and shallow ones do."""
    level, widths, page_shape = [part.root if part else 0], [], _PORTRAIT if part else _LANDSCAPE
    while level:
        widths.append(len(level))
        level = [child for node in level for child in shown.get(node, ())]
    # Leaves of different depths share some of their room.
    breadth = (max(widths) + sum(widths) - len(shown)) / 2
    upright, sideways = (
        max(width / page_shape, height)
        for width, height in ((110 * breadth, 130 * len(widths)), (230 * len(widths), 50 * breadth))
    )
    return sideways < 0.8 * upright
