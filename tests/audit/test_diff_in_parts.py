"""`diff` reads a file a part at a time, and finds what it finds on the whole frame."""

import pandas as pd
import pytest

import treerules as tr
from tests.audit.test_risk_metrics import POLICY, book, booster
from tests.audit.test_swaps import NEXT

SUM = "combine sum tree {{ if debt > {} then 1.5 else 0.5 }} tree {{ if income > 30 then {} else 0.25 }}"
PAIRS = {
    "lists": lambda: (POLICY, NEXT),
    "labels": lambda: (POLICY, booster()),
    "numbers": lambda: (tr.parse(SUM.format(30, 2.0)), tr.parse(SUM.format(35, 2.5))),
    "mixed": lambda: (POLICY, tr.parse(SUM.format(30, 2.0))),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_parts_add_up_to_the_whole(pair, tmp_path, monkeypatch):
    monkeypatch.setattr("treerules.tables.files._PARQUET_CELLS_AT_ONCE", 1)
    monkeypatch.setattr("treerules.tables.limits.MAX_CELLS", 100)  # so the file cannot be held whole
    monkeypatch.setattr("treerules.audit.diff.trials._CELLS_COUNTED_AT_ONCE", 2000)
    book().to_parquet(tmp_path / "book.parquet")
    (old, new), stakes = PAIRS[pair](), {"target": "status", "positive": "bad", "amount": "balance"}
    found = tr.diff(old, new, tmp_path / "book.parquet", **stakes, write_rows=tmp_path / "moved.parquet")
    whole = tr.diff(old, new, book(), **stakes)
    assert found.swaps == whole.swaps
    assert [(c.when, c.old, c.new, c.rows) for c in found.changes] == [
        (c.when, c.old, c.new, c.rows) for c in whole.changes
    ]
    moves = old.predict(book()) != new.predict(book())
    assert pd.read_parquet(tmp_path / "moved.parquet").debt.equals(book().debt[moves].reset_index(drop=True))
