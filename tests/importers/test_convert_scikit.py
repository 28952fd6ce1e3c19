"""scikit-learn's models, alone and in pipelines, against their own predictions."""

import inspect
import random

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBClassifier, XGBRegressor

import treerules as tr
from tests.converting import CODES, NUMBERS, TEXTS, as_categories, assert_converts, table, targets
from tests.seeds import seeds

SMALL = {"n_estimators": 4, "max_depth": 4}
HISTOGRAM = {"max_iter": 4, "min_samples_leaf": 5, "max_leaf_nodes": 12}
MODELS = [
    (tree.DecisionTreeClassifier(), "multi"),
    (tree.DecisionTreeClassifier(max_depth=5, class_weight={0: 0.3, 1: 7}), "binary"),
    (tree.DecisionTreeClassifier(max_leaf_nodes=20, ccp_alpha=0.003, monotonic_cst=[1, 0, 0, 0]), "binary"),
    (tree.DecisionTreeRegressor(max_depth=6), "number"),
    (tree.ExtraTreeClassifier(max_depth=6), "binary"),
    (tree.ExtraTreeRegressor(max_depth=6), "number"),
    (ensemble.RandomForestClassifier(4, min_samples_leaf=3, max_depth=6), "multi"),
    (ensemble.RandomForestClassifier(1, max_depth=3), "binary"),
    (ensemble.RandomForestRegressor(**SMALL), "number"),
    (ensemble.ExtraTreesClassifier(**SMALL), "binary"),
    (ensemble.ExtraTreesRegressor(**SMALL), "number"),
    (ensemble.GradientBoostingClassifier(**SMALL, subsample=0.7), "multi"),
    (ensemble.GradientBoostingClassifier(**SMALL, loss="exponential"), "binary"),
    (ensemble.GradientBoostingClassifier(**SMALL, init="zero"), "binary"),
    (ensemble.GradientBoostingRegressor(**SMALL, loss="quantile"), "number"),
    (ensemble.GradientBoostingRegressor(max_depth=2, n_iter_no_change=1, tol=0.1), "number"),
    (ensemble.HistGradientBoostingClassifier(**HISTOGRAM), "multi"),
    (ensemble.HistGradientBoostingClassifier(**HISTOGRAM, early_stopping=True), "binary"),
    (ensemble.HistGradientBoostingRegressor(**HISTOGRAM), "number"),
    (ensemble.HistGradientBoostingRegressor(**HISTOGRAM, loss="poisson"), "number"),
]
# Which models take native categories depends on the version.
NATIVE = [
    (model, task)
    for model, task in MODELS
    if "categorical_features" in inspect.signature(type(model)).parameters
    and (task != "multi" or "Hist" in type(model).__name__)
    and getattr(model, "monotonic_cst", None) is None
]


def named(case):
    return type(case).__name__ if hasattr(case, "fit") else None


def fresh(model, **options):
    return type(model)(**{**model.get_params(deep=False), "random_state": 0, **options})


@pytest.mark.parametrize(("model", "task"), MODELS, ids=named)
def test_every_model(model, task):
    frame, signal = table()
    frame = frame[NUMBERS]
    if not model.__sklearn_tags__().input_tags.allow_nan or getattr(model, "monotonic_cst", None):
        frame = frame.fillna(0.25)
    assert_converts(fresh(model).fit(frame, targets(signal, task)), frame)


@pytest.mark.parametrize(("model", "task"), NATIVE, ids=named)
def test_native_categories(model, task):
    frame, signal = table(1)
    model = fresh(model, categorical_features="from_dtype").fit(as_categories(frame), targets(signal, task))
    # Plain columns at prediction, so that unseen categories reach the model as they are.
    rules = assert_converts(model, frame)
    assert any(feature.kind == "text" for feature in rules.used_features)
    assert any("unseen category counts as missing" in note for note in rules.notes)


def scaler(rng):
    return rng.choice(
        [
            StandardScaler(with_mean=rng.random() < 0.8, with_std=rng.random() < 0.8),
            MinMaxScaler(rng.choice([(0, 1), (-3, 7)]), clip=rng.random() < 0.5),
            MaxAbsScaler(),
            RobustScaler(with_centering=rng.random() < 0.8),
        ]
    )


def encoder(rng, task, dense):
    infrequent = rng.choice([{}, {"min_frequency": 20}, {"max_categories": 3}, {"min_frequency": 60}])
    one_hot = OneHotEncoder(
        drop=rng.choice([None, None, "first", "if_binary"]),
        handle_unknown=rng.choice(["error", "ignore", "infrequent_if_exist", "warn"]),
        sparse_output=not dense,
        **infrequent,
    )
    unknown = rng.choice(
        [{}, *({"handle_unknown": "use_encoded_value", "unknown_value": v} for v in (-1, np.nan))]
    )
    ordinal = OrdinalEncoder(encoded_missing_value=rng.choice([np.nan, -2]), **unknown, **infrequent)
    target = TargetEncoder(target_type="continuous" if task == "number" else "auto")
    return rng.choice([one_hot, one_hot, ordinal, target])


