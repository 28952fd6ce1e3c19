"""Real rows for derived features, and the probes made of them."""

import math
import random
from datetime import datetime

import pytest

import treerules as tr
from tests import policies
from tests.seeds import seeds
from treerules.logic.probes import probe_rows
from treerules.logic.rows.finder import RowFinder, as_value
from treerules.model.conditions import simple_parts
from treerules.runtime.reference_features import with_features
from treerules.tables.reading import read_for


def probes(rules, *arguments):
    table = probe_rows(rules, *arguments)
    return [table.row(row) for row in range(table.rows)]


def found(condition, header=""):
    rules = tr.parse(f"{header}\nif {condition} then 1\nelse 0")
    finder, tests = RowFinder(rules.schema), rules.lists[0].rules[0].conditions
    row = finder.find(tests)
    if row is None:
        return "not found" if finder.is_possible(tests) else "impossible"
    row = {name: as_value(cell, rules.schema[name].kind) for name, cell in row.items()}
    assert rules.predict({name: [value] for name, value in row.items()}).tolist() == [1]
    return row


@pytest.mark.parametrize(
    "condition",
    [
        "a / b = 0.4",
        "0.41 < a / b < 0.42 and b > 1000 and a < 500",
        "a / b > 2 and a - b < 30 and a + b > 8",
        "a / b is missing and a > 1 and b is not missing",
        "a < b and b < c and c < 1 and a > 0.5",
        "abs(a - b) > 5 and least(a, b) = 7 and greatest(a, c) < 8",
        "coalesce(a, b, 3) = 4 and b != 4",
        "coalesce(a, b, 3) = 4 and a is missing",
        "weekday(t) = 5 and day(t) = 13 and month(t) = 3 and hour(t) = 23",
        "day(t) = 29 and month(t) = 2 and year(t) < 1900",
        "t > 9999-12-25 and weekday(t) = 1",
        "t - u = 1.5 and date(u) = 2024-02-29",
        's like "a%" and s like "%b" and s like "%c_d%" and s not like "%z%"',
        's = v and s in {"a", "b"} and v in {"b", "c"}',
        's != v and s = "other"',
    ],
)
def test_a_row_is_found(condition):
    header = "".join(f"feature {name}: {kind}\n" for kind, names in KINDS.items() for name in names)
    assert isinstance(found(condition, header), dict)


KINDS = {"number": "abc", "timestamp": "tu", "text": "sv"}


@pytest.mark.parametrize(
    "condition",
    [
        "a / b > 1 and b is missing",
        "a / b > 1 and b = 0",
        "a / b < 0 and a > 0 and b > 0",
        "a + 1 is missing and a > 0",
        "abs(a) < 0",
        "a < b and a = b",
        "a < b and b < a",
        "a <= b and b <= a and b != a",
        "a < b and a > 5 and b < 3",
        "weekday(t) > 7",
        "hour(t) = 24",
        "month(t) = 0",
        "year(t) = 2023 and t >= 2024-01-01",
        "date(t) = 2024-01-01 and weekday(t) = 2",
        's like "a%" and s in {"b", "c"}',
        's like "ab%" and s not like "a%"',
        's = v and s = "a" and v = "b"',
    ],
)
def test_a_conflict_is_seen(condition):
    header = "".join(f"feature {name}: {kind}\n" for kind, names in KINDS.items() for name in names)
    assert found(condition, header) == "impossible"


def test_what_a_row_passes_is_never_called_impossible_and_nearly_always_found():
    records, rng, solved, tried = policies.rows(12), random.Random(0), 0, 0
    for seed in seeds(40):
        rules = policies.policy(seed).rules
        table = with_features(read_for(rules, policies.frame(records)), rules.needed_features)
        finder, tests = RowFinder(rules.schema), list(dict.fromkeys(simple_parts(rules.conditions())))
        passing = {test: table.columns[test.feature].passes(test) for test in tests}
        for row in range(table.rows):
            met = [test if passing[test][row] else test.negated() for test in tests]
            assert finder.is_possible(met), (seed, row)
            solved += finder.find(rng.sample(met, min(len(met), 5))) is not None
            tried += 1
    assert solved > 0.97 * tried


@pytest.mark.parametrize("seed", seeds(25))
def test_probes_reach_every_rule_that_random_rows_do(seed):
    policy = policies.policy(seed)
    rules, records = policy.rules, probes(policy.rules)
    assert list(records[0]) == list(policies.COLUMNS)
    assert policies.plain(rules.predict(policies.frame(records))) == list(map(policy.answer, records))
    reached = (set(rules_reached(rules, rows)) for rows in (records, policies.rows()))
    assert next(reached) >= next(reached)
    feeding = RowFinder(rules.schema).terms.feeding
    numbers = [row[name] for row in records for name in feeding if isinstance(row[name], float)]
    assert all(number == 0 or 1e-30 <= abs(number) <= 1e30 for number in numbers)


def rules_reached(rules, records):
    from treerules.runtime.predict import Outputs

    return Outputs(rules, read_for(rules, policies.frame(records))).leaves()[:, 0].tolist()


def test_probes_lie_on_a_ratio_and_beside_it_and_expose_integer_division():
    rows = probes(tr.parse("if debt / income > 0.4 and age > 30 then 1\nelse 0"))
    pairs = [(row["debt"], row["income"]) for row in rows if (row["age"] or 0) > 30]
    ratios = {debt / income for debt, income in pairs if debt is not None and income}
    assert {0.4, math.nextafter(0.4, 1)} <= ratios
    whole = [pair for pair in pairs if None not in pair and pair[1] and not (pair[0] % 1 or pair[1] % 1)]
    assert any(debt / income > 0.4 >= debt // income for debt, income in whole)
    assert {None, 0} <= {income for _, income in pairs} and None in {debt for debt, _ in pairs}


def test_probes_lie_at_the_ends_of_hours_and_beside_patterns():
    rows = probes(tr.parse('if hour(t) < 6 then 1\nif s like "a!_b%" escape "!" then 2\nelse 0'))
    times = {row["t"].time() for row in rows if row["t"]}
    assert {datetime(1, 1, 1, 6).time(), datetime(1, 1, 1, 5, 59, 59, 999999).time()} <= times
    assert {"a_b", "a_bx", "A_BX", "axbx"} <= {
        row["s"] for row in rows if row["t"] is None or row["t"].hour > 5
    }


def test_probes_make_each_option_of_a_long_or_decide():
    options = [f"a{n} > 1 and b{n % 7} < {n}" for n in range(60)]
    rows = probes(tr.parse(f"if {' or '.join(options)} then 1\nelse 0"))

    def holding(row):
        pairs = ((n, row[f"a{n}"], row[f"b{n % 7}"]) for n in range(60))
        return tuple(n for n, a, b in pairs if None not in (a, b) and a > 1 and b < n)

    assert set(map(holding, rows)) >= {(), *((n,) for n in range(60))}


def test_probes_meet_every_cut_of_a_float32_ratio_in_an_ensemble():
    cuts = [n / 97 for n in range(1, 201)]
    trees = "".join(f"tree {{ if dti <= {cut} then 1.0 else 0.0 }}\n" for cut in cuts)
    rules = tr.parse(f"combine sum\nlet dti: float32 = debt / income\n{trees}")
    ratios = {row["debt"] / row["income"] for row in probes(rules) if row["debt"] and row["income"]}
    edges = {cut for test in rules.tests for cut in test.cuts}
    assert len(edges) == 200 and edges | {math.nextafter(cut, 9) for cut in edges} <= ratios
    assert len(probes(rules, 50)) == 50
