"""A saved export that is stale or edited by hand is caught, and each export names its rules."""

import hashlib
import random
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import treerules as tr
from tests import generate, reference
from tests.paths import PENGUINS_CSV
from tests.seeds import seeds
from treerules.audit.verify.file_features import FileFeatures
from treerules.audit.verify.sql_branches import sql_lists
from treerules.audit.verify.sql_files import SqlFile
from treerules.audit.verify.sql_tokens import Lexer
from treerules.model.rules import Block
from treerules.targets.sql.dialects import DIALECTS

FORMS = {
    "sqlite.sql": lambda rules: tr.to_sql(rules, "sqlite"),
    "duckdb.sql": tr.to_sql,
    "plain.py": tr.to_python,
    "numpy.py": lambda rules: tr.to_python(rules, numpy=True),
    "saved.rules": tr.to_text,
}


def exported(rules, folder, edit=lambda text: re.sub(".*Rules: sha256.*\n", "", text)):
    for name, export in FORMS.items():
        (folder / name).write_text(edit(export(rules)), encoding="utf-8")
    return [folder / name for name in FORMS]


def without(rules, index):
    listed = rules.lists[0].rules
    return replace(rules, lists=(Block(listed[:index] + listed[index + 1 :]),))


def test_a_deleted_rule_is_caught(tmp_path):
    text = 'if amount >= 50000 then "refuse"\n{}if amount < 100 then "skip"\nelse "pay"'
    old = tr.parse(text.format('if 9000 <= amount < 10000 then "review"\n'))
    for check in tr.verify(tr.parse(text.format("")), files=exported(old, tmp_path)).checks:
        wrong = [m.values["amount"] for m in check.mismatches if m.output == "prediction"]
        assert wrong and all(9000 <= amount < 10000 for amount in wrong)


def test_a_column_that_the_rules_no_longer_use_is_named(tmp_path):
    old = tr.parse('if `the age` > 60 then "pay" if amount < 100 then "skip" else "pay"')
    errors = {check.error for check in tr.verify(without(old, 0), files=exported(old, tmp_path)).checks}
    assert errors == {"It reads the column 'the age', which the rules do not use. Export it again."}


def test_a_dbt_model_runs_without_its_tags(tmp_path):
    rules = tr.parse('if job = "{% a %}" then 1 else 0')
    sql = tr.to_sql(rules, source="{{ ref('loans') }}")
    tags = "{# it's a model; #}\n{{ config(materialized='view') }}\n{% with a = 1 %}\n"
    (tmp_path / "m.sql").write_text(f"{tags}{sql};\n{{% endwith %}}")
    assert tr.verify(rules, files=tmp_path / "m.sql")


@pytest.mark.parametrize("seed", seeds(8))
def test_a_file_fails_exactly_if_deleting_or_adding_a_rule_changes_an_answer(tmp_path, seed):
    rng = random.Random(seed)
    whole = generate.rule_list(rng, tuple(rng.sample(generate.FEATURES, 3)), length=8)
    # Without counts there are no probabilities, and only the answers can give a file away.
    whole = replace(whole, lists=(Block(rule._replace(support=None) for rule in whole.lists[0].rules),))
    rows = generate.every_row(whole)
    answers = [reference.predict(whole, row) for row in rows]
    for index in range(8):
        short = without(whole, index)
        if short.used_features == whole.used_features:
            changed = answers != [reference.predict(short, row) for row in rows]
            for rules, saved in ((short, whole), (whole, short)):
                for check in tr.verify(rules, files=exported(saved, tmp_path)).checks:
                    assert check.error is None
                    if changed or ".py" not in check.export:  # Python also gives the rule's id
                        assert check.ok != changed, (index, check.export)