def random_pipeline(seed):
    rng = random.Random(seed)
    task, pandas_output = rng.choice(["number", "binary", "multi"]), rng.random() < 0.25

    def imputers(*strategies):
        imputer = SimpleImputer(strategy=rng.choice(strategies), add_indicator=rng.random() < 0.5)
        return [imputer] * (rng.random() < 0.6)

    numeric = [*imputers("mean", "median", "constant"), scaler(rng), *[scaler(rng)] * (rng.random() < 0.2)]
    text = [SimpleImputer(strategy=rng.choice(["most_frequent", "constant"]))] * (rng.random() < 0.5)
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(*numeric), rng.sample(NUMBERS, 3)),
            ("text", make_pipeline(*text, encoder(rng, task, pandas_output)), TEXTS),
            ("codes", make_pipeline(*imputers("most_frequent"), encoder(rng, task, pandas_output)), CODES),
            ("flags", rng.choice(["passthrough", "drop", OneHotEncoder(sparse_output=False)]), ["owner"]),
        ],
        remainder=rng.choice(["drop", "passthrough"]),
        sparse_threshold=rng.choice([0, 0, 1]),
    )
    classifiers = [
        tree.DecisionTreeClassifier(max_depth=6),
        XGBClassifier(**SMALL),
        LGBMClassifier(**SMALL, verbose=-1),
    ]
    regressors = [
        ensemble.RandomForestRegressor(**SMALL),
        XGBRegressor(**SMALL),
        LGBMRegressor(**SMALL, verbose=-1),
    ]
    model = rng.choice(regressors if task == "number" else classifiers).set_params(random_state=0)
    if type(model).__module__.startswith("sklearn"):
        columns.set_params(sparse_threshold=0)  # its trees take no NaN in a sparse matrix
    else:
        model.set_params(n_jobs=1)
        pandas_output &= isinstance(model, XGBClassifier | XGBRegressor)  # LightGBM takes no comma in a name
    columns.set_output(transform="pandas" if pandas_output else "default")
    return make_pipeline(columns, model), task


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(36))
def test_random_pipelines(seed):
    pipeline, task = random_pipeline(seed)
    frame, signal = table(seed)
    pipeline.fit(frame, targets(signal, task))
    xgboost = "XGB" in type(pipeline[-1]).__name__
    assert_converts(pipeline, frame, tolerance=1e-5 if xgboost else 1e-9, exports=seed % 3 == 0)


PIPELINES = {
    "scaler after sparse columns": lambda: [
        make_column_transformer((OneHotEncoder(), TEXTS), ("passthrough", NUMBERS), sparse_threshold=1),
        StandardScaler(with_mean=False),
        MaxAbsScaler(),
    ],
    "weights and a selector by type": lambda: [
        ColumnTransformer(
            [
                ("n", StandardScaler(), make_column_selector(dtype_include=float)),
                ("none", MinMaxScaler(), []),
            ],
            transformer_weights={"n": 0.3},
        )
    ],
    "feature selection": lambda: [
        make_column_transformer((OneHotEncoder(), TEXTS), (SimpleImputer(), NUMBERS)),
        VarianceThreshold(0.05),
        "passthrough",
        SelectKBest(k=6),
    ],
    "a marker for missing": lambda: [
        make_column_transformer((SimpleImputer(missing_values=0, add_indicator=True), ["signed", "tenths"]))
    ],
    "a union with indicators": lambda: [
        make_column_transformer(("passthrough", NUMBERS), (MissingIndicator(), ["job"])),
        make_union(SimpleImputer(), MissingIndicator()),
    ],
    "one imputer for text and numbers": lambda: [
        SimpleImputer(strategy="most_frequent").set_output(transform="pandas"),
        make_column_transformer((OneHotEncoder(), TEXTS + CODES), (StandardScaler(), NUMBERS)),
    ],
    "an encoder after an encoder": lambda: [
        make_column_transformer((OrdinalEncoder(encoded_missing_value=-1), TEXTS)),
        OneHotEncoder(),
    ],
    "given categories": lambda: [
        make_column_transformer(
            (
                OneHotEncoder(categories=[["shop 9", "shop 3"]], drop=["shop 9"], handle_unknown="ignore"),
                ["shop"],
            ),
            (OrdinalEncoder(categories=[["shop 9", "shop 3", "shop 7", "shop 1", "shop 5"]]), ["shop"]),
        )
    ],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PIPELINES)
