"""Every link, in every back end, from its one entry."""

import math

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.agreement import assert_exports_agree
from tests.python_exports import module_of
from treerules.model.links import LINKS, Link, LinkFunction
from treerules.runtime.reference import expected_answers
from treerules.tables.reading import read_for

SCORES = [-30.0, -1.5, 0.0, 0.25, 30.0]
FRAME = pd.DataFrame({"x": range(len(SCORES))})


def ruled(link, scores):
    header = {"value": "number", "margin": '"a", "b"', "classes": '"a", "b", "c"'}[scores]
    leaves = [f'("a"={z}, "b"=0.25)' if scores == "classes" else z for z in SCORES]
    listed = " ".join(f"if x <= {index} then {leaf}" for index, leaf in enumerate(leaves))
    return tr.parse(f"target: {header} combine sum link {link} scale 2 {listed} else {leaves[0]}")


def assert_all_agree(rules):
    assert_exports_agree(rules, FRAME)
    module, expected = module_of(rules, numpy=True), expected_answers(rules, read_for(rules, FRAME))
    if rules.is_classifier:
        found = np.column_stack(list(module.predict_proba(FRAME).values()))
        np.testing.assert_allclose(found, expected.probabilities, atol=1e-12)
    else:
        np.testing.assert_allclose(module.predict(FRAME), expected.predictions, rtol=1e-12)


@pytest.mark.parametrize(("link", "scores"), [(link, s) for link in LINKS for s in sorted(LINKS[link].takes)])
def test_each_link_agrees_with_its_reference(link, scores):
    assert_all_agree(ruled(link, scores))


def test_a_link_is_one_entry(monkeypatch):
    """Give an existing name a new meaning, tanh, and every back end follows."""
    tanh = LinkFunction(
        lambda z, overflow: 2 / (1 + overflow.exp(-(z * 2), in_divisor=True)) - 1,
        lambda np, z: np.tanh(z),
        {"value"},
    )
    monkeypatch.setitem(LINKS, Link.SQUARE, tanh)
    rules = ruled("square", "value")
    assert rules.predict(FRAME) == pytest.approx([math.tanh(2 * z) for z in SCORES])
    assert_all_agree(rules)
