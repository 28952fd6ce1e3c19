"""A flat list as the searches see it, when two rules may merge, and what then becomes of their support."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

from treerules.logic.boxes import BoxSpace
from treerules.logic.cover import Cover, OutOfWork
from treerules.logic.space import Box
from treerules.model.rules import Rule, Support, total_support

_WORK_PER_RULE = 300


class Clause(NamedTuple):
    box: Box
    outcome: int
    """Equal for rules that may stand in for each other."""


class Length(NamedTuple):
    """What `simplify` lowers, compared in this order."""

    conditions: int
    rules: int
    words: int


def length(space: BoxSpace, clauses: Sequence[Clause]) -> Length:
    parts = [space.length(name, mask) for box, _ in clauses for name, mask in box.items()]
    return Length(sum(part[0] for part in parts), len(clauses), sum(part[1] for part in parts))


def by_outcome(clauses: Sequence[Clause]) -> dict[int, int]:
    """For each outcome, the bitset of the clauses that give it."""
    sets: dict[int, int] = {}
    for index, (_, outcome) in enumerate(clauses):
        sets[outcome] = sets.get(outcome, 0) | 1 << index
    return sets


def name_of(leaf: Rule) -> str | None:
    """A name is part of a rule's answer, as its reason is. A number is not."""
    return leaf.id if isinstance(leaf.id, str) else None


class Merging(NamedTuple):
    probabilities: bool
    """Whether the class counts are part of a rule's answer; else only its outcome is."""

    def key(self, leaf: Rule) -> Hashable:
        shares = leaf.support.probabilities if self.probabilities and leaf.support else None
        return leaf.outcome, shares, name_of(leaf), leaf.reason

    def merged(self, leaves: Sequence[Rule]) -> Support | None:
        """The support of one rule that takes all the rows of some rules with one key."""
        if len(leaves) == 1:
            return leaves[0].support
        support = total_support(leaf.support for leaf in leaves)
        counted = support is not None and support.rows is not None
        same = self.key(leaves[0]._replace(support=support)) == self.key(leaves[0])
        return support if counted and same else self.uncounted(leaves[0])

    def uncounted(self, leaf: Rule) -> Support | None:
        """The support of a rule that answers like this one, for an unknown part of its rows."""
        if not self.probabilities or leaf.support is None or leaf.support.probabilities is None:
            return None
        shares = Support(None, leaf.support.probabilities)
        return shares if shares.probabilities == shares.counts else Support(None, leaf.support.counts)


def origins(space: BoxSpace, old: list[Clause], new: list[Clause]) -> dict[int, list[int]]:
    """For each new rule that takes whole old rules and nothing else, the indices of those."""
    cover = Cover(space, [box for box, _ in new + old], _WORK_PER_RULE * len(old) + space.extra_work)
    listed, giving = (1 << len(new)) - 1, by_outcome(new)
    found: dict[int, list[int]] = {}
    divided = 0
    for index, (box, outcome) in enumerate(old):
        rivals, earlier = giving.get(outcome, 0), (1 << index) - 1 << len(new)
        takers = rivals
        if rivals.bit_count() > 1:
            with suppress(OutOfWork):
                candidates = cover.candidate_matches(box, earlier, listed, rivals)
                takers = sum(
                    1 << taker
                    for taker, part, avoid in candidates
                    if cover.find_uncovered(part, avoid) is not None
                )
        if takers.bit_count() == 1:
            found.setdefault(takers.bit_length() - 1, []).append(index)
        else:
            divided |= takers
    return {taker: indices for taker, indices in found.items() if not divided >> taker & 1}
