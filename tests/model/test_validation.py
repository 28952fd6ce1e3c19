"""A RuleSet refuses to exist in a form that no rule file could hold."""

import math
from dataclasses import replace

import pytest

import treerules as tr
from treerules.model.conditions import Ranges
from treerules.model.links import Link
from treerules.model.rules import Block, Support
from treerules.model.schema import Feature, Kind, Target

LABELS = tr.parse('if x > 1 then "a" else "b"')
MARGIN = tr.parse('target: "a", "b" combine sum link logistic tree { if x > 1 then 1.0 else 2.0 }')
FIRST, DEFAULT = LABELS.lists[0].rules


def lists(*rules):
    return {"lists": (Block(rules),)}


@pytest.mark.parametrize(
    ("rules", "change", "message"),
    [
        (LABELS, {"lists": ()}, "at least one list"),
        (LABELS, {"lists": LABELS.lists * 2}, "how the trees combine"),
        (LABELS, {"features": ()}, "not one of the features"),
        (LABELS, {"features": LABELS.features * 2}, "same name"),
        (LABELS, {"features": (Feature("x", Kind.TEXT),)}, "does not fit a text"),
        (LABELS, {"target": Target("y", ("b", "a"))}, "sorted"),
        (LABELS, {"target": Target("y", ("a", "c"))}, "not one of the classes"),
        (LABELS, {"target": Target("y")}, "one finite number"),
        (LABELS, {"link": Link.LOGISTIC}, "take a link"),
        (LABELS, {"base": (1.0,)}, "has a base"),
        (LABELS, {"blend": True}, "combine mean"),
        (LABELS, lists(FIRST), "ends in a default"),
        (LABELS, lists(DEFAULT._replace(id=9), DEFAULT), "only rule without conditions"),
        (LABELS, lists(FIRST, DEFAULT._replace(id=1)), "id of its own"),
        (LABELS, lists(FIRST, DEFAULT._replace(id=None)), "id of its own"),
        (LABELS, lists(FIRST._replace(share=1.0), DEFAULT), "missing blend"),
        (LABELS, lists(FIRST._replace(support=Support(1.0, (1.0,))), DEFAULT), "one for each class"),
        (LABELS, lists(FIRST._replace(support=Support(1.0, (2.0, -1.0))), DEFAULT), "zero or more"),
        (LABELS, lists(FIRST._replace(conditions=(Ranges("x", True, (2.0, 1.0)),)), DEFAULT), "rising"),
        (LABELS, lists(FIRST._replace(conditions=(Ranges("x", True, (math.nan,)),)), DEFAULT), "rising"),
        (MARGIN, lists(FIRST._replace(outcome=math.inf), DEFAULT._replace(outcome=1.0)), "finite"),
        (MARGIN, lists(FIRST._replace(outcome=1.0), DEFAULT._replace(outcome=(1.0, 2.0))), "every rule"),
        (MARGIN, {"link": Link.SOFTMAX}, "link is one of"),
        (MARGIN, {"scale": 0.0}, "above zero"),
        (MARGIN, {"base": (1.0, 2.0)}, "per score"),
        (MARGIN, {"ties": (1, 1)}, "each class once"),
        (MARGIN, {"tree_class": (2,)}, "names its class"),
        (MARGIN, {"target": Target("y", ("a", "b", "c"))}, "score per class"),
    ],
)
def test_a_malformed_model_is_refused(rules, change, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        replace(rules, **change)
