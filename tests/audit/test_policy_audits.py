"""`check`, `simplify`, `diff`, `--monotone` and the smallest change on policies.

No proof may be contradicted by a row, and every example must be confirmed by the policy's own Python answer.
"""

import itertools
import random
from datetime import date, datetime

import pytest

import treerules as tr
from tests import policies
from tests.seeds import seeds
from treerules.audit.explain.counterfactual import smallest_change
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for

RECORDS = policies.rows(300)
FRAME = policies.frame(RECORDS)
BLANK = dict.fromkeys(policies.COLUMNS)
HEADER = "feature t: timestamp\nfeature s: text\n" + "".join(f"feature {name}: number\n" for name in "abcd")


def parse(text):
    return tr.parse(HEADER + text)


def rule(condition):
    return parse(f"if {condition} then 1\nelse 0")


def fired(rules):
    """For each record, the rules that take it."""
    leaves = [leaf for block in rules.lists for leaf in block.leaves()]
    return [[leaves[index] for index in row] for row in Outputs(rules, read_for(rules, FRAME)).leaves()]


def answers(rules):
    return policies.plain(rules.predict(FRAME))


def edited(policy, seed):
    """The text with two rules swapped, one dropped, or one word changed."""
    rng, lines = random.Random(seed), policy.text.splitlines()
    rules = [index for index, line in enumerate(lines) if " then " in line]
    first, second = rng.choice(rules), rng.choice(rules)
    if first != second:
        lines[first], lines[second] = lines[second], lines[first]
    else:
        old, new = rng.choice([(" or ", " and "), (" >= ", " > "), (" < ", " <= "), (" / ", " * ")])
        lines = [line if "missing" in line else line.replace(old, new, 1) for line in lines]
    return tr.parse("\n".join(lines))


@pytest.mark.parametrize("seed", seeds(40))
def test_no_finding_is_contradicted_by_a_row(seed):
    rules = policies.policy(seed, scorecard=seed % 4 == 0).rules
    dead = {found.rule for found in tr.check(rules) if found.kind in ("unreachable", "contradiction")}
    assert dead.isdisjoint(leaf.id for leaves in fired(rules) for leaf in leaves)


@pytest.mark.parametrize("seed", seeds(40))
def test_simplify_keeps_answers_names_and_reasons(seed):
    policy = policies.policy(seed, scorecard=seed % 4 == 0)
    rules = policy.rules
    short = tr.simplify(rules)
    reread = tr.parse(str(short))
    assert answers(reread) == list(map(policy.answer, RECORDS))

    def told(rules):
        rows = ([leaf for leaf in leaves if leaf.id] for leaves in fired(rules))
        return [[(isinstance(own.id, str) and own.id, own.reason) for own in leaves] for leaves in rows]

    assert told(reread) == told(rules) or (rules.terms and not short.terms)
    assert short.size.conditions <= rules.size.conditions and tr.simplify(short) == short
    assert not tr.diff(rules, reread).changes


@pytest.mark.parametrize("seed", seeds(40))
def test_diff_misses_no_row_and_invents_none(seed):
    policy = policies.policy(seed, scorecard=seed % 4 == 0)
    old, new = policy.rules, edited(policy, seed)
    found = tr.diff(old, new, FRAME)
    flips = sum(a != b for a, b in zip(map(policy.answer, RECORDS), answers(new), strict=True))
    assert found.flipped == flips
    assert not found.proved or sum(change.rows for change in found.changes) == flips
    for change in tr.diff(old, new).changes:
        record = BLANK | change.example
        assert record.keys() == BLANK.keys() and policy.answer(record) == change.old != change.new
        assert policies.plain(new.predict(policies.frame([record]))) == [change.new]
    assert str(found) and found.to_dict()


@pytest.mark.parametrize("seed", seeds(range(0, 40, 3)))
def test_diff_of_unrelated_policies(seed):
    old, new = policies.policy(seed), policies.policy(seed + 100)
    for change in tr.diff(old.rules, new.rules).changes:
        record = BLANK | change.example
        assert (old.answer(record), new.answer(record)) == (change.old, change.new)


