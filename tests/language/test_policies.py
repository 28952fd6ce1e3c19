"""Policies as people type them: expressions, dates, `or`, SQL's spellings, names, reasons and `missing`."""

import pickle
import random
import re
from datetime import date, datetime

import pytest

import treerules as tr
from tests import policies
from tests.seeds import seeds
from treerules.language.definitions import define
from treerules.model.conditions import with_tests
from treerules.model.rules import Block
from treerules.runtime.predict import Outputs
from treerules.runtime.reference import expected_answers
from treerules.tables.reading import read_for

POLICY = """
let dti = debt / income
let account_days = applied - opened

R01: if dti > 0.4 or arrears > 2   then "decline" because "Debt is too high for the income"
R02: if opened >= 2024-01-01 and not owner then "refer"
R03: if ship_country != bill_country and (amount between 500 and 2000 or hour(ordered) < 6) then "refer"
R04: if email like "%@example.com" or state in ("NY", "CA") then "refer"
R05: if account_days < 30 and limit - balance < 100 then "refer"
     if income is null then missing
     else "approve"
"""
APPROVED = {
    "debt": 10,
    "income": 100,
    "arrears": 0,
    "applied": date(2023, 6, 30),
    "opened": date(2023, 6, 1),
    "owner": False,
    "ship_country": "FR",
    "bill_country": "FR",
    "amount": 500,
    "ordered": datetime(2024, 5, 1, 6),
    "email": "a@EXAMPLE.com",
    "state": "ny",
    "limit": 100,
    "balance": 0,
}
ROWS = policies.rows()
FRAME = policies.frame(ROWS)


@pytest.mark.parametrize(
    ("changes", "rule", "answer"),
    [
        ({}, 7, "approve"),
        ({"debt": 41}, "R01", "decline"),
        ({"income": 0}, 7, "approve"),
        ({"income": None, "arrears": 3}, "R01", "decline"),
        ({"opened": date(2024, 1, 1)}, "R02", "refer"),
        ({"opened": date(2024, 1, 1), "owner": None}, 7, "approve"),
        ({"ship_country": "DE"}, "R03", "refer"),
        ({"ship_country": None}, 7, "approve"),
        ({"ship_country": "DE", "amount": 499}, 7, "approve"),
        ({"ship_country": "DE", "amount": None, "ordered": "2024-05-01T07:59+02:00"}, "R03", "refer"),
        ({"email": "a@example.com"}, "R04", "refer"),
        ({"balance": 1}, "R05", "refer"),
        ({"balance": 1, "applied": date(2023, 7, 1)}, 7, "approve"),
        ({"income": None}, 6, None),
    ],
)
def test_a_credit_policy_answers_as_it_reads(changes, rule, answer):
    rules, row = tr.parse(POLICY), APPROVED | changes
    assert rules.predict(row).tolist() == [answer]
    assert Outputs(rules, read_for(rules, [row])).rule_ids().tolist() == [[rule]]


def test_each_rule_keeps_its_words():
    written = " ".join(tr.to_text(tr.parse(POLICY)).split())
    assert written.startswith("treerules 2 ")
    for line in POLICY.splitlines():
        assert " ".join(line.split()) in written


@pytest.mark.parametrize("seed", seeds(120))
def test_a_random_policy_means_what_its_words_say_and_reads_back(seed):
    policy = policies.policy(seed, scorecard=seed % 6 == 0)
    rules, wanted = policy.rules, list(map(policy.answer, ROWS))
    assert policies.plain(rules.predict(FRAME)) == wanted
    assert policies.plain(expected_answers(rules, read_for(rules, FRAME)).predictions) == wanted
    text = tr.to_text(rules)
    assert tr.parse(text) == rules and tr.to_text(pickle.loads(pickle.dumps(rules))) == text
    # Wider spaces keep a comparison from being one token.
    assert tr.parse(re.sub(r" ([<>=!]=?) ", r"  \1  ", policy.text)) == rules


@pytest.mark.parametrize("seed", seeds(60))
def test_conditions_without_their_words_are_written_to_mean_the_same(seed):
    def unworded(condition):
        negated = with_tests(condition.negated(), lambda test: test._replace())
        return negated.negated()

    policy = policies.policy(seed)
    rules = policy.rules
    block = Block(r._replace(conditions=tuple(map(unworded, r.conditions))) for r in rules.lists[0].rules)
    plain = tr.RuleSet(rules.target, rules.features, (block,))
    reread = tr.parse(tr.to_text(plain))
    assert policies.plain(reread.predict(FRAME)) == list(map(policy.answer, ROWS))
    assert reread == plain


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("a = b", "text text"),
        ("a < b", "number number"),
        ("a = b and b > 1", "number number"),
        ("a - b > 30 and hour(b) = 1", "timestamp timestamp"),
        ("date(a) > b", "timestamp timestamp"),
        ('a >= "2024-01-01" and b = "2024-01-01"', "timestamp text"),
        ("a or b is null", "boolean any"),
        ('coalesce(a, b) like "x%"', "text text"),
    ],
)
def test_use_decides_the_types(text, kinds):
    assert [feature.kind for feature in tr.parse(f"if {text} then 1 else 0").columns] == kinds.split()


