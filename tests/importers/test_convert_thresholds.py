"""A row that lies exactly on a threshold keeps the model's label, also where the library rounds otherwise."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

import treerules as tr
from tests.importers.harness import COMPLETE, credit
from tests.importers.matrix.scikit_steps import boosting, xgboost

ROWS, BAD = credit(500)[0][COMPLETE], credit(500)[1]
MODELS = {
    "xgboost": lambda: xgboost().set_params(n_estimators=40),
    "adaboost": lambda: AdaBoostClassifier(n_estimators=8, random_state=0),
    "mean of sigmoids": lambda: CalibratedClassifierCV(boosting(), cv=2),
    "calibrated xgboost": lambda: CalibratedClassifierCV(xgboost(), cv=2),
    "temperature": lambda: CalibratedClassifierCV(boosting(), method="temperature", cv=2, ensemble=False),
}


def picked(shares, count=6):
    return np.random.default_rng(0).choice(np.unique(shares), count, replace=False).tolist()


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_threshold_picked_from_the_probabilities_needs_no_data(make, positive):
    model = make().fit(ROWS, BAD)
    shares = model.predict_proba(ROWS)[:, positive]
    for threshold in picked(shares):
        rules = tr.convert(model, threshold=threshold, positive=positive)
        assert ((rules.predict(ROWS) == positive) == (shares >= threshold)).all()
        assert rules.threshold == pytest.approx(threshold, abs=1e-5)


def test_the_row_keeps_its_label_from_a_file_and_where_the_data_lacks_it(tmp_path):
    model = xgboost().fit(ROWS, BAD)
    model.save_model(tmp_path / "model.json")
    shares = model.predict_proba(ROWS)[:, 1]
    for threshold in picked(shares):
        for data in None, ROWS[shares != threshold]:
            rules = tr.convert(tmp_path / "model.json", threshold=threshold, data=data)
            assert (rules.predict(ROWS) == (shares >= threshold)).all()


def test_the_row_keeps_its_label_under_other_class_names_and_in_a_vote():
    shares = boosting().fit(ROWS, BAD).predict_proba(ROWS)[:, 0]
    for threshold in picked(shares):
        rules = tr.convert(boosting().fit(ROWS, BAD), classes=["z", "a"], threshold=threshold, positive="z")
        assert ((rules.predict(ROWS) == "z") == (shares >= threshold)).all()
    for threshold in picked(xgboost().fit(ROWS, BAD).predict_proba(ROWS)[:, 1]):
        members = [("cut", FixedThresholdClassifier(xgboost(), threshold=threshold)), ("other", boosting())]
        vote = VotingClassifier(members, weights=[2, 1]).fit(ROWS, BAD)
        assert (tr.convert(vote).predict(ROWS) == vote.predict(ROWS)).all()


def test_a_round_or_tuned_threshold_stays_as_it_is():
    tuned = TunedThresholdClassifierCV(xgboost(), cv=2, thresholds=9).fit(ROWS, BAD)
    assert tr.convert(tuned).threshold == tuned.best_threshold_
    assert tr.convert(tuned, threshold=0.125).threshold == 0.125


def test_an_isotonic_table_on_xgboost_asks_for_data():
    model = CalibratedClassifierCV(xgboost(), method="isotonic", cv=2, ensemble=False).fit(ROWS, BAD)
    shares = model.predict_proba(ROWS)[:, 1]
    converted = 0
    for threshold in picked(shares[(shares > 0) & (shares < 1)], 3):
        with pytest.raises(tr.TreeRulesError, match=r"exactly on the threshold.*--data"):
            tr.convert(model, threshold=threshold)
        try:
            rules = tr.convert(model, threshold=threshold, data=ROWS)
        except tr.TreeRulesError as error:
            # In float32 a level stretch of the table can wobble by one bit, which no threshold can follow.
            assert "differ from the model" in str(error) and (shares == threshold).sum() > 1
            continue
        converted += 1
        assert (rules.predict(ROWS) == (shares >= threshold)).all()
    assert converted >= 2


def test_a_note_says_whose_score_a_booster_gives():
    model = boosting().fit(ROWS, BAD)
    assert "A higher score makes 'good' more likely." in tr.convert(model, classes=["good", "bad"]).notes
