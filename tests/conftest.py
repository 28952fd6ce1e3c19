import gc
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from xdist.scheduler import LoadFileScheduling

from tests import fork_server
from tests.seeds import ALL_SEEDS

# The workers fill the cores, so these libraries' threads would only spin. treerules keeps its own.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # LightGBM sets its own number


@pytest.fixture(scope="session")
def program():
    """The path of a `treerules` program that starts at once."""
    if sys.platform == "linux":
        with fork_server.program() as path:
            yield path
    else:  # elsewhere a fork is unsafe or absent
        yield Path(sysconfig.get_path("scripts"), "treerules")


@pytest.fixture
def cli(tmp_path, program):
    """Run the command line in a scratch folder. With `env`, even an empty one, Python starts afresh."""

    def run(*arguments, stdin=None, env=None):
        start = [program] if env is None else [sys.executable, "-m", "treerules"]
        return subprocess.run(
            [*start, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            check=False,
        )

    return run


@pytest.fixture
def short_search(request, monkeypatch):
    """Fewer random rounds and rows in the search for a compact list, unless every seed is to be run."""
    if not ALL_SEEDS and not request.node.get_closest_marker("full_search"):
        monkeypatch.setattr("treerules.learn.rule_list.search._MOST_ROUNDS", 6)
        monkeypatch.setattr("treerules.learn.rule_list.cost_matrix._MOST_SYNTHETIC_PER_ROW", 2)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process, which starts sooner and suits a debugger."""
    cores = yield
    return cores if any(Path(name).is_dir() for name in config.args) else 0


class _ByFile(LoadFileScheduling):
    """A file stays on one worker with its fixtures and servers. The files of database/ share theirs."""

    def _split_scope(self, nodeid):
        return "database" if nodeid.startswith("tests/database/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _ByFile(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Spare the garbage collector the libraries and the collected tests, which live to the end."""
    gc.set_threshold(100_000)
    if hasattr(session.config, "workerinput") and os.name == "posix":
        from tests.kernels import compile_one_at_a_time

        compile_one_at_a_time()
    try:
        return (yield)
    finally:
        gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failing_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failing_skips_in_ci((yield))


def _failing_skips_in_ci(report):
    """`.ci/run` installs every engine, so a skip there means that something went untested."""
    if report.skipped and os.environ.get("TREERULES_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, which CI forbids: {report.longrepr}"
    return report
