"""Model files and the command line: every format, the guard on pickles, and damaged files."""

import json
import os
import pickle
import random
import re

import joblib
import lightgbm as lgb
import numpy as np
import pytest
import skops.io
import xgboost as xgb
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from tests.converting import NUMBERS, TEXTS, as_categories, table, targets
from tests.seeds import seeds
from treerules.logic.probes import probe_rows
from treerules.util.errors import ConversionError

FRAME, SIGNAL = table()
FUZZ_SEEDS = seeds(150)


def pipeline(model):
    columns = make_column_transformer(
        (OneHotEncoder(), TEXTS),
        (make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector("income|gappy")),
        remainder="passthrough",
    )
    return make_pipeline(columns, model).fit(FRAME, targets(SIGNAL, "multi"))


@pytest.fixture(scope="module")
def saved():
    frame, y = as_categories(FRAME), targets(SIGNAL, "multi")
    first = xgb.XGBClassifier(n_estimators=1, max_depth=3, enable_categorical=True, n_jobs=1).fit(frame, y)
    second = lgb.LGBMClassifier(n_estimators=1, num_leaves=6, min_data_per_group=5, n_jobs=1, verbose=-1)
    text = second.fit(frame, y).booster_.model_to_string()
    return {
        "json": bytes(first.get_booster().save_raw("json")),
        "ubj": bytes(first.get_booster().save_raw("ubj")),
        "txt": re.sub(r"\[(?!categorical_feature)\w+: .*\]\n", "", text).encode(),
        "dump": json.dumps(second.booster_.dump_model()).encode(),
    }


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "make",
    [
        lambda: pipeline(
            GridSearchCV(DecisionTreeClassifier(), {"max_depth": [2, 3]}, cv=2, scoring="accuracy")
        ),
        lambda: pipeline(ensemble.RandomForestClassifier(2, max_depth=2)),
        lambda: pipeline(ensemble.GradientBoostingClassifier(n_estimators=1)),
        lambda: pipeline(xgb.XGBClassifier(n_estimators=1, n_jobs=1)),
        lambda: pipeline(lgb.LGBMClassifier(n_estimators=1, n_jobs=1, verbose=-1)),
        lambda: pipeline(
            make_pipeline(SelectKBest(k=5), ensemble.HistGradientBoostingClassifier(max_iter=1))
        ),
        lambda: ensemble.HistGradientBoostingRegressor(max_iter=2).fit(as_categories(FRAME), SIGNAL),
    ],
)
def test_skops_files_need_no_flag(make, tmp_path):
    model = make()
    skops.io.dump(model, tmp_path / "model.skops")
    assert tr.convert(tmp_path / "model.skops") == tr.convert(model)


def test_a_skops_file_with_other_code_needs_the_flag(tmp_path):
    model = pipeline(DecisionTreeClassifier(max_depth=2))
    model.formatter = json.dumps
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(ConversionError, match=r"json\.dumps.*--allow-pickle"):
        tr.convert(tmp_path / "model.skops")
    assert tr.convert(tmp_path / "model.skops", allow_pickle=True) == tr.convert(model)


@pytest.mark.parametrize("compress", [0, 3, "gzip", "bz2", "xz", "lzma", "protocol 0"])
def test_pickles_open_only_with_the_flag(compress, tmp_path):
    model, path = pipeline(DecisionTreeClassifier(max_depth=2)), tmp_path / "model.json"
    if compress == "protocol 0":
        path.write_bytes(pickle.dumps(model, 0))
    else:
        joblib.dump(model, path, compress)
    with pytest.raises(ConversionError, match="--allow-pickle"):
        tr.convert(path)
    assert tr.convert(path, allow_pickle=True) == tr.convert(model)


def test_a_refused_pickle_is_never_run(cli, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(MakesFolder()))
    (tmp_path / "model.rules").write_text("earlier")
    result = cli("convert", "model.pkl", "-o", "model.rules")
    assert result.returncode == 2
    assert result.stderr.startswith("Error: model.pkl: ") and "--allow-pickle" in result.stderr
    assert not (tmp_path / "ran").exists()
    assert (tmp_path / "model.rules").read_text() == "earlier"


def test_the_command_takes_names_and_writes_any_format(saved, cli, tmp_path):
    (tmp_path / "model.json").write_bytes(saved["json"])
    expected = tr.convert(tmp_path / "model.json", classes=["low", "mid, ish", "high"], target="risk")
    names = ["--classes", 'low, "mid, ish",high', "--target", "risk"]
    assert cli("convert", "-", *names, stdin=saved["json"].decode()).stdout == tr.to_text(expected)
    assert cli("convert", "model.json", *names, "--flat").stdout == tr.to_text(expected, flat=True)
    cli("convert", "model.json", *names, "-o", "m.sql", "--dialect", "sqlite", "--table", "loans")
    assert (tmp_path / "m.sql").read_text() == tr.to_sql(expected, dialect="sqlite", table="loans")
    assert tr.parse(cli("convert", "model.json", "--classes", "3,2,1").stdout).classes == [1, 2, 3]
    assert cli("convert", "model.json", "-o", "model.json", "--to", "text").returncode == 2
    assert (tmp_path / "model.json").read_bytes() == saved["json"]


def test_the_command_checks_a_pickled_model_on_data(cli, tmp_path):
    frame = FRAME[[*NUMBERS, "owner"]]
    model = DecisionTreeClassifier(max_depth=4).fit(frame.to_numpy(float), SIGNAL > 4)
    joblib.dump(model, tmp_path / "model.joblib")
    frame.assign(high=SIGNAL > 4).to_csv(tmp_path / "rows.csv", index=False)
    result = cli("convert", "model.joblib", "--allow-pickle", "--data", "rows.csv", "--target", "high")
    assert tr.parse(result.stdout).predict(frame).tolist() == model.predict(frame.to_numpy(float)).tolist()


