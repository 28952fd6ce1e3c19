"""What each library's reader gives: the model's trees, and how the library computes with them."""

import copy
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from treerules.importers.inputs import Input
from treerules.model.conditions import Ranges
from treerules.model.links import Link
from treerules.model.members import Pooling
from treerules.model.rules import Combine, Rule
from treerules.model.stages import Calibrator, TransformStep
from treerules.util.errors import ConversionError
from treerules.util.limits import MAX_CLASSES

MAX_COLUMNS = 100_000
_BEHAVIOUR = {"predict", "predict_proba", "decision_function", "transform"}


class ForeignSplit(NamedTuple):
    column: int
    test: Ranges
    """On the value that the tree sees. Rows that pass go to `yes`."""
    yes: int
    no: int

    def moved(self, inputs: Sequence[int]) -> "ForeignSplit":
        """The same split, where its model's inputs stand at these indices."""
        return ForeignSplit(inputs[self.column], *self[1:])


class ForeignAnyOf(NamedTuple):
    """A split on several columns. A row goes to `yes` if it passes all the tests of some option."""

    options: Sequence[Sequence[tuple[int, Ranges]]]
    yes: int
    no: int

    def moved(self, inputs: Sequence[int]) -> "ForeignAnyOf":
        options = [[(inputs[column], test) for column, test in option] for option in self.options]
        return self._replace(options=options)


Nodes = Sequence[ForeignSplit | ForeignAnyOf | Rule]
"""One tree, its root first. A leaf's label is an index into the model's classes."""


def with_leaves(nodes: Nodes, outcomes: Iterable[Any]) -> Nodes:
    """The same tree with other outcomes: one for each leaf, in order."""
    new = iter(outcomes)
    return [node._replace(outcome=next(new)) if isinstance(node, Rule) else node for node in nodes]


def outcomes_of(nodes: Nodes) -> list[Any]:
    return [node.outcome for node in nodes if isinstance(node, Rule)]


LibraryOutput = tuple[Any, Any]
"""The index of each predicted class, and the probabilities or regression values. Either may be None."""


def estimator_output(model: Any, frame: Any) -> LibraryOutput:
    # Each call gets a copy, since a step within the model may work in place.
    predicted = model.predict(copy.deepcopy(frame))
    if not hasattr(model, "predict_proba"):  # a regressor, or a hard vote
        return (
            (np.searchsorted(model.classes_, predicted), None)
            if hasattr(model, "classes_")
            else (None, predicted)
        )
    # With two classes and a multi-class objective, XGBoost gives a matrix instead of labels.
    winners = np.searchsorted(model.classes_, predicted) if np.ndim(predicted) == 1 else None
    return winners, model.predict_proba(copy.deepcopy(frame))


