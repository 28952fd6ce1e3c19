"""Which meta-estimators convert, and what they all have in common."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from treerules.importers.foreign import (
    ForeignModel,
    Importer,
    estimator_output,
    known_class,
    require_fitted,
)
from treerules.importers.meta import calibration, ensembles, targets
from treerules.importers.meta.parts import read_part

_WRAPPERS: dict[str, Callable[[Any], ForeignModel]] = {
    "CalibratedClassifierCV": calibration.read_calibrated,
    "FixedThresholdClassifier": calibration.read_thresholded,
    "TunedThresholdClassifierCV": calibration.read_thresholded,
    "TransformedTargetRegressor": targets.read_transformed_target,
}
_FAMILIES = {
    "Voting": ensembles.read_voting,
    "Bagging": ensembles.read_bagging,
    "AdaBoost": ensembles.read_adaboost,
}
_READERS = {name + task: _FAMILIES[name] for name in _FAMILIES for task in ("Classifier", "Regressor")}
_READERS |= {**_WRAPPERS, "IsolationForest": ensembles.read_isolation_forest}

_TRUSTED_TYPES = {
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
}


def _read_live(model: Any, missing: float | None) -> ForeignModel | None:
    name = known_class(model, "sklearn", {*_READERS, "FrozenEstimator"})
    if name is None:
        return None
    if name == "FrozenEstimator":
        return read_part(model, "the estimator", model.estimator)
    if name != "FixedThresholdClassifier":  # which may be put around a fitted model, and not fitted itself
        require_fitted(model)
    foreign = _READERS[name](model)
    inner = foreign.title or " and ".join(dict.fromkeys(member.title for member in foreign.members))
    title = f"scikit-learn {name}" + f" of {inner.replace('scikit-learn ', '')}" * bool(inner)
    if name == "IsolationForest":
        return replace(foreign, title=title)
    classes = list(model.classes_) if foreign.classes else []
    return replace(foreign, title=title, classes=classes, predict=estimator_output)


IMPORTER = Importer(_read_live, trusted_types=_TRUSTED_TYPES)
