"""What no command may do: lose a file, leave a draft, show a password, or ignore a signal."""

import os
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

import treerules as tr
from tests.commands import COMMANDS, run
from treerules.util.errors import hide_passwords

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and signals")

RULES = "if x > 1 then 1 else 0\n"
FILES = {"a.rules": RULES, "b.rules": RULES, "a.csv": "x,y\n1,0\n2,1\n", "b.csv": "x,y\n3,1\n", "a.sql": "1"}
# Each command with all the files that it can read.
CALLS = {
    "fit": "a.csv -t y --validation b.csv --to text",
    "splits": "a.csv -t y",
    "convert": "a.sql --data a.csv --to text",
    "export": "a.rules --data a.csv --to html",
    "predict": "a.rules a.csv",
    "simplify": "a.rules --data a.csv --to sql",
    "compact": "a.rules a.csv --to text",
    "evaluate": "a.rules a.csv",
    "explain": "a.rules a.csv",
    "importances": "a.rules a.csv",
    "check": "a.rules",
    "diff": "a.rules b.rules --data a.csv",
    "verify": "a.rules a.sql --data a.csv",
}
INPUTS = [(command, word) for command in COMMANDS for word in CALLS[command].split() if word in FILES]
TREERULES = f"'{sys.executable}' -m treerules"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)


def shell(script, program=TREERULES):
    return subprocess.run(f"{program} {script}", shell=True, capture_output=True, text=True, check=False)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize(("command", "name"), INPUTS)
def test_no_output_file_replaces_an_input(command, name, program):
    os.symlink(name, "soft")
    os.link(name, "hard")
    flags = [option.opts[0] for option in COMMANDS[command].params if option.name == "output"]
    for output in (name, f"./{name}", "soft", "hard") if flags else ():
        with pytest.raises(tr.TreeRulesError, match="would destroy that input"):
            run(command, *CALLS[command].split(), flags[0], output)
    done = shell(f"{command} {CALLS[command]} >> {name}", program)
    assert (done.returncode, "would destroy that input" in done.stderr) == (2, True)
    assert contents().items() >= FILES.items()


@pytest.mark.parametrize(
    "script",
    [
        "predict a.rules - -o a.csv < a.csv",
        "predict a.rules /dev/stdin -o a.csv < a.csv",
        "predict a.rules - < a.csv >> a.csv",
        "predict a.rules a.csv -o /dev/stdout >> a.csv",
        "simplify a.rules >> a.rules",
        "export - -o a.rules < a.rules",
    ],
)
def test_nor_one_that_is_redirected(script, program):
    assert "would destroy that input" in shell(script, program).stderr
    assert contents() == FILES


@pytest.mark.parametrize("command", ["export", "simplify"])
def test_the_same_decisions_may_be_rewritten_in_place(command):
    run(command, "a.rules", "-o", "a.rules")
    assert Path("a.rules").read_text() == str(tr.parse(RULES))
    Path("a.rules").write_text(RULES + "# why")
    with pytest.raises(tr.TreeRulesError, match="would lose its comments"):
        run(command, "a.rules", "-o", "a.rules")


@pytest.mark.parametrize("target", ["/dev/stdout >> log", "/dev/stderr 2>> log", "/dev/fd/3 3>> log"])
def test_a_stream_named_as_a_file_is_appended_to(target):
    Path("log").write_text("earlier\n")
    assert shell(f"export a.rules -o {target}").returncode == 0
    assert Path("log").read_text() == "earlier\n" + str(tr.parse(RULES))


