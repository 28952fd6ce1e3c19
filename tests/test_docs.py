"""The manual's examples run and print what they are shown to print, and its links lead somewhere."""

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

DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples" / "README.md",
    *sorted(DOCS.rglob("*.md")),
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def run_shell(script, program):
    path = os.pathsep.join([str(program.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", f"set -e\n{script}"],
        env={**os.environ, "PATH": path},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout + done.stderr


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    found = re.findall(r'(?:\]\(|<img src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """The anchor that GitHub gives each heading."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_examples_run_and_print_what_is_shown(page, program, tmp_path, monkeypatch):
    for folder in ("examples", "tests/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            printed = run_shell(code, program)
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as captured:
                exec(code, names)
            printed = captured.getvalue()
        elif language == "output":  # some of the lines that the block before printed
            lines = {"", *map(str.rstrip, printed.splitlines())}
            absent = [line for line in code.splitlines() if line.rstrip() not in lines]
            assert not absent, f"The example printed:\n{printed}"


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.rglob("*.md")) - {path for path, _ in links(index)} == {index}


def test_the_readme_shows_the_bundled_rules():
    shown = dict(BLOCK.findall((ROOT / "README.md").read_text("utf-8")))
    assert shown["text"] in tr.to_text(tr.load(ROOT / "examples" / "penguins.rules"))