def test_unusual_pipelines(name):
    frame, signal = table(2)
    pipeline = make_pipeline(*PIPELINES[name](), XGBClassifier(**SMALL, n_jobs=1))
    assert_converts(pipeline.fit(frame, targets(signal, "binary")), frame, tolerance=1e-5)


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler])
@pytest.mark.parametrize("shown", [False, True])
def test_float32_data_is_scaled_in_float32(scaler, shown):
    frame, signal = table(3)
    frame = frame[NUMBERS].astype(np.float32)
    pipeline = make_pipeline(scaler(), XGBRegressor(n_estimators=10, n_jobs=1)).fit(frame, signal)
    options = {"data": frame} if shown else {}
    assert_converts(
        pipeline,
        frame,
        prepare=lambda rows: rows.astype(np.float32),
        tolerance=1e-5,
        exports=False,
        **options,
    )


RETYPED = {
    "categories": lambda frame: frame.astype(dict.fromkeys(TEXTS, "category") | {"owner": int}),
    "nullable": lambda frame: frame.astype({"grade": "Int64", "gappy": "Float64", "owner": "boolean"}),
    "objects": lambda frame: frame.astype(dict.fromkeys([*TEXTS, *CODES, "owner"], object)),
    "narrow": lambda frame: frame.astype({"grade": "int8", "signed": "int16", "tenths": "float32"}),
    "array": lambda frame: frame.to_numpy(object),
}


