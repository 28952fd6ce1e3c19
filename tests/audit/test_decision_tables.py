import csv
import io
import re
import sys

import openpyxl
import pytest

import treerules as tr
from tests import generate, policies, reference
from tests.seeds import seeds

POLICY = tr.parse(
    """
    let spare = income - debt
    let dti = debt / spare
    R01: if dti > 0.4 or arrears > 2 then "decline" because "Debt is too high"
    R02: if opened >= 2024-01-01 and not owner and age > 20 and age <= 30 then "refer"
    R03: if state in ("NY", "CA") and (dti < 0.1 or missing) and rule != 3 then "refer"
    R04: if income is null then missing
    R05: else "approve"
    """
)


def lines_of(text):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def sheets_of(content):
    book = openpyxl.load_workbook(io.BytesIO(content))
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "n"}
    return {sheet.title: list(map(list, sheet.values)) for sheet in book}


def records_of(rules):
    headings, *rows = sheets_of(tr.to_xlsx(rules))["Rules"]
    return [
        {name: cell for name, cell in zip(headings, row, strict=True) if cell is not None} for row in rows
    ]


def as_condition(name, cell):
    """A cell read as its words say, by putting the column's name back before each of its comparisons."""
    starts = {"is not missing": "is not missing", "is missing": "is missing", "is not": "!=", "is": "="}
    words = (
        r'"(?:[^"\\]|\\.)*"|(?:^|(?<= or )|(?<= and ))(is not missing|is missing|is not|is|not in|in|[<>]=?)'
    )
    named = re.sub(words, lambda m: f"{name} {starts.get(m[1], m[1])}" if m[1] else m[0], cell)
    return f"{name} in {{}}" if cell == "never" else re.sub(" or missing$", f" or {name} is missing", named)


def lists_of(rules, records, names):
    """For each tree, rules that answer with the number of the table's row that holds first."""
    declared = [line for line in str(rules).splitlines() if line.startswith(("feature ", "let "))]
    trees = {}
    for number, record in enumerate(records):
        tests = [as_condition(names[name], cell) for name, cell in record.items() if name in names]
        tests += [record["other conditions"]] if "other conditions" in record else []
        rule = (
            f"if {' and '.join(f'({test})' for test in tests)} then {number}" if tests else f"else {number}"
        )
        trees.setdefault(number if rules.terms else record.get("tree"), []).append(rule)
    for lines in trees.values():
        reached = [*lines, "else -1"]
        del reached[next(i for i, line in enumerate(reached) if line.startswith("else")) + 1 :]
        yield tr.parse("\n".join([*declared, *reached]))


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_reading_the_table_finds_the_rule_that_the_model_fires(kind):
    for seed in seeds(3):
        rules = generate.model(kind, seed)
        records = [record for record in records_of(rules) if record["rule"] != "base"]
        assert len(records) == rules.size.rules
        names = {feature.name: f"`{feature.name}`" for feature in rules.features}
        for block, read in zip(rules.lists, lists_of(rules, records, names), strict=True):
            for row in generate.rows(rules, 25):
                fired, _ = reference.fire(rules, block, row)
                number = reference.predict(read, row)
                assert fired is None or fired.id == (0 if number < 0 else records[number]["rule"])


@pytest.mark.parametrize("seed", seeds(12))
def test_reading_the_table_of_a_policy_gives_its_answers(seed):
    rules = tr.parse(policies.policy(seed).text)
    headings, *_ = lines_of(tr.to_csv(rules))
    plain = {feature.name: f"`{feature.name}`" for feature in rules.columns}
    lets = tuple(f"{feature.name}{mark}" for feature in rules.definitions for mark in (" =", ":"))
    names = {
        name: plain.get(name) or (re.split("[ :]", name)[0] if name.startswith(lets) else f"({name})")
        for name in headings
        if name not in ("rule", "other conditions", "then", "because")
    }
    records, data = records_of(rules), policies.frame(policies.rows(60))
    (read,) = lists_of(rules, records, names)
    answers = [records[number]["then"] for number in read.predict(data)]
    assert answers == ["missing" if a is None else a for a in policies.plain(rules.predict(data))]


