"""Whole bounds on columns of whole numbers, which change no answer."""

import random
import re
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from tests import generate
from tests.seeds import seeds

RNG = np.random.default_rng(0)
COUNTS = pd.DataFrame({"late": RNG.poisson(1, 600), "cards": RNG.poisson(30, 600)}).astype(float)
COUNTS["ratio"] = RNG.random(600).round(2)
RISKY = COUNTS.late + COUNTS.cards / 6 + RNG.normal(size=600) > 6
COUNTS.loc[::9, "late"] = np.nan
FRACTIONS = COUNTS + RNG.choice([0.25, 0.5, 0.75, 0.999], COUNTS.shape)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SimpleImputer(), StandardScaler(), DecisionTreeClassifier(max_depth=3)),
        make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(n_estimators=4, num_leaves=6, verbose=-1)),
        RandomForestClassifier(3, max_depth=3, random_state=0),
    ],
    ids=["tree", "booster", "forest"],
)
def test_whole_bounds_are_shown_and_fractions_keep_the_models_answer(model):
    rules = tr.convert(model.fit(COUNTS, RISKY), data=COUNTS)
    written, _, footnotes = tr.to_text(rules).partition("\nexactly")
    shown = (
        written + tr.to_dot(rules) + tr.to_markdown(rules) + "".join(map(str, tr.explain(rules, COUNTS[:9])))
    )
    assert footnotes and re.search(r"cards [<>]=? \d", written)
    assert not re.search(r"(late|cards) [<>≤≥]=? \d+\.|\.\d+ <=? (late|cards)", shown)
    assert not rules.schema["ratio"].whole
    reread = tr.parse(tr.to_text(rules))
    assert reread == rules
    assert reread.predict_proba(FRACTIONS) == pytest.approx(model.predict_proba(FRACTIONS))


@pytest.mark.parametrize("kind", ["tree", "nested", "surrogates", "list", "blend", "boosted", "scorecard"])
def test_any_model_with_whole_features_reads_back_exactly(kind, monkeypatch):
    features = tuple(replace(f, whole=f.kind in ("number", "float32")) for f in generate.FEATURES)
    for seed in seeds(12):
        cuts = random.Random(seed).sample([-1.5, -1.0, 0.1, 0.5, 0.7, 1.0, 2.0, 2.5, 1e30], 5)
        monkeypatch.setattr(generate, "THRESHOLDS", cuts)
        rules = generate.model(kind, seed, features)
        assert tr.parse(tr.to_text(rules)) == rules


HOLED = """feature x: number whole
if x <= 1 then 1 if x > 3 then 2 else 0
exactly x <= 1 as (x < 0.7 or 0.7 < x < 1.9)
"""


def test_a_footnote_decides_fractions_and_an_edited_bound_means_what_it_says():
    assert tr.parse(HOLED).predict({"x": [0.7, 1.5, 1.9, 3.5]}).tolist() == [0, 1, 0, 2]
    edited = tr.parse(HOLED.replace("if x <= 1", "if x <= 2"))
    assert edited.predict({"x": [0.7, 2, 2.1]}).tolist() == [1, 1, 0] and "exactly" not in str(edited)


@pytest.mark.parametrize(
    ("old", "new", "cure"),
    [
        ("1.9", "2.1", "differ on whole numbers"),
        (" whole", "", "declared `whole`"),
        ("\nexactly", " exactly", "line of its own"),
        ("1.9)", "1.9)\nexactly x <= 1 as x < 1.5", "Keep one"),
        ("number", "text", "Only a feature of type number"),
    ],
)
def test_a_footnote_that_would_mislead_is_refused(old, new, cure):
    with pytest.raises(tr.TreeRulesError, match=cure):
        tr.parse(HOLED.replace(old, new))
