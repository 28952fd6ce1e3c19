"""Where the default curve of `compact_curve` ends."""

import numpy as np
import pandas as pd

import treerules as tr
from treerules.learn import compact


def test_a_long_list_that_gains_little_ends_the_curve(monkeypatch):
    monkeypatch.setattr(compact, "_LONG_LIST", 2)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((4000, 2)), columns=["a", "b"])
    stripes = "".join(f"if {n / 10} < b <= {n / 10 + 0.002} then 1\n" for n in range(1, 9))
    model = tr.parse(f"if a > 0.5 then 1\n{stripes}else 0")
    assert list(tr.compact_curve(model, frame).max_conditions) == [1, 2]
