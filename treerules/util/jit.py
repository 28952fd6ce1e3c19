"""Compiled kernels and the threads that run them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numpy.typing import NDArray

from treerules.util.jit_compiler import KernelCompiler, StepCompiler, UnrollingCompiler, tune_cache
from treerules.util.progress import log

Array = NDArray[Any]
"""What a kernel takes: an array of any type and shape."""

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# Kernels take their arrays from Python and allocate none, so they need no reference counting,
# which would slow both the calls between them and their compilation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# The short cuts that reach into numba's internals are taken only on versions that the tests have run on.
_KNOWN_INTERNALS = numba.__version__.startswith(("0.68.",))


def kernel(function: F, compiler: type = KernelCompiler) -> F:
    """Compile a function that Python calls. It is cached on disk where some cache folder is writable."""
    try:
        compiled = _jit(function, compiler, cache=True)
    except RuntimeError:
        compiled = _jit(function, compiler)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    if _KNOWN_INTERNALS and compiled.stats.cache_path:
        tune_cache(compiled._cache, function.__module__)
    compiled.compile = partial(interruptible, compiled.compile)
    return cast(F, compiled)


def unrolled_kernel(function: F) -> F:
    """A kernel whose short loops are worth unrolling, although that compiles more slowly."""
    return kernel(function, UnrollingCompiler)


def step(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, _jit(function, StepCompiler, no_cpython_wrapper=True))


def _jit(function: F, compiler: type, **options: Any) -> Any:
    if _KNOWN_INTERNALS:
        options["pipeline_class"] = compiler
    return numba.njit(**_OPTIONS, **options)(function)


def worker_count() -> int:
    """The cores this process may use; NUMBA_NUM_THREADS lowers it."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_threads(function: Callable[[T], R], jobs: Iterable[T], parallel: bool = True) -> list[R]:
    """`map` over the cores. Within a job it is a plain loop, or the pool would wait for itself."""
    work = list(jobs)
    if not parallel or len(work) < 2 or worker_count() < 2 or _worker.abandoned is not None:
        return [function(job) for job in work]
    abandoned = threading.Event()

    def run(job: T) -> R:
        _worker.abandoned = abandoned
        return function(job)

    try:
        return list(_pool(os.getpid()).map(run, work))
    finally:
        abandoned.set()


def checkpoint() -> None:
    """Call between the steps of a long job. It ends a job whose caller has met Ctrl-C or an error."""
    if _worker.abandoned is not None and _worker.abandoned.is_set():
        raise KeyboardInterrupt


def interruptible(function: Callable[..., R], *arguments: Any) -> R:
    """Make a long native call on another thread, since the main one sees Ctrl-C only in Python code."""
    if threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    helper = ThreadPoolExecutor(1, thread_name_prefix="treerules")
    try:
        return helper.submit(function, *arguments).result()
    finally:
        helper.shutdown(wait=False)


class _Worker(threading.local):
    abandoned: threading.Event | None = None


_worker = _Worker()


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