@pytest.mark.parametrize("seed", seeds(40))
def test_monotone_verdicts_hold(seed):
    policy = policies.policy(seed, scorecard=seed % 2 == 0)
    rules, column = policy.rules, ["debt", "applied", "arrears"][seed % 3]
    positive = rules.classes[0] if rules.classes else None

    def measure(record):
        return policy.answer(record) if positive is None else policy.answer(record) == positive

    found = tr.check(rules, monotone={column: 1}, positive=positive)
    found = [finding for finding in found if finding.kind in ("monotone", "unproved")]
    for low, high in (finding.rows for finding in found if finding.rows):
        assert low[column] < high[column] and {**low, column: 0} == {**high, column: 0}
        assert measure(BLANK | low) > measure(BLANK | high)
    for record in () if found else RECORDS[:100]:
        values = (measure({**record, column: value}) for value in sorted(policies.COLUMNS[column][1]))
        values = [value for value in values if value is not None]
        assert values == sorted(values)


@pytest.mark.parametrize("seed", seeds(24))
def test_the_smallest_change_is_real(seed):
    policy = policies.policy(seed, scorecard=seed % 4 == 0)
    rules = policy.rules
    table = read_for(rules, FRAME)
    for index, record in enumerate(RECORDS[:2]):
        change = smallest_change(rules, table.row(index))
        changed = record | {edit.feature: edit.new for edit in change.edits}
        assert changed.keys() == record.keys() and policy.answer(changed) == change.prediction
        assert (change.prediction != policy.answer(record)) == bool(change.edits) and str(change)
        if not change.edits and change.proven:
            assert set(map(policy.answer, RECORDS)) == {change.prediction}


@pytest.mark.parametrize(
    "text, message",
    [
        ("if a / b > 1 and c > 1 and b = 0 then 1", "Rule 1 can never fire: no row has a / b > 1 and b = 0."),
        ("if weekday(t) = 0 then 1", "Rule 1 can never fire: no row has weekday(t) = 0."),
        (
            'X: if s like "a%" then 1\n`Y 2`: if s = "ab" then 2',
            "Rule `Y 2` can never fire: rule X takes all",
        ),
        ("if a <= b then 1\nif b = a then 2", "Rule 2 can never fire: rule 1 takes all"),
        ("if a > 1 or b > 1 then 1\nif b > 2 then 2", "Rule 2 can never fire: rule 1 takes all"),
        ("if a > 1 then 1\nif b > 1 then 2\nif a > 2 or b > 2 then 3", "rule 1 and rule 2 together take"),
        ("if a > 1 then 1\nif a > 2 or b > 2 then 3", "Rule 2 has an option that never decides, a > 2: its"),
        ("if a > 1 or b > 1 or a > 2 and c > 1 then 1", "a > 2 and c > 1: the other options take"),
        ("if a > 1 or b > 1 or a > 1 then 1", "never decides, a > 1: the other options take"),
        ("if a > 1 and (a < 0 or b > 1) then 1", "a < 0: the rule's other conditions rule it out."),
        ("if a > 5 and (a > 3 or b > 1) then 1", "does not need (a > 3 or b > 1): the rule's other"),
    ],
)
def test_one_finding(text, message):
    (finding,) = tr.check(parse(text + "\nelse 0"))
    assert message in finding.message


def test_a_forbidden_column_is_seen_through_expressions():
    rules = parse("let r = a / b\nif r * 2 > 1 or c > 1 then 1\nelse 0")
    assert [found.message for found in tr.check(rules, forbidden=["b", "d"])] == [
        "Rule 1 reads b, which is forbidden."
    ]


def test_what_is_neither_found_nor_ruled_out_is_said_to_be_unproved(caplog):
    never = rule("month(t) = 2 and day(t) = 30")
    assert tr.check(never) == [] and "No row was found that fires the rule" in caplog.text
    found = tr.diff(never, rule("a > 1 and a < 0"))
    assert found.same and not found.proved and "no such row was found" in str(found)
    rules = parse("if month(t) = 2 and day(t) = 30 and a < 1 then 1.5\nelse 0.5")
    assert [finding.kind for finding in tr.check(rules, monotone={"a": 1})] == ["unproved"]


