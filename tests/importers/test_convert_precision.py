"""float32 and float64 input: the rules follow what the model was given, or ask; they never guess wrong."""

import itertools

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBRegressor

import treerules as tr
from tests.seeds import seeds
from treerules.util.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame(
    {
        "amount": RNG.integers(40, 900, 1500) * 25,
        "rate": RNG.choice(RNG.uniform(5, 29, 400).round(2), 1500),
        "used": RNG.gamma(4, 12, 1500).round(1),
        "accounts": RNG.poisson(6, 1500),
    }
)
RISK = np.sin(LOANS.rank().to_numpy() / 90).sum(axis=1) + RNG.normal(size=1500)
SINGLES = LOANS.astype(np.float32)
TABLES = {
    "float64 and int64": LOANS,
    "float32": SINGLES,
    "float32 and int64": LOANS.astype({"rate": "float32", "used": "float32"}),
    "float32 and int16": SINGLES.astype({"accounts": "int16"}),
    "nullable Float32": LOANS.astype("Float32"),
    "Polars": pl.from_pandas(SINGLES),
    "float32 array": SINGLES.to_numpy(),
    "integer array": (LOANS * 100_000).to_numpy().astype(np.int64),
}
MODELS = {
    "forest": lambda: ensemble.RandomForestRegressor(3, max_depth=6, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=3, max_depth=5, random_state=0),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(max_iter=3),
    "xgboost": lambda: XGBRegressor(n_estimators=3, max_depth=5, n_jobs=1),
    "lightgbm": lambda: LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1),
}
PREPARATIONS = {
    "none": [],
    "standard": [preprocessing.StandardScaler],
    "min-max": [preprocessing.MinMaxScaler],
    "max-abs": [preprocessing.MaxAbsScaler],
    "robust": [preprocessing.RobustScaler],
    "uncentred": [lambda: preprocessing.RobustScaler(with_centering=False)],
    "imputer first": [SimpleImputer, preprocessing.StandardScaler],
    "imputer last": [preprocessing.StandardScaler, lambda: SimpleImputer(strategy="most_frequent")],
}


def fitted(preparation, model, rows):
    return make_pipeline(*(make() for make in PREPARATIONS[preparation]), MODELS[model]()).fit(rows, RISK)


def assert_same(rules, rows, theirs):
    np.testing.assert_allclose(rules.predict(rows), theirs, rtol=0, atol=1e-5)


# Every pair of a preparation, a model and a table occurs, and StandardScaler meets every pair of the others.
CASES = [
    (preparation, model, table)
    for (i, preparation), (j, model), (k, table) in itertools.product(
        *map(enumerate, (PREPARATIONS, MODELS, TABLES))
    )
    if preparation == "standard" or (i + k) % len(MODELS) == j
]


@pytest.mark.parametrize(("preparation", "model", "table"), CASES)
def test_every_type_of_table_gets_the_models_answers(preparation, model, table):
    rows = TABLES[table]
    pipeline = fitted(preparation, model, rows)
    assert_same(tr.convert(pipeline, data=rows), rows, pipeline.predict(rows))
    try:
        rules = tr.convert(pipeline)
    except OptionError as error:
        assert "as data" in str(error) and table not in ("float64 and int64", "integer array")
    else:
        assert_same(rules, rows, pipeline.predict(rows))


def test_plain_sql_of_a_pipeline_fitted_on_float32():
    boosting = ensemble.HistGradientBoostingClassifier(max_iter=40, class_weight="balanced")
    model = make_pipeline(preprocessing.StandardScaler(), boosting).fit(SINGLES, RISK > 2)
    for rows in (SINGLES, LOANS):
        with duckdb.connect() as database:
            database.register("loans", rows)
            found = database.sql(tr.to_sql(model, dialect="duckdb", table="loans", probabilities=True)).df()
        assert found["prediction"].tolist() == model.predict(SINGLES).tolist()
        np.testing.assert_allclose(found.iloc[:, -2:], model.predict_proba(SINGLES), rtol=0, atol=1e-9)


@pytest.mark.parametrize("model", ["histogram", "lightgbm"])
@pytest.mark.parametrize("data", [None, "frame", "rows.csv", "rows.parquet"])
@pytest.mark.parametrize("preparation", ["none", "standard"])
def test_float32_training_is_followed_on_the_float64_originals(preparation, model, data, tmp_path):
    pipeline = fitted(preparation, model, SINGLES)
    LOANS.to_csv(tmp_path / "rows.csv", index=False)
    SINGLES.to_parquet(tmp_path / "rows.parquet")
    rules = tr.convert(pipeline, data=SINGLES if data == "frame" else data and tmp_path / data)
    assert rules.schema["rate"].kind == rules.schema["used"].kind == "float32"
    assert "on float32 input" in str(rules)
    assert_same(rules, LOANS, pipeline.predict(SINGLES))


