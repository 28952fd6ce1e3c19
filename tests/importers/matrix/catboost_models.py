"""CatBoost, with its own categories and at the end of pipelines."""

from catboost import CatBoostClassifier, CatBoostRegressor
from feature_engine.encoding import RareLabelEncoder
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

from tests.importers.harness import NUMBERS, TEXTS, Case, credit

SMALL = {
    "iterations": 12,
    "depth": 4,
    "learning_rate": 0.5,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
# With fewer than 200 trees, CatBoost combines no columns unless it is told to.
COMBINING = {"max_ctr_complexity": 4, "model_size_reg": 0, "depth": 5}


def filled():
    """CatBoost refuses a missing category, so people name it."""
    rows, bad = credit()
    return rows.fillna(dict.fromkeys(TEXTS, "unknown")), bad


def classifier(cat_features=TEXTS, **options):
    return CatBoostClassifier(cat_features=cat_features, **SMALL | options)


def as_integers(*names):
    """What a `Case` prepares its rows with, if some categories are numbers."""

    def prepare(rows):
        if any((rows[name].to_numpy(float) % 1 != 0).any() for name in names):
            raise ValueError("CatBoost takes no fractions as categories")
        return rows.assign(**{name: rows[name].to_numpy(int) for name in names})

    return prepare


def case_counters():
    rows, bad = filled()
    return Case(classifier().fit(rows, bad), rows)


def case_combinations():
    rows, bad = filled()
    return Case(classifier(**COMBINING).fit(rows, bad), rows)


def case_one_hot_with_a_threshold():
    rows, bad = filled()
    model = classifier(one_hot_max_size=10, nan_mode="Max").fit(rows, bad)
    model.set_probability_threshold(0.2)
    return Case(model, rows)


def case_lossguide_with_integer_categories():
    rows, bad = filled()
    model = classifier([*TEXTS, "Time"], grow_policy="Lossguide", max_leaves=12, **COMBINING)
    return Case(model.fit(rows, bad), rows, prepare=as_integers("Time"))


def case_depthwise_for_several_classes():
    rows, _ = filled()
    job = rows.pop("Job")
    model = classifier(["Home", "Marital", "Records"], grow_policy="Depthwise", **COMBINING)
    return Case(model.fit(rows, job), rows)


def case_tweedie_amounts():
    rows, _ = filled()
    amount = rows.pop("Amount") / 1000
    model = CatBoostRegressor(loss_function="Tweedie:variance_power=1.5", cat_features=TEXTS, **SMALL)
    return Case(model.fit(rows, amount), rows)


def case_calibrated():
    rows, bad = filled()
    frozen = FrozenEstimator(classifier(**COMBINING).fit(rows[:1000], bad[:1000]))
    return Case(CalibratedClassifierCV(frozen).fit(rows[1000:], bad[1000:]), rows)


def case_imputed_categories():
    rows, bad = credit()
    columns = make_column_transformer(
        (SimpleImputer(strategy="constant", fill_value="unknown"), TEXTS),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
    )
    return Case(make_pipeline(columns, classifier([0, 1, 2, 3], **COMBINING)).fit(rows, bad), rows)


def case_filled_and_rare_categories():
    rows, bad = credit()
    fill = FunctionTransformer(lambda frame: frame.fillna(dict.fromkeys(TEXTS, "unknown")))
    rare = RareLabelEncoder(tol=0.05, n_categories=2, variables=["Home", "Marital"])
    return Case(make_pipeline(fill, rare, classifier(**COMBINING)).fit(rows, bad), rows)


def case_bands_as_categories():
    rows, bad = filled()
    whole = FunctionTransformer(lambda frame: frame.astype(int))
    bands = make_pipeline(KBinsDiscretizer(6, encode="ordinal"), whole)
    columns = make_column_transformer((bands, ["Seniority"]), ("passthrough", [*TEXTS, "Income"]))
    return Case(make_pipeline(columns, classifier([0, 1, 2, 3, 4])).fit(rows, bad), rows)


def case_ordinal_codes_as_categories():
    rows, bad = credit()
    codes = OrdinalEncoder(
        dtype=int, handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    columns = make_column_transformer(
        (codes, TEXTS), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    return Case(make_pipeline(columns, classifier()).fit(rows, bad), rows, {"data": None})


def case_after_one_hot_columns():
    rows, bad = credit()
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), TEXTS), remainder="passthrough"
    )
    return Case(make_pipeline(columns, classifier(None)).fit(rows, bad), rows)
