import json
import math

import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from tests.seeds import seeds
from treerules.audit.explain import lines as explanation_lines
from treerules.audit.explain.lines import explanation_bytes
from treerules.audit.serialise import json_text

LOANS = tr.parse(
    """
    if income <= 20 and job = "none" then "bad"
    if age > 60 then "good"
    if debt > 100 and age > 30 then "bad"
    else "good"
    """
)
SMALL = [generate.FEATURES[1:4], generate.FEATURES[::2]]


def holds_as_text(rules, conditions, row):
    header = "\n".join(line for line in str(rules).splitlines() if line.startswith("feature"))
    probe = tr.parse(f"{header}\nif {' and '.join(conditions)} then true\nelse false")
    return reference.predict(probe, row)


@pytest.mark.parametrize("kind", ["tree", "nested", "surrogates", "list", "blend"])
def test_names_the_rule_that_fired_with_conditions_that_the_row_meets(kind):
    for seed in seeds(5):
        rules = generate.model(kind, seed)
        rows = generate.rows(rules, 20)
        found = tr.explain(rules, generate.frame(rows))
        table = found.to_frame()
        for index, (row, why) in enumerate(zip(rows, found, strict=True)):
            rule, _ = reference.fire(rules, rules.lists[0], row)
            assert (why.row, why.rule) == (index + 1, rule and rule.id)
            assert why.prediction == pytest.approx(reference.predict(rules, row))
            assert why.values.items() <= row.items()
            assert not why.conditions or holds_as_text(rules, why.conditions, row)
            assert table.prediction[index] == why.prediction
            assert table.rule[index] == why.rule if rule else pd.isna(table.rule[index])


@pytest.mark.parametrize("kind", ["blend", "vote", "mean", "boosted"])
@pytest.mark.parametrize("top", [None, 2, 0])
def test_rules_and_features_each_add_up_to_the_score(kind, top):
    for seed in seeds(8):
        rules = generate.model(kind, seed)
        rows = generate.rows(rules, 15)
        for row, why in zip(rows, tr.explain(rules, generate.frame(rows), top=top), strict=True):
            if parts := why.contributions:
                scores = reference.scores(rules, row)
                score = pytest.approx(scores[rules.classes.index(why.prediction) if len(scores) > 1 else 0])
                assert parts.score == score
                assert parts.base + sum(term.value for term in parts.rules) + parts.other_rules == score
                assert parts.average + sum(parts.features.values()) + parts.other_features == score
                assert top is not None or parts.other_rules == parts.other_features == 0


def size_of_change(rules, row, other):
    """Values made missing or unheard of, and values changed."""
    changed = [name for name in row if other[name] != row[name]]
    levels = {name: rules.schema[name].levels for name in changed}
    odd = [
        other[name] is None or (levels[name] is not None and other[name] not in levels[name])
        for name in changed
    ]
    return sum(odd), len(changed)


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_a_change_gives_its_outcome_and_a_proven_one_has_no_smaller_rival(kind):
    for seed in seeds(10):
        rules = generate.model(kind, seed, SMALL[seed % 2])
        rivals = generate.every_row(rules)
        rivals += [
            row | {"job": level}
            for row in rivals
            if row.get("job") == "never seen"
            for level in ("a", "b", "c d", "")
        ]
        outcomes = rules.predict(generate.frame(rivals)).tolist()
        for row in generate.rows(rules, 3, seed):
            why = tr.explain(rules, row)
            change, changed = why.change, row | {edit.feature: edit.new for edit in why.change.edits}
            assert change.prediction == pytest.approx(reference.predict(rules, changed))
            assert (change.prediction != why.prediction) == bool(change.edits)
            assert change.proven or rules.combine != "first"
            if change.proven:
                others = (
                    rival
                    for rival, outcome in zip(rivals, outcomes, strict=True)
                    if outcome != why.prediction
                )
                smallest = min((size_of_change(rules, row, rival) for rival in others), default=(0, 0))
                assert size_of_change(rules, row, changed) == smallest


def test_one_row_in_words():
    why = tr.explain(LOANS, {"income": 50, "job": "none", "age": 58, "debt": 400.5})
    assert str(why).splitlines() == [
        'Row 1: "bad" by rule 3, line 4',
        "  debt > 100  debt is 400.5",
        "  age > 30    age is 58",
        "",
        'Smallest change that gives "good":',
        "  age: from 58 to 61",
    ]
    assert why.change.edits[0].new == 61
    assert why.summary() == '1: "bad" by rule 3: debt > 100 [400.5] and age > 30 [58]'


def test_a_row_is_a_mapping_a_series_or_a_number():
    data = pd.DataFrame({"income": [5, 50], "job": ["none", None], "age": [20, 70], "debt": [0, 0]})
    assert tr.explain(LOANS, data, row=2) == tr.explain(LOANS, data)[-1]
    assert tr.explain(LOANS, data.iloc[1]).rule == tr.explain(LOANS, data.to_dict("list"))[1].rule == 2
    for row, message in ((3, "no row 3: the table has 2"), (0, "counting from 1")):
        with pytest.raises(tr.TreeRulesError, match=message):
            tr.explain(LOANS, data, row=row)


def test_a_date_shows_as_present():
    rules = tr.parse("if closed is not missing then 1\nelse 0")
    found = tr.explain(rules, pd.DataFrame({"closed": pd.to_datetime(["2020-01-01", None])}))
    assert [(why.prediction, why.values) for why in found] == [
        (1, {"closed": "present"}),
        (0, {"closed": None}),
    ]


def test_rules_with_no_conditions_and_tables_with_no_rows():
    assert "No change gives" in str(tr.explain(tr.parse('else "a"'), pd.DataFrame({"x": [1]})))
    empty = generate.frame(generate.rows(generate.model("boosted", 0), 1))[:0]
    for kind in ("list", "boosted"):
        found = tr.explain(generate.model(kind, 0), empty)
        assert list(found) == [] and found.to_frame().empty


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_streamed_lines_are_those_of_each_explanation(kind, monkeypatch):
    for name, size in {"_CELLS_AT_ONCE": 200, "_OUTPUT_BYTES": 64}.items():
        monkeypatch.setattr(explanation_lines, name, size)
    for seed in seeds(3):
        rules = generate.model(kind, seed)
        data = generate.frame(generate.rows(rules, 60))
        data.loc[:2, "x"] = math.inf, -0.0, 1e22
        found = list(tr.explain(rules, data))
        assert b"".join(explanation_bytes(rules, data, 5, False)).decode().splitlines() == [
            why.summary() for why in found
        ]
        expected = json.loads(json_text([why.to_dict(change=False) for why in found]))
        assert json.loads(b"".join(explanation_bytes(rules, data, 5, True))) == expected


def test_command(cli, tmp_path):
    (tmp_path / "m.rules").write_text('if `10%s` > 1 and 収入 = "5%" then "承認"\nelse "no"', "utf-8")
    table = "10%s,収入\n2.5,5%\n,x\n"
    done = cli("explain", "m.rules", "-", stdin=table, env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert done.stdout.splitlines() == [
        '1: "承認" by rule 1: `10%s` > 1 [2.5] and 収入 = "5%" ["5%"]',
        '2: "no" by rule 2: no earlier rule holds',
    ]
    change = json.loads(cli("explain", "m.rules", "-", "--row", 1, "--json", stdin=table).stdout)["change"]
    assert change["edits"] == [{"feature": "10%s", "old": 2.5, "new": 1.0, "words": "1"}]
