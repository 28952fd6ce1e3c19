"""Compiled kernels and the threads that run them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from treerules.core.progress import log

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# Kernels take their arrays from Python and allocate none, so they need no reference counting,
# which would slow both the calls between them and their compilation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_STEP_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
# Before it loads a cached kernel, numba spends a fifth of a second importing what only compiling needs.
# Skipping that reaches into its internals, so it is done only on the versions that the tests have run on.
_LOADS_WITHOUT_REFRESH = ("0.68.",)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It is cached on disk where some cache folder is writable."""
    try:
        compiled: Any = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS)(function))
    if numba.__version__.startswith(_LOADS_WITHOUT_REFRESH):
        compiled._cache.load_overload = compiled._cache._load_overload
    return cast(F, compiled)


def step(function: F) -> F:
    """Compile a function that only kernels call. A kernel's cache notices edits to its own file alone."""
    return cast(F, numba.njit(**_STEP_OPTIONS)(function))


def worker_count() -> int:
    """The cores this process may use; NUMBA_NUM_THREADS lowers it."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_threads(function: Callable[[T], R], jobs: Iterable[T], parallel: bool = True) -> list[R]:
    """`map` over the cores. A job must not call this itself with `parallel` set."""
    work = list(jobs)
    if not parallel or len(work) < 2 or worker_count() < 2:
        return [function(job) for job in work]
    return list(_pool(os.getpid()).map(function, work))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a fork does not inherit the threads.
    return ThreadPoolExecutor(worker_count(), thread_name_prefix="treerules")


class _CompileNotice(event.Listener):
    told = False

    def on_start(self, started: Any) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("treerules."):
            self.told = True
            log.warning("Compiling for this machine. This takes some seconds and is cached for later runs.")

    def on_end(self, ended: Any) -> None:
        """The notice has no end."""


event.register("numba:compile", _CompileNotice())
