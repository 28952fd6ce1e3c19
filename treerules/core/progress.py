"""Remarks and progress. The library reports both here, and the command line decides how they show."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

log = logging.getLogger("treerules")

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


display: ContextVar[Display] = ContextVar("display", default=_silent)


def progress(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Enter around long work, and call the result, from any thread, with each amount done."""
    return display.get()(description, total)
