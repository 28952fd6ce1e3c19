"""Conditions read straight from their text are held equal to what the parser reads, a token at a time."""

import random

import pytest

import treerules as tr
from treerules.language import condition_reader
from treerules.model.wording import is_handwritten

HEADER = """\
feature x: number
feature f: float32 whole
feature `a and b`: truncated
feature s: text
feature d: date
feature b: boolean
let r = x / f
"""
NAMES = ["x", "f", "`a and b`", "`x`", "s", "d", "b", "r", "missing", "and", "not", "inf"]
NUMBERS = ["0", "-0", "1", "-2.5", "0.1", "1e-05", "1e+20", "9007199254740993", "999999999999999.9"]
TEXTS = ['"a"', '""', '"p and q"', '" then "', '"`"', '"a\\"b"', '"2024-01-31"', '"{, }"', '"#"']


def outcome(text):
    try:
        rules = tr.parse(text)
    except tr.TreeRulesError as error:
        return str(error).lower()
    return rules, [is_handwritten([condition]) for condition in rules.conditions()], rules.source.positions


def condition(rng):
    name, low, high = rng.choice(NAMES[: rng.choice([3, 8, 12])]), *rng.choices(NUMBERS, k=2)
    text_name = rng.choice(["s"] * 9 + NAMES)
    test = rng.choice(
        [
            f"{name} {rng.choice(['<', '<=', '>', '>='])} {low}",
            f"{low} {rng.choice(['<', '<='])} {name} {rng.choice(['<', '<='])} {high}",
            f"{text_name} {rng.choice(['=', '!='])} {rng.choice(TEXTS)}",
            f"{text_name} {rng.choice(['in', 'not in'])} {{{', '.join(rng.choices(TEXTS, k=2))}}}",
            f"{name} {rng.choice(['is missing', 'is not missing', '= true'])}",
        ]
    )
    return rng.choice(["{}", "{}", "{} or missing", "({} or missing)"]).format(test)


@pytest.mark.parametrize("header", [HEADER, ""], ids=["declared", "inferred"])
def test_both_ways_give_the_same_rules_or_error(header):
    rng, opened = random.Random(0), 0
    for _ in range(400):
        premise = rng.choice([" and ", "\n   and "]).join(condition(rng) for _ in range(rng.randint(1, 3)))
        found = outcome(f"{header}if {premise} then 1\nelse 0")
        assert found == outcome(f"{header}if {premise} THEN 1\nelse 0"), premise
        opened += not isinstance(found, str)
    assert 100 < opened < 380


def test_an_error_points_into_the_condition_that_has_it():
    with pytest.raises(tr.TreeRulesError, match=r"(?s)line 9, column 14.*point the same way"):
        tr.parse(f"{HEADER}if x > 1\n   and 1 < x > 2 then 1\nelse 0")


def test_a_written_tree_is_read_without_building_syntax(monkeypatch):
    columns = {"x": list(range(40)), "s": list("abcde") * 8}
    rules = tr.fit(columns, [0, 1, 1, 0] * 10, prune="none")
    assert rules.size.conditions > 10
    monkeypatch.setattr(condition_reader.ConditionReader, "_as_written", None)
    assert tr.parse(tr.to_text(rules)) == rules