def test_a_policy_keeps_its_names_lets_reasons_and_a_row_for_each_rule():
    assert records_of(POLICY) == [
        {
            "rule": "R01",
            "other conditions": "dti > 0.4 or arrears > 2",
            "then": "decline",
            "because": "Debt is too high",
        },
        {
            "rule": "R02",
            "opened": ">= 2024-01-01",
            "owner": "is false",
            "age": "> 20 and <= 30",
            "then": "refer",
        },
        {
            "rule": "R03",
            "state": 'in {"CA", "NY"}',
            "dti = debt / spare": "< 0.1 or missing",
            "`rule`": "is not 3",
            "then": "refer",
        },
        {"rule": "R04", "income": "is missing", "then": "missing"},
        {"rule": "R05", "then": "approve"},
    ]
    sheets = sheets_of(tr.to_xlsx(POLICY))
    assert "spare = income - debt" in sheets["Rules"][0]
    assert lines_of(tr.to_csv(POLICY)) == [[cell or "" for cell in row] for row in sheets["Rules"]]
    assert "first rule that holds" in dict(sheets["About"])["How"]
    assert tr.to_xlsx(POLICY) == tr.to_xlsx(POLICY)


@pytest.mark.parametrize("kind", ["scorecard", "boosted"])
def test_the_base_and_the_rules_that_fire_add_up_to_each_score(kind):
    for seed in seeds(8):
        rules = generate.model(kind, seed)
        records, (row,) = records_of(rules), generate.rows(rules, 1)
        fired = {
            (None if rules.terms or len(rules.lists) == 1 else tree, reference.fire(rules, block, row)[0].id)
            for tree, block in enumerate(rules.lists, 1)
        }
        held = [r for r in records if r["rule"] == "base" or (r.get("tree"), r["rule"]) in fired]
        labels = [str(label).lower() for label in rules.classes]
        sums = [
            sum(
                r.get("add", 0) * (rules.score_count == 1 or str(r.get("class")).lower() == labels[index])
                + (r.get(f"score of {rules.classes[index]}", 0) if labels else 0)
                for r in held
            )
            for index in range(rules.score_count)
        ]
        assert sums == pytest.approx(list(reference.scores(rules, row)))


@pytest.mark.parametrize(
    "text", ["=1+1", "@SUM(A1)", "-A1", "{=A1}", "007", "1-2", "http://a.b", "<r>&</r>", "a;=A1", "年齢"]
)
def test_users_text_stays_text(text):
    rules = tr.parse(f'`{text}x`: if `{text}` = "{text}" then "{text}" because "{text}"\nelse "no"')
    expected = [["rule", text, "then", "because"], [f"{text}x", f'is "{text}"', text, text]]
    assert sheets_of(tr.to_xlsx(rules))["Rules"][:2] == expected
    written = tr.to_csv(rules)
    lines = lines_of(written)[:2]
    assert [[cell.removeprefix("'") for cell in line] for line in lines] == expected
    assert lines[1][2].startswith("'") == (text in ("=1+1", "@SUM(A1)", "-A1"))
    assert written.startswith("\ufeff") == (not text.isascii())
    assert ";" not in text or f'"{text}"' in written.splitlines()[0]


def test_what_excel_cannot_hold_is_text_or_is_refused(monkeypatch):
    assert (
        records_of(tr.parse("if x > 1 then 1234567890123456789\nelse 1"))[0]["then"] == "1234567890123456789"
    )
    long = tr.parse(f'if c = "{"a" * 40_000}" then 1\nelse 0')
    with pytest.raises(tr.TreeRulesError, match="Excel takes 32,767"):
        tr.to_xlsx(long)
    assert "a" * 40_000 in tr.to_csv(long)
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(tr.TreeRulesError, match=r"treerules\[excel\]"):
        tr.to_xlsx(POLICY)


def test_the_extension_chooses_the_table(cli, tmp_path):
    tr.save(POLICY, tmp_path / "p.rules")
    for name in ("p.csv", "p.xlsx"):
        cli("export", tmp_path / "p.rules", "-o", tmp_path / name)
    assert (tmp_path / "p.csv").read_bytes() == tr.to_csv(POLICY).encode()
    assert dict(sheets_of((tmp_path / "p.xlsx").read_bytes())["About"])["Rule file"].startswith("p.rules SHA")
