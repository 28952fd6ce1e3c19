"""Rules, and the first-match lists they form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import chain, count, zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from treerules.model.conditions import Condition, Simple, with_tests
from treerules.model.schema import Label
from treerules.util.limits import MAX_RULE_ID

if TYPE_CHECKING:
    from treerules.model.tree import Tree


RuleId = int | str


class Combine(StrEnum):
    FIRST = "first"  # one list, whose outcome is the answer
    VOTE = "vote"  # each list gives a label; a class scores its share of the lists
    MEAN = "mean"  # each score is summed in file order, then divided by the number of lists that add to it
    SUM = "sum"  # each score starts at its base and is summed in file order


class Support(NamedTuple):
    """The training data behind a rule. Any part may be unknown."""

    rows: float | None = None
    counts: tuple[float, ...] | None = None
    """Weight per class, in the order of `classes`. A rule of no rows may carry its parent's."""
    weight: float | None = None
    """Total weight, where there are no counts and it differs from `rows`."""

    @property
    def mass(self) -> float | None:
        """The training weight that reached the rule."""
        if self.rows == 0:
            return 0.0
        if self.counts is not None:
            return sum(self.counts)
        return self.rows if self.weight is None else self.weight

    @property
    def probabilities(self) -> tuple[float, ...] | None:
        total = sum(self.counts or ())
        return tuple(weight / total for weight in self.counts or ()) if total else None


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    """All must hold. The last rule of a list, its default, has none."""
    outcome: "Label | float | tuple[float, ...] | Block | None"
    """A label, a number, one score per class, another list, or None for the answer `missing`."""
    support: Support | None = None
    id: RuleId | None = None
    """A number or a name, unique in a top-level list. A rule that opens a block has no id or support."""
    share: float | None = None
    """In a blended list, this branch's weight when the list's feature is missing."""
    reason: str | None = None
    """The text after `because`."""


class Answers(NamedTuple):
    """The rules of a list that give an answer, as columns in file order."""

    ids: Sequence[Any]
    outcomes: Sequence[Any]
    supports: Sequence[Support | None]


class Block:
    """A first-match list that ends in a default. Nothing here recurses, since blocks nest deeply."""

    tree: "Tree | None" = None
    """The decisions that the rules were made from, if any. Its leaves have the rules' ids."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)

    @property
    def blends(self) -> bool:
        return any(rule.share is not None for rule in self.rules)

    @property
    def is_flat(self) -> bool:
        return not any(
            issubclass(form, Block) for form in set(map(type, map(attrgetter("outcome"), self.rules)))
        )

    @cached_property
    def conditions(self) -> list[Condition]:
        """Those of every rule, at any depth."""
        rules = self.rules if self.is_flat else (rule for _, rule in self.walk())
        return list(chain.from_iterable(map(attrgetter("conditions"), rules)))

    @cached_property
    def answers(self) -> Answers:
        leaves = list(self.leaves())
        return Answers(*(list(map(attrgetter(part), leaves)) for part in ("id", "outcome", "support")))

    def walk(self) -> Iterator[tuple[int, Rule]]:
        """Every rule in file order, with the number of blocks around it."""
        open_lists = [iter(self.rules)]
        while open_lists:
            for rule in open_lists[-1]:
                yield len(open_lists) - 1, rule
                if isinstance(rule.outcome, Block):
                    open_lists.append(iter(rule.outcome.rules))
                    break
            else:
                open_lists.pop()

    def leaves(self) -> Iterator[Rule]:
        """The rules that give an answer, in file order."""
        if self.is_flat:
            return iter(self.rules)
        return (rule for _, rule in self.walk() if not isinstance(rule.outcome, Block))

    @classmethod
    def from_walk(cls, walk: Iterable[tuple[int, Rule]]) -> "Block":
        """The inverse of `walk`: map over a walk and rebuild, to change rules at any depth."""
        open_lists: list[list[Rule]] = [[]]

        def close_down_to(depth: int) -> None:
            while len(open_lists) > depth + 1:
                inner = cls(open_lists.pop())
                open_lists[-1][-1] = open_lists[-1][-1]._replace(outcome=inner)

        for depth, rule in walk:
            close_down_to(depth)
            open_lists[-1].append(rule)
            if isinstance(rule.outcome, Block):
                open_lists.append([])
        close_down_to(0)
        return cls(open_lists[0])

    def with_tests(self, changed: Callable[[Simple], Simple]) -> "Block":
        """With `changed` applied to each simple test, at any depth and within compound conditions too."""
        return Block.from_walk(
            (depth, rule._replace(conditions=tuple(with_tests(old, changed) for old in rule.conditions)))
            for depth, rule in self.walk()
        )

    def numbered(self, keep: bool = False) -> "Block":
        """With ids 1, 2, 3 and so on; with `keep`, only rules that lack an id get one: the next free one."""
        taken = {0, *(rule.id for rule in self.leaves() if keep and isinstance(rule.id, int))}
        # Named rules count too, so the first unnamed rule after three named ones is number 4.
        first = max(max(taken), sum(keep and isinstance(rule.id, str) for rule in self.leaves())) + 1
        ids = chain(range(first, MAX_RULE_ID + 1), (n for n in count(1) if n not in taken))
        return self.with_leaves(
            lambda rule: rule if keep and rule.id is not None else rule._replace(id=next(ids))
        )

    def with_leaves(self, change: Callable[[Rule], Rule]) -> "Block":
        """With each rule that gives an answer changed, in file order."""
        walk = (
            (depth, rule if isinstance(rule.outcome, Block) else change(rule)) for depth, rule in self.walk()
        )
        return Block.from_walk(walk)

    def _shallow(self) -> Iterator[tuple[Any, ...]]:
        for depth, rule in self.walk():
            yield depth, rule._replace(outcome="") if isinstance(rule.outcome, Block) else rule

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and all(
            a == b for a, b in zip_longest(self._shallow(), other._shallow())
        )

    def __hash__(self) -> int:
        return hash(tuple(self._shallow()))

    def __repr__(self) -> str:
        return f"<Block of {len(self.rules)} rules>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would recurse into nested blocks, so it is given them walked out.
        walk = [
            (depth, rule._replace(outcome=Block(())) if isinstance(rule.outcome, Block) else rule)
            for depth, rule in self.walk()
        ]
        return (Block.from_walk, (walk,)) if walk else (Block, ((),))


def total_support(supports: Iterable[Support | None]) -> Support | None:
    """The support of several rules taken together; a part is known only if it is known for all."""
    given = list(supports)
    known = [support for support in given if support is not None]
    if len(known) < len(given) or not known:
        return None
    reached = [support for support in known if support.rows != 0] or known[:1]

    def total(values: list[Any]) -> Any:
        return None if None in values else sum(values)

    rows = total([support.rows for support in reached])
    if all(support.counts is not None for support in reached):
        return Support(
            rows, tuple(map(sum, zip(*(support.counts or () for support in reached), strict=True)))
        )
    weight = total([support.mass for support in reached])
    return Support(rows, None, None if weight == rows else weight)
