"""Options that take several values."""

from typing import Annotated

import pytest
import typer

import treerules as tr
from tests.commands import COMMANDS, run
from treerules.cli.arguments import prepared


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f'{n % 2},{n % 3},{n % 5},{n % 7},"{"p,q" if n % 7 > 3 else "r"}"\n' for n in range(70))
    (tmp_path / "t.csv").write_text('a,b,"a,b",x,y\n' + rows)
    (tmp_path / "m.rules").write_text("if x > 3 then 1 if `c,d` is missing then 2 else 0")
    (tmp_path / "x.rules").write_text("if x > 3 then 1 else 0")


@pytest.mark.parametrize(
    ("entries", "values"),
    [
        (["a,b", "c"], ["a", "b", "c"]),
        (["a, b"], ["a", "b"]),
        (['"a,b",c'], ["a,b", "c"]),
        (['5" nail', " a"], ['5" nail', " a"]),
        (["a\nb\n"], ["a", "b"]),
        ([""], []),
        (None, None),
    ],
)
def test_entries_are_lines_of_csv(entries, values):
    def command(names: Annotated[list[str] | None, typer.Option()] = None):
        seen.append(names)

    seen = []
    prepared(command)(names=entries)
    assert seen == [values]


def test_every_option_that_shows_a_list_may_be_repeated():
    options = [o for command in COMMANDS.values() for o in command.params if o.param_type_name == "option"]
    assert all(option.multiple for option in options if ",..." in (option.metavar or ""))


@pytest.mark.parametrize(
    ("command", "values"),
    [
        ("export x.rules --to sql --keep", ["id", "term"]),
        ("export m.rules --to sql --column", ["x=u", '"c,d=v"']),
        ("predict x.rules t.csv --keep", ["b", "a"]),
        ("fit t.csv -t y --ignore", ["x", "a"]),
        ("fit t.csv -t y --feature", ["x", "a"]),
        ("fit t.csv -t y --class-weight", ["r=2", '"p,q=3"']),
        ("splits t.csv -t y --text", ["x", "a"]),
        ("check m.rules --forbidden", ["x", '"c,d"']),
    ],
)
def test_commas_and_repeats_are_alike(command, values):
    *start, option = command.split()
    both = run(*start, option, ",".join(values))
    assert both == run(*start, option, values[0], option, values[1]) != run(*start, option, values[0])


def test_a_known_name_with_a_comma_needs_no_quotes():
    assert run("predict", "x.rules", "t.csv", "--keep", "a,b").startswith('"a,b",prediction\n')
    assert list(tr.parse(run("fit", "t.csv", "-t", "y", "--ignore", "a,b")).schema) == ["a", "b", "x"]
    assert "1 forbidden" in run("check", "m.rules", "--forbidden", "c,d")
    weighted = run("fit", "t.csv", "-t", "y", "--class-weight", "p,q=3")
    assert tr.parse(weighted) == tr.fit("t.csv", "y", class_weight={"p,q": 3})