@dataclass
class ForeignModel:
    title: str
    """The library, and the model's class or objective."""
    width: int
    names: Sequence[str] | None
    trees: list[Nodes]
    prepare: Callable[[list[Input]], list[Input]]
    """Adds what the library does to its inputs before a tree sees them."""
    build_trees: Callable[[list[Input]], list[Nodes]] | None = None
    """Makes `trees` from the prepared inputs, if they cannot be read until the categories have names."""
    classes: Sequence[Any] = ()
    """In the model's order, as are `tree_class`, `base` and the scores of leaves."""
    combine: Combine = Combine.SUM
    tree_class: Sequence[int] = ()
    base: Sequence[float] = ()
    link: Link = Link.IDENTITY
    scale: float = 1.0
    last_class_wins_ties: bool = False
    notes: Sequence[str] = ()
    sparse_is_missing: bool = False
    """Whether a cell that a sparse matrix leaves out is missing. Only then does `missing` apply."""
    thresholds_are_values: bool = False
    """Whether a threshold is a training value, not the midpoint of two."""
    training_midpoints: Callable[[int], Sequence[float] | None] | None = None
    """For a library that compares in float64: an input's stored training values or bin edges."""
    predict: Callable[..., LibraryOutput] = estimator_output
    """Calls the library, given the live model and some rows."""
    load: Callable[[], Any] | None = None
    """For a file, makes the live model. None if today's library would read the file otherwise."""
    sums_in_float32: bool = False
    score_class: int = 1
    threshold: float | None = None
    """The probability from which the model predicts the class at the index `positive`."""
    positive: int = 1
    threshold_is_tuned: bool = False
    """Whether a search took it from an even grid, so that it is no row's own probability."""
    boundary: float = 0.0
    calibration: Sequence[Calibrator] = ()
    transform: Sequence[TransformStep] = ()
    pooling: Pooling = Pooling.MEAN
    members: Sequence["ForeignModel"] = ()
    """Their trees stand in turn in `trees`, where the splits count the inputs of the whole model."""
    weights: Sequence[float] = ()
    prepared_width: int | None = None
    """How many inputs `prepare` gives, if not `width`."""
    columnwise: bool = False
    """Whether `prepare` does the same to every input, so that clones can share its results."""
    scored_trees: Callable[[], list[Nodes]] | None = None
    """For a single tree of labels: the same tree with its exact probabilities."""
    decision: Callable[[float], float] | None = float
    """From a score to the model's decision function, if it has one. None if that is not so simple."""

    @property
    def input_count(self) -> int:
        """How many inputs its trees read."""
        return self.width if self.prepared_width is None else self.prepared_width

    @property
    def tolerance(self) -> float:
        """How far its scores may be from ours, as a share of the sum of the terms' magnitudes."""
        return 1e-5 if self.sums_in_float32 else 1e-9

    def prepared(self, inputs: list[Input]) -> list[Input]:
        if len(inputs) != self.width:
            raise ConversionError(f"The model reads {self.width} columns, but is given {len(inputs)}.")
        return self.prepare(inputs)

    def with_threshold(self, threshold: float, positive: int) -> "ForeignModel":
        """A single tree's labels are chosen anew, by its exact probabilities and not by rounded counts."""
        cut = replace(self, threshold=threshold, positive=positive, boundary=0.0, threshold_is_tuned=False)
        if self.scored_trees is None:
            return cut
        shares = (own[positive] for own in outcomes_of(self.scored_trees()[0]))
        labels = (positive if share >= threshold else 1 - positive for share in shares)
        return replace(cut, trees=[with_leaves(self.trees[0], labels)])


class Importer(NamedTuple):
    """One library. Each reader also takes the option `missing`, and gives None for another's model."""

    read_live: Callable[[Any, float | None], ForeignModel | None]
    read_saved: Callable[[Any, float | None], ForeignModel | None] = lambda saved, missing: None
    """Reads a file's parsed JSON, or else its bytes."""
    trusted_types: Collection[str] = ()
    """What its models are made of, beyond the types that skops trusts by itself."""


def known_class(model: Any, package: str, names: Collection[str]) -> str | None:
    """Which of a package's classes the object is, told by name so that the package stays optional.

    A subclass counts unless it changes what the class computes.
    """
    for ancestor in type(model).__mro__:
        in_package = ancestor.__module__.partition(".")[0] == package
        if in_package and ancestor.__name__ in names:
            return ancestor.__name__
        if not in_package and _BEHAVIOUR & vars(ancestor).keys():
            return None
    return None


def require_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except NotFittedError:
        raise not_fitted(model) from None


def not_fitted(model: Any) -> ConversionError:
    return ConversionError(f"The {type(model).__name__} is not fitted. Call its fit() first.")


def require_within_limits(columns: int, classes: int) -> None:
    for count, limit, what in ((columns, MAX_COLUMNS, "columns"), (classes, MAX_CLASSES, "classes")):
        if not 0 <= count <= limit:
            raise ConversionError(f"The model has {count:,} {what}, and the limit is {limit:,}.")


def several_outputs(title: str) -> ConversionError:
    return ConversionError(
        f"The {title} is a multi-output model, and rules predict one target. Fit a model for each target."
    )