@pytest.mark.parametrize("preparation", ["none", "standard", "min-max", "imputer first"])
def test_typed_data_says_which_input_to_reproduce(preparation):
    for trained_on, given in ((SINGLES, LOANS), (LOANS, SINGLES)):
        pipeline = fitted(preparation, "histogram", trained_on)
        assert_same(tr.convert(pipeline, data=given), given, pipeline.predict(given))


@pytest.mark.parametrize("model", MODELS)
def test_each_scaler_is_judged_on_its_own_columns(model):
    rows = LOANS.astype({"rate": "float32", "accounts": "float32"})
    scalers = [
        (preprocessing.StandardScaler(), names) for names in (["rate", "accounts"], ["used", "amount"])
    ]
    pipeline = make_pipeline(make_column_transformer(*scalers), MODELS[model]()).fit(rows, RISK)
    rules = tr.convert(pipeline)
    assert "round rate, accounts to float32" in str(rules) and "float64 input in amount, used" in str(rules)
    assert_same(rules, rows, pipeline.predict(rows))


def test_float32_values_that_leave_the_arithmetic_open_need_data():
    rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (1500, 3))).astype(np.float32)
    with pytest.raises(OptionError, match="as data"):
        tr.convert(fitted("standard", "forest", rows))


@pytest.mark.parametrize("seed", seeds(25))
def test_a_float64_pipeline_is_never_refused_nor_taken_for_float32(seed):
    rng = np.random.default_rng(seed)
    kinds = [rng.normal(size=1500), rng.integers(10**9, 2 * 10**9, 1500), rng.integers(0, 256, 1500) / 256]
    rows = np.column_stack([*LOANS.to_numpy().T, *kinds])[:, rng.permutation(7)[: rng.integers(1, 5)]]
    model = list(MODELS)[seed % len(MODELS)]
    assert "on float64 input" in str(tr.convert(fitted("standard", model, rows)))
    assert "on float32 input" not in str(tr.convert(fitted("none", model, rows)))


@pytest.mark.parametrize("preparation", ["none", "max-abs"])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array])
def test_xgboost_on_a_sparse_matrix(preparation, form):
    dense = LOANS.to_numpy() * (np.random.default_rng(0).random(LOANS.shape) < 0.5)
    matrix = form(dense)
    model = make_pipeline(*(make() for make in PREPARATIONS[preparation]), MODELS["xgboost"]())
    theirs = model.fit(matrix, dense[:, 1] - 9 * (dense[:, 2] == 0)).predict(matrix)
    assert (theirs != model.predict(dense)).any()
    rules = tr.parse(tr.to_text(model))
    assert_same(rules, matrix, theirs)
    assert_same(rules, dense, model.predict(dense))
    for rows in (matrix, dense):
        assert_same(tr.convert(model, data=matrix), rows, theirs)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_xgboost_after_an_imputer_shows_that_it_was_fitted_on_a_sparse_matrix(method):
    dense = LOANS.to_numpy() * np.random.default_rng(0).choice([0, 1, np.nan], LOANS.shape, p=[0.4, 0.5, 0.1])
    model = make_pipeline(SimpleImputer(), MODELS["xgboost"]().set_params(tree_method=method))
    assert_same(tr.convert(model.fit(dense, RISK)), dense, model.predict(dense))
    matrix = sparse.csr_matrix(dense)
    with pytest.raises(OptionError, match="fitted on a sparse matrix"):
        tr.convert(model.fit(matrix, RISK))
    for rows in (matrix, dense):
        assert_same(tr.convert(model, data=rows), rows, model.predict(rows))


@pytest.mark.parametrize(
    ("step", "model"),
    [(SimpleImputer, "xgboost"), *((preprocessing.MaxAbsScaler, name) for name in ("xgboost", "forest"))],
)
def test_rules_for_dense_tables_refuse_a_sparse_matrix_that_the_model_reads_otherwise(step, model):
    dense = SINGLES.to_numpy() * (np.random.default_rng(0).random(LOANS.shape) < 0.5)
    matrix = sparse.csr_matrix(dense)
    pipeline = make_pipeline(step(), MODELS[model]()).fit(dense, RISK)
    rules = tr.parse(tr.to_text(pipeline))
    assert_same(rules, dense, pipeline.predict(dense))
    with pytest.raises(tr.TreeRulesError, match="with the sparse matrix as data"):
        rules.predict(matrix)
    assert_same(tr.convert(pipeline, data=matrix), matrix, pipeline.predict(matrix))
