"""The disk cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

from treerules.util import jit

STEP = "from treerules.util.jit import step\n\n@step\ndef inner(x):\n    return x + {}\n"
KERNEL = """
from treerules.util.jit import kernel
from sample.steps import inner

@kernel
def outer(x):
    return inner(x)
"""


@pytest.mark.skipif(not jit._KNOWN_INTERNALS, reason="this numba's cache watches only the kernel's own file")
def test_a_kernel_is_compiled_again_only_when_a_step_in_another_file_changes(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    (package / "main.py").write_text(KERNEL)

    def run(added):
        (package / "steps.py").write_text(STEP.format(added))
        script = "from sample.main import outer; print(outer(1), len(outer.stats.cache_hits))"
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment).split()

    assert [run(1), run(1), run(20)] == [[b"2", b"0"], [b"2", b"1"], [b"21", b"0"]]
