"""The exported Python module, held to the evaluator."""

import types

import numpy as np
import pytest

import treerules as tr
from tests import generate
from treerules.core.evaluate import BLENDED, rule_ids
from treerules.tables import read_for


def module_of(rules, **options):
    module = types.ModuleType("exported")
    exec(tr.to_python(rules, **options), module.__dict__)
    return module


def assert_both_modules_agree(rules, records):
    frame = generate.frame(records)
    plain, vectorised = module_of(rules), module_of(rules, numpy=True)
    expected = rules.predict(frame).tolist()
    # Sums are exact; only a link goes through the machine's `exp`.
    exact = rules.link == "identity"
    answers = expected if exact or rules.is_classifier else pytest.approx(expected, rel=1e-14)
    assert [plain.predict(row) for row in records] == answers
    assert type(plain.predict(records[0])) is type(expected[0])
    assert vectorised.predict(frame).tolist() == expected
    ids = rule_ids(rules, read_for(rules, frame))
    ids = ids if len(rules.lists) > 1 else ids[:, 0]
    assert vectorised.explain(frame)["rule"].tolist() == ids.tolist()
    assert [plain.explain(row)["rule"] for row in records] == np.where(ids == BLENDED, None, ids).tolist()
    if rules.is_classifier and rules.has_probabilities:
        shares = rules.predict_proba(frame)
        found = [[plain.predict_proba(row)[label] for label in rules.classes] for row in records]
        np.testing.assert_allclose(found, shares, rtol=0, atol=0 if exact else 1e-14)
        by_class = vectorised.predict_proba(frame)
        assert np.column_stack([by_class[label] for label in rules.classes]).tolist() == shares.tolist()


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_modules_agree_with_the_evaluator(kind):
    for seed in range(25):
        rules = generate.model(kind, seed)
        assert_both_modules_agree(rules, generate.rows(rules, 80, seed))
