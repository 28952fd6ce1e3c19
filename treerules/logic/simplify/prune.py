"""The linear pass over a list at every depth: drop dead rules and implied conditions, fold equal branches."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from treerules.logic.boxes import BoxSpace
from treerules.logic.needless import implied_conditions, without_idle_options
from treerules.logic.reach import Reach, Visit
from treerules.logic.simplify.clauses import Merging
from treerules.logic.space import Box
from treerules.model.conditions import AnyOf, Condition, all_of, any_of
from treerules.model.rules import Block, Rule
from treerules.model.schema import Feature


@dataclass(slots=True)
class _Tail:
    """The end of a list, built from its default upwards."""

    rules: list[Rule] = field(default_factory=list)
    key: int = -1
    """Equal for tails that are written alike, their support aside."""
    blends: bool = False
    later_shares: float = 0.0

    def block(self) -> Block:
        return Block(reversed(self.rules))

    def as_outcome(self) -> Rule:
        return self.rules[0]._replace(share=None) if len(self.rules) == 1 else Rule((), self.block())


def pruned(block: Block, schema: Mapping[str, Feature], merging: Merging, search: bool = True) -> Block:
    """Without `search`, a rule that only several conditions at once can hide is kept."""
    reach = Reach(block, schema, search)
    visits = [
        (visit.depth, visit.rule, visit.blends, _conditions(reach.space, visit))
        for visit in reach.visits()
        if visit.reached
    ]
    keys: dict[Hashable, int] = {}
    tails: dict[int, _Tail] = {}
    for depth, rule, blends, conditions in reversed(visits):
        inner = tails.pop(depth + 1, None)
        if inner is None:
            inner = _Tail([rule._replace(conditions=())], keys.setdefault(merging.key(rule), len(keys)))
        tail = tails.get(depth)
        share = rule.share if blends else None
        if tail is None or not conditions:
            # The last rule that a row can reach is the default, and a block after `else` needs no braces.
            if blends or inner.blends or len(inner.rules) == 1:
                inner = _Tail([inner.as_outcome()._replace(share=share)], inner.key, blends, share or 0.0)
            tails[depth] = inner
        elif inner.key == tail.key and (not blends or _mixes_exactly(inner, tail, share or 0.0)):
            _fold(inner, tail, share, merging)
        else:
            tail.rules.append(inner.as_outcome()._replace(conditions=conditions, share=share))
            tail.key = keys.setdefault((conditions, inner.key, tail.key, share, tail.later_shares), len(keys))
            tail.later_shares += share or 0.0
    only = tails[0].as_outcome()
    return only.outcome if isinstance(only.outcome, Block) else Block([only])


def trimmed(block: Block, schema: Mapping[str, Feature]) -> Block:
    """Without implied conditions, and without the options of an `or` that never decide."""
    reach = Reach(block, schema)

    def unimplied(written: tuple[Condition, ...], stated: Box) -> tuple[Condition, ...]:
        # One is always kept: a rule with none would stand as a default before others.
        implied = list(implied_conditions(reach, written, stated))[: len(written) - 1]
        return tuple(own for index, own in enumerate(written) if index not in implied)

    def with_shorter_options(test: Condition) -> Condition:
        if not isinstance(test, AnyOf):
            return test
        options = tuple(tuple(map(with_shorter_options, unimplied(option, {}))) for option in test.options)
        return test if options == test.options else any_of([all_of(option) for option in options])

    def needed(visit: Visit) -> Rule:
        if not visit.reached or visit.blends or not (written := visit.rule.conditions):
            return visit.rule
        rule = visit.rule._replace(conditions=unimplied(written, visit.stated))
        conditions, idle = without_idle_options(reach, visit._replace(rule=rule))
        # An `or` that has just changed is not in this space, so it waits for the next round.
        return rule._replace(conditions=conditions if idle else tuple(map(with_shorter_options, conditions)))

    return Block.from_walk((visit.depth, needed(visit)) for visit in reach.visits())


def _conditions(space: BoxSpace, visit: Visit) -> tuple[Condition, ...]:
    """The rule's conditions, one per feature, for the rows that come to it."""
    written = visit.rule.conditions
    if visit.blends or not written:
        return written
    masks = {
        name: space.simplest(name, mask, visit.region[name]) if name in visit.region else mask
        for name, mask in visit.box.items()
    }
    if len(masks) == len(written) and masks == visit.box:
        return written
    parts: dict[str, list[tuple[Condition, int]]] = {}
    for test in written:
        for name, mask in space.box([test]).items():
            parts.setdefault(name, []).append((test, space.length(name, mask)[0]))
    conditions: list[Condition] = []
    for name, mask in masks.items():
        # `x > 0 and x != 5` is shorter than the two stretches that it leaves.
        if space.length(name, mask)[0] > sum(count for _, count in parts[name]):
            conditions += dict(parts[name])
        elif mask != space.full[name]:
            conditions += space.tests({name: mask}, dict(parts[name]))
    return tuple(conditions)


def _mixes_exactly(inner: _Tail, tail: _Tail, share: float) -> bool:
    """Whether blending two equal leaves gives their scores to the last bit, which could decide a tie."""
    outcome = inner.rules[0].outcome
    if len(inner.rules) > 1 or isinstance(outcome, Block) or len(tail.rules) > 1:
        return False
    weight = share / (share + tail.later_shares) if share else 0.0
    scores = outcome if isinstance(outcome, tuple) else (float(outcome or 0),)
    return all(weight * score + (1 - weight) * score == score for score in scores)


def _fold(inner: _Tail, tail: _Tail, share: float | None, merging: Merging) -> None:
    """Give the tail the rows of a branch that is written just like it."""
    twins = inner.block().leaves()
    folded = tail.block().with_leaves(lambda rule: rule._replace(support=merging.merged([rule, next(twins)])))
    tail.rules = list(reversed(folded.rules))
    if share:
        tail.later_shares += share
        tail.rules[0] = tail.rules[0]._replace(share=tail.later_shares)
