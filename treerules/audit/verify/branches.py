"""The tests that a saved export holds, as lists of rules to make probes from.

The reading may be rough: it only chooses rows, and running the file gives the answers.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice, product
from typing import Any

from treerules.model import conditions
from treerules.model.conditions import Simple, both, either, is_always, is_missing, is_never, one_of
from treerules.model.rules import Block, Rule
from treerules.model.schema import Feature, Kind

Disjunction = list[dict[str, Simple]]
"""A test in disjunctive form: a row passes if it meets all the conditions of any one way."""

ANY_ROW: Disjunction = [{}]
"""Also stands for a test that cannot be read."""

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_MOST_WAYS = 32


@dataclass(eq=False)
class Branch:
    ways: Disjunction
    yes: "Branch | None"
    no: "Branch | None"
    """None stands for a leaf."""


def compared(feature: Feature | None, operator: str, values: Sequence[Any]) -> Simple | None:
    """The rows in which a feature compares so with a constant, or equals one of several. None is missing."""
    if feature is None or not values:
        return None
    present = [value for value in values if value is not None and value == value]
    if not present:
        return is_missing(feature) if operator == "=" else None
    if not all(isinstance(value, int | float if feature.kind.has_cuts else str) for value in present):
        return None
    exact = Feature(feature.name, feature.kind.family)
    if operator == "=" and feature.kind is not Kind.ANY:
        return one_of(exact, present, len(present) < len(values))
    if not (feature.kind.is_number or feature.kind.is_temporal):
        return None
    return conditions.compared(exact, operator, float(present[0]))


def passing(test: Simple | None) -> Disjunction:
    return ANY_ROW if test is None else [{test.feature: test}]


def all_of(tests: Iterable[Disjunction]) -> Disjunction:
    def together(first: Disjunction, second: Disjunction) -> Disjunction:
        ways = (
            a | {name: both(a[name], test) if name in a else test for name, test in b.items()}
            for a, b in product(first, second)
        )
        return list(islice((way for way in ways if not any(map(is_never, way.values()))), _MOST_WAYS))

    return reduce(together, tests, ANY_ROW)


def any_of(tests: Iterable[Disjunction]) -> Disjunction:
    """Ways that differ on one feature become one. Those that cannot be read are left out."""
    found: dict[frozenset[str], Disjunction] = {}
    given = [way for ways in tests for way in ways]
    for way in filter(None, given):
        alike = found.setdefault(frozenset(way), [])
        for index, known in enumerate(alike[:_MOST_WAYS]):
            if len(names := [name for name in way if way[name] != known[name]]) <= 1:
                alike[index] = known | {name: either(known[name], way[name]) for name in names}
                break
        else:
            alike.append(way)
    return [way for alike in found.values() for way in alike] or given[:1]


def as_lists(branches: Iterable[Branch]) -> list[Block]:
    """A list for each tree among the branches, in which parents must come before their children."""
    written: set[Branch | None] = {None}
    walks = (_walk(branch, written) for branch in branches if branch not in written)
    blocks = (Block.from_walk(walk).numbered() for walk in walks)
    return list(dict.fromkeys(block for block in blocks if len(block.rules) > 1))


def leaf_regions(block: Block) -> frozenset[frozenset[Simple]] | None:
    """The rows of each leaf, however the tests are arranged. None if a rule has several tests."""
    regions: list[frozenset[Simple]] = []
    untaken: list[dict[str, Simple]] = [{}]  # at each depth, the rows that no rule has taken yet
    for depth, rule in block.walk():
        del untaken[depth + 1 :]
        region = untaken[depth]
        for test in rule.conditions:
            if len(rule.conditions) > 1 or not isinstance(test, Simple):
                return None
            region, untaken[depth] = _narrowed(region, test), _narrowed(region, test.negated())
        if isinstance(rule.outcome, Block):
            untaken.append(region)
        else:
            regions.append(frozenset(region.values()))
    return frozenset(regions)


def _narrowed(region: dict[str, Simple], test: Simple) -> dict[str, Simple]:
    return region | {test.feature: both(region[test.feature], test) if test.feature in region else test}


def _walk(root: Branch, written: set[Branch | None]) -> Iterator[tuple[int, Rule]]:
    pending: list[tuple[int, Rule | Branch | None]] = [(0, root)]
    while pending:
        depth, item = pending.pop()
        if isinstance(item, Rule):
            yield depth, item
        elif item is None or item in written:
            yield depth, Rule((), 0.0)
        else:
            written.add(item)
            ways, yes, no = item.ways, item.yes, item.no
            if len(ways) > 1 and all(len(way) == 1 for way in ways):  # the opposite has only one way
                ways = all_of(passing(test.negated()) for way in ways for test in way.values())
                yes, no = no, yes
            rules = [Rule(tuple(test for test in way.values() if not is_always(test)), 0.0) for way in ways]
            rules = [rule for rule in rules if rule.conditions]
            pending += [(depth, no), *((depth, rule) for rule in reversed(rules))]
            if rules and yes not in written:
                pending[-1:] = (depth + 1, yes), (depth, rules[0]._replace(outcome=Block(())))