def test_a_date_drops_the_time_of_day_and_a_timestamp_does_not():
    rows = {"x": [datetime(2024, 1, 31, 9), datetime(2024, 2, 1)]}
    for kind, answers in (("date", [1, 0]), ("timestamp", [0, 0])):
        assert (
            tr.parse(f"feature x: {kind} if x <= 2024-01-31 then 1 else 0").predict(rows).tolist() == answers
        )


def test_a_let_can_name_a_constant_or_round_its_value():
    rules = tr.parse("let most = 0.1\nlet r: float32 = a / 10\nif r > most or a > 5 * 2 then 1 else 0")
    assert rules.predict({"a": [1.00000001, 1.001]}).tolist() == [0, 1]
    assert tr.parse(str(rules)) == rules and "r > most or a > 5 * 2" in str(rules)


def test_a_value_that_coalesce_fills_is_not_missing():
    rules = tr.parse(
        "if coalesce(x, 0) > 5 or missing then 1 if not (coalesce(x, 0) > 5 or missing) then 2 else 0"
    )
    assert rules.predict({"x": [None, 1, 6]}).tolist() == [2, 2, 1]


def test_like_takes_no_exponential_time():
    rules = tr.parse(f'if x like "{"%a" * 30}b" then 1 else 0')
    assert rules.predict({"x": ["a" * 3000, "a" * 30 + "b", "a\n" * 30 + "ab"]}).tolist() == [0, 1, 1]


def test_a_file_that_needs_nothing_new_stays_format_1():
    text = 'if (1 < x <= 3 or x > 9 or missing) and j not in {"a"} and b = true and 2 > y then 1 else 0'
    assert str(tr.parse(text)).startswith("treerules 1\n")
    for new in ("x <> 1", "x is null", "b", "(b)", "not x > 1", "x in (1)", "x = y", "x > 1 or y > 1"):
        assert str(tr.parse(f"if {new} then 1 else 0")).startswith("treerules 2\n")


def test_derive_gives_the_features_of_its_lets():
    found = define({"dti": "debt / income", "day of week": "weekday(opened)"})
    kinds = {"debt": "number", "income": "number", "opened": "timestamp", "dti": "number"}
    assert {feature.name: feature.kind for feature in found} == kinds | {"day of week": "truncated"}
    with pytest.raises(tr.TreeRulesError, match="Did you mean 'income'"):
        define({"r": "debt / incom"}, found[:3])
    with pytest.raises(tr.TreeRulesError, match="one expression"):
        define({"r": "a let s = b"})


@pytest.mark.parametrize(
    ("text", "column", "cure"),
    [
        ("if x > 2024-02-30 then 1 else 0", 8, "is no date"),
        ("if x > 01/02/2024 then 1 else 0", 8, "year, month and day"),
        ("if x > 2024-1-1 then 1 else 0", 8, "year, month and day"),
        ("if x > 9999-01-01 00:00:00.5 then 1 else 0", 8, "parts of a second"),
        ("if x > 2024-01-01 and x < 5 then 1 else 0", 27, "takes a date"),
        ("if x > 2024-01-01 and x + 1 > y then 1 else 0", 25, "takes numbers, not dates"),
        ('if x = "a" and y > 1 and x = y then 1 else 0', 28, "mixes text with numbers"),
        ("if x = null then 1 else 0", 8, "`is missing`"),
        ("if x + 1 then 1 else 0", 6, "Compare this"),
        ("if sqrt(x) > 1 then 1 else 0", 4, "The functions are"),
        ("if least(x) > 1 then 1 else 0", 4, "two or more"),
        ("if x * 1e999 > 1 then 1 else 0", 6, "finite"),
        ("if (a > 1 or b > 1) or missing then 1 else 0", 21, "one column"),
        ('if x like "a!" escape "!" then 1 else 0', 11, "ends in its escape"),
        ("let x = x * 2 if x > 1 then 1 else 0", 5, "name is taken"),
        ("let a = b > 1 if a then 1 else 0", 11, "Write it in the rule"),
        ("let a: text = b * 2 else 0", 5, "gives numbers"),
        ("A: if x then 1 A: else 0", 16, "Two rules have the id A"),
        ("combine mean tree { else missing } tree { else 1.5 }", 26, "answer of a single list"),
        (f"if {'(' * 200}x{')' * 200} then 1 else 0", 204, "Name a part"),
    ],
)
def test_a_fault_is_shown_with_its_cure(text, column, cure):
    with pytest.raises(tr.TreeRulesError, match=f"(?s)line 1, column {column}:.*{re.escape(cure)}"):
        tr.parse(text)


def test_a_damaged_policy_gives_a_clear_error_or_rules_that_read_back():
    rng, read = random.Random(0), 0
    for seed in seeds(700):
        text = policies.policy(seed % 40).text
        text = re.sub("feature .*\n", "", text) if seed % 2 else text
        words = text.split()
        for _ in range(rng.choice([1, 1, 1, 2])):
            index = rng.randrange(len(words))
            words[index : index + rng.randint(0, 2)] = rng.sample(words, rng.choice([0, 1, 1, 2]))
        try:
            rules = tr.parse(" ".join(words))
        except tr.TreeRulesError:
            continue
        read += 1
        assert tr.parse(tr.to_text(rules)) == rules
    assert read > len(seeds(700)) / 35
