"""Standalone Python."""

from typing import Any

from treerules.core.memory import bulk_allocation
from treerules.exports import as_rules


def to_python(model: Any, *, numpy: bool = False, data: Any = None) -> str:
    """The source of a module with `predict`, `predict_proba` and `explain`, for Python 3.8 and later.

    They take one row, and need only the standard library. With `numpy` they take a table of columns.
    """
    rules = as_rules(model, data)
    with bulk_allocation():
        if numpy:
            from treerules.emit.python.vectorised import write_vectorised

            return write_vectorised(rules)
        from treerules.emit.python.plain import write_plain

        return write_plain(rules)
