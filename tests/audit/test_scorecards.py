"""A scorecard reads as one in every audit and export."""

import shutil

import pytest

import treerules as tr
from tests import generate, reference
from tests.agreement import assert_exports_agree
from tests.python_exports import module_of
from tests.seeds import seeds
from treerules.model.conditions import holds

TEXT = """target status: "bad", "good"
score for "bad"
base -3
link logistic
threshold 0.2
1: if balance > 1500 then add 2 [412 of 5000 rows]
7: if student = "yes" and income <= 20000 then add -0.5 [1210 of 5000 rows]
"""
CARD = tr.parse(TEXT)
ROWS = {
    "balance": [1800, 1800, 0, 1600],
    "student": ["no", "yes", "no", "no"],
    "income": [9000] * 4,
    "status": ["bad", "bad", "good", "good"],
}


@pytest.mark.parametrize("seed", seeds(12))
def test_explanations_and_metrics_name_the_rules_that_hold(seed):
    rules = generate.model("scorecard", seed)
    rows = generate.rows(rules, 30, seed)
    module = module_of(rules)
    held = [[t for t in rules.terms if all(holds(test, row) for test in t.conditions)] for row in rows]
    for row, terms, found in zip(rows, held, tr.explain(rules, generate.frame(rows), top=1), strict=True):
        expected, exported = [(term.id, term.outcome) for term in terms], module.explain(row)
        assert [(term.rule, term.value) for term in found.contributions.rules] == expected
        assert list(zip(exported["rule"], exported["points"], strict=True)) == expected
        assert (
            exported["score"] == found.contributions.score == pytest.approx(reference.scores(rules, row)[0])
        )
        assert found.summary().count("by rule") == len(terms)
    table = generate.frame(rows).assign(y=[reference.predict(rules, row) for row in rows])
    counts = [(term.id, sum(term in terms for terms in held)) for term in rules.terms]
    assert [(rule.id, rule.rows) for rule in tr.evaluate(rules, table).rules] == counts
    assert tr.to_frame(rules)["rule"].tolist() == [term.id for term in rules.terms]
    report = tr.to_markdown(rules, data=table).replace("treerules", "")
    assert "tree" not in report and "ule 0" not in report + str(found)


def test_an_explanation_goes_from_the_base_to_the_label():
    assert str(tr.explain(CARD, ROWS, row=2)).splitlines()[2:8] == [
        'The score of "bad":',
        "    -3  the base",
        "    +2  rule 1: balance > 1500                       balance is 1800",
        '  -0.5  rule 7: student = "yes" and income <= 20000  student is "yes", income is 9000',
        "  -1.5  in all",
        'That gives "bad" a probability of 18.2%, below the cut-off of 20%: "good".',
    ]
    frame = tr.explain(CARD, ROWS).to_frame()
    assert frame.iloc[1].to_dict() == {
        "prediction": "good",
        "score": -1.5,
        "base": -3,
        "rule_1": 2,
        "rule_7": -0.5,
    }


def test_evaluate_gives_the_rate_of_the_event_under_each_rule():
    found = tr.evaluate(CARD, ROWS)
    assert [(rule.precision, rule.lift) for rule in found.rules] == [(2 / 3, 4 / 3), (1, 2)]
    assert (found.positive, found.flagged, found.recall, found.precision) == ("bad", 0.5, 0.5, 0.5)
    assert "rate of bad" in str(found) and "Every rule fired" in str(found)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ('if income <= 20000 and student = "yes" then add 1', "duplicate"),
        ("if income > 3 then add 0", "zero-weight"),
        ("if income > 3 and income < 2 then add 1", "contradiction"),
        ("if income is not missing or missing then add 1", "always"),
        ("if income > 3 then add 1 [2 of 5000 rows]", "thin"),
        ("if income > 3 then add 1 [0 of 5000 rows]", "thin"),
    ],
)
def test_check_finds_each_fault_once(line, kind):
    assert [(f.line, f.rule, f.kind, f.tree) for f in tr.check(tr.parse(TEXT + line))] == [(8, 8, kind, None)]


@pytest.mark.parametrize(
    ("old", "new", "edits"),
    [
        ("add 2", "add 1", [("weight", 1, 1)]),
        ("1: if balance > 1500", "3: if balance > 1400", [("conditions", 1, 3)]),
        ("1500 then add 2", "1400 then add 3", [("conditions and weight", 1, 1)]),
        ("balance > 1500 then add 2", "age > 9 then add 3", [("removed", 1, None), ("added", None, 1)]),
    ],
)
def test_diff_names_the_rules_and_a_row_that_flips(old, new, edits):
    edited = tr.parse(TEXT.replace(old, new))
    found = tr.diff(CARD, edited)
    assert [(edit.kind, edit.old_rule, edit.new_rule) for edit in found.rules] == edits
    assert found.changes and not found.same and "tree" not in str(found)
    for change in found.changes:
        assert [reference.predict(side, change.example) for side in (CARD, edited)] == [
            change.old,
            change.new,
        ]


def test_diff_ignores_ids_and_sees_the_base():
    found = tr.diff(CARD, tr.parse(TEXT.replace("7:", "2:")))
    assert found.same and found.proved
    assert tr.diff(CARD, tr.parse(TEXT.replace("-3", "-3.01"))).settings == (("base", -3, -3.01),)


@pytest.mark.parametrize("seed", seeds(25))
def test_simplify_keeps_a_scorecard_and_its_every_score(seed):
    rules = generate.model("scorecard", seed)
    short = tr.simplify(rules)
    assert (short.terms or not short.size.conditions) and short.threshold == rules.threshold
    assert generate.reread(short) == short and tr.diff(rules, short).same
    assert all(reference.scores(short, row) == reference.scores(rules, row) for row in generate.rows(rules))


def test_simplify_drops_idle_rules():
    idle = "if income > 3 then add 0\nif income > 3 and income < 2 then add 1"
    assert tr.simplify(tr.parse(TEXT.replace("> 1500", "> 1500 and balance > 2") + idle)) == CARD


def test_sql_has_one_case_for_each_rule():
    sql = tr.to_sql(CARD, "sqlite", rule=True)
    assert sql.count("+ CASE WHEN") == 2 and "/* rule 7 */" in sql and "AS `rule_7`" in sql
    assert "a scorecard of 2 rules" in sql
    assert_exports_agree(CARD, generate.frame(ROWS))


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_the_picture_marks_the_rules_that_hold_and_folds_the_rest():
    lit = [tr.to_dot(CARD, data=ROWS, row=row).count("#FFF3BF") for row in (3, 1, 2)]
    assert lit[0] == 0 and lit[2] == 2 * lit[1] > 0
    long = "\n".join(f'if `<b>城 &\\\\N` = "]{i}</td>" then add {i - 20}' for i in range(60))
    svg = tr.to_svg(tr.parse(f"target y: number\n{long}"))
    assert "20 rules folded" in svg and "&lt;b&gt;城 &amp;" in svg and "+39" in svg
    for seed in seeds(4):
        rules = generate.model("scorecard", seed)
        assert "the score of the given row" in tr.to_svg(rules, row=generate.rows(rules, 1)[0])
