"""The promise as one assertion: the evaluator and every export give the written rules' answer."""

import treerules as tr
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for


def assert_exports_agree(rules, frame):
    """Compare labels, scores and rule ids of the re-read text, Python, SQLite and DuckDB."""
    table = read_for(rules, frame)
    reread = tr.parse(tr.to_text(rules))
    assert reread == rules
    assert (Outputs(reread, table).predictions() == Outputs(rules, table).predictions()).all()
    result = tr.verify(rules, table, max_rows=500)
    assert result.ok, result
    assert [check.export for check in result.checks] == ["Python", "SQLite", "DuckDB"], result
    assert result.data_rows == table.rows
