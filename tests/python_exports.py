"""Loading, linting and running exported Python."""

import shutil
import subprocess
import sys
from types import ModuleType

import pytest

import treerules as tr


def module_of(rules, **options):
    module = ModuleType("exported")
    exec(tr.to_python(rules, **options), vars(module))
    return module


def assert_passes_ruff(folder, *options):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", *options, folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[:3000]


def oldest_python():
    """The oldest Python that exported modules support. Without it the test skips."""
    oldest = shutil.which("python3.8")
    if not oldest or subprocess.run([oldest, "-V"], capture_output=True, check=False).returncode:
        pytest.skip("python3.8 is not on the PATH")
    return oldest
