"""Expressions as SQL."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from treerules.compile.formulas import Compound, FormulaPrinter
from treerules.targets.sql.dialects import Dialect
from treerules.targets.sql.predicates import membership

_MOST_ARGUMENTS = 100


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
            "positive": f"CASE WHEN {{0}} > 0 THEN {dialect.number(1.0)} ELSE {dialect.number(0.0)} END",
        }

    def number(self, value: float) -> str:
        return (Compound if value < 0 else str)(self.dialect.number(value))

    def grouped(self, code: str) -> str:
        return enclosed(code) if isinstance(code, Compound) else code

    def define(self, name: str, code: str) -> str:
        return self._define(name, code)

    def greatest(self, values: Sequence[str]) -> str:
        while len(values) > 1:
            values = [f"{self.dialect.greatest}({', '.join(g)})" if g[1:] else g[0] for g in _groups(values)]
        return values[0]

    largest = greatest

    def total(self, values: Sequence[str]) -> str:
        return Compound(" + ".join(f"({' + '.join(group)})" for group in _groups(values)))

    def exceeds(self, values: Sequence[str], classes: Sequence[int]) -> str:
        first, second = map(self.grouped, values)
        return (
            f"CASE WHEN {first} > {second} THEN {self.labels[classes[1]]} ELSE {self.labels[classes[0]]} END"
        )

    def first_highest(self, values: Sequence[str], classes: Sequence[int]) -> str:
        *labels, last = (self.labels[index] for index in classes)
        arms = "".join(f"\n  WHEN {value} THEN {label}" for value, label in zip(values, labels, strict=False))
        return f"CASE {self.greatest(values)}{arms}\n  ELSE {last}\nEND" if arms else last

    def respell(self, values: Sequence[str], spellings: Sequence[tuple[str, str | None]]) -> str:
        cells, write = defaultdict(list), self.dialect.category or self.dialect.text
        for cell, category in spellings:
            cells["NULL" if category is None else write(category)].append(cell)
        arms = (f"WHEN {membership(values[0], own, self.dialect)} THEN {sql}" for sql, own in cells.items())
        return "\n  ".join(["CASE", *arms, f"ELSE {values[0]}"]) + "\nEND"


def enclosed(sql: str) -> str:
    if "\n" in sql:
        return "(\n  " + sql.replace("\n", "\n  ") + "\n)"
    return sql if sql.isidentifier() else f"({sql})"


def _groups(values: Sequence[str]) -> list[Sequence[str]]:
    return [values[start : start + _MOST_ARGUMENTS] for start in range(0, len(values), _MOST_ARGUMENTS)]