def test_a_replaced_file_keeps_its_owner_group_mode_and_links():
    owners = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    os.chown("b.rules", *owners)
    os.chmod("b.rules", 0o640)
    os.utime("b.rules", (0, 0))
    os.symlink("b.rules", "link")
    tr.save(tr.parse("else 2"), "link")
    status = os.stat("b.rules")
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owners, 0o640)
    assert (tr.load("b.rules"), os.readlink("link"), status.st_mtime > 0) == (
        tr.parse("else 2"),
        "b.rules",
        True,
    )


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("export - <&-", "Standard input is closed"),
        ("predict a.rules - <&-", "Standard input is closed"),
        ("export a.rules >&-", "Standard output is closed"),
        ("check a.rules >&-", "Standard output is closed"),
        ("export a.rules -o loop", "Cannot write loop: Too many levels of symbolic links"),
        ("export loop", "Cannot read loop: Too many levels of symbolic links"),
        ("export a.rules -o .", "Cannot write .: Is a directory"),
    ],
)
def test_an_unusable_stream_or_path_is_a_plain_error(script, message):
    os.symlink("loop", "loop")
    done = shell(script)
    assert (done.returncode, done.stderr.count("\n"), message in done.stderr) == (2, 1, True)


def test_closed_streams_that_are_not_needed_do_no_harm():
    assert shell("predict a.rules a.csv -o out.csv <&- >&- 2>&-").returncode == 0
    assert Path("out.csv").read_text() == "prediction\n0\n1\n"
    assert tr.parse(shell("fit a.csv -t y 2>&-").stdout).classes == [0, 1]


URL = "postgresql://me:s3cret@localhost/shop"


@pytest.mark.parametrize(
    "script",
    [
        f"fit {URL} -t y",
        f"fit a.csv -t y --max-depth={URL}",
        f"check a.rules {URL}",
        f"export a.rules -o {URL}",
        "predict a.rules a.csv --keep mysql://me:s3cret,s3cret@localhost",
        URL,
    ],
)
def test_no_command_shows_a_password(script, program):
    done = shell(script, program)
    assert (done.returncode, "s3cret" in done.stdout + done.stderr) == (2, False)


@pytest.mark.parametrize("url", [URL, Path(URL)], ids=["text", "path"])
def test_no_function_shows_a_password(url):
    rules = tr.parse(RULES)
    for call in (tr.load, tr.convert, tr.fit, rules.predict, lambda to: tr.save(rules, to)):
        with pytest.raises(tr.TreeRulesError, match=r"me:\*\*\*@localhost") as caught:
            call(url)
        assert "s3cret" not in repr(caught.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mysql://me:a@b/c#d@host/db: gone", "mysql://me:***@host/db: gone"),
        ("postgres://me@server:two words@host", "postgres://me@server:***@host"),
        ("postgres://host/db?user=me&password=x1&a=b", "postgres://host/db?user=me&password=***&a=b"),
        ("https://host:8080/a and C:/b", "https://host:8080/a and C:/b"),
    ],
)
def test_only_the_password_is_hidden(text, shown):
    assert hide_passwords(text) == shown


def wait_for_a_draft(process):
    while not list(Path().glob(".*.part")):
        assert process.poll() is None
        time.sleep(0.02)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_draft(name):
    number = getattr(signal, name)
    command = [sys.executable, "-m", "treerules", "predict", "a.rules", "-", "-o", "b.csv"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        wait_for_a_draft(process)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (128 + number, b"")
    assert contents() == FILES


def test_nohup_is_respected():
    script = f"trap '' HUP; exec {TREERULES} predict a.rules - -o b.csv"
    with subprocess.Popen(script, shell=True, stdin=subprocess.PIPE) as process:
        wait_for_a_draft(process)
        process.send_signal(signal.SIGHUP)
        process.communicate(b"x\n5\n")
    assert (process.returncode, Path("b.csv").read_text()) == (0, "prediction\n1\n")


def test_a_signal_ends_native_code_that_never_returns():
    program = """
import sqlite3
from treerules.cli.signals import ending_on_signals
from treerules.util.files import replacing
with ending_on_signals(), replacing("b.csv"):
    endless = "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n"
    sqlite3.connect("").execute(endless)
"""
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        wait_for_a_draft(process)
        time.sleep(0.2)
        process.terminate()
    assert (process.returncode, contents()) == (143, FILES)
