"""Each kind of model goes through each function, command and export. A cell works, or is refused here.

A cell is a kind (`feature_matrix/kinds.py`), a column (`cells.py`) and a route (`routes.py`). To stay quick,
the kinds take turns on the routes. TREERULES_ALL_SEEDS=1 runs each kind on all of them.
"""

import inspect
import re
import shutil

import pytest

import treerules as tr
from tests.commands import COMMANDS
from tests.feature_matrix import routes
from tests.feature_matrix.cells import COLUMNS
from tests.feature_matrix.kinds import KINDS, LEARNT, LOANS, kind_named
from tests.seeds import ALL_SEEDS
from treerules.api.names import TARGETS

UNCOUNTED = ["policy", "imported SQL"]
PROBABILITIES = ["predict_proba", "predict_probabilities", "sql_probabilities"]
RANKED_BY_SHAP = [name for name in KINDS if name not in ("scorecard", *UNCOUNTED)]

# The columns, the kinds that they refuse, and the reason that the message must give.
REFUSALS = [
    (PROBABILITIES, ["regression tree"], "predict a number, so they have no probabilities"),
    ([*PROBABILITIES, "cut_off"], UNCOUNTED, "no class counts.*evaluate RULES DATA --write"),
    (["stored_importances"], UNCOUNTED, "do not say how many rows they cover. Give a table"),
    (["cut_off"], ["regression tree", "many-class tree"], "needs a model of two classes"),
    (["compact_to_scorecard"], ["many-class tree"], "for two classes or a number"),
    (["flat_text"], ["blended tree"], "no flat form"),
    (["monotone"], ["blended tree"], "mixes its branches"),
    (
        ["shap", "predict_reasons", "python_reasons", "sql_reasons"],
        ["calibrated mean"],
        "no exact SHAP values",
    ),
    (["sql_expression"], ["calibrated mean"], "do not fit one expression"),
    (["sql_keeping_all"], ["calibrated mean"], "needs working columns"),
    (["sqlite_reasons"], RANKED_BY_SHAP, "SHAP values, which SQL gives for DuckDB"),
]
REFUSED = {(title, name): why for titles, names, why in REFUSALS for title in titles for name in names}

# These take no model. The kinds and the routes are made with all but the estimators, which tests/api has.
WITHOUT_A_MODEL = {"parse", "load", "from_sql", "in_database", "TableFile", "RuleSet"}
WITHOUT_A_MODEL |= {"TreeRulesError", "TreeRulesWarning"}
WITHOUT_A_MODEL |= {"TreeClassifier", "TreeRegressor", "ForestClassifier", "ForestRegressor"}

# How good a short list gets is tested elsewhere. Full searches would double the matrix's time.
SEARCH_EFFORT = ["rule_list.search._MOST_ROUNDS", "rule_list.cost_matrix._MOST_SYNTHETIC_PER_ROW"]
SEARCH_EFFORT += ["rule_list.trials._ENOUGH_ROWS", "scorecard.learner._ENOUGH_ROWS"]


def command_of(title):
    return (COLUMNS[title].command or "").partition(" ")[0]


def routes_for(title, turn):
    """The first column of a command goes through it and through its function. Any other takes one route."""
    column = COLUMNS[title]
    has_data = "data" in column.options
    functions = (["frame", "file", "table"] if has_data else ["frame", "file"]) * bool(column.function)
    commands = (["command", "database"] if has_data else ["command"]) * bool(column.command)
    if ALL_SEEDS:
        return functions + commands
    is_first = title == next(other for other in COLUMNS if command_of(other) == command_of(title))
    return [
        own[turn % len(own)] for own in ([functions, commands] if is_first else [functions + commands]) if own
    ]


CELLS = [
    (name, title, route)
    for row, name in enumerate(KINDS)
    for index, title in enumerate(COLUMNS)
    if name in LEARNT or title not in ("fit", "splits")
    for route in routes_for(title, row + index)
]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for setting in SEARCH_EFFORT:
            patch.setattr(f"treerules.learn.{setting}", 2)
        patch.chdir(tmp_path_factory.mktemp("matrix"))
        with routes.tables():
            yield


@pytest.mark.parametrize(("name", "title", "route"), CELLS)
def test_cell(name, title, route):
    kind, column = kind_named(name), COLUMNS[title]
    if column.function in ("to_svg", "to_png", "to_html") and not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    if why := REFUSED.get((title, name)):
        with pytest.raises(tr.TreeRulesError, match=why):
            routes.ask(kind, column, route)
    else:
        column.check(kind, routes.ask(kind, column, route))


@pytest.mark.parametrize("function", [tr.importances, tr.to_dot])
def test_a_table_with_no_row_to_count_is_refused_and_gives_no_zeros(function):
    actions = tr.parse('if debt > 30 then "decline" else "approve"')
    for data in (LOANS, routes.in_duckdb()):
        with pytest.raises(tr.TreeRulesError, match="no row in which 'status' is one of the rules' classes"):
            function(actions, data=data, target="status")
    with pytest.raises(tr.TreeRulesError, match="no rows to count"):
        function(actions, data=LOANS[:0])


def test_every_public_name_and_command_has_a_column():
    methods = {name for name in vars(tr.RuleSet) if name.startswith("predict")}
    assert {*dir(tr), *methods} - WITHOUT_A_MODEL == {column.function for column in COLUMNS.values()} - {None}
    commands = [column.command for column in COLUMNS.values() if column.command]
    assert set(map(command_of, COLUMNS)) - {""} == set(COMMANDS)
    assert set(re.findall(r"export --to (\w+)", " ".join(commands))) == set(TARGETS)
    for function in filter(inspect.isfunction, (getattr(tr, name) for name in WITHOUT_A_MODEL)):
        assert "model" not in inspect.signature(function).parameters


def test_every_refusal_is_of_a_cell():
    assert REFUSED.keys() <= {(title, name) for name, title, _ in CELLS}
