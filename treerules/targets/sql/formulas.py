"""Expressions as SQL."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from treerules.compile.formulas import FormulaPrinter, InfixCode
from treerules.compile.stages import Segments
from treerules.targets.sql.dialect import Dialect
from treerules.targets.sql.predicates import membership

_MOST_ARGUMENTS = 100
_MOST_KNOTS_IN_TURN = 16


class SqlPrinter(FormulaPrinter):
    """`define` gives a named value a step of its own; without it, the value is written where it is used."""

    def __init__(
        self,
        inputs: Mapping[str, Sequence[str]],
        dialect: Dialect,
        labels: Sequence[str] = (),
        define: Callable[[str, str], str] = lambda name, sql: sql,
    ) -> None:
        super().__init__(inputs)
        self.dialect, self.labels, self._define = dialect, labels, define
        self.patterns = {
            "abs": "ABS({0})",
            "exp": "EXP({0})",
            "log1p": dialect.log_one_plus,
            "least": f"{dialect.least}({{all}})",
            "power_of_two": f"POWER({dialect.number(2.0)}, {{0}})",
            "positive": f"CASE WHEN {{0}} > 0 THEN {dialect.number(1.0)} ELSE {dialect.number(0.0)} END",
        }

    def number(self, value: float) -> str:
        return (InfixCode if value < 0 else str)(self.dialect.number(value))

    def grouped(self, code: str) -> str:
        return enclosed(code) if isinstance(code, InfixCode) else code

    def define(self, name: str, code: str) -> str:
        return self._define(name, code)

    def greatest(self, values: Sequence[str]) -> str:
        while len(values) > 1:
            values = [f"{self.dialect.greatest}({', '.join(g)})" if g[1:] else g[0] for g in _groups(values)]
        return values[0]

    largest = greatest

    def total(self, values: Sequence[str]) -> str:
        return InfixCode(" + ".join(f"({' + '.join(group)})" for group in _groups(values)))

    def if_above(self, values: Sequence[str]) -> str:
        value, limit, above, otherwise = map(self.grouped, values)
        return f"CASE WHEN {value} > {limit} THEN {above} ELSE {otherwise} END"

    def interpolate(self, values: Sequence[str], segments: Segments) -> str:
        """A long table has a CASE within a CASE: few comparisons, and a depth that every engine takes."""
        value, number = self.grouped(values[0]), lambda constant: self.grouped(self.number(constant))
        lines = [
            f"{number(slope)} * ({value} - {number(knot)}) + {number(height)}" if slope else number(height)
            for knot, slope, height in zip(*segments, strict=True)
        ]
        pieces = list(zip([*segments.knots, math.inf], [number(segments.heights[0]), *lines], strict=True))

        def searched(group: list[tuple[float, str]]) -> tuple[float, str]:
            arms = [f"WHEN {value} < {number(end)} THEN {sql}" for end, sql in group[:-1]]
            end, last = group[-1]
            return end, case(arms, last)

        size = max(_MOST_KNOTS_IN_TURN, math.isqrt(len(pieces)))
        return searched([searched(pieces[start : start + size]) for start in range(0, len(pieces), size)])[1]

    def exceeds(self, values: Sequence[str], classes: Sequence[int]) -> str:
        first, second = map(self.grouped, values)
        return (
            f"CASE WHEN {first} > {second} THEN {self.labels[classes[1]]} ELSE {self.labels[classes[0]]} END"
        )

    def first_highest(self, values: Sequence[str], classes: Sequence[int]) -> str:
        *labels, last = (self.labels[index] for index in classes)
        arms = [f"WHEN {value} THEN {label}" for value, label in zip(values, labels, strict=False)]
        return case(arms, last, self.greatest(values))

    def respell(self, values: Sequence[str], spellings: Sequence[tuple[str, str | None]]) -> str:
        cells, write = defaultdict(list), self.dialect.category or self.dialect.text
        for cell, category in spellings:
            cells["NULL" if category is None else write(category)].append(cell)
        arms = [
            f"WHEN {membership(values[0], own, self.dialect).sql} THEN {sql}" for sql, own in cells.items()
        ]
        return case(arms, values[0])


def case(arms: Sequence[str], otherwise: str, subject: str = "") -> str:
    """A CASE with each of its arms on a line."""
    lines = [f"CASE {subject}".rstrip(), *arms, f"ELSE {otherwise}"]
    return "\n".join(lines).replace("\n", "\n  ") + "\nEND" if arms else otherwise


def enclosed(sql: str) -> str:
    if "\n" in sql:
        return "(\n  " + sql.replace("\n", "\n  ") + "\n)"
    return sql if sql.isidentifier() else f"({sql})"


def _groups(values: Sequence[str]) -> list[Sequence[str]]:
    return [values[start : start + _MOST_ARGUMENTS] for start in range(0, len(values), _MOST_ARGUMENTS)]
