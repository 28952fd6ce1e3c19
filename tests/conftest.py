import os
import subprocess
import sys

import pytest


@pytest.fixture
def cli(tmp_path):
    """Run the real command line in a scratch folder."""

    def run(*arguments, stdin=None, env=None):
        return subprocess.run(
            [sys.executable, "-m", "treerules", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            check=False,
        )

    return run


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
