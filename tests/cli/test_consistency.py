"""One idea has one name, form, default and help, in every function and every command."""

import inspect
import json
from collections import defaultdict
from dataclasses import fields
from pathlib import Path

import pytest

import treerules as tr
from tests.commands import COMMANDS, run
from treerules.api.names import TARGETS
from treerules.learn.options import Options

FUNCTIONS = {name: getattr(tr, name) for name in dir(tr) if name.islower()}
PARAMETERS = {name: inspect.signature(function).parameters for name, function in FUNCTIONS.items()}
SERVES = {
    **{name: [name] for name in COMMANDS},
    "convert": ["convert", "from_sql"],
    "export": [f"to_{name}" for name in TARGETS],
    "compact": ["compact", "compact_curve"],
    "explain": ["explain", "shap_values"],
    "predict": [],
}
# Words that the field itself uses for two things, with the functions and commands of the second meaning.
SECOND_MEANINGS = {
    "algorithm": {"compact", "splits"},
    "column": {"convert"},
    "criterion": {"importances"},
    "database": {"verify"},
    "dialect": {"to_sql"},
    "expression": {"verify"},
    "features": {"convert"},
    "keep": {"simplify"},
    "max_depth": {"export"},
    "missing": {"convert"},
    "name": {"parse"},
    "text": {"parse", "from_sql"},
}


def options_of(command):
    return [option for option in COMMANDS[command].params if option.param_type_name == "option"]


def test_a_flag_is_declared_alike_in_every_command():
    forms = defaultdict(set)
    for command in COMMANDS:
        for option in options_of(command):
            if command not in SECOND_MEANINGS.get(option.name, ()):
                forms[option.name].add((*option.opts, option.metavar, option.multiple, option.help))
    assert {name: found for name, found in forms.items() if len(found) > 1} == {}


def test_an_option_has_one_default_in_every_function():
    defaults = defaultdict(set)
    for function, parameters in PARAMETERS.items():
        for name, part in parameters.items():
            if part.default is not part.empty and function not in SECOND_MEANINGS.get(name, ()):
                defaults[name].add(part.default)
    assert {name: found for name, found in defaults.items() if len(found) > 1} == {}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_is_a_flag_of_the_same_name(command):
    wanted = {
        name
        for function in SERVES[command]
        for name, part in PARAMETERS[function].items()
        if part.kind is not part.VAR_KEYWORD
    }
    wanted |= {part.name for part in fields(Options)} if command == "fit" else set()
    wanted -= {"text", "name"} if command == "convert" else set()  # of the SQL, which the file gives
    assert wanted - {parameter.name for parameter in COMMANDS[command].params} == set()
    spelt = {option.opts[0] for option in options_of(command) if option.name in wanted - {"recount"}}
    assert {flag[2:].replace("-", "_") for flag in spelt} <= wanted


def test_the_table_options_are_those_of_a_table_file():
    wanted = {*tr.TableFile._fields, "read_verbatim", "database", "output"} - {"path", "verbatim"}
    assert [name for name in COMMANDS if wanted - {option.name for option in options_of(name)}] == []


def test_a_model_comes_first_then_its_data_and_target():
    for name, parameters in PARAMETERS.items():
        if "allow_pickle" in parameters:
            assert next(iter(parameters)) == ("old" if name == "diff" else "model")
        positional = [name for name, part in parameters.items() if part.kind is part.POSITIONAL_OR_KEYWORD]
        if "data" in positional and "target" in parameters:
            assert positional[-2:] == ["data", "target"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.rules").write_text('if x > 1 then "b" ["a"=1, "b"=3] else "a" ["a"=4]')
    Path("m.sql").write_text("CASE WHEN x > 1 THEN 'b' ELSE 'a' END")
    Path("t.csv").write_text("id,x,y\n007,1,a\nNA,2,b\n")


@pytest.mark.usefixtures("files")
class TestCommands:
    @pytest.mark.parametrize("command", ["check m.rules", "diff m.rules m.sql", "importances m.rules"])
    def test_a_json_file_holds_json(self, command):
        assert run(*command.split(), "-o", "out.json") == ""
        assert json.loads(Path("out.json").read_text()) == json.loads(run(*command.split(), "--json"))

    def test_predict_takes_the_columns_that_sql_takes(self):
        written = run("predict", "m.rules", "t.csv", "--keep", "*", "--probability", "b")
        assert written == "id,x,y,prediction,probability_b\n007,1,a,a,0\nNA,2,b,b,0.75\n"

    def test_a_table_may_be_read_verbatim(self):
        Path("id.rules").write_text('if id = "007" then 1 if id is missing then 2 else 3')
        assert run("predict", "id.rules", "t.csv", "--read-verbatim").split() == ["prediction", "1", "3"]

    @pytest.mark.parametrize(
        ("command", "message"),
        [
            ("export m.sql --to text -o m.sql", "would destroy that input"),
            ("evaluate m.sql t.csv --write", "changes a rule file"),
            ("diff m.rules m.sql --data t.csv --write-rows m.sql", "would destroy that input"),
            ("diff m.rules m.sql --data t.csv --write-rows out -o ./out", "the same file"),
            ("predict m.sql -", "read only once"),
            ("explain m.rules t.csv --shap -o out.xlsx", "cannot be written as .xlsx"),
            ("compact m.rules t.csv --curve -o out.parquet", "CSV or JSON"),
            ("importances m.rules t.csv --data t.csv", "given twice"),
        ],
    )
    def test_what_would_lose_or_mislabel_a_file_is_refused(self, command, message):
        before = {path: path.read_text() for path in Path().iterdir()}
        with pytest.raises(tr.TreeRulesError, match=message):
            run(*command.split())
        assert {path: path.read_text() for path in Path().iterdir()} == before

    def test_a_model_file_and_its_table_may_share_one_pipe_of_rows(self, cli):
        done = cli("evaluate", "m.sql", "-", "-t", "y", "--json", stdin="x,y\n1,a\ninf,b\n3,a\n")
        assert (json.loads(done.stdout)["accuracy"], done.stderr) == (pytest.approx(2 / 3), "")

    def test_an_output_in_the_home_folder_is_guarded_too(self, tmp_path, monkeypatch):
        monkeypatch.setenv("HOME", str(tmp_path))
        run("export", "m.rules", "-o", "~/copy.rules")
        assert tr.load("copy.rules") == tr.load("m.rules")
        with pytest.raises(tr.TreeRulesError, match="would destroy that input"):
            run("predict", "m.rules", "t.csv", "-o", "~/t.csv")

    def test_the_version(self):
        assert run("--version") == f"treerules {tr.__version__}\n"
