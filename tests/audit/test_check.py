import json
import random
from dataclasses import replace

import pytest

import treerules as tr
from tests import generate
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from tests.small_models import small_model, tangled
from treerules.model.conditions import holds
from treerules.model.rules import Block


def taken(block, row):
    """Every rule that has a say in the row's answer, at any depth."""
    first = block.rules[0]
    if block.blends and first.conditions and row[first.conditions[0].feature] is None:
        rules = [rule for rule in block.rules if rule.share]
    else:
        rules = [next(rule for rule in block.rules if all(holds(test, row) for test in rule.conditions))]
    for rule in rules:
        yield rule
        if isinstance(rule.outcome, Block):
            yield from taken(rule.outcome, row)


def assert_dead_rules_found(rules):
    rows = generate.every_row(rules)
    fired = {id(rule) for block in rules.lists for row in rows for rule in taken(block, row)}
    expected, entered = [], [True]
    for (depth, rule), position in zip(rules.walk(), rules.source.positions, strict=True):
        entered[depth + 1 :] = [id(rule) in fired]
        if entered[depth] and id(rule) not in fired:
            expected.append(position.line)
    assert [f.line for f in tr.check(rules) if f.kind in ("unreachable", "contradiction")] == expected


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_exactly_the_rules_that_no_row_takes_are_reported(kind):
    for seed in seeds(25):
        assert_dead_rules_found(generate.reread(small_model(kind, seed)))


def test_blocks_within_lists_and_surrogates_within_rules():
    for seed in seeds(30):
        assert_dead_rules_found(generate.reread(tangled(seed)))


def test_a_condition_is_redundant_exactly_if_its_rule_holds_the_same_rows_without_it():
    for seed in seeds(40):
        rules = small_model("list", seed)
        rows = generate.every_row(rules)
        for rule in rules.lists[0].rules[:-1][:3]:
            alone = replace(rules, lists=(Block([rule, rules.lists[0].rules[-1]._replace(id=99)]),))
            passing = [{i for i, row in enumerate(rows) if holds(test, row)} for test in rule.conditions]
            if passing and (together := set.intersection(*passing)):
                others = (passing[:i] + passing[i + 1 :] for i in range(len(passing)))
                spare = any(set(range(len(rows))).intersection(*rest) == together for rest in others)
                assert any(f.kind == "redundant" for f in tr.check(alone)) == spare


FAULTY = """target y: "no", "yes"
feature age: number
feature city: text {"Oslo", "Bergen"}
feature Sex: text
if age <= 30 and city = "Oslo" then "yes" [100 rows: "no"=70, "yes"=30]
if age > 30 and city = "Oslo" then "no" [1 row: "no"=1]
if city = "Oslo" and 20 < age < 40 then "yes"
if age > 60 and age < 50 then "yes"
if age < 60 and age < 40 then "no"
if city = "Bregen" then "no" [0 rows: "yes"=5]
if Sex = "f" then {
  if Sex is not missing and age > 70 then "yes"
  if Sex = "m" then "yes"
  else "no"
}
else "no"
"""


def test_each_kind_of_finding():
    assert list(map(str, tr.check(tr.parse(FAULTY)))) == [
        'line 5: label: Rule 1 says "yes", but its counts favour "no" by 70 to 30.',
        "line 6: thin: Rule 2 rests on only 1 training row.",
        "line 7: unreachable: Rule 3 can never fire: rule 1 and rule 2 together take all its rows first.",
        "line 8: contradiction: Rule 4 can never fire: no row has age > 60 and age < 50.",
        "line 9: redundant: Rule 5 does not need age < 60: the rule's other conditions imply it.",
        "line 10: unknown-category: Rule 6 names \"Bregen\", which is no known city. Did you mean 'Bergen'?",
        "line 12: redundant: Rule 7 does not need Sex is not missing: every row in this block passes it.",
        'line 13: contradiction: Rule 8 can never fire: no row inside this block has Sex = "m".',
    ]


def test_forbidden_columns():
    findings = tr.check(tr.parse(FAULTY), forbidden=["sex"], min_rows=0)
    assert [(f.line, f.rule) for f in findings if f.kind == "forbidden"] == [(11, None), (12, 7), (13, 8)]
    assert "thin" not in {f.kind for f in findings}
    surrogate = tr.parse("if (a > 1 otherwise b > 2) then 1 else 2")
    assert [f.kind for f in tr.check(surrogate, forbidden="b")] == ["forbidden"]


@pytest.mark.parametrize("function", [tr.check, tr.to_html, tr.to_markdown])
def test_an_unknown_forbidden_column_is_an_error_whose_cure_works(function):
    text = 'if Home = "rent" then 1 else 0'
    with pytest.raises(tr.TreeRulesError, match=r"no column 'Hoem'.*Did you mean 'Home'"):
        function(tr.parse(text), forbidden=["Hoem"])
    with pytest.raises(tr.TreeRulesError, match="for every column, with `feature sex: any`"):
        function(tr.parse(text), forbidden=["sex"])
    assert tr.check(tr.parse(f"feature Home: text\nfeature sex: any\n{text}"), forbidden=["sex"]) == []


def test_forbidden_columns_on_the_command_line(cli):
    text = 'if Home = "rent" and Job = "none" then 1 else 0'
    misspelt = cli("check", "-", "--forbidden", "Hoem", stdin=text)
    assert misspelt.returncode == 2 and "Did you mean 'Home'" in misspelt.stderr
    listed = cli("export", "-", "--to", "markdown", "--forbidden", "Home,Job", stdin=text)
    assert listed.stdout.count("which is forbidden") == 2


@pytest.mark.parametrize("algorithm", ["cart", "c45", "forest"])
def test_learnt_rules_have_no_findings(algorithm):
    penguins = PENGUINS_CSV
    assert tr.check(tr.fit(penguins, target="species", algorithm=algorithm)) == []


def test_a_list_past_the_limit_says_so_and_accuses_no_live_rule(monkeypatch, caplog):
    rules = generate.rule_list(random.Random(0), length=60)
    complete = {f.line for f in tr.check(rules) if f.kind == "unreachable"}
    monkeypatch.setattr("treerules.logic.reach.RULES_AT_ONCE", 5)
    assert {f.line for f in tr.check(rules) if f.kind == "unreachable"} < complete
    assert "too long or tangled" in caplog.text


def test_the_command(cli):
    clean = cli("check", "-", stdin='if x > 1 then "a"\nif x > 0 then "b"\nelse "c"')
    assert (clean.returncode, clean.stdout) == (0, "No findings.\n")
    faulty = cli("check", "-", "--forbidden", "city,Sex", "--limit", 1, stdin=FAULTY)
    assert (
        faulty.returncode == 1 and faulty.stdout.count("forbidden:") == 1 and "7 forbidden" in faulty.stdout
    )
    assert json.loads(cli("check", "-", "--json", stdin=FAULTY).stdout)[2]["line"] == 7
