"""A list with more thresholds than one space of masks should hold."""

import numpy as np

import treerules as tr


def test_halving_a_list_of_bands_changes_no_answer(monkeypatch):
    monkeypatch.setattr("treerules.compile.lower._MOST_CUTS", 20)
    bands = "".join(f"if {n} < x <= {n + 1} and y > 0 then {n}\n" for n in range(400))
    rules = tr.parse(f"if x is missing and y > 0 then -2\n{bands}if y > 0 then -3 else -1")
    x = np.append(np.arange(-1, 402, 0.5), np.nan)
    expected = np.where(np.isnan(x), -2, np.where((x > 0) & (x <= 400), np.ceil(x) - 1, -3))
    assert rules.predict({"x": x, "y": np.ones(len(x))}).tolist() == expected.tolist()
    assert set(rules.predict({"x": x, "y": np.zeros(len(x))})) == {-1}
    assert tr.verify(rules, max_rows=200).ok
