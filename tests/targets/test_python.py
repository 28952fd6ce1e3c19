"""The exported Python module, held to the evaluator."""

import ast
import random
import re
import subprocess
import sys
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests import generate
from tests.python_exports import assert_passes_ruff, module_of
from tests.seeds import seeds
from treerules.model.conditions import at_most, one_of
from treerules.model.extract import extract
from treerules.model.links import Link
from treerules.model.rules import Block, Combine, Rule
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Target
from treerules.model.tree import Tree
from treerules.runtime.predict import BLENDED, Outputs
from treerules.tables.reading import read_for

LOANS = tr.parse("""
if records = "yes" and seniority <= 6 then "bad"
if job in {" partime", "Côte"} and (income <= 0.1 or missing) then "=A1"
if owner = false and assets is missing then "review"
else "good"
""")
ROW = {"records": "no", "seniority": 3, "job": "Côte", "income": 500.0, "owner": True, "assets": 1}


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
    ids = Outputs(rules, read_for(rules, frame)).rule_ids()
    ids = ids if len(rules.lists) > 1 else ids[:, 0]
    assert vectorised.explain(frame)["rule"].tolist() == ids.tolist()
    fired = np.where(ids == BLENDED, None, ids).tolist()
    if rules.terms:
        fired = [row[row > 0].tolist() for row in ids.reshape(len(records), -1)]
    assert [plain.explain(row)["rule"] for row in records] == fired
    if rules.is_classifier and rules.has_probabilities:
        shares = rules.predict_proba(frame)
        found = [[plain.predict_proba(row)[label] for label in rules.classes] for row in records]
        np.testing.assert_allclose(found, shares, rtol=0, atol=0 if exact else 1e-14)
        by_class = vectorised.predict_proba(frame)
        assert np.column_stack([by_class[label] for label in rules.classes]).tolist() == shares.tolist()


@pytest.fixture(params=["branches", "masks"])
def each_form(request, monkeypatch):
    monkeypatch.setattr("treerules.targets.python.plain.masks_pay", lambda *_: request.param == "masks")


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_modules_agree_with_the_evaluator(kind, each_form):
    for seed in seeds(25):
        rules = generate.model(kind, seed)
        assert_both_modules_agree(rules, generate.rows(rules, 80, seed))


def forest(classes, leaf, trees=40, blend=False, **header):
    rng = random.Random(0)
    grown = [generate.tree(rng, lambda: Rule((), leaf(rng)), 3, blend=blend) for _ in range(trees)]
    return extract(grown, target=Target("y", classes), features=generate.FEATURES, blend=blend, **header)


def shares(count):
    return lambda rng: tuple(rng.choice([0.0, 0.1, 0.2, 0.3]) + 0.2 * (index == 1) for index in range(count))


ENSEMBLES = {
    "votes that tie": lambda: forest((0, 1), lambda rng: rng.randrange(2), combine=Combine.VOTE, ties=(1, 0)),
    "many classes": lambda: forest(
        tuple(range(30)), lambda rng: rng.choice([3, 3, 3, 9]), combine=Combine.VOTE
    ),
    "means": lambda: forest((0, 1, 2), shares(3), combine=Combine.MEAN),
    "blends": lambda: forest((0, 1), shares(2), blend=True, combine=Combine.MEAN),
    "margin": lambda: forest(
        (0, 1), lambda rng: rng.uniform(-1, 1), combine=Combine.SUM, base=(3.0,), link=Link.LOGISTIC
    ),
    "one class a tree": lambda: forest(
        (0, 1, 2),
        lambda rng: rng.uniform(-1, 1),
        60,
        combine=Combine.SUM,
        tree_class=(0, 1, 2) * 20,
        link=Link.SOFTMAX,
    ),
    "overflow": lambda: forest(
        (0, 1), lambda rng: rng.uniform(-1e4, 1e4), combine=Combine.SUM, link=Link.LOGISTIC
    ),
    "3,000 trees": lambda: forest((), lambda rng: rng.random(), 3000, combine=Combine.SUM),
}


@cache
def ensemble(name):
    return ENSEMBLES[name]()