@pytest.mark.parametrize(
    "old, new",
    [
        ("let r = a / b\nif r > 1", "if a / b > 1"),
        ("let r = a / b\nif r > 1", "let q = a + 0\nlet r = q * 2\nlet p = a / b\nif p > 1"),
        ("if a = b", "if b = a"),
        ("if 1 * a / b < c * 1", "if a / b < c"),
        ("if a <= b", "if a < b or a = b"),
        ("if a > 1 or b > 1", "if b > 1 then 1\nif a > 1"),
        ("if not (a > 1 and b > 1)", "if b <= 1 or a <= 1"),
        ("feature t: date\nif t <= 2024-01-31", "if date(t) <= 2024-01-31"),
        ("feature t: date\nif t <= 2024-01-31", "if t < 2024-02-01"),
        (
            "feature t: date\nfeature u: date\nif t < u and weekday(t) = 1",
            "if date(t) < date(u) and weekday(t) = 1",
        ),
        ("if weekday(t) >= 6", "if weekday(t) in (6, 7)"),
        ("if year(t) >= 2024", "if t >= 2024-01-01"),
        ("if a / b > 1", "if b != 0 and a is not null and a / b > 1"),
    ],
)
@pytest.mark.parametrize("ending", [" then 1\nelse missing", " then add 2"])
def test_other_words_for_the_same_are_proved_alike(old, new, ending):
    if "then" not in new or "else" in ending:
        found = tr.diff(tr.parse(old + ending), tr.parse(new + ending))
        assert found.same and found.proved


def test_a_let_with_a_changed_expression_differs():
    old, new = (
        tr.parse(f"let r = {own}\nlet q = r * 2\nif q > 1 then 1\nelse 0") for own in ("a / b", "a - b")
    )
    found = tr.diff(old, new)
    assert found.proved and found.changes[0].when == "`old q` > 1 and (`new q` <= 1 or missing)"
    assert all(change.example.keys() == {"a", "b"} for change in found.changes)


def test_an_edited_or_is_told_in_plain_words():
    old, new = (tr.parse(f'R1: if a > 1 or b > {cut} then missing\nelse "no"') for cut in (2, 3))
    (change,) = tr.diff(old, new).changes
    assert sorted(change.when.split(" and ")) == ["(a <= 1 or missing)", "2 < b <= 3"]
    assert (change.old, change.new, change.old_rules) == (None, "no", ("R1",))


def test_ensembles_with_a_ratio_differ_on_raw_rows():
    text = "combine sum\nlet r: float32 = a / b\ntree {{ if r <= {} then 1.0 else 0.0 }}\n"
    old, new = (tr.parse(text.format(cut) + "tree { if c > 1 then missing else 2.0 }") for cut in (0.4, 0.5))
    found = tr.diff(old, new)
    assert found.edits and found.changes and tr.diff(old, old).proved
    for example in (own.example for own in (*found.edits, *found.changes)):
        assert 0.4 < example["a"] / example["b"] < 0.5000001 and not (example["c"] or 0) > 1


def test_simplify_keeps_words_and_the_lets_that_they_name():
    short = tr.simplify(
        parse(
            """let limit = 5
let spare = a - b
let r = a / b
if r between 1 and 2 and c > limit and c > 0 then 1 because "x"
if spare > 1 and a is null then 2
if d <> 3 then 1 because "y"
if d <> 3 or not (c > 1) or b > 7 then 1 because "z"
else 0"""
        )
    )
    text = " ".join(str(short).split())
    assert "if r between 1 and 2 and c > limit then" in text and "if d <> 3 then" in text
    assert "if not (c > 1) or b > 7 then" in text and "spare" not in text and "let limit = 5" in text
    assert list(short.reasons.values()) == ["x", "y", "z"]


