"""Policies in explanations, metrics, pictures and reports."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import policies
from tests.language.test_policies import APPROVED, POLICY
from tests.seeds import seeds
from treerules.audit.explain.lines import explanation_bytes

ROWS = policies.rows(60)
FRAME = policies.frame(ROWS)


def visible_text(markup):
    return " ".join(html.unescape(re.sub("<[^<>]*>", " ", markup)).split())


def test_an_explanation_has_the_words_the_values_and_the_reason():
    found = tr.explain(tr.parse(POLICY), APPROVED | {"debt": 50})
    assert (found.rule, found.reason) == ("R01", "Debt is too high for the income")
    assert found.values == {"dti": 0.5, "debt": 50, "income": 100, "arrears": 0}
    assert found.summary() == (
        '1: "decline" by rule R01: dti > 0.4 or arrears > 2 [0.5, 50, 100, 0], '
        'because "Debt is too high for the income"'
    )
    found = tr.explain(tr.parse(POLICY), APPROVED | {"balance": 1})
    assert "opened is 2023-06-01" in str(found) and "limit - balance is 99" in str(found)


@pytest.mark.parametrize("form", [tr.to_dot, tr.to_html, tr.to_markdown])
def test_pictures_and_reports_keep_the_written_form(form):
    text = form(tr.parse(POLICY))
    text = text if form is tr.to_markdown else visible_text(text)
    for words in ("dti > 0.4 or arrears > 2", "not owner", 'state in ("NY", "CA")', "dti = debt / income"):
        assert words in text
    assert "R04" in text and "Debt is too high" in text


def test_missing_is_a_wrong_label_and_no_number():
    table = pd.DataFrame(
        {"x": [1, 2, None, None], "label": ["a", "b", "a", None], "value": [1.0, 4.0, 9, None]}
    )
    found = tr.evaluate(tr.parse('if x is null then missing if x > 1 then "b" else "a"'), table, "label")
    assert (found.accuracy, found.unanswered, found.confusion) == (2 / 3, 1, [[1, 0], [0, 1]])
    assert [part.recall for part in found.classes] == [0.5, 1]
    found = tr.evaluate(tr.parse("if x is null then missing else 2.0"), table, "value")
    assert (found.mae, found.unanswered) == (1.5, 1) and "left out of the errors: 1 row" in str(found)


@pytest.mark.parametrize("seed", seeds(30))
def test_every_audit_takes_a_random_policy(seed):
    policy = policies.policy(seed, scorecard=seed % 6 == 0)
    rules, wanted = policy.rules, list(map(policy.answer, ROWS))
    found = tr.explain(rules, FRAME)
    assert policies.plain(found.to_frame().prediction) == wanted
    lines = b"".join(map(bytes, explanation_bytes(rules, FRAME, 5, False))).decode().splitlines()
    assert lines == [one.summary() for one in found]
    assert len(json.loads(b"".join(map(bytes, explanation_bytes(rules, FRAME, 5, True))))) == len(ROWS)
    filler = rules.classes[0] if rules.classes else 1.0
    table = FRAME.assign(y=[filler if answer is None else answer for answer in wanted])
    measured = tr.evaluate(rules, table, "y", recount=True)
    assert measured.unanswered == wanted.count(None)
    if rules.classes:
        assert measured.accuracy == pytest.approx(1 - wanted.count(None) / len(wanted))
    else:
        assert not measured.mae
    counted = tr.parse(measured.recounted)
    assert policies.plain(counted.predict(FRAME)) == wanted and counted.reasons == rules.reasons
    assert np.isfinite(tr.importances(counted)).all()
    ids = tr.to_frame(counted).rule.tolist()
    page, picture = tr.to_markdown(rules, data=table, target="y"), tr.to_dot(counted, data=FRAME, row=1)
    assert all(str(rule) in page and str(rule) in picture for rule in ids)