@pytest.mark.parametrize("name", ENSEMBLES)
def test_large_ensembles_agree(name, each_form):
    rules = ensemble(name)
    assert_both_modules_agree(rules, generate.rows(rules, 12_000 // len(rules.lists)))


@pytest.mark.parametrize("leaves", [8, 9, 128, 129])
def test_masks_tell_apart_every_leaf_up_to_their_limit(leaves):
    tree = "".join(f"if x <= {cut} then {cut}.5 " for cut in range(leaves - 1))
    rules = tr.parse("combine sum " + f"tree {{ {tree} else 0.1 }} " * 12)
    assert ("_SPLITS" in tr.to_python(rules)) == (leaves <= 128)
    assert_both_modules_agree(rules, [{"x": x} for x in (*range(leaves), None, -np.inf, np.inf)])


def test_verify_probes_the_splits_behind_masks(tmp_path):
    text = "combine sum" + ' tree {{ if x > 5 then 1.0 if job = "a" then 2.0 if {} then {} else 3.0 }}' * 20
    rules, stale = (tr.parse(text.format(*last * 20)) for last in (("x > 4", 3.0), ("2.71 < x <= 2.72", 9.0)))
    (tmp_path / "stale.py").write_text(source := tr.to_python(stale))
    found = [
        m.values["x"]
        for m in tr.verify(rules, files=tmp_path / "stale.py").mismatches
        if m.output == "prediction"
    ]
    assert "_SPLITS" in source and found and all(2.71 < x <= 2.72 for x in found)


@pytest.mark.parametrize("header", [{}, {"combine": Combine.SUM}, {"combine": Combine.MEAN, "blend": True}])
def test_any_depth(header):
    tree, depth = Tree(), 1500
    node = tree.add()
    for level in range(depth):
        on_yes = level % 3 > 0
        test = at_most("x", float(depth - level))
        tree.tests[node] = (test if on_yes else test.negated().or_missing(False),)
        if "blend" in header:
            tree.shares[node] = (99.0, 1.0) if on_yes else (1.0, 99.0)
        tree.set_leaf(tree.add(node, not on_yes), Rule((), float(level)))
        node = tree.add(node, on_yes)
    tree.set_leaf(node, Rule((), -1.0))
    rules = extract([tree], flat=False, target=Target("y"), features=(Feature("x", Kind.NUMBER),), **header)
    assert_both_modules_agree(rules, [{"x": x} for x in (0.5, 1.5, 700, 5000, None)])


def test_names_and_values_of_any_kind_stay_text(each_form):
    texts = ["if", "row", "math", "sum", "a b", "a_b", "1", "", "ﬁ", "fi", "年齢", "tree_1", "_numbers", "x²"]
    texts += ['"""', "'''\\", "a\nb", "${x}", "{{ x }}", "\0\u2028\ud800", " or ", "inf", '"); import os; ("']
    features = tuple(
        Feature(text, Kind.TEXT if index % 2 else Kind.NUMBER) for index, text in enumerate(texts)
    )
    listed = [Rule((one_of(f, [1.0] if f.kind.is_number else texts[:-1]),), f.name) for f in features]
    block = Block([*listed, Rule((), texts[-1])]).numbered()
    for lists, combine in (((block,), Combine.FIRST), ((block, block), Combine.VOTE)):
        rules = RuleSet(Target("".join(texts), tuple(sorted(texts))), features, lists, combine)
        module = module_of(rules)
        for feature in features:
            row = {**dict.fromkeys(texts), feature.name: 1 if feature.kind.is_number else feature.name}
            assert module.predict(row) == module.explain(row)["prediction"] == feature.name
            columns = {name: [value] for name, value in row.items()}
            assert module_of(rules, numpy=True).predict(columns).tolist() == [feature.name]


def test_rules_without_conditions():
    rules = tr.parse('else "a"')
    assert module_of(rules).predict({}) == "a"
    assert module_of(rules, numpy=True).predict({"x": [1, 2]}).tolist() == ["a", "a"]


@pytest.mark.parametrize("numpy", [False, True])
def test_raw_values(numpy):
    module = module_of(LOANS, numpy=numpy)

    def predict(row):
        return (
            module.predict({name: [value] for name, value in row.items()})[0]
            if numpy
            else module.predict(row)
        )

    for missing in (None, float("nan"), pd.NA, np.float32("nan"), pd.NaT):
        assert predict({**ROW, "income": missing}) == "=A1"
        assert predict({**dict.fromkeys(ROW, missing), "owner": 0}) == "review"
    # Widened, this float32 lies above 0.1; NumPy itself would narrow the threshold and call them equal.
    assert predict({**ROW, "income": np.float32(0.1)}) == "good"
    assert predict({**ROW, "income": Decimal("0.1000000000000000056"), "owner": np.True_}) == "=A1"
    for column, value in (("income", "12"), ("income", ""), ("job", 7), ("owner", 2), ("owner", "yes")):
        with pytest.raises(TypeError, match=f"Column '{column}' takes .* not {value!r}"):
            predict({**ROW, column: value})
    for column in ROW:
        with pytest.raises(KeyError, match=f"need the column '{column}'"):
            predict({name: value for name, value in ROW.items() if name != column})
    with pytest.raises(ValueError, match="no probabilities"):
        module.predict_proba(ROW)


def test_huge_integers_round_as_they_do_in_a_frame():
    rules = tr.parse("if x <= 9007199254740992 then 1 else 0")
    assert module_of(rules).predict({"x": 2**53 + 1}) == rules.predict({"x": 2**53 + 1})[0] == 1


def test_explain_gives_readable_conditions():
    assert module_of(LOANS).explain({**ROW, "records": "yes"}) == {
        "prediction": "bad",
        "rule": 1,
        "conditions": ['records = "yes"', "seniority <= 6"],
    }
    assert module_of(LOANS).explain(ROW)["conditions"] == ["no earlier rule holds"]
    bands = module_of(tr.parse("if x <= 1 then 1 if x <= 2 then 2 else 3"))
    assert bands.explain({"x": 5})["conditions"] == ["x > 2 or missing"]


@pytest.mark.parametrize("kind", ["nested", "surrogates", "mean"])
def test_the_conditions_of_nested_rules_hold_for_their_own_rows_alone(kind):
    for seed in seeds(6):
        rules = generate.model(kind, seed)
        if not any(depth for depth, _ in rules.walk()):
            continue  # a flat rule gives its own conditions, and not the failures of those above it
        records, module = generate.rows(rules, 60, seed), module_of(rules)
        told = [module.explain(row) for row in records]
        told = [
            (t["rule"][0], t["conditions"][0]) if kind == "mean" else (t["rule"], t["conditions"])
            for t in told
        ]
        header = "".join(line for line in str(rules).splitlines(True) if line.startswith("feature"))
        for fired, conditions in dict(told).items():
            alone = tr.parse(f"{header}if {' and '.join(conditions)} then true else false")
            assert alone.predict(records).tolist() == [rule == fired for rule, _ in told]


@pytest.mark.parametrize("numpy", [False, True])
def test_the_script_scores_a_csv_as_the_command_does(tmp_path, cli, numpy):
    (tmp_path / "model.py").write_text(tr.to_python(LOANS, numpy=numpy), encoding="utf-8")
    tr.save(LOANS, tmp_path / "model.rules")
    lines = [
        "\ufeffid, assets,owner,income,job,seniority,records",
        "1,,no,7,x,6, yes",
        "",
        "2,,FALSE,7,NA,?,yes",
    ]
    lines += ['"3,",5,0,N/A,partime,1,no', "4,5,1,0.1,Co\u0302te,1,no", "5,5,,1e1, partime,1,"]

    def run():
        (tmp_path / "data.csv").write_text("\r\n".join(lines), encoding="utf-8")
        command = [sys.executable, "-I", *["-S"] * (not numpy), "model.py", "data.csv"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run().stdout == "prediction\nbad\nreview\n'=A1\n'=A1\ngood\n"
    assert cli("predict", "model.rules", "data.csv").stdout == run().stdout
    lines.append("6,5,1,lots,x,1,no")
    assert run().stderr == "Error: line 8: Column 'income' takes number values, not 'lots'.\n"


@pytest.mark.parametrize(
    ("conditions", "data", "expected"),
    [
        ('a = "x" then 2 if b = "?"', "a,b\n?,y\ny,?\n", "13"),
        ("a = 1 then 2 if b = 1", 'a,b\n,\n1,\n\n , \n,,\n"",""\n0,1\n,\n\n', "12113"),
        ('a = "x" then 2 if a = "y"', "a\nx\n\n \ny\n\n \n", "2113"),
        ("a = 1 then 2 if a = 2", 'a\n1\n\n""\n\n', "211"),
    ],
)
def test_the_script_finds_the_missing_values_that_the_command_does(tmp_path, cli, conditions, data, expected):
    rules = tr.parse(f"if a is missing then 1 if {conditions} then 3 else 4")
    (tmp_path / "model.py").write_text(tr.to_python(rules), encoding="utf-8")
    tr.save(rules, tmp_path / "model.rules")
    (tmp_path / "data.csv").write_text(data)
    script = subprocess.check_output([sys.executable, "model.py", "data.csv"], cwd=tmp_path, text=True)
    assert script == cli("predict", "model.rules", "data.csv").stdout
    assert script.split() == ["prediction", *expected]


def test_modules_pass_ruff_are_python_3_8_and_hold_nothing_unused(tmp_path, each_form):
    models = [LOANS, tr.parse("else 1.5"), ensemble("many classes"), ensemble("one class a tree")]
    models += [generate.model(kind, seed) for kind in generate.MAKERS for seed in seeds(10)]
    for number, rules in enumerate(models):
        for numpy in (False, True):
            source = tr.to_python(rules, numpy=numpy)
            nodes = ast.walk(ast.parse(source, feature_version=(3, 8)))
            read = {node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Load}
            assert set(re.findall(r"(?m)^(?:def )?(_\w+)", source)) <= read
            (tmp_path / f"model_{number}_{numpy:d}.py").write_text(source, encoding="utf-8")
    assert_passes_ruff(tmp_path, "--target-version=py38", "--extend-select=E4,E7,E9,F,W,I,B")
