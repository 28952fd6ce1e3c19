"""CPU seconds for an input and for one ten times as large, on shapes that invite quadratic work.

Run `python -m benchmarks.growth`, or name words of the cases to run: `python -m benchmarks.growth explain`.
"""

import sys
import time

import numpy as np
import pandas as pd

import treerules as tr
from benchmarks.timing import print_table


def explain_look_up(size):
    rules = tr.parse("".join(f'if code = "c{n}" then {n % 7}\n' for n in range(size)) + "else 7")
    return lambda: str(tr.explain(rules, {"code": "c3"}))


def explain_numeric_look_up(size):
    rules = tr.parse("".join(f"if code = {n} then {n % 7}\n" for n in range(size)) + "else 7")
    return lambda: str(tr.explain(rules, {"code": 3}))


def _long_rule(size):
    return tr.parse(f"if {' and '.join(f'x{n} > 0' for n in range(size))} then 1 else 0")


def explain_long_rule(size):
    rules = _long_rule(size)
    return lambda: [str(tr.explain(rules, dict.fromkeys(rules.schema, value))) for value in (1, -1)]


def verify_long_rule(size):
    rules = _long_rule(size)
    return lambda: tr.verify(rules)


def diff_column_per_rule(size):
    text = "".join(f"if x{n} > 0 then {n % 2}\n" for n in range(size))
    old, new = tr.parse(text + "else 0"), tr.parse(text + "else 1")
    return lambda: tr.diff(old, new)


def parse_union(size):
    text = f"if ({' or '.join(f'x = {n}' for n in range(size))}) then 1 else 0"
    return lambda: tr.parse(text)


def id3_categories(size):
    codes = np.arange(3 * size) % size
    frame = pd.DataFrame({"code": [f"c{code}" for code in codes], "y": codes % 2})
    return lambda: tr.fit(frame, "y", algorithm="id3", features=["code"])


def first_predict(size):
    rules = tr.parse(
        "".join(f"if {n} < x <= {n + 1} and y > 0 then {n % 2}\n" for n in range(size)) + "else 0"
    )
    return lambda: rules.predict({"x": [1.5], "y": [1]})


CASES = [
    ("`explain` one row of a look-up list of text, rules", explain_look_up, 500),
    ("`explain` one row of a look-up list of numbers, rules", explain_numeric_look_up, 500),
    ("`explain` on one rule, conditions", explain_long_rule, 50),
    ("`verify` on one rule, conditions", verify_long_rule, 50),
    ("`diff` with a column per rule, rules", diff_column_per_rule, 150),
    ("Parsing `x = 1 or x = 2 …`, terms", parse_union, 500),
    ("ID3, categories", id3_categories, 1_000),
    ("First `predict`, thresholds on one column", first_predict, 10_000),
]


def cpu_seconds(case, size):
    """Of the work alone, on fresh rules that have nothing cached."""
    work = case(size)
    start = time.process_time()
    work()
    return time.process_time() - start


def rows(words):
    for title, case, size in CASES:
        if all(word in title for word in words):
            cpu_seconds(case, 20)  # imports and kernels
            small, large = (min(cpu_seconds(case, n) for _ in range(2)) for n in (size, 10 * size))
            yield f"{title}: {size:,} to {10 * size:,}", small, large, large / small


if __name__ == "__main__":
    print_table(["Input", "Small", "Large", "Ratio"], rows(sys.argv[1:]))
