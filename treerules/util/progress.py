"""Remarks, warnings and progress. The library reports them here; the command line shows them."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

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


class TreeRulesWarning(UserWarning):
    """Something was guessed, skipped or left out, and the work went on."""


def warn(message: str) -> None:
    """Issue a TreeRulesWarning that points at the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "treerules":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TreeRulesWarning, stacklevel=level)


def log_warnings() -> None:
    """For the command line: from now on, each distinct TreeRulesWarning is one plain remark."""
    show_other, log_once = warnings.showwarning, cache(log.warning)

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, TreeRulesWarning):
            log_once(str(message))
        else:
            show_other(message, category, *where, **more)

    warnings.simplefilter("always", TreeRulesWarning)
    warnings.showwarning = show
