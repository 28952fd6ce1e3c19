"""Saved SQL is read once for each shape of test, and only its edited trees get rows of their own."""

import random

import pytest
from sqlglot import exp

import treerules as tr
from tests import generate
from tests.audit.test_verify_policies import POLICY
from treerules.audit.verify.sql_files import SqlFile
from treerules.audit.verify.sql_tokens import ConditionParser, Lexer
from treerules.targets.sql.dialects import DIALECTS

NUMBERS = ["1", "7", "123", "456", "1.5", "2.5", "1e5", "2e-3", "1.25", ".5", "3.", "0x1F", "1x1F"]
SHAPES = ["x1 <= {}", "x2 <= -{}", "x1 BETWEEN {} AND {}", "x1 = '{}'", "x1 IN ({}, {})", "f('{}', {}) > 0"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_tests_that_differ_in_their_numbers_read_as_they_do_alone(dialect):
    rng, lexer = random.Random(0), Lexer(dialect)
    parser = ConditionParser(lexer)
    for _ in range(150):
        test = rng.choice(SHAPES).format(*rng.choices(NUMBERS[:-2], k=2))
        sql = f"CASE WHEN {test} THEN {rng.choice(NUMBERS)} WHEN a THEN 0 END"
        tokens, offsets = lexer.tokens(sql)
        assert [(t.token_type, t.text, t.start + at) for t, at in zip(tokens, offsets, strict=True)] == [
            (t.token_type, t.text, t.start) for t in lexer.sqlglot.tokenize(sql)
        ]
        end = [token.text for token in tokens].index("THEN")
        assert parser.parse(tokens[2:end]) == lexer.sqlglot.parse_into(exp.Condition, test)[0]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_skipping_tests_changes_no_query(dialect):
    tricky = tr.parse(
        """if `a THEN (` in {"' THEN FROM (", "x WHEN \\\\", ") --"} then " WHEN a" else "b" """
    )
    for rules in tricky, tr.parse(POLICY), *(generate.model(kind, 0) for kind in generate.MAKERS):
        sql = tr.to_sql(rules, dialect, rule=True)
        quick, whole = (SqlFile(sql, "m.sql", Lexer(dialect, skips)) for skips in (True, False))
        assert (quick.reading("t"), quick.kept) == (whole.reading("t"), whole.kept)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_a_branch_added_to_one_tree_is_found_among_few_rows(tmp_path, dialect):
    trees = (f"tree {{ if x > {n} then {{ if y > {n} then 1.5 else 2.5 }} else 0.5 }}" for n in range(200))
    rules, file = tr.parse("combine sum\n" + "\n".join(trees)), tmp_path / "m.sql"
    file.write_text(sql := tr.to_sql(rules, dialect))
    assert tr.verify(rules, files=file, max_rows=30).checks[0].rows <= 60
    file.write_text(sql.replace("CASE", "CASE WHEN x BETWEEN 7.25 AND 7.26 AND y = 3.3 THEN 9.0", 1))
    wrong = tr.verify(rules, files=file, max_rows=30).mismatches
    assert wrong and {mismatch.values["y"] for mismatch in wrong} == {3.3}