def test_each_deletion_from_a_learnt_list_is_caught(tmp_path):
    whole = tr.simplify(tr.fit(pd.read_csv(PENGUINS_CSV).dropna(), "sex", max_depth=4, prune="none"))
    files = exported(whole, tmp_path)
    assert whole.size.rules > 4 and tr.verify(whole, files=files)
    for index in range(whole.size.rules - 1):
        assert not any(check.ok for check in tr.verify(without(whole, index), files=files).checks)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("m.sql", "CASE\n", "CASE WHEN age BETWEEN 41 AND 42 AND job IN ('cook') AND NOT owner THEN 7\n"),
        ("m.sql", "CASE\n", "CASE WHEN 41 = age THEN CASE job WHEN 'cook' THEN 7 ELSE 0 END\n"),
        (
            "m.py",
            "    if age",
            "    if 41 <= age < 42 and job == 'cook' and owner:\n        return 2, 7\n    if age",
        ),
        ("m.py", "    return _decide(row)[1]", "    return 7 if row['age'] == 41 else _decide(row)[1]"),
    ],
)
def test_a_branch_added_by_hand_is_caught(tmp_path, name, old, new):
    rules = tr.parse('if age > 60 and job = "clerk" and owner = true then 1 else 0')
    text = tr.to_python(rules) if name == "m.py" else tr.to_sql(rules)
    assert old in text
    (tmp_path / name).write_text(text.replace(old, new, 1))
    assert 7 in [mismatch.found for mismatch in tr.verify(rules, files=tmp_path / name).mismatches]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_tests_of_every_dialect_are_read(dialect):
    rules = tr.parse('if -2.5 < x <= 7 and (job in {"a", "é\\n"} or missing) and owner = false then 1 else 0')
    sql = tr.to_sql(rules, dialect, columns={"x": "the x"}, keep=["owner", "job"])
    lists = sql_lists(
        SqlFile(sql, "m.sql", Lexer(dialect)),
        {"the x": rules.schema["x"], **rules.schema},
        FileFeatures(rules),
    )
    assert set(rules.lists[0].rules[0].conditions) in [set(block.rules[0].conditions) for block in lists]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_has_the_same_tokens_in_pieces_as_whole(dialect):
    plain = ["CASE", "WHEN", "THEN", "WHEN", "THEN", "when", "END", "x <= 1.5e0", "(", ")", "\n", "replace"]
    tricky = ["'a THEN b'", '"a WHEN b"', "-- or THEN c\n", "/* WHEN */", "THEN -- WHEN \n", "'' THEN"]
    rng, lexer = random.Random(0), Lexer(dialect)
    for _ in range(100):
        sql = " ".join(["SELECT", *rng.choices(plain * 3 + tricky, k=20)])
        found = zip(*lexer.tokens(sql), strict=True)
        assert [(t.token_type, t.text, t.start + offset, t.end + offset) for t, offset in found] == [
            (t.token_type, t.text, t.start, t.end) for t in lexer.sqlglot.tokenize(sql)
        ]


@pytest.mark.parametrize("kind", generate.MAKERS)
def test_current_files_pass(tmp_path, kind):
    for seed in seeds(3):
        rules = generate.model(kind, seed)
        result = tr.verify(rules, files=exported(rules, tmp_path, str))
        assert result.ok and "hash" not in str(result), result


def test_every_export_names_the_hash_of_the_rule_file(tmp_path):
    fitted = tr.fit(PENGUINS_CSV, "species", max_depth=2)
    tr.save(fitted, tmp_path / "saved.rules")
    (tmp_path / "signed.rules").write_text(f"# signed\n{fitted}", encoding="utf-8")
    exports = [
        *list(FORMS.values())[:-1],
        tr.to_dot,
        lambda rules: tr.to_dot(rules, data=pd.read_csv(PENGUINS_CSV)),
    ]
    exports += [tr.to_markdown, *([tr.to_svg, tr.to_html] if shutil.which("dot") else [])]
    for rules, name in ((fitted, "saved.rules"), (tr.load(tmp_path / "signed.rules"), "signed.rules")):
        digest = hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()
        assert [export for export in exports if digest not in export(rules)] == []


def test_another_hash_with_the_same_answers_is_a_note(tmp_path):
    text = "if x > 1 then 1 else 0"
    result = tr.verify(tr.parse(f"# reviewed\n{text}"), files=exported(tr.parse(text), tmp_path, str))
    assert result.ok and sum("another hash" in note for note in result.notes) == 4


def test_labels_alone_do_not_vouch_for_an_ensemble_with_another_hash(tmp_path):
    text = (
        "target y: 0, 1 combine sum link logistic tree {{ if x > 0 then {} else -1.0 }} tree {{ else 0.5 }}"
    )
    old, new = tr.parse(text.format(2.0)), tr.parse(text.format(3.0))
    checks = tr.verify(new, files=exported(old, tmp_path, str)).checks
    assert ["Export it again" in (check.error or "") for check in checks] == [True, True, False, False, False]
    assert not any(check.ok for check in checks)
