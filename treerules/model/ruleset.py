"""RuleSet: the one form of a model."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, overload

from treerules.model.bounds import count_comparisons
from treerules.model.conditions import Compound, Condition, Simple
from treerules.model.derived import in_file_order, with_inputs
from treerules.model.links import Link
from treerules.model.members import Member, Pooling, models_of
from treerules.model.rules import Block, Combine, Rule, RuleId
from treerules.model.schema import Feature, Label, Target
from treerules.model.scorecard import terms_of
from treerules.model.stages import Calibrator, TransformStep
from treerules.model.tree import TreeBlock
from treerules.model.validation import validate
from treerules.model.wording import is_handwritten
from treerules.util.date_format import DateFormat
from treerules.util.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import NDArray

FORMAT_VERSION = 2
T = TypeVar("T")


class Position(NamedTuple):
    """Where a rule stands in its file."""

    line: int
    support_start: int
    support_end: int
    """Offsets of the support in brackets. Both lie just after the outcome if there is none."""


@dataclass(frozen=True)
class SourceText:
    name: str
    text: str
    find_positions: Callable[[], Iterable[Position]]

    @cached_property
    def positions(self) -> tuple[Position, ...]:
        """One per rule, in the order of `RuleSet.walk`."""
        return tuple(self.find_positions())


class Size(NamedTuple):
    rules: int
    conditions: int

    def __str__(self) -> str:
        rules, conditions = ("" if number == 1 else "s" for number in self)
        return f"{self.rules:,} rule{rules}, {self.conditions:,} condition{conditions}"


@dataclass(frozen=True, repr=False)
class RuleSet:
    """A schema, one or more first-match lists, and how the lists combine.

    With one score and two classes, the score is that of `score_class`, which wins above `boundary`.
    With a score per class, the highest wins. `ties` settles the rest. A `threshold` overrides all three.
    Under a `calibration` the probabilities take the place of the scores.
    """

    target: Target
    features: tuple[Feature, ...]
    lists: tuple[Block, ...]
    combine: Combine = Combine.FIRST
    tree_class: tuple[int, ...] = ()
    """For each list, the one class whose score it adds to; empty when lists are not tied to classes."""
    base: tuple[float, ...] = ()
    """Where each score of a sum starts; empty for zeros."""
    link: Link = Link.IDENTITY
    scale: float = 1.0
    ties: tuple[int, ...] = ()
    """Class indices in the order in which they win a tie of scores; empty for the order of `classes`."""
    blend: bool = False
    """Whether a list with shares mixes all its branches when its feature is missing. Needs `MEAN`."""
    notes: tuple[str, ...] = ()
    score_class: int = 1
    """Where two classes have one score between them, the index of the class that a high score favours."""
    threshold: float | None = None
    """The probability from which `positive` is predicted. A single list's labels are written to suit it."""
    positive: Label | None = None
    boundary: float = 0.0
    class_weights: tuple[float, ...] = ()
    """With more than two classes: the label is the class whose probability times its weight is highest."""
    calibration: tuple[Calibrator, ...] = ()
    """One of two classes, or else every class, in which case the results are divided by their total."""
    transform: tuple[TransformStep, ...] = ()
    """Applied in turn to the number that the link gives."""
    pooling: Pooling = Pooling.MEAN
    members: tuple[Member, ...] = ()
    """If this is a pool of several models, the settings of each. Its scores are then their pooled outputs and
    not a sum of leaves; `combine` is `MEAN`, and leaves may differ in how many scores they have."""
    source: SourceText | None = field(default=None, init=False, compare=False)
    _cache: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        # One form for each meaning, so that a file reads back equal.
        if self.ties == tuple(range(len(self.classes))) or self.combine is Combine.FIRST:
            object.__setattr__(self, "ties", ())
        if self.threshold is None:
            object.__setattr__(self, "positive", None)
        elif self.positive is None and len(self.classes) == 2:
            object.__setattr__(self, "positive", self.classes[self.score_class])
        if not any(self.base):
            object.__setattr__(self, "base", ())
        if any(feature.is_derived for feature in self.features):
            object.__setattr__(
                self, "features", in_file_order(self.features, (t.feature for t in self.tests))
            )
        validate(self)

    @property
    def classes(self) -> list[Label]:
        """The labels in sorted order; empty for regression."""
        return list(self.target.classes)

    @property
    def is_classifier(self) -> bool:
        return bool(self.target.classes)

    @property
    def format_version(self) -> int:
        """The oldest format that can hold these rules, which is the one that they are written in."""
        in_outputs = self.terms or self.class_weights or self.threshold is not None or self.score_class != 1
        in_stages = self.is_staged or (self.is_classifier and self.link is Link.EXP)
        in_features = any(
            f.expression or f.kind.is_temporal or f.whole or f.reason is not None for f in self.features
        )
        in_rules = self.has_names or self.reasons or self.answers_missing or is_handwritten(self.conditions())
        return 2 if in_outputs or in_stages or in_features or in_rules else 1

    @cached_property
    def has_names(self) -> bool:
        """Whether some rule's id is a name. SQL and files then give all ids as text."""
        return any(str in set(map(type, block.answers.ids)) for block in self.lists)

    @cached_property
    def reasons(self) -> dict[RuleId | None, str]:
        """The `because` texts of a single list or a scorecard, by id."""
        written = (block for block in self.lists if not isinstance(block, TreeBlock))
        return {
            rule.id: rule.reason for block in written for rule in block.leaves() if rule.reason is not None
        }

    @cached_property
    def answers_missing(self) -> bool:
        """Whether some rule says `then missing`."""
        return any(None in block.answers.outcomes for block in self.lists)

    @property
    def is_staged(self) -> bool:
        """Whether more than a link and a threshold stand between the summed leaves and the answer."""
        return bool(self.members or self.calibration or self.transform or self.boundary)

    @cached_property
    def models(self) -> tuple["RuleSet", ...]:
        """Each of `members` as a RuleSet of its own."""
        return tuple(models_of(self))

    @property
    def innermost(self) -> tuple["RuleSet", ...]:
        """The models that have no members, in file order. Most often that is this one alone."""
        return tuple(inner for model in self.models for inner in model.innermost) or (self,)

    @cached_property
    def owners(self) -> tuple["RuleSet", ...]:
        """For each list, the innermost model that holds it."""
        return tuple(model for model in self.innermost for _ in model.lists)

    @cached_property
    def terms(self) -> tuple[Rule, ...]:
        """The rules of a scorecard, one from each list; empty for any other model."""
        return terms_of(self.lists) if self.combine is Combine.SUM and not self.tree_class else ()

    @property
    def has_labels(self) -> bool:
        """Whether each rule answers with a class, and not with a number or scores."""
        return self.is_classifier and self.combine in (Combine.FIRST, Combine.VOTE)

    @property
    def tie_order(self) -> tuple[int, ...]:
        return self.ties or tuple(range(len(self.classes)))

    @cached_property
    def schema(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def tests(self) -> Counter[Simple]:
        """Each distinct test on one feature, and how often the rules make it."""
        found = Counter(chain.from_iterable(block.conditions for block in self.lists))
        for condition in [condition for condition in found if isinstance(condition, Compound)]:
            found.update(condition.tests * found.pop(condition))
        return cast(Counter[Simple], found)

    @cached_property
    def used_features(self) -> tuple[Feature, ...]:
        """The features that some condition tests."""
        used = {test.feature for test in self.tests}
        return tuple(feature for feature in self.features if feature.name in used)

    @cached_property
    def needed_features(self) -> tuple[Feature, ...]:
        """The used features and all that they are computed from, each after its inputs."""
        return with_inputs((feature.name for feature in self.used_features), self.features)

    @cached_property
    def columns(self) -> tuple[Feature, ...]:
        """The only columns of a table that a prediction needs."""
        return tuple(feature for feature in self.needed_features if not feature.is_derived)

    @property
    def definitions(self) -> tuple[Feature, ...]:
        """The needed features that a `let` names."""
        return tuple(f for f in self.needed_features if f.is_derived and not f.inline)

    @cached_property
    def score_count(self) -> int:
        """One score per class, or a single one for regression and for a binary margin."""
        if not self.is_classifier:
            return 1
        scalar = self.combine in (Combine.MEAN, Combine.SUM) and not (self.tree_class or self.members)
        if scalar and not isinstance(self.lists[0].answers.outcomes[0], tuple):
            return 1
        return len(self.classes)

    @cached_property
    def divisor(self) -> int:
        """What each summed score is divided by."""
        if self.members or self.combine not in (Combine.MEAN, Combine.VOTE):
            return 1
        return len(self.lists) // (len(self.classes) if self.tree_class else 1)

    @cached_property
    def has_probabilities(self) -> bool:
        if self.combine is not Combine.FIRST:
            return self.is_classifier
        return all(support and any(support.counts or ()) for support in self.lists[0].answers.supports)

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
        assert isinstance(outcome, float | None)
        return (math.nan if outcome is None else outcome,)

    def walk(self) -> Iterator[tuple[int, Rule]]:
        """Every rule of every list in file order, with the number of blocks around it."""
        for block in self.lists:
            yield from block.walk()

    def conditions(self) -> Iterator[Condition]:
        return chain.from_iterable(block.conditions for block in self.lists)

    @cached_property
    def leaf_count(self) -> int:
        return sum(len(block.answers.ids) for block in self.lists)

    @cached_property
    def size(self) -> Size:
        """Written rules that give an answer, defaults included, and comparisons: `1 < x <= 3` is two."""
        conditions = (uses * count_comparisons(test, self.schema) for test, uses in self.tests.items())
        return Size(len(self.terms) or self.leaf_count, sum(conditions))

    def cached(self, key: str, make: Callable[[], T]) -> T:
        """The result of `make`, which is computed once for each key and kept with these rules."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    @overload
    def predict(self, data: Any, *, date_format: DateFormat = None) -> "NDArray[Any]": ...

    @overload
    def predict(
        self, data: Any, *, reasons: int, toward: Any = None, date_format: DateFormat = None
    ) -> "pd.DataFrame": ...

    def predict(
        self, data: Any, *, reasons: int | None = None, toward: Any = None, date_format: DateFormat = None
    ) -> Any:
        """The label or value for each row of a table. Columns are matched by name.

        With `reasons`, it is a DataFrame of `prediction`, then `reason_1` and so on, `toward` a class.
        """
        if reasons is not None or toward is not None:
            return _above("api.reasons").predict_with_reasons(self, data, reasons, toward, date_format)
        return _above("api.predicting").predict(self, data, date_format)

    def predict_proba(self, data: Any, *, date_format: DateFormat = None) -> "NDArray[Any]":
        """Probabilities, one column per class in the order of `classes`."""
        return _above("api.predicting").predict_proba(self, data, date_format)

    def __str__(self) -> str:
        return _above("targets.text.export").to_text(self)

    def _repr_html_(self) -> str:
        return _above("audit.report.contents").notebook_html(self)

    def __repr__(self) -> str:
        trees = f"{len(self.lists):,} trees, " if len(self.lists) > 1 else ""
        trees = "a scorecard of " if self.terms else trees
        return f"<RuleSet for {self.target.name or 'a target'}: {trees}{self.size}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return RuleSet, tuple(getattr(self, part.name) for part in fields(self) if part.init)


@cache
def _above(module: str) -> Any:
    """A module of a higher layer, imported on first use. Nothing else in this package reaches upwards."""
    return import_module(f"treerules.{module}")
