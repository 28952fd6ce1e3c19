"""The exported `reasons` and `predict_proba` on unusual models."""

import subprocess
import sys

import treerules as tr
from tests.python_exports import module_of


def test_a_rule_of_thousands_of_alternatives_compiles():
    names = [f"c{index}" for index in range(3200)]
    rules = tr.parse(f'if {" or ".join(f"{name} > 1" for name in names)} then add 1 because "Any"')
    table = {name: [0.0, 2.0 * (name == "c7")] for name in names}
    assert module_of(rules, numpy=True, reasons=1).reasons(table).tolist() == [[None], ["Any"]]


def test_a_column_that_only_another_class_tests_gets_no_unused_variable():
    tree = 'tree for "{0}" {{ if {0} = "x" then 1.0 [1 row] else 0.0 [1 row] }}\n'
    rules = tr.parse('target t: "a", "b", "c"\ncombine sum\n' + "".join(map(tree.format, "abc")))
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F", "-"]
    done = subprocess.run(
        command, input=tr.to_python(rules, reasons=1, toward="a").encode(), capture_output=True
    )
    assert done.returncode == 0, done.stdout
    assert module_of(rules, reasons=1, toward="a").reasons(dict.fromkeys("abc", "x")) == ["a"]


def test_changing_some_probabilities_leaves_later_ones_alone():
    predict_proba = module_of(tr.parse('target t: "a", "b"\nelse "a" [4 rows: "a"=3, "b"=1]')).predict_proba
    predict_proba({}).clear()
    assert predict_proba({}) == {"a": 0.75, "b": 0.25}
