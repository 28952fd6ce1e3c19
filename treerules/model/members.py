"""A model made of several models. Its lists are theirs in turn, and a `Member` holds the rest of each."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from treerules.model.links import Link
from treerules.model.rules import Combine
from treerules.model.schema import Label
from treerules.model.stages import Calibrator, TransformStep

if TYPE_CHECKING:
    from treerules.model.ruleset import RuleSet


class Pooling(StrEnum):
    MEAN = "mean"  # of the probabilities or values, each times its weight, summed in file order
    VOTE = "vote"  # a class scores the share of the weight whose models predict it
    MEDIAN = "median"  # the lowest value that has half the weight at or below it


class Member(NamedTuple):
    """After the first two, each field is the one of that name in a RuleSet."""

    list_count: int
    weight: float
    combine: Combine
    tree_class: tuple[int, ...]
    base: tuple[float, ...]
    link: Link
    scale: float
    ties: tuple[int, ...]
    score_class: int
    threshold: float | None
    positive: Label | None
    boundary: float
    calibration: tuple[Calibrator, ...]
    transform: tuple[TransformStep, ...]
    pooling: Pooling
    members: tuple["Member", ...]


_SETTINGS = Member._fields[2:]


def fields_of_pool(models: Sequence["RuleSet"], weights: Sequence[float]) -> dict[str, Any]:
    """The `lists`, `combine` and `members` of a RuleSet that is made of these models."""
    members = (
        Member(len(model.lists), float(weight), *(getattr(model, name) for name in _SETTINGS))
        for model, weight in zip(models, weights, strict=True)
    )
    lists = chain.from_iterable(model.lists for model in models)
    return {"lists": tuple(lists), "combine": Combine.MEAN, "members": tuple(members)}


def models_of(rules: "RuleSet") -> Iterator["RuleSet"]:
    """The inverse of `fields_of_pool`."""
    start = 0
    for member in rules.members:
        lists = rules.lists[start : start + member.list_count]
        settings = {name: getattr(member, name) for name in _SETTINGS}
        yield type(rules)(rules.target, rules.features, lists, **settings)
        start += member.list_count


def count_members(members: Sequence[Member]) -> int:
    """Those within other members are counted too."""
    return sum(1 + count_members(member.members) for member in members)


def pool_depth(members: Sequence[Member]) -> int:
    return max((1 + pool_depth(member.members) for member in members), default=0)
