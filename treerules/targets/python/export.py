"""Standalone Python."""

from treerules.model.ruleset import RuleSet
from treerules.util.allocation import bulk_allocation


def to_python(model: RuleSet, *, numpy: bool = False) -> str:
    """The source of a module with `predict`, `predict_proba` and `explain`, for Python 3.8 and later.

    They take one row, and need only the standard library. With `numpy` they take a table of columns.
    """
    with bulk_allocation():
        if numpy:
            from treerules.targets.python.vectorised import write_vectorised

            return write_vectorised(model)
        from treerules.targets.python.plain import write_plain

        return write_plain(model)