@pytest.mark.parametrize(
    "text, column, direction, kinds",
    [
        ("if b <= 0 then 1.5\nif a / b > 0.4 then 1.5\nelse 0.5", "a", 1, []),
        ("if a / b > 0.4 then 1.5\nelse 0.5", "a", 1, ["monotone"]),
        ("if b <= 0 or a < 0 then 1.5\nif a / b > 0.4 then 1.5\nelse 0.5", "b", -1, []),
        ("if a - b > 3 or a > c then add 2\nif greatest(a, d) < 1 then add -1", "a", 1, []),
        ("if a < 1 then 2.5\nif a < 2 then missing\nelse 1.5", "a", 1, ["monotone"]),
        ("if a < 1 then 0.5\nif a < 2 then missing\nelse 1.5", "a", 1, []),
        ("if year(t) > 2020 or t > 2019-03-01 and a > 1 then 1.5\nelse 0.5", "t", 1, []),
        ("if hour(t) > 20 then 1.5\nelse 0.5", "t", 1, ["monotone"]),
    ],
)
def test_monotone_through_expressions(text, column, direction, kinds):
    assert [finding.kind for finding in tr.check(parse(text), monotone={column: direction})] == kinds


def test_monotone_refuses_a_let():
    with pytest.raises(tr.TreeRulesError, match="a column that it reads: a, b"):
        tr.check(parse("let r = a / b\nif r > 1 then 1.5\nelse 0.5"), monotone={"r": 1})


@pytest.mark.parametrize(
    "condition, row, words, proven",
    [
        ("a / b > 0.4", {"a": 30.0, "b": 100.0}, {"a": "just above 40"}, False),
        ("a / b > 0.4 and b >= 100", {"a": 50.0, "b": 110.0}, {"b": "just below 100"}, False),
        ("a > 9 or b > 9", {"a": 1.0, "b": 8.0}, {"b": "just above 9"}, True),
        ("a > 1 or b > 1", {"a": 2.0, "b": 2.0}, {"a": "1", "b": "1"}, True),
        ("t >= 2024-01-01", {"t": datetime(2024, 3, 1)}, {"t": "just before 2024-01-01"}, True),
        ("weekday(t) > 5", {"t": datetime(2024, 3, 1, 9)}, {"t": "2024-03-02"}, False),
    ],
)
def test_the_words_of_a_change(condition, row, words, proven):
    change = smallest_change(rule(condition), row)
    assert ({edit.feature: edit.words for edit in change.edits}, change.proven) == (words, proven)


def test_a_date_moves_by_days():
    rules = tr.parse("feature t: date\nif t >= 2024-01-01 then 1\nelse 0")
    assert smallest_change(rules, {"t": date(2024, 3, 1)}).edits[0].new == date(2023, 12, 31)


WIDE = {
    "twenty ors": (" and ", [f"(a{n} > 1 or b{n} > 1)" for n in range(20)]),
    "200 options": (" or ", [f"a{n} > 1 and b{n} > 1 and c < {n}" for n in range(200)]),
}


@pytest.mark.parametrize("joiner, parts", WIDE.values(), ids=WIDE)
def test_long_conditions_stay_within_the_budgets(joiner, parts, caplog):
    whole, turned, less = (joiner.join(own) for own in (parts, parts[::-1], parts[1:]))
    rules = tr.parse(f"if {whole} then 1.5\nif {turned} then 2.5\nelse 0.5")
    found = tr.check(rules, monotone={"a3": 1})
    assert [(finding.rule, finding.kind) for finding in found] == [(2, "unreachable")]
    assert "tangled" not in caplog.text and tr.simplify(rules).size.rules == 2
    difference = tr.diff(rules, tr.parse(f"if {less} then 1.5\nelse 0.5"))
    assert difference.proved and difference.changes
    row = dict(zip(rules.schema, itertools.repeat(0.0)))
    change = smallest_change(rules, row)
    assert change.proven and len(change.edits) == (20 if len(parts) == 20 else 2)
