"""A cell that is read by its shape has the value that its digits were made from."""

import random

import pandas as pd
import pytest

import treerules as tr
from treerules.tables.numbers import Notation


@pytest.mark.parametrize(
    ("gap", "mark"), [(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ","), ("\xa0", ",")]
)
@pytest.mark.parametrize("form", ["{}{}", "{}${}", "€{}{}", "{}{}%", "{}{} kg", "{}{} m2", "{}{}e2"])
def test_formatted_numbers_keep_their_values(gap, mark, form):
    rng, notation = random.Random(0), Notation(tr.TableFile("t.csv", decimal=mark), ";")
    for _ in range(300):
        sign, size, digits = rng.choice(["", "-", "−", "+"]), 10 ** rng.uniform(-3, 9), rng.randrange(5)
        cell = form.format(sign, f"{size:,.{digits}f}".translate({ord(","): gap, ord("."): mark}))
        plain = f"{sign.replace('−', '-')}{size:.{digits}f}{'e2' * form.endswith('e2')}"
        assert notation.number(cell).value == float(plain), cell


def test_an_integer_too_large_for_a_float_is_refused_beside_any_number():
    with pytest.raises(tr.TreeRulesError, match="too large for a float"):
        tr.parse("if x > 1 then 1\nelse 0").predict(pd.DataFrame({"x": [10**400, True]}, dtype=object))
