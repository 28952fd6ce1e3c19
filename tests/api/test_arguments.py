"""Every parameter of every public function, given wrong types and extreme values."""

import inspect
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from tests.paths import PENGUINS_CSV
from treerules.learn.options import Options
from treerules.learn.preparing import prepare

FRAME = pd.DataFrame({"x": np.arange(24.0), "c": list("abc") * 8, "y": ["no"] * 12 + ["yes"] * 12})
RULES = tr.parse('target y: "no", "yes" if x > 11 then "yes" ["yes"=1] if c = "a" then "no" else "no"')
FOREIGN = DecisionTreeClassifier().fit(FRAME[["x"]], FRAME.y)
ODD = [None, True, 0, -1, 2**63 - 1, 2**64 - 1, -(2**63), 10**400, 0.5, 1e-17, 5e-324, 1e200, np.inf, np.nan]
ODD += ["", "\0", "\ud800", b"x", 1j, object(), dict, np.zeros((2, 2)), np.array(3), pd.NA]
ODD += [[], [1, 2], [None], [["x"], []], {"x": None}, {"yes": "x"}, {None: 1}]
FUNCTIONS = [name for name in dir(tr) if inspect.isfunction(getattr(tr, name))]
GOOD = {"data": FRAME, "path": "out.rules", "text": "else 1"}
NEEDS = {
    "fit": {"target": "y"},
    "splits": {"target": "y"},
    "convert": {"model": FOREIGN},
    "verify": {"database": "sqlite://"},
    "compact_curve": {"sizes": [1]},
    **{name: {"data": FRAME} for name in ("to_dot", "to_html", "to_markdown", "simplify", "importances")},
}
ENABLING = {
    **{name: {"compact": True} for name in ("max_rules", "max_conditions", "penalty")},
    **{
        name: {"algorithm": "forest", "n_trees": 2}
        for name in ("n_trees", "max_features", "bootstrap", "combine", "n_jobs")
    },
}


def parameters(name):
    found = inspect.signature(getattr(tr, name)).parameters.values()
    names = [part.name for part in found if part.kind is not part.VAR_KEYWORD]
    passed_to = {"fit": Options, "splits": prepare}.get(name)
    return list(dict.fromkeys([*names, *(inspect.signature(passed_to).parameters if passed_to else ())]))


def faults(call):
    found = []
    for index, value in enumerate(ODD):
        try:
            call(value)
        except tr.TreeRulesError:
            pass
        except Exception as error:
            found.append((index, type(value).__name__, repr(error)[:100]))
    return found


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "parameter"), [(f, p) for f in FUNCTIONS for p in parameters(f)])
@pytest.mark.usefixtures("short_search")
def test_an_odd_argument_works_or_is_a_treerules_error(name, parameter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = getattr(tr, name)
    required = (
        part.name
        for part in inspect.signature(function).parameters.values()
        if part.default is part.empty and part.kind is not part.VAR_KEYWORD
    )
    good = {part: GOOD.get(part, RULES) for part in required} | NEEDS.get(name, {})
    good |= ENABLING.get(parameter, {}) if name == "fit" else {}
    assert faults(lambda value: function(**good | {parameter: value})) == []


@pytest.mark.parametrize("estimator", [tr.TreeClassifier(), tr.ForestRegressor(2)], ids=["tree", "forest"])
@pytest.mark.usefixtures("short_search")
def test_so_does_an_odd_parameter_of_an_estimator(estimator):
    def fit(name, value):
        type(estimator)(**estimator.get_params() | {name: value}).fit(FRAME[["x"]], FRAME.x // 12)

    assert [fault for name in estimator.get_params() for fault in faults(lambda v, n=name: fit(n, v))] == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tr.to_sql(RULES, keep=True), "keep must be .*a list of text.*, not True"),
        (lambda: tr.to_sql(RULES, rule="no"), "rule must be True or False, not 'no'"),
        (lambda: tr.fit(FRAME, "y", class_weight=[1, 2]), r"text, or a dict of numbers, not \[1, 2\]"),
        (lambda: tr.fit(FRAME, "y", class_weight={"no": 1e200, "yes": 1e200}), "1e-60 to 1e60"),
        (lambda: tr.fit(FRAME, "y", class_weight={"no": 1e50}), "count for nothing"),
        (lambda: tr.compact(RULES, FRAME, class_weight={"no": 1e200}), "1e-60 to 1e60"),
        (lambda: tr.fit(FRAME, "y", max_depth=2.5), "max_depth must be a whole number, not 2.5"),
    ],
)
def test_the_message_names_the_option_and_what_it_takes(call, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        call()


@pytest.mark.parametrize(
    ("no", "yes", "options"),
    [
        *((size, size, {"compact": compact}) for size in (1e-60, 1e60) for compact in (False, True)),
        (1e9, 1, {"prune": "none"}),
    ],
)
def test_class_weights_within_the_limits_still_learn(no, yes, options):
    rules = tr.fit(FRAME, "y", class_weight={"no": no, "yes": yes}, **options)
    assert rules.predict(FRAME).tolist() == FRAME.y.tolist()


def test_values_that_mean_the_same_give_the_same():
    plain = tr.fit(FRAME, "y", ignore=["c"], max_depth=2, confidence=0.25, class_weight={"no": 2})
    for ignore in ("c", {"c"}, FRAME.columns[1:2], np.array(["c"]), iter("c")):
        others = {"max_depth": np.int8(2), "confidence": Fraction(1, 4), "class_weight": pd.Series({"no": 2})}
        assert tr.fit(FRAME, "y", ignore=ignore, **others) == plain
    assert tr.fit(FRAME, "y", ignore=None, text=None, seed=None) == tr.fit(FRAME, "y")


def test_a_tiny_confidence_prunes():
    penguins = PENGUINS_CSV
    pruned, whole = tr.fit(penguins, "species", confidence=1e-17), tr.fit(penguins, "species", prune="none")
    assert 1 < pruned.size.rules < whole.size.rules


def test_public_functions_can_be_sent_to_other_processes():
    assert pickle.loads(pickle.dumps(tr.fit)) is tr.fit
