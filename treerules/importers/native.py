"""The source of truth: what a model's own `predict` answers, and where rules differ from that."""

import copy
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treerules.importers import files, pipelines
from treerules.importers.foreign import ForeignModel, LibraryOutput, known_class
from treerules.importers.model_rows import accepted, in_needed_types, in_own_types, model_table
from treerules.importers.stages import error_summary
from treerules.importers.tracing import TracedModel, trace
from treerules.model.links import Link
from treerules.model.ruleset import RuleSet
from treerules.model.table import Flags, Floats, Table
from treerules.runtime.reference import Expected
from treerules.util.errors import ConversionError, OptionError


class NativeAnswers(NamedTuple):
    predictions: NDArray[Any]
    """Labels, as the rules name them, or values."""
    probabilities: Floats | None
    """Rows by classes, in the rules' order."""
    tolerance: float
    """How far the library's scores may be from exact, as a share of the sum of the terms' magnitudes."""
    answered: Flags
    """False where the model raises on the row, as on an unseen category. Its answer then means nothing."""
    cutoff: tuple[float, Any] | None = None
    """The threshold and the class by which the model itself chooses its labels, if it has them."""

    def take(self, rows: slice) -> "NativeAnswers":
        shares = None if self.probabilities is None else self.probabilities[rows]
        return self._replace(
            predictions=self.predictions[rows], probabilities=shares, answered=self.answered[rows]
        )

    def labels(self, rules: RuleSet) -> NDArray[Any]:
        """Under a cut-off that the model does not know, its probabilities give its labels."""
        if (
            rules.threshold is None
            or self.probabilities is None
            or self.cutoff == (rules.threshold, rules.positive)
        ):
            return self.predictions
        event = rules.target.index_of(rules.positive)
        return np.where(
            self.probabilities[:, event] >= rules.threshold, *rules.classes[:: -1 if event else 1]
        )

    def differing(self, rules: RuleSet, expected: Expected) -> Flags:
        """The rows on which the rules' answers differ by more than the library's rounding explains."""
        if rules.is_staged:
            return self._differing_in_stages(rules, expected) & self.answered
        slack = self.tolerance * expected.magnitudes
        best = np.sort(expected.scores)[:, -2:]
        decided = (np.ptp(best, axis=1) if best.shape[1] > 1 else np.abs(best[:, 0])) > slack  # no near tie
        wrong = np.zeros(len(slack), bool)
        theirs, ours = self.predictions[:, None], expected.predictions[:, None]
        if rules.is_classifier:
            wrong = (self.predictions != expected.predictions) & decided & (rules.threshold is None)
            if self.probabilities is None or expected.probabilities is None:
                return wrong & self.answered
            theirs, ours = self.probabilities, expected.probabilities
        allowed = slack[:, None]
        if rules.link is not Link.IDENTITY:
            allowed = (2 * rules.scale * allowed + self.tolerance) * np.maximum(1, np.abs(ours))
        with np.errstate(all="ignore"):
            far = ~((np.abs(theirs - ours) <= allowed) | (theirs == ours.astype(np.float32))).all(axis=1)
        if rules.threshold is not None:
            event = rules.target.index_of(rules.positive)
            gap = theirs[:, event] - rules.threshold
            clear = np.abs(gap) > allowed[:, -1] + self.tolerance
            wrong = (self.labels(rules) != expected.predictions) & clear
        return (wrong | (far & decided if rules.link is Link.STEP else far)) & self.answered

    def _differing_in_stages(self, rules: RuleSet, expected: Expected) -> Flags:
        theirs, ours = self.predictions[:, None], expected.predictions[:, None]
        wrong = np.zeros(len(ours), bool)
        if expected.probabilities is not None:
            wrong = (self.labels(rules) != expected.predictions) & (expected.clearance > self.tolerance)
            if self.probabilities is None:
                return wrong
            theirs, ours = self.probabilities, expected.probabilities
        allowed = self.tolerance * (expected.output_magnitudes[:, None] + np.abs(ours))
        with np.errstate(all="ignore"):
            far = ~((np.abs(theirs - ours) <= allowed) | (theirs == ours)).all(axis=1)
        return wrong | (far & (expected.vote_clearance > self.tolerance))


