"""How much of an outline a picture shows."""

import heapq
from collections.abc import Collection

from treerules.compile.outline import Outline
from treerules.compile.totals import Totals

_DRAWN_WHOLE = 32
_DEFAULT_ENDS = 24
"""Leaves and folded branches that still read well on one page."""
_DEFAULT_DEPTH = 8
_PAGE_SHAPE = 1.5


def opened(
    shape: Outline, sizes: list[Totals], max_depth: int | None, path: Collection[int]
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
