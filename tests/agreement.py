"""The promise as one assertion: every export gives the evaluator's answer on every row."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd

import treerules as tr
from treerules.core import evaluate
from treerules.core.schema import Kind
from treerules.tables import read_for

TYPES = {Kind.NUMBER: "DOUBLE", Kind.BOOLEAN: "BOOLEAN", Kind.TEXT: "TEXT"}


def assert_exports_agree(rules, frame):
    table = read_for(rules, frame)
    expected = evaluate.predictions(rules, table)
    reread = tr.parse(tr.to_text(rules))
    assert reread == rules
    assert (evaluate.predictions(reread, table) == expected).all()
    records = [table.row(row) for row in range(table.rows)]

    def check(found):
        if rules.is_classifier:
            assert list(found) == expected.tolist()
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)

    module = {"__name__": "exported"}
    exec(tr.to_python(rules), module)
    check([module["predict"](record) for record in records])
    for dialect in ("sqlite", "duckdb"):
        names = {name: f"c{i}" for i, name in enumerate(table.columns)}
        rows = [(i, *record.values()) for i, record in enumerate(records)]
        if dialect == "sqlite":
            connection = sqlite3.connect(":memory:")
            connection.execute(f"CREATE TABLE data ({', '.join(['n', *names.values()])})")
            connection.executemany(f"INSERT INTO data VALUES (?{', ?' * len(names)})", rows)
        else:
            connection = duckdb.connect()
            connection.register("given", pd.DataFrame(rows, columns=["n", *names.values()]))
            casts = [f"{names[n]}::{TYPES[c.kind]} AS {names[n]}" for n, c in table.columns.items()]
            connection.execute(f"CREATE TABLE data AS SELECT {', '.join(['n', *casts])} FROM given")
        sql = tr.to_sql(
            rules, dialect, columns=names, keep=["n"], probabilities=rules.has_probabilities, rule=True
        )
        found = sorted(connection.execute(sql).fetchall())
        check([row[1] for row in found])
        ids = [[-1 if cell is None else cell for cell in row[-len(rules.lists) :]] for row in found]
        assert ids == evaluate.rule_ids(rules, table).tolist()
        if rules.has_probabilities:
            shares = [row[2 : -len(rules.lists)] for row in found]
            np.testing.assert_allclose(shares, evaluate.probabilities(rules, table), atol=1e-12)
