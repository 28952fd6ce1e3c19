"""Pipelines as people deploy them, each held to its own answers in the evaluator, Python and three engines.

Every function named `case_*` in a module of `matrix/` fits one pipeline and returns a `harness.Case`.
"""

import pkgutil
import warnings
from importlib import import_module

import pytest

from tests.engines import on_demand
from tests.importers import matrix
from tests.importers.harness import Scored, in_evaluator, in_python, in_sql

CASES = {
    f"{module.name}-{name.removeprefix('case_')}": make
    for module in pkgutil.iter_modules(matrix.__path__)
    for name, make in vars(import_module(f"{matrix.__name__}.{module.name}")).items()
    if name.startswith("case_")
}


@pytest.fixture(scope="module")
def started():
    with on_demand() as start:
        yield start


@pytest.fixture(scope="module", params=CASES)
def scored(request):
    with warnings.catch_warnings(action="ignore"):
        case = CASES[request.param]()
    return Scored.of(case)


def test_evaluator(scored):
    scored.assert_matches(*in_evaluator(scored))


def test_python(scored):
    scored.assert_matches(*in_python(scored))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"])
def test_sql(scored, engine, started):
    scored.assert_matches(*in_sql(scored, engine, started(engine)))
