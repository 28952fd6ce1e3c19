"""The libraries whose models convert. To add one, write its module and list it here."""

from treerules.importers import lightgbm, scikit, xgboost

IMPORTERS = (
    scikit.IMPORTER,
    xgboost.IMPORTER,
    lightgbm.IMPORTER,
)
