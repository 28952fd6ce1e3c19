"""The values on which each input of a step is tried, and which of them the step accepts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from treerules.importers.float_search import floats_at, ranks_of
from treerules.importers.probing.arrays import Cells, as_cells, values_of
from treerules.importers.probing.runner import Runner
from treerules.importers.steps import LARGEST_VALUE
from treerules.model.table import Flags, Floats

_MOST_EXAMPLES = 300
_MOST_RESPELT = 200
_UNSEEN = ("never seen", "!", "~ 7", " ", "", "0")
_SIZES = np.concatenate(
    [
        2.0 ** np.arange(-99, 99, 6),
        1.01 * 2.0 ** np.arange(-12, 34, 1 / 8),
        np.arange(1, 100),
        [LARGEST_VALUE],
    ]
)
_HUGE = np.array([-1e300, -1e100, -1e38, 1e38, 1e100, 1e300])


class InputKind(Enum):
    NUMBER = auto()
    TEXT = auto()
    FINITE = auto()  # an earlier step leaves it only a few values
    BOOLEAN = auto()
    OPAQUE = auto()  # it may only be passed on, as a date or a column that the step leaves alone


@dataclass(eq=False)
class Domain:
    """The values on which one input is tried."""

    kind: InputKind
    examples: Cells
    """Distinct, and known to be accepted."""
    special: Cells
    """The values that the step may treat in a way of their own."""
    ordinary: Cells
    """Text that it cannot know, or a grid of numbers in order."""
    may_be_missing: bool
    refused: set[Any] = field(default_factory=set)
    """Those of all these on which the step raises, with None for missing."""

    @classmethod
    def of(
        cls, kind: InputKind, examples: Cells, special: Sequence[Any], may_be_missing: bool, dtype: Any
    ) -> "Domain":
        seen = list(dict.fromkeys(value for value in values_of(examples) if value is not None))
        ordinary: Any = []
        if kind is InputKind.NUMBER:
            seen = seen[:_MOST_EXAMPLES]
            numbers = [value for value in special if not isinstance(value, str)]
            # log(x + 5) ends at -5.
            mirrored = [-value for value in numbers] if len(numbers) < 50 else []
            special = np.array([0.0, 1.0, -1.0, *numbers, *mirrored]).astype(dtype).tolist()
            special = [value for value in special if abs(value) <= LARGEST_VALUE]
            ordinary = _grid(np.unique([*seen, *special]), dtype)
        elif kind is InputKind.TEXT:
            special = [value for value in special if isinstance(value, str)]
            known = [*seen[:_MOST_RESPELT], *special[:_MOST_RESPELT]]
            alike = (new for old in known for new in (old.swapcase(), f"{old} ", f"~{old}", f"{old}~"))
            taken = {*seen, *special}
            ordinary = [text for text in dict.fromkeys([*_UNSEEN, *alike]) if text not in taken]
        return cls(kind, as_cells(seen), as_cells(dict.fromkeys(special)), as_cells(ordinary), may_be_missing)

    @property
    def tried(self) -> list[Any]:
        present = values_of(np.concatenate([self.examples, self.special, self.ordinary]))
        return list(dict.fromkeys([*present, *[None] * self.may_be_missing]))

    @property
    def accepted(self) -> list[Any]:
        return [value for value in self.tried if value not in self.refused]

    def line(self) -> tuple[Floats, Flags]:
        """The numbers that were tried, in order, and whether each was refused."""
        numbers = np.unique([value for value in self.tried if value is not None])
        return numbers, np.isin(numbers, [value for value in self.refused if value is not None])


def _grid(points: Floats, dtype: Any) -> Floats:
    """Numbers of every size, and beside and between some points, but none of those."""
    points = points[np.abs(points) <= LARGEST_VALUE]
    beside = floats_at(ranks_of(points, dtype) + np.array([[-1], [1]]), dtype).ravel()
    between = points[:-1] + 0.382 * np.diff(points)
    grid = np.concatenate([_SIZES, -_SIZES, beside, between, _HUGE, [-math.inf, math.inf]])
    return np.setdiff1d(grid.astype(dtype).astype(np.float64), points)


def find_refusals(runner: Runner, domains: list[Domain]) -> None:
    """Fill in `refused`. One call tries a kind of value on all inputs, and a failure is narrowed down."""
    numbers = {i: domain.ordinary for i, domain in enumerate(domains) if domain.kind is InputKind.NUMBER}
    texts = {i: domain.ordinary for i, domain in enumerate(domains) if domain.kind is InputKind.TEXT}

    def narrow(given: dict[int, Cells], alike: bool = False) -> None:
        """With `alike`, the values between some refused ones are taken to be refused too."""
        pending = [{index: cells for index, cells in given.items() if len(cells)}]
        while pending:
            some = pending.pop()
            if not some or runner.attempt(some, ()) is not None:
                continue
            (index, cells), *others = items = list(some.items())
            if others:
                pending += dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])
            elif len(cells) == 1 or (alike and _all_refused(runner, index, domains[index], cells)):
                domains[index].refused.update(values_of(cells))
            else:
                pending += ({index: half} for half in np.array_split(cells, 2))

    narrow({i: np.array([math.nan]) for i, domain in enumerate(domains) if domain.may_be_missing})
    narrow({i: domain.special for i, domain in enumerate(domains)})
    narrow(texts, alike=True)
    for sign in (1, -1):
        usual = {i: grid[(sign * grid > 0) & (abs(grid) <= LARGEST_VALUE)] for i, grid in numbers.items()}
        narrow(usual, alike=True)
    # Huge numbers are not narrowed down. If one input refuses them, all take the nearest accepted answer.
    for is_far in (lambda grid: np.isfinite(grid) & (abs(grid) > LARGEST_VALUE), np.isinf):
        far = {
            i: grid[is_far(grid) & ~np.where(grid < 0, *_refuses_largest(domains[i]))]
            for i, grid in numbers.items()
        }
        far = {i: cells for i, cells in far.items() if len(cells)}
        accepted = far if far and runner.attempt(far, ()) is not None else {}
        for i, grid in numbers.items():
            domains[i].refused.update(np.setdiff1d(grid[is_far(grid)], accepted.get(i, ())).tolist())
    for index in numbers:
        _find_edges(runner, index, domains[index])


def _refuses_largest(domain: Domain) -> list[bool]:
    """Whether it refuses the lowest and the highest of the numbers that are not far."""
    usual = domain.ordinary[abs(domain.ordinary) <= LARGEST_VALUE]
    return [usual[end] in domain.refused for end in (0, -1)]


def _all_refused(runner: Runner, index: int, domain: Domain, cells: Cells) -> bool:
    """Judged by the first and last, and by the numbers beside an example that lies between them."""
    telling = [0, len(cells) - 1]
    if domain.kind is InputKind.NUMBER:
        inside = np.sort(domain.examples[(cells[0] < domain.examples) & (domain.examples < cells[-1])])
        for after in np.searchsorted(cells, inside[len(inside) // 2 :][:1]):
            telling += after - 1, after
    return all(runner.attempt({index: cells[[one]]}, ()) is None for one in telling)


def _find_edges(runner: Runner, index: int, domain: Domain) -> None:
    """Add the two neighbouring floats at each end of a stretch of refused numbers."""
    (numbers, refused), dtype = domain.line(), runner.dtypes[index]
    ranks, near = ranks_of(numbers, dtype), abs(numbers) <= LARGEST_VALUE
    for before in np.flatnonzero((refused[1:] != refused[:-1]) & near[1:] & near[:-1]):
        good, bad = ranks[before : before + 2].tolist()[:: -1 if refused[before] else 1]
        if abs(good - bad) == 1:
            continue
        towards = 1 if bad > good else -1
        guesses = [good + towards, bad - towards]  # an edge is most often a round number, which the grid has
        while abs(good - bad) > 1:
            middle = guesses.pop() if guesses else (good + bad) // 2
            accepts = runner.attempt({index: floats_at(np.array([middle]), dtype)}, ()) is not None
            good, bad = (middle, bad) if accepts else (good, middle)
        edge = floats_at(np.array([good, bad]), dtype)
        domain.ordinary = np.union1d(domain.ordinary, edge)
        domain.refused.add(float(edge[1]))
