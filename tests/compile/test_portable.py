"""Labels that hang on several scores: the exponential that all engines round alike, and long tables."""

import math
import random
from dataclasses import replace
from decimal import Context

import numpy as np
import pandas as pd
import pytest

import treerules as tr
from tests.engines import connection_to
from tests.python_exports import module_of
from treerules.compile.formulas import NumpyPrinter
from treerules.compile.portable import Portable
from treerules.model.cutoff import with_threshold
from treerules.model.expressions import input_named
from treerules.util.errors import ExportError

HEADER = 'target y: "a", "b"\nfeature x: number\n'
ROWS = pd.DataFrame({"x": np.arange(60.0)})


def steps(scores):
    """A tree that gives the row `x = n` the score at that index."""
    rules = "".join(f"if x <= {x} then {score!r}\n" for x, score in enumerate(scores[:-1]))
    return f"tree {{ {rules} else {scores[-1]!r} }}"


def mean_of_sigmoids(models=3):
    rng = random.Random(0)
    scores = ([*(rng.gauss(0, 3) for _ in range(56)), 1e-200, 0.0, 900.0, -900.0] for _ in range(models))
    return tr.parse(HEADER + "".join(f"model {{ link logistic {steps(own)} }}" for own in scores))


def long_table():
    rng = random.Random(1)
    knots = [sorted(rng.random() for _ in range(700)) for _ in range(2)]
    table = ", ".join(f"{x!r} -> {y!r}" for x, y in zip(*knots, strict=True))
    scores = [*knots[0][::35], *(rng.uniform(-0.1, 1.1) for _ in range(40))]
    rules = tr.parse(f"{HEADER}combine sum calibrate isotonic {table} {steps(scores)}")
    return rules, np.interp(scores, *knots)


def test_the_exponential_is_nearly_always_the_nearest_float():
    rng, printer = np.random.default_rng(0), NumpyPrinter({"z": ["z"]})
    z = np.concatenate([rng.normal(size=3000) * 4, rng.uniform(-300, 300, 1000), [0.0, 1e-200, -1e-17]])
    ((result,),) = printer.print([Portable(1).exp(input_named("z"))])
    values = {"np": np, "z": z}
    exec("\n".join([*printer.lines, f"result = {result}"]), values)
    exact = np.array([float(Context(40).exp(Context(400).create_decimal(value))) for value in z])
    assert (np.abs(values["result"] - exact) <= np.spacing(exact)).all()
    assert (values["result"] != exact).mean() < 0.005


def test_a_mean_of_sigmoids_turns_exactly_at_its_probability():
    rules = mean_of_sigmoids()
    for row, share in enumerate(rules.predict_proba(ROWS)[:20, 1].tolist()):
        for threshold, label in (share, "b"), (math.nextafter(share, 1), "a"):
            cut = with_threshold(rules, threshold, "b")
            module = module_of(cut)
            assert cut.predict(ROWS)[row] == module.predict({"x": row}) == label


@pytest.mark.parametrize(
    "engine", ["sqlite", "duckdb", "postgres", "mariadb", "mysql", "clickhouse", "spark"]
)
def test_every_engine_computes_the_same_bits(engine, monkeypatch):
    """With no tolerance left, `verify` holds each engine to the evaluator's probabilities."""
    table, heights = long_table()
    assert table.predict_proba(ROWS)[:, 1] == pytest.approx(heights, abs=1e-12)
    with connection_to(engine) as connection:
        for rules in with_threshold(mean_of_sigmoids(), 0.3, "b"), table:
            with monkeypatch.context() as patch:
                _demand_the_evaluators_bits(patch)
                assert (result := tr.verify(rules, ROWS, database=connection, max_rows=20)).ok, result


def _demand_the_evaluators_bits(patch):
    from treerules.audit.verify import runner
    from treerules.runtime.predict import Outputs

    def own_answers(rules, expected, table):
        return expected._replace(probabilities=Outputs(rules, table).probabilities())

    patch.setattr(runner, "with_ties_settled", own_answers)
    patch.setattr(np, "isclose", lambda found, expected, **_: found == expected)


def test_a_sum_of_many_models_goes_on_from_a_running_total():
    one = tr.parse(f"{HEADER}model {{ link logistic tree {{ if x > 3 then 0.7 else -1.1 }} }}")
    rules = replace(one, lists=one.lists * 230, members=one.members * 230)
    assert rules.predict_proba(ROWS) == pytest.approx(one.predict_proba(ROWS))
    assert (result := tr.verify(rules, max_rows=5)).ok, result


def test_one_expression_holds_what_needs_no_steps():
    table, pool = long_table()[0], mean_of_sigmoids()
    assert tr.to_sql(table, expression=True).count("END") < 70  # a cut on the score, and no table
    assert tr.to_sql(pool, expression="probability_b").count("EXP(") == 3
    for rules, output in (pool, True), (table, "probability_b"):
        with pytest.raises(ExportError, match=r"repeat every tree.*Export a SELECT"):
            tr.to_sql(rules, expression=output)
