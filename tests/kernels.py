"""Compiling each kernel once, though several processes run the tests."""

import fcntl
import inspect

from numba.core.dispatcher import Dispatcher


def compile_one_at_a_time():
    """A process waits for another that is compiling a kernel of the same file, and then finds it cached."""
    unlocked = Dispatcher.compile

    def locked(self, signature):
        if self.stats.cache_path is None:
            return unlocked(self, signature)
        with open(inspect.getfile(self.py_func)) as source:
            fcntl.flock(source, fcntl.LOCK_EX)
            return unlocked(self, signature)

    Dispatcher.compile = locked
