"""RuleSet: the one form of a model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from treerules.core.conditions import Condition, Ranges, simple_parts
from treerules.core.errors import OptionError
from treerules.core.rules import Block, Rule
from treerules.core.schema import Feature, Label, Target
from treerules.core.spelling import comparisons

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from treerules.core.table import Table

FORMAT_VERSION = 1
T = TypeVar("T")


class Combine(StrEnum):
    FIRST = "first"  # one list, whose outcome is the answer
    VOTE = "vote"  # each list gives a label; a class scores its share of the lists
    MEAN = "mean"  # each score is summed in file order, then divided by the number of lists that feed it
    SUM = "sum"  # each score starts at its base and is summed in file order


class Link(StrEnum):
    """What turns `z = scale * score` into a prediction or probabilities. Labels never depend on it."""

    IDENTITY = "identity"
    LOGISTIC = "logistic"  # 1 / (1 + exp(-z)), for each score on its own
    SOFTMAX = "softmax"
    EXP = "exp"
    SOFTPLUS = "softplus"  # log(1 + exp(z))
    SQUARE = "square"  # z * abs(z)
    STEP = "step"  # 1 if z > 0, else 0


class Place(NamedTuple):
    """Where a rule stands in its file."""

    line: int
    support_start: int
    support_end: int
    """Offsets of the bracketed figures. Both lie just after the outcome if there are none."""


class Source(NamedTuple):
    name: str
    text: str
    places: tuple[Place, ...]
    """One per rule, in the order of `RuleSet.walk`."""


class Size(NamedTuple):
    rules: int
    conditions: int

    def __str__(self) -> str:
        rules, conditions = ("" if number == 1 else "s" for number in self)
        return f"{self.rules:,} rule{rules}, {self.conditions:,} condition{conditions}"


@dataclass(frozen=True, repr=False)
class RuleSet:
    """A schema, one or more first-match lists, and how the lists combine.

    With one score and two classes, the score is that of the second class, which wins above zero.
    With a score per class, the highest wins. `ties` settles the rest.
    """

    target: Target
    features: tuple[Feature, ...]
    lists: tuple[Block, ...]
    combine: Combine = Combine.FIRST
    feeds: tuple[int, ...] = ()
    """For each list, the one class whose score it feeds; empty when lists are not tied to classes."""
    base: tuple[float, ...] = ()
    """Where each score of a sum starts; empty for zeros."""
    link: Link = Link.IDENTITY
    scale: float = 1.0
    ties: tuple[int, ...] = ()
    """Class positions in the order in which they win a tie of scores; empty for the order of `classes`."""
    blend: bool = False
    """Whether a list with shares mixes all its branches when its feature is missing. Needs `MEAN`."""
    notes: tuple[str, ...] = ()
    source: Source | None = field(default=None, init=False, compare=False)
    _derived: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        # One form for each meaning, so that a file reads back equal.
        if self.ties == tuple(range(len(self.classes))) or self.combine is Combine.FIRST:
            object.__setattr__(self, "ties", ())
        if not any(self.base):
            object.__setattr__(self, "base", ())

    @property
    def classes(self) -> list[Label]:
        """The labels in sorted order; empty for regression."""
        return list(self.target.classes)

    @property
    def is_classifier(self) -> bool:
        return bool(self.target.classes)

    @property
    def tie_order(self) -> tuple[int, ...]:
        return self.ties or tuple(range(len(self.classes)))

    @cached_property
    def schema(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The features that some condition reads: the only columns a prediction needs."""
        used = {test.feature for test in simple_parts(self.conditions())}
        return tuple(feature for feature in self.features if feature.name in used)

    @cached_property
    def score_count(self) -> int:
        """One score per class, or a single one for regression and for a binary margin."""
        if not self.is_classifier:
            return 1
        scalar = self.combine in (Combine.MEAN, Combine.SUM) and not self.feeds
        if scalar and not isinstance(next(self.lists[0].leaves()).outcome, tuple):
            return 1
        return len(self.classes)

    @cached_property
    def divisor(self) -> int:
        """What each summed score is divided by."""
        if self.combine not in (Combine.MEAN, Combine.VOTE):
            return 1
        return len(self.lists) // (len(self.classes) if self.feeds else 1)

    @cached_property
    def has_probabilities(self) -> bool:
        if self.combine is not Combine.FIRST:
            return self.is_classifier
        return all(rule.support and rule.support.probabilities for rule in self.lists[0].leaves())

    def require_probabilities(self) -> None:
        if not self.is_classifier:
            raise OptionError("These rules predict a number, so they have no probabilities.")
        if not self.has_probabilities:
            raise OptionError(
                "Some of these rules carry a label and no class counts, so there are no probabilities. "
                "Add counts with `treerules evaluate RULES DATA --write`."
            )

    def scores_of(self, leaf: Rule) -> tuple[float, ...]:
        """What a leaf adds to the scores. With `FIRST` they are its value or its probabilities, if any."""
        outcome = leaf.outcome
        if isinstance(outcome, tuple):
            return outcome
        if self.combine is Combine.VOTE:
            return tuple(float(label == outcome) for label in self.target.classes)
        if self.combine is Combine.FIRST and self.is_classifier:
            return (leaf.support and leaf.support.probabilities) or (0.0,) * len(self.target.classes)
        assert isinstance(outcome, float)
        return (outcome,)

    def walk(self) -> Iterator[tuple[int, Rule]]:
        """Every rule of every list in file order, with the number of blocks around it."""
        for block in self.lists:
            yield from block.walk()

    def conditions(self) -> Iterator[Condition]:
        return (condition for _, rule in self.walk() for condition in rule.conditions)

    @cached_property
    def size(self) -> Size:
        """Rules that give an answer, defaults included, and comparisons: `1 < x <= 3` is two."""
        return Size(
            sum(not isinstance(rule.outcome, Block) for _, rule in self.walk()),
            sum(
                comparisons(test, self.schema[test.feature].kind) if isinstance(test, Ranges) else 1
                for test in simple_parts(self.conditions())
            ),
        )

    def derived(self, key: str, make: Callable[[], T]) -> T:
        """Something computed from these rules, made once."""
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    # The methods below are conveniences that reach out of the core, so they import on use.

    def predict(self, data: Any) -> "NDArray[Any]":
        """The label or value for each row of a table. Columns are matched by name."""
        from treerules.core.evaluate import predictions

        return predictions(self, self._table(data))

    def predict_proba(self, data: Any) -> "NDArray[Any]":
        """Probabilities, one column per class in the order of `classes`."""
        from treerules.core.evaluate import probabilities

        return probabilities(self, self._table(data))

    def _table(self, data: Any) -> "Table":
        from treerules.tables.reading import read_for

        return read_for(self, data)

    def __str__(self) -> str:
        from treerules.emit.text import write_text

        return write_text(self)

    def _repr_html_(self) -> str:
        from treerules.audit.report import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        trees = f"{len(self.lists):,} trees, " if len(self.lists) > 1 else ""
        return f"<RuleSet for {self.target.name or 'a target'}: {trees}{self.size}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle recurses into nested blocks, so it is given them walked out.
        parts = {part.name: getattr(self, part.name) for part in fields(self) if part.init}
        empty = Block(())
        parts["lists"] = [
            [
                (depth, rule._replace(outcome=empty) if rule.id is None else rule)
                for depth, rule in block.walk()
            ]
            for block in self.lists
        ]
        return _rebuilt, (parts,)


def _rebuilt(parts: dict[str, Any]) -> RuleSet:
    return RuleSet(**{**parts, "lists": tuple(map(Block.from_walk, parts["lists"]))})