@pytest.mark.parametrize("form", RETYPED)
@pytest.mark.parametrize("strategy", ["constant", "most_frequent"])
def test_the_usual_pipeline_on_columns_of_any_type(form, strategy):
    frame, signal = table()
    categorical = [frame.columns.get_loc(name) for name in (*TEXTS, *CODES, "owner")]
    encoding = make_pipeline(SimpleImputer(strategy=strategy), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer(
        (encoding, categorical), remainder=make_pipeline(SimpleImputer(), StandardScaler())
    )
    given = RETYPED[form](frame)
    pipeline = make_pipeline(columns, XGBRegressor(**SMALL, n_jobs=1)).fit(given, signal)
    for options in ({}, {"data": frame if form == "array" else given}):
        rules = tr.convert(pipeline, features=list(frame), **options)
        rows = frame if form == "array" else given
        np.testing.assert_allclose(rules.predict(rows), pipeline.predict(given), rtol=1e-5)


def test_searches_and_nested_pipelines_convert_as_their_best_estimator():
    frame, signal = table()
    columns = make_column_transformer((OneHotEncoder(), TEXTS), remainder="passthrough")
    inner = GridSearchCV(tree.DecisionTreeRegressor(random_state=0), {"max_depth": [1, 4]}, cv=2)
    pipeline = Pipeline(
        [("first", make_pipeline("passthrough", columns)), ("rest", make_pipeline(MinMaxScaler(), inner))]
    )
    search = GridSearchCV(pipeline, {"rest__minmaxscaler__clip": [False, True]}, cv=2).fit(frame, signal)
    assert assert_converts(search, frame) == tr.convert(search.best_estimator_)


def test_rules_read_raw_columns_in_their_own_units():
    frame = pd.DataFrame({"job": list("abcd") * 10, "income": np.repeat([1000.0, 3000.0], 20)})
    approved = frame.job.isin(["a", "b"]) & (frame.income > 2000)
    columns = make_column_transformer((TargetEncoder(), ["job"]), (StandardScaler(), ["income"]))
    pipeline = make_pipeline(columns, tree.DecisionTreeClassifier(random_state=0))
    columns.fit(frame, approved)
    pipeline[-1].fit(columns.transform(frame), approved)
    text = tr.to_text(assert_converts(pipeline, frame))
    assert 'job in {"a", "b"}' in text or 'job in {"c", "d"}' in text
    assert "income <= 2000" in text


def test_none_as_the_spelling_of_missing():
    frame, signal = table()
    frame = frame[TEXTS]

    def with_none(rows):
        return rows.astype(object).where(rows.notna(), None)

    for steps in (
        [OneHotEncoder(handle_unknown="ignore")],
        [OrdinalEncoder()],
        [SimpleImputer(missing_values=None, strategy="constant"), OneHotEncoder()],
        [],
    ):
        model = ensemble.HistGradientBoostingRegressor(**HISTOGRAM, categorical_features=TEXTS)
        pipeline = make_pipeline(*steps, tree.DecisionTreeRegressor(random_state=0) if steps else model)
        assert_converts(pipeline.fit(with_none(frame), signal), frame, prepare=with_none, exports=False)


@pytest.mark.parametrize("options", [{}, {"drop_first": True}, {"dummy_na": True}])
def test_dummies_fold_into_their_columns(options):
    frame, signal = table()
    dummies = pd.get_dummies(frame, columns=[*TEXTS, *CODES, "owner"], **options)

    def as_dummies(rows):
        def column(name):
            original, _, suffix = name.partition("_")
            if suffix == "nan":
                return rows[original].isna()
            number = {"True": 1, "False": 0}.get(suffix, suffix)
            return rows[original] == (suffix if original in TEXTS else float(number))

        return pd.DataFrame({name: rows[name] if name in frame else column(name) for name in dummies})

    pd.testing.assert_frame_equal(as_dummies(frame), dummies)
    model = tree.DecisionTreeRegressor(max_depth=7, random_state=0).fit(dummies, signal)
    rules = assert_converts(model, frame, prepare=as_dummies, dummies=[*TEXTS, *CODES, "owner"])
    assert [rules.schema[name].kind for name in ("job", "grade", "owner")] == ["text", "number", "boolean"]


@pytest.mark.parametrize("order", [["job_years", "age", "job"], ["age", "job_years", "job"]])
def test_a_column_named_like_a_dummy_is_not_taken_for_one(order):
    frame, signal = table()
    frame = frame.assign(job_years=frame.signed + 5, age=frame.income)[order]
    model = tree.DecisionTreeRegressor(max_depth=5, random_state=0).fit(pd.get_dummies(frame), signal)
    with pytest.raises(tr.TreeRulesError, match="'job_years' is named like a dummy"):
        tr.convert(model, dummies=["job"])
    rules = tr.convert(model, dummies=["job"], data=frame)
    assert rules.predict(frame).tolist() == model.predict(pd.get_dummies(frame)).tolist()


def test_a_single_tree_is_flat_labelled_rules_with_counts():
    x = np.array([[0.1], [0.2], [0.3], [0.4], [0.4]])
    model = tree.DecisionTreeClassifier().fit(x, ["no", "no", "yes", "yes", "no"])
    assert str(tr.convert(model)).splitlines()[-3:] == [
        '1: if x0 <= 0.25         then "no"   [100% of 2 rows: "no"=2]',
        '2: if 0.25 < x0 <= 0.35  then "yes"  [100% of 1 row: "yes"=1]',
        '3: else                       "no"   [50% of 2 rows: "no"=1, "yes"=1]',
    ]


def test_data_supplies_names_and_booleans():
    frame, signal = table()
    frame = frame[["tenths", "owner"]]
    model = tree.DecisionTreeRegressor(max_depth=3).fit(frame.to_numpy(float), signal)
    rules = assert_converts(
        model, frame, prepare=lambda rows: rows.to_numpy(), data=frame.assign(y=signal), target="y"
    )
    assert "owner = " in str(rules)
    assert rules.target.name == "y"


@pytest.mark.parametrize(("model", "task"), [MODELS[index] for index in (0, 6, 11, 12, 17)], ids=named)
def test_class_names_in_any_order(model, task):
    frame, signal = table()
    frame = frame[NUMBERS].fillna(0).to_numpy()
    model = fresh(model).fit(frame, targets(signal, task))
    names = np.array(["pear", "apple", "fig"][: len(model.classes_)])
    rules = tr.convert(model, classes=names, features=NUMBERS)
    assert list(rules.schema) == NUMBERS
    assert rules.predict(frame).tolist() == names[model.predict(frame)].tolist()
    np.testing.assert_allclose(
        rules.predict_proba(frame), model.predict_proba(frame)[:, names.argsort()], atol=1e-12
    )
    assert tr.parse(str(rules)) == rules


@pytest.mark.parametrize(
    "boosting", [ensemble.GradientBoostingClassifier, ensemble.HistGradientBoostingClassifier]
)
@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_a_tie_goes_as_in_the_source(boosting, names):
    x = np.zeros((40, 1))
    model = boosting().fit(x, [0, 1] * 20)
    assert model.decision_function(x)[0] == 0
    assert tr.convert(model, classes=names).predict(x)[0] == names[model.predict(x)[0]]


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: GridSearchCV(model, {}, cv=2)])
def test_a_step_that_works_in_place_converts_and_leaves_the_data_alone(wrap):
    rows = np.random.default_rng(0).normal(50, 10, (200, 2))
    model = make_pipeline(StandardScaler(copy=False), tree.DecisionTreeClassifier(max_depth=3))
    model, given = wrap(model).fit(rows.copy(), rows.sum(axis=1) > 100), rows.copy()
    rules = tr.convert(model, data=given)
    assert (given == rows).all()
    assert (rules.predict(rows) == model.predict(given)).all()
