"""Arithmetic that writes SQL, so that one formula serves NumPy and an engine alike."""

from typing import Any

from treerules.targets.sql.dialect import Dialect


class Sql:
    """A double. The class stands in for NumPy's module, and NULL for its NaN."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text, self.dialect = text, dialect

    def __str__(self) -> str:
        return self.text

    def _spelt(self, pattern: str, *others: Any) -> "Sql":
        operands = (own if isinstance(own, Sql) else f"({self.dialect.number(float(own))})" for own in others)
        return Sql(pattern.format(self, *operands), self.dialect)

    def __add__(self, other: Any) -> "Sql":
        return self._spelt("({0} + {1})", other)

    def __sub__(self, other: Any) -> "Sql":
        return self._spelt("({0} - {1})", other)

    def __mul__(self, other: Any) -> "Sql":
        return self._spelt("({0} * {1})", other)

    def __truediv__(self, other: Any) -> "Sql":
        return self._spelt("({0} / {1})", other)

    def __neg__(self) -> "Sql":
        return self._spelt("(-{0})")

    def __abs__(self) -> "Sql":
        return self._spelt("ABS({0})")

    def ceil(self) -> "Sql":
        return self._spelt("CEILING({0})")

    def log(self) -> "Sql":
        return self._spelt("LOG({0})" if self.dialect.title == "SQL Server" else "LN({0})")

    def clip(self, low: float, high: float) -> "Sql":
        return self._spelt("CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END", low, high)