def test_linear_leaves_are_refused_in_a_dump(tmp_path):
    model = lgb.LGBMRegressor(n_estimators=2, linear_tree=True, n_jobs=1, verbose=-1).fit(
        FRAME[NUMBERS], SIGNAL
    )
    (tmp_path / "dump.json").write_text(json.dumps(model.booster_.dump_model()))
    with pytest.raises(ConversionError, match="linear leaves"):
        tr.convert(tmp_path / "dump.json")


@pytest.mark.parametrize("kind", ["json", "txt"])
def test_a_byte_order_mark_and_windows_line_ends_change_nothing(kind, saved, tmp_path):
    (tmp_path / "clean").write_bytes(saved[kind])
    (tmp_path / "edited").write_bytes(b"\xef\xbb\xbf" + saved[kind].replace(b"\n", b"\r\n"))
    assert tr.convert(tmp_path / "edited") == tr.convert(tmp_path / "clean")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "no XGBoost, LightGBM, CatBoost or skops file"),
        (b"a,b\n1,2\n", "no XGBoost, LightGBM, CatBoost or skops file"),
        (b"x0,x1\n1,2\n", "no XGBoost, LightGBM, CatBoost or skops file"),
        (b"treerules 1\nelse 1\n", "a rule file already"),
        (b'[{"nodeid": 0}]', r"use save_model\(\)"),
        (b"[" * 100_000, "damaged"),
        (b"{L\0\0\0\0\0\0\0\1a[#L\x7f\0\0\0\0\0\0\0", "cut short"),
        (b"PK\3\4", "damaged"),
    ],
)
def test_files_that_are_no_model(content, reason, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ConversionError, match=rf"file\b.*{reason}"):
        tr.convert(tmp_path / "file")


@pytest.mark.parametrize("kind", ["json", "ubj", "txt"])
def test_a_file_cut_short_is_never_taken_for_a_smaller_model(kind, saved, tmp_path):
    content = saved[kind].rstrip()
    for size in [*range(0, len(content), 37), *range(len(content) - 200, len(content))]:
        if content[:size].rstrip().endswith(b"end of parameters"):
            continue  # a whole file, as LightGBM's own command line writes it
        (tmp_path / "model").write_bytes(content[:size])
        with pytest.raises(ConversionError):
            tr.convert(tmp_path / "model")


ODD_WORDS = [
    b"",
    b"0",
    b"-1",
    b"1",
    b"2",
    b"7",
    b"1e999",
    b"-1e999",
    b"NaN",
    b"9" * 12,
    b"9" * 400,
    b"0.5",
    b"1e39",
]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2**40,
    0.5,
    float("nan"),
    "",
    "0",
    "2",
    "x",
    "c",
    "9" * 12,
    [],
    {},
    [[]],
    [0],
    "[1,2]",
]


def mutated_bytes(rng, content):
    start = rng.randrange(len(content))
    end = start + rng.choice([1, 1, 1, 4, 50])
    return (
        content[:start]
        + rng.choice([b"", rng.randbytes(end - start), content[start:end] * 2])
        + content[end:]
    )


def mutated_number(rng, content):
    number = rng.choice(list(re.finditer(rb"-?[0-9][0-9.eE+-]*", content)))
    return content[: number.start()] + rng.choice(ODD_WORDS) + content[number.end() :]


def mutated_value(rng, content):
    document = holder = json.loads(content)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or rng.random() < 0.1:
            holder[key] = rng.choice(ODD_VALUES)
            return json.dumps(document).encode()
        holder = holder[key]


def generated_tree(rng, content):
    """Splits joined at random, so that most have a cycle, a shared node or a child that is not there."""
    splits = rng.randint(1, 3)

    def line(field, choices, count=splits):
        return f"{field}={' '.join(str(rng.choice(choices)) for _ in range(count))}\n"

    fields = [line(side, range(-splits - 1, splits + 1)) for side in ("left_child", "right_child")]
    fields += line("split_feature", range(9)), line("threshold", [0, 1, -1, "inf", "-inf", 0.5])
    fields += line("decision_type", range(12)), line("leaf_value", [0, 1e308, -2.5], splits + 1)
    fields += "cat_boundaries=0 1 2\n", line("cat_threshold", [0, 5, 2**32 - 1], 2)
    return re.sub(rb"(?s)(?<=Tree=0\n).*?(?=\nTree=1)", "".join(fields).encode(), content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "mutate"),
    [
        *((kind, mutated_bytes) for kind in ("json", "ubj", "txt")),
        *((kind, mutated_number) for kind in ("json", "txt", "dump")),
        *((kind, mutated_value) for kind in ("json", "dump")),
        ("txt", generated_tree),
    ],
)
def test_a_damaged_file_gives_a_clear_error_or_a_valid_model(kind, mutate, saved, tmp_path):
    path, refused = tmp_path / "model", 0
    for seed in FUZZ_SEEDS:
        path.write_bytes(mutate(random.Random(seed), saved[kind]))
        try:
            rules = tr.convert(path)
        except tr.TreeRulesError as error:
            assert str(path) in str(error)
            refused += 1
            continue
        assert tr.parse(tr.to_text(rules)) == rules, seed
        if seed % 4 == 0:
            rows = probe_rows(rules, 20)
            with np.errstate(all="ignore"):
                assert len(rules.predict(rows)) == rows.rows
            compile(tr.to_python(rules), "exported", "exec")
            assert "SELECT" in tr.to_sql(rules)
    assert 0 < refused < len(FUZZ_SEEDS)
