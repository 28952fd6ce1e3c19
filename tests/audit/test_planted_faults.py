"""A fault is planted in each stage between a model and its exports, and a check must catch it."""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treerules as tr
from tests.paths import PENGUINS_CSV
from treerules.model.rules import Block

TEXT = """
if job = "clerk" and income <= 88.5 then "bad"   [9 rows: "bad"=8, "good"=1]
if job != "nurse" and age > 60 then "good"       [4 rows: "bad"=1, "good"=3]
if income > 200 or missing then "bad"            [5 rows: "bad"=5]
else "good"                                      [3 rows: "good"=2, "bad"=1]
"""
BOOSTED = """
target y: 0, 1
combine sum
base 0.25
link logistic
tree { if x > 1 then 0.5 if job = "a" or missing then -0.25 else -1.0 }
tree { if x <= 3 and z > 0 then 0.75 else 0.0 }
"""
PENGUINS = pd.read_csv(PENGUINS_CSV).dropna()
SIZES = PENGUINS.select_dtypes("number")


@pytest.fixture
def plant(monkeypatch):
    """Pass a function through `fault`, under every name by which the package has imported it."""
    tr.verify(tr.parse("else 1"))  # loads the modules, so that none keeps a faulty import afterwards
    tr.to_python(tr.parse("else 1"), numpy=True)

    def planting(path, fault):
        module, _, name = path.rpartition(".")
        right = getattr(import_module(f"treerules.{module}"), name)
        wrong = fault(right)
        for holder in [loaded for key, loaded in sys.modules.items() if key.startswith("treerules.")]:
            if vars(holder).get(name) is right:
                monkeypatch.setattr(holder, name, wrong)

    return planting


def each_condition(change):
    def changed(block):
        return Block.from_walk(
            (depth, rule._replace(conditions=tuple(map(change, rule.conditions))))
            for depth, rule in block.walk()
        )

    return changed


def nudged(test):
    return (
        test._replace(cuts=tuple(cut * (1 - 1e-15) for cut in test.cuts)) if hasattr(test, "cuts") else test
    )


def only_seen(test):
    return (
        test._replace(excluded=False, values=frozenset(["clerk"])) if getattr(test, "excluded", 0) else test
    )


BLOCK_FAULTS = {
    "the last match wins": lambda block: Block([*block.rules[-2::-1], block.rules[-1]]),
    "a rule is lost": lambda block: Block(block.rules[1:]),
    "a condition is lost": lambda block: Block(
        rule._replace(conditions=rule.conditions[:1]) for rule in block.rules
    ),
    "thresholds slip": each_condition(nudged),
    "missing values fail every test": each_condition(lambda test: test.or_missing(False)),
    "missing values pass every test": each_condition(lambda test: test.or_missing()),
    "unseen categories fail": each_condition(only_seen),
}


def failing(result):
    """What gives wrong answers. An error would be no proof that the rows were well chosen."""
    return {
        Path(check.export).name.split()[0] for check in [*result.checks, result.evaluator] if check.mismatches
    }


@pytest.mark.parametrize("text", [TEXT, BOOSTED])
def test_with_no_fault_nothing_fails(text):
    assert tr.verify(tr.parse(text)).ok


@pytest.mark.parametrize("fault", BLOCK_FAULTS)
def test_lowering(plant, fault):
    plant("compile.lower.lower_list", lambda lower: lambda block: lower(BLOCK_FAULTS[fault](block)))
    assert failing(tr.verify(tr.parse(TEXT))) == {"Python", "SQLite", "DuckDB", "rules.predict"}


def with_other_labels(block):
    labels = sorted({rule.outcome for rule in block.leaves()})
    return Block(rule._replace(outcome=labels[labels.index(rule.outcome) - 1]) for rule in block.rules)


