"""The examples in the README and docs run, and print what they are shown to print."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import treerules as tr
from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def run_shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", f"set -e\n{script}"],
        env={**os.environ, "PATH": path},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    for folder in ("examples", "tests/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text, names, printed = page.read_text("utf-8"), {}, ""
    for language, code in BLOCK.findall(text):
        if language == "sh":
            printed = run_shell(code)
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as captured:
                exec(code, names)
            printed = captured.getvalue()
        elif language == "output":  # lines of what the block before printed
            assert set(map(str.rstrip, code.splitlines())) <= set(map(str.rstrip, printed.splitlines()))
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", text))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_the_bundled_rules_and_their_sql():
    shown = dict(BLOCK.findall((ROOT / "README.md").read_text("utf-8")))
    rules = tr.load(ROOT / "examples" / "penguins.rules")
    assert shown["text"] in tr.to_text(rules)
    assert shown["sql"] in tr.to_sql(rules, "duckdb")
