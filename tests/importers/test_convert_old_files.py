"""Files that old versions of the libraries wrote, against what those versions predicted."""

import json

import numpy as np
import pytest

import treerules as tr
from tests.paths import DATA
from treerules.util.errors import ConversionError

FOLDER = DATA / "old_models"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
ROWS = np.array(ANSWERS.pop("rows"))


@pytest.mark.parametrize("data", [None, ROWS], ids=["alone", "checked by the installed library"])
@pytest.mark.parametrize("name", ANSWERS)
def test_an_old_file_answers_as_its_version_did(name, data):
    rules, theirs = tr.convert(FOLDER / name, data=data), ANSWERS[name]
    if "probabilities" in theirs:
        assert rules.predict(ROWS).tolist() == theirs["predictions"]
        np.testing.assert_allclose(rules.predict_proba(ROWS), theirs["probabilities"], atol=1e-6)
    else:
        ours = rules.predict_proba(ROWS)[:, 1] if rules.is_classifier else rules.predict(ROWS)
        np.testing.assert_allclose(ours, theirs["predictions"], atol=1e-6)


def test_a_files_own_missing_is_not_overruled():
    with pytest.raises(ConversionError, match="its own missing=-999"):
        tr.convert(FOLDER / "xgboost-1.7.6-missing.json", missing=0)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
@pytest.mark.parametrize("model", ["forest", "tree"])
def test_counts_in_old_leaves_are_not_taken_for_probabilities(model):
    # scikit-learn 1.10 cannot open these at all.
    with pytest.raises(ConversionError, match=r"do not hold probabilities|a version that cannot be read"):
        tr.convert(FOLDER / f"scikit-learn-1.3.2-{model}.pickle", allow_pickle=True)


def test_an_old_lightgbm_file_cut_short_is_refused(tmp_path):
    content = (FOLDER / "lightgbm-2.0.12.txt").read_bytes().rstrip()
    for size in range(0, len(content), 7):
        (tmp_path / "model").write_bytes(content[:size])
        with pytest.raises(ConversionError):
            tr.convert(tmp_path / "model")


@pytest.mark.parametrize("allow_pickle", [False, True])
@pytest.mark.parametrize(
    ("content", "named"),
    [
        ((FOLDER / "xgboost-1.2.1.bin").read_bytes(), "XGBoost's old binary format"),
        ((FOLDER / "xgboost-1.2.1.bin").read_bytes().removeprefix(b"binf"), "XGBoost's old binary format"),
        (b'<?xml version="1.0"?>\n<PMML version="4.4"></PMML>', "PMML"),
        (tr.to_sql(tr.parse("if x > 1 then 2.0\nelse 3.0")).encode(), "SQL"),
        (b"select 1", "SQL"),
        (b"booster[0]:\n0:leaf=1", "dump_model"),
        (b"any other text", "no pickle"),
    ],
    ids=range(7),
)
def test_another_format_is_named(content, named, allow_pickle, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ConversionError, match=named) as refusal:
        tr.convert(tmp_path / "model", allow_pickle=allow_pickle)
    assert "--allow-pickle" not in str(refusal.value)
