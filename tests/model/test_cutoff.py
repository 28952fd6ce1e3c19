"""Cut-offs and scorecards: the label follows the probability, in the file and in every export."""

import math
import re

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.agreement import assert_exports_agree
from treerules.model.cutoff import with_threshold

CARD = """treerules 2
target status: "bad", "good"
feature balance: number
feature student: text
score for "bad"
base -3.1
link logistic
threshold 0.2

1: if balance > 1500                     then add 1.9   [412 rows]
2: if student = "yes" and balance <= 9000  then add -0.4  [1210 of 5000 rows]
"""
TWO_SCORES = """target y: "a", "b" combine sum link {}
tree for "a" {{ if x > 0 then 0.5 else -1.0 }}
tree for "b" {{ if x > 1 then 2.0 else 0.25 }}
"""


def test_a_scorecard_adds_up_as_by_hand():
    card = tr.parse(CARD)
    frame = pd.DataFrame({"balance": [1800, 1800, 10, None], "student": ["no", "yes", "yes", "no"]})
    by_hand = [1 / (1 + math.exp(-score)) for score in (-1.2, -1.6, -3.5, -3.1)]
    assert card.predict_proba(frame)[:, 0] == pytest.approx(by_hand)
    assert card.predict(frame).tolist() == ["bad", "good", "good", "good"]
    assert (card.size, card.threshold, card.positive) == ((2, 3), 0.2, "bad")
    assert str(card).split() == CARD.split()
    assert_exports_agree(card, frame)


def test_a_scorecard_needs_no_header():
    assert tr.parse("if x > 1 then add 2 if x > 2 then add 3").predict({"x": [0, 2, 3]}).tolist() == [0, 2, 5]


@pytest.mark.parametrize("positive", ["a", "b"])
@pytest.mark.parametrize(
    "text",
    [
        'target y: "a", "b" link logistic scale 0.3 if x > 0 then add 0.7 if x > 1 then add -9',
        'target y: "a", "b" score for "a" link logistic if x > 0 then add 0.7 if x > 1 then add -9',
        'target y: "a", "b" combine mean if x > 0 then ("a"=0.2, "b"=0.8) else ("a"=0.7, "b"=0.3)',
        TWO_SCORES.format("softmax"),
        TWO_SCORES.format("logistic"),
    ],
)
def test_the_label_turns_exactly_at_the_probability(text, positive):
    rules, rows = tr.parse(text), {"x": [0, 1, 2]}
    shares = rules.predict_proba(rows)[:, rules.classes.index(positive)]
    for threshold in np.concatenate([shares, np.nextafter(shares, 1), [1e-300, 1.0]]):
        cut = tr.parse(str(with_threshold(rules, threshold, positive)))
        assert (cut.predict(rows) == positive).tolist() == (shares >= threshold).tolist()


def test_a_list_is_relabelled_from_its_counts():
    rules = tr.parse("""target y: "no", "yes"
        if x > 0 then "no" [10 rows: "no"=7, "yes"=3] else "no" [50 rows: "no"=49, "yes"=1]""")
    cut = with_threshold(rules, 0.3, "yes")
    assert cut.predict({"x": [1, 0]}).tolist() == ["yes", "no"]
    assert 'threshold 0.3 for "yes"' in str(cut)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("if x > 1 then add 2 else 0.0", "A scorecard has no `else`"),
        ("if x > 1 then 2.0 if x > 2 then add 3 else 0.0", "every rule says `add`"),
        ("0: if x > 1 then add 2", "Count from 1"),
        ("combine mean if x > 1 then add 2", "are summed"),
        ('score for "a" if x > 1 then add 2', "List both classes"),
        ('target y: "a", "b" score for "b" if x > 1 then "a" else "b"', "suits a lone score"),
        ('threshold 20 if x > 1 then "a" else "b"', "at most 1"),
        ('threshold 0.2 for "c" if x > 1 then "a" else "b"', '"c"'),
        ("threshold 0.2 if x > 1 then 0.5 else 1.5", "two classes"),
    ],
)
def test_faults_are_shown_on_their_line(text, message):
    with pytest.raises(tr.TreeRulesError, match=f"(?s)line 1.*{re.escape(message)}"):
        tr.parse(text)
