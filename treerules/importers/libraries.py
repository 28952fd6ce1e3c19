"""The libraries whose models convert. To add one, write its module and list it here."""

from typing import Any

from treerules.importers import lightgbm, scikit, xgboost
from treerules.importers.catboost import reader as catboost
from treerules.importers.foreign import ForeignModel
from treerules.importers.meta import reader as meta_estimators

IMPORTERS = (
    scikit.IMPORTER,
    meta_estimators.IMPORTER,
    xgboost.IMPORTER,
    lightgbm.IMPORTER,
    catboost.IMPORTER,
)


def read_live(model: Any, missing: float | None = None) -> ForeignModel | None:
    """None if it is no model of these libraries."""
    return next(filter(None, (importer.read_live(model, missing) for importer in IMPORTERS)), None)
