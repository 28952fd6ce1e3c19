"""CalibratedClassifierCV, and the classifiers that move a cut-off."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from treerules.importers.foreign import ForeignModel
from treerules.importers.meta.parts import pooled, read_part, scored, unsupported, without_cutoff
from treerules.model.links import Link
from treerules.model.members import Pooling
from treerules.model.rules import Combine
from treerules.model.stages import Calibrator, Isotonic, Sigmoid
from treerules.util.errors import ConversionError
from treerules.util.floats import lowest_float


def read_calibrated(model: Any) -> ForeignModel:
    folds = [_fold(model, fold) for fold in model.calibrated_classifiers_]
    return pooled(model, folds) if folds[1:] else _with_room_at_a_tie(folds[0])


def _fold(model: Any, fold: Any) -> ForeignModel:
    part = scored(without_cutoff(read_part(model, "the estimator", fold.estimator)))
    if len(part.classes) != len(model.classes_):
        raise unsupported(model, "has an estimator that never saw some class", "Fit it on every class.")
    # From 1.10 on, scikit-learn calibrates probabilities wherever there are some, and by their logits.
    by_logits = hasattr(sys.modules["sklearn.calibration"], "_ensure_logits")
    on_scores = hasattr(fold.estimator, "decision_function") and not (
        by_logits and hasattr(fold.estimator, "predict_proba")
    )
    part = _decision_function(model, part) if on_scores else part
    part = replace(part, last_class_wins_ties=False, decision=None)
    if fold.method == "temperature":
        lone, beta = len(part.classes) == 2, float(fold.calibrators[0].beta_)
        if by_logits and part.link is (Link.LOGISTIC if lone else Link.SOFTMAX) and not part.calibration:
            return replace(part, scale=part.scale * beta)
        if not on_scores or part.members:
            raise unsupported(model, "scales the temperature of probabilities", "Use sigmoid or isotonic.")
        return replace(
            part, link=Link.LOGISTIC if lone else Link.SOFTMAX, scale=part.scale * beta * (1 + lone)
        )
    first = int(len(part.classes) == 2)
    epsilon = float(np.finfo(np.float32 if part.sums_in_float32 else np.float64).eps)
    margin = epsilon if by_logits and not on_scores else 0.0
    calibration = [
        Calibrator(index, _curve(own, margin)) for index, own in enumerate(fold.calibrators, first)
    ]
    return replace(pooled(model, [part]) if part.calibration else part, calibration=calibration)


def _decision_function(owner: Any, part: ForeignModel) -> ForeignModel:
    """The model that gives the decision function in place of the probabilities."""
    if part.decision is None or part.pooling is not Pooling.MEAN:
        raise unsupported(owner, "reads the decision function of boosted ensembles", "Boost single trees.")
    if part.members:
        return replace(part, members=[_decision_function(owner, member) for member in part.members])
    # LightGBM's forests give the sum of their trees here, and not the mean.
    return replace(part, combine=Combine.SUM, link=Link.IDENTITY, scale=part.decision(1.0))


def _curve(calibrator: Any, logit_margin: float) -> Sigmoid | Isotonic:
    if hasattr(calibrator, "a_"):
        return Sigmoid(-float(calibrator.a_), -float(calibrator.b_), logit_margin)
    return Isotonic(tuple(calibrator.X_thresholds_.tolist()), tuple(calibrator.y_thresholds_.tolist()))


def _with_room_at_a_tie(part: ForeignModel) -> ForeignModel:
    """Isotonic regression often has a level at exactly 0.5, which ends on the score of a real row.

    Where the library rounds that score otherwise than we do, the level is drawn out by the difference.
    """
    if len(part.calibration) != 1 or not (part.sums_in_float32 or part.scale != 1):
        return part
    ((index, curve),) = part.calibration
    if (
        not isinstance(curve, Isotonic)
        or 0.5 not in curve.probabilities[:-1]
        or curve.probabilities[-1] == 0.5
    ):
        return part
    values, end = list(curve.values), sum(height <= 0.5 for height in curve.probabilities) - 1
    values[end] += min(part.tolerance / 10 * abs(values[end]), (values[end + 1] - values[end]) / 4)
    return replace(part, calibration=[Calibrator(index, replace(curve, values=tuple(values)))])


def read_thresholded(model: Any) -> ForeignModel:
    estimator = getattr(model, "estimator_", model.estimator)
    part = without_cutoff(read_part(model, "the estimator", estimator))
    if len(part.classes) != 2:
        raise ConversionError(f"The {type(model).__name__} needs an estimator of two classes.")
    if hasattr(model, "best_threshold_"):
        threshold, label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, label = model.threshold, model.pos_label
    positive = 1 if label is None else list(estimator.classes_).index(label)
    if model.response_method == "decision_function":
        return _cut_on_score(model, part, 0.0 if threshold == "auto" else float(threshold), positive)
    threshold = 0.5 if threshold == "auto" else float(threshold)
    if not 0 < threshold <= 1:
        raise ConversionError(
            f"The {type(model).__name__} has the threshold {threshold:g}, so it gives every row one class. "
            "Convert its estimator_, with a threshold between 0 and 1."
        )
    # Without a refit, the two ends of a search's grid are probabilities that the final model gave.
    is_tuned = isinstance(getattr(model, "thresholds", None), int) and bool(model.refit)
    return replace(part.with_threshold(threshold, positive), threshold_is_tuned=is_tuned)


def _cut_on_score(model: Any, part: ForeignModel, threshold: float, positive: int) -> ForeignModel:
    decision = part.decision
    if decision is None or part.members or part.combine is not Combine.SUM:
        raise unsupported(
            model, "cuts the decision function of a mean", "Use response_method='predict_proba'."
        )
    cut = lowest_float(lambda score: decision(score) >= threshold)
    cut = cut if threshold else 0.0  # not the last score whose quotient underflows
    return replace(part, boundary=cut if positive else 0.0 - cut, last_class_wins_ties=bool(positive))
