"""What `fit` tidied away is part of the model, so exports answer alike on the file as a database loads it."""

import runpy

import duckdb
import pandas as pd
import pytest

import treerules as tr

JOBS = ["driver ", "clerk", " nurse", "?", "clerk", "cafe\u0301", "driver\xa0", "nurse"]
FLAGGED = ("driver ", "?", "cafe\u0301", "driver\xa0")


def table(path, jobs):
    rows = (f"{job},{row % 7},{'flag' if job in FLAGGED else 'pass'}" for row, job in enumerate(jobs * 20))
    path.write_text("\n".join(["job,age,status", *rows]) + "\n", "utf-8")
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compact": True},
        {"algorithm": "c45"},
        {"missing": "surrogate"},
        {"algorithm": "forest", "n_trees": 3},
    ],
    ids=str,
)
def test_every_export_answers_the_untidy_file_as_predict_does(tmp_path, options):
    path = table(tmp_path / "jobs.csv", JOBS)
    rules = tr.fit(path, "status", **options)
    expected = rules.predict(path).tolist()
    assert 60 <= expected.count("flag") <= 80
    assert tr.parse(tr.to_text(rules)) == rules
    loaded = duckdb.sql(f"SELECT * FROM '{path}'").df()
    assert set(loaded["job"]) == set(JOBS)
    for sql in (tr.to_sql(rules, table="loaded"), f"SELECT {tr.to_sql(rules, expression=True)} FROM loaded"):
        assert [label for (label,) in duckdb.sql(sql).fetchall()] == expected
    assert rules.predict(loaded).tolist() == expected
    assert [rules.predict(row)[0] for row in loaded.to_dict("records")] == expected
    for numpy in (False, True):
        (tmp_path / "model.py").write_text(tr.to_python(rules, numpy=numpy), "utf-8")
        predict = runpy.run_path(str(tmp_path / "model.py"))["predict"]
        assert list(predict(loaded) if numpy else map(predict, loaded.to_dict("records"))) == expected
    assert tr.verify(rules, path).ok


def test_only_a_model_with_spellings_needs_format_2(tmp_path):
    untidy = str(tr.fit(table(tmp_path / "untidy.csv", ["driver ", "clerk", "?"]), "status"))
    assert untidy.startswith("treerules 2\n")
    assert 'feature job: text {"clerk", "driver"} reading "?" as missing, "driver " as "driver"\n' in untidy
    assert str(tr.fit(table(tmp_path / "tidy.csv", ["nurse", "clerk"]), "status")).startswith("treerules 1\n")


def test_verify_reports_the_rows_that_only_the_scored_file_needs_tidied(tmp_path):
    rules = tr.parse('if job = "driver" then "flag" else "pass"')
    result = tr.verify(rules, table(tmp_path / "jobs.csv", ["driver", "driver ", "clerk "]))
    assert not result.ok and result.evaluator.ok
    assert [check.mismatch_count for check in result.checks] == [20, 20, 20]
    assert (result.mismatches[0].row, result.mismatches[0].values) == (2, {"job": "driver "})
    assert "reading" in " ".join(result.notes)


def test_verify_tries_each_spelling_and_diff_sees_a_changed_one(tmp_path):
    body = ' if job = "a" then 1 if job is missing then 2 else 3'
    plain, reading = (
        tr.parse(f"feature job: text {how}{body}") for how in ("", 'reading "a " as "a", "?" as missing')
    )
    (tmp_path / "old.sql").write_text(tr.to_sql(plain).replace("-- Rules: sha256", "--"))
    assert {found.values["job"] for found in tr.verify(reading, files=[tmp_path / "old.sql"]).mismatches} == {
        "a ",
        "?",
    }
    assert {(change.example["job"], change.new) for change in tr.diff(plain, reading).changes} == {
        ("a ", 1),
        ("?", 2),
    }
    assert tr.diff(reading, reading).same
    assert reading.predict(pd.DataFrame({"job": ["a ", "?", "b"]})).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('number reading "a" as "b"', "Only a text feature"),
        ('text {"a"} reading "a" as "b"', "category itself"),
        ('text reading "a" as "b", "b" as "c"', "category itself"),
        ('text reading "a" as "b", "a" as missing', "listed twice"),
    ],
)
def test_a_spelling_has_one_meaning(declaration, message):
    with pytest.raises(tr.TreeRulesError, match=message):
        tr.parse(f"feature job: {declaration} else 1")