@pytest.mark.parametrize(
    "fault",
    [with_other_labels, BLOCK_FAULTS["a rule is lost"], BLOCK_FAULTS["missing values fail every test"]],
)
def test_extraction(plant, fault):
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(SIZES, PENGUINS["species"])
    tr.convert(model)
    for writer in ("model.tree.flat_rules", "model.ordered_rules.ordered_rules"):
        plant(writer, lambda flat: lambda tree: fault(flat(tree)))
    with pytest.raises(tr.TreeRulesError, match="differ from the model"):
        tr.convert(model)
    # Short text without its first rule is another sound list, which the evaluator follows.
    learnt = tr.fit(PENGUINS, "species", max_depth=3, standalone=fault is BLOCK_FAULTS["a rule is lost"])
    if fault is with_other_labels:  # every back end reads the written labels, so only their counts object
        assert {finding.kind for finding in tr.check(learnt)} >= {"label"}
    else:
        assert not tr.verify(learnt).evaluator.ok


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("runtime.predict._sums", lambda sums: lambda model, inputs: sums(model, inputs) - model.base),
        ("runtime.program._comparison", lambda compare: lambda slot, cut, _: compare(slot, cut - 1e-9, _)),
        ("runtime.program._leaf_indices", lambda indices: lambda tree, block, _: indices(tree, block, 0)),
    ],
)
def test_the_evaluator(plant, path, fault):
    plant(path, fault)
    result = tr.verify(tr.parse(BOOSTED))
    assert failing(result) == {"rules.predict"} and not result and "rules.predict: differs" in str(result)


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ("compile.outputs._winner", lambda winner: lambda rules, scores: winner(rules, scores + 1e-9)),
        (
            "compile.outputs.output_plan",
            lambda plan: lambda rules, **how: plan(replace(rules, scale=1.000001), **how),
        ),
    ],
)
def test_the_output_plan(plant, path, fault):
    plant(path, fault)
    assert failing(tr.verify(tr.parse(BOOSTED))) == {"Python", "SQLite", "DuckDB", "rules.predict"}


EMITTERS = {
    "m.rules": ("targets.text.writer.write_text", tr.to_text),
    "m.sql": ("api.models.open_rules", tr.to_sql),
    "plain.py": ("targets.python.plain.write_plain", tr.to_python),
    "numpy.py": ("targets.python.vectorised.write_vectorised", lambda rules: tr.to_python(rules, numpy=True)),
}


@pytest.mark.parametrize("fault", BLOCK_FAULTS)
@pytest.mark.parametrize("name", EMITTERS)
def test_an_emitter_that_misreads_the_rules(monkeypatch, tmp_path, name, fault):
    path, export = EMITTERS[name]
    module, _, function = f"treerules.{path}".rpartition(".")
    right = getattr(import_module(module), function)

    def wrong(rules, *more):
        return right(replace(rules, lists=tuple(map(BLOCK_FAULTS[fault], rules.lists))), *more)

    rules = tr.parse(TEXT)
    with monkeypatch.context() as patch:
        patch.setattr(import_module(module), function, wrong)
        (tmp_path / name).write_text(export(rules), encoding="utf-8")
    assert failing(tr.verify(rules, files=tmp_path / name)) == {name}


def inclusive(bound):
    return lambda *cut: bound(*cut)._replace(at_most=not bound(*cut).at_most)


@pytest.mark.parametrize(
    ("path", "fault", "caught"),
    [
        ("model.bounds.bound", inclusive, {"m.rules", "m.sql", "plain.py"}),
        ("targets.sql.predicates.joined", lambda join: lambda _, parts: join("OR", parts), {"m.sql"}),
        (
            "targets.python.expressions.literal",
            lambda literal: lambda value: literal(round(value) if isinstance(value, float) else value),
            {"plain.py", "numpy.py"},
        ),
    ],
)
def test_an_emitter_that_misspells(plant, monkeypatch, tmp_path, path, fault, caught):
    plant(path, fault)
    for name, (_, export) in EMITTERS.items():
        (tmp_path / name).write_text(export(tr.parse(BOOSTED)), encoding="utf-8")
    monkeypatch.undo()
    assert failing(tr.verify(tr.parse(BOOSTED), files=[tmp_path / name for name in EMITTERS])) == caught