def native_answers(model: Any, data: Any, rules: RuleSet) -> NativeAnswers | None:
    """What a model, or a model file, itself answers on some rows.

    `rules` lend their names to the model's columns and classes. A frame, array or sparse matrix reaches
    the model in its own types; a path or a `Table` in the types that the model needs. The answer is None
    for a model that is rules already, and for a file that no installed library reads.
    """
    with files.opened(model, False, None) as fitted:
        if pipelines.rules_of(fitted) is not None:
            return None
        return answers_on(traced_for(fitted, data, rules), data, rules)


def traced_for(fitted: Any, data: Any, rules: RuleSet) -> TracedModel:
    """The model, under the names that the rules give its columns and classes."""
    traced = trace(fitted, data, rules.target.name, converted=list(rules.schema))
    if len(traced.labels) != len(rules.classes):
        raise OptionError(
            f"The model has {len(traced.labels)} classes, and the rules have {len(rules.classes)}."
        )
    if set(traced.labels) != set(rules.classes):  # `convert` keeps the model's order as that of ties
        order = rules.tie_order[:: -1 if traced.foreign.last_class_wins_ties else 1]
        traced.labels = [rules.classes[index] for index in order]
    return traced


def answers_on(traced: TracedModel, data: Any, rules: RuleSet) -> NativeAnswers | None:
    """`native_answers`, for a model that has been traced."""
    foreign, model = traced.foreign, traced.model
    with warnings.catch_warnings(action="ignore"):
        if model is foreign:
            try:
                model = foreign.load and foreign.load()
            except (ImportError, ValueError):  # not installed, or too new for the file
                model = None
            if model is None:
                return None
        if (rows := in_own_types(traced, data)) is not None:
            with suppress(Exception):  # it refuses some of the rows, which are set aside below
                return _in_terms_of(
                    rules, traced, _output(foreign, model, rows), np.ones(rows.shape[0], bool)
                )
        table = data if isinstance(data, Table) else model_table(traced, data, rules)
        table, answered = accepted(traced, table)
        try:
            output = _output(foreign, model, in_needed_types(traced, table))
        except Exception as error:
            raise ConversionError(
                f"The rules cannot be checked, because the model fails on the test rows "
                f"({error_summary(error)}). If it was saved by another version "
                "of its library, install that version."
            ) from error
    return _in_terms_of(rules, traced, output, answered)


def _output(foreign: ForeignModel, model: Any, rows: Any) -> LibraryOutput:
    """A pipeline's steps run once, for both its labels and its probabilities."""
    if known_class(model, "sklearn", ("Pipeline",)):
        rows = copy.deepcopy(rows)  # a step may work in place
        for _, step in model.steps[:-1]:
            rows = rows if step is None or isinstance(step, str) else step.transform(rows)
        return _output(foreign, model.steps[-1][1], rows)
    return foreign.predict(model, rows)


def _in_terms_of(
    rules: RuleSet, traced: TracedModel, output: LibraryOutput, answered: Flags
) -> NativeAnswers:
    (winners, values), tolerance, labels = output, traced.foreign.tolerance, traced.labels
    if values is not None:
        values = np.asarray(values, np.float64).reshape(len(answered), -1)
        if not labels:
            return NativeAnswers(values[:, 0], None, tolerance, answered)
        values = np.hstack([1 - values, values]) if values.shape[1] < len(labels) else values
        winners = values.argmax(axis=1) if winners is None else winners
    predictions = np.array(labels, object if isinstance(labels[0], str) else None)[winners]
    probabilities = None if values is None else values[:, [labels.index(label) for label in rules.classes]]
    threshold = traced.foreign.threshold
    cutoff = None if threshold is None else (threshold, labels[traced.foreign.positive])
    return NativeAnswers(predictions, probabilities, tolerance, answered, cutoff)
