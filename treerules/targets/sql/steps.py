"""Named intermediate values, arranged into a chain of SELECTs that each read the one before."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treerules.targets.sql.dialect import Dialect
from treerules.util.errors import ExportError

_LONGEST_LIST = 100


class Step(NamedTuple):
    name: str
    carried: list[str]
    computed: list[tuple[str, str]]
    """Each new column's SQL and name."""
    fenced: bool = False


class SelectChain:
    """With `inline`, as in a bare expression, nothing can be named, and a value is its own SQL."""

    def __init__(self, dialect: Dialect, taken: Iterable[str], inline: bool) -> None:
        self.dialect, self.inline = dialect, inline
        self.prefix, in_use = "tr_", "\n".join(taken).lower()
        while self.prefix in in_use:
            self.prefix += "_"
        self._mentions = re.compile(rf"\b{self.prefix}\w+").findall
        self._levels: dict[str, int] = {}
        self._last_use: dict[str, int] = {}
        self._steps: list[Step] = []

    def define(self, name: str, sql: str, not_before: int = 0) -> str:
        """Compute a value once per row, as early as it can be, and return what refers to it."""
        if self.inline:
            return f"({sql})"
        level = self._read(sql, not_before)
        while len(self._steps) <= level:
            self._steps.append(Step(f"{self.prefix}step_{len(self._steps) + 1}", [], [], True))
        name = self.prefix + name
        self._steps[level].computed.append((sql, name))
        self._levels[name] = level
        return name

    def set_aside(self, name: str, sql: str, not_before: int = 0) -> str:
        """As `define`, for a part of an expression that would be too deep as a whole."""
        return self.dialect.pinned.format(self.define(name, sql, not_before))

    def arranged(self, outputs: Sequence[str], kept: Sequence[str], inputs: Sequence[str]) -> list[Step]:
        """The steps that lead to the outputs. Each passes on the kept columns and what is needed later."""
        steps = self._steps
        if self.dialect.lateral:  # each step sees all those before it
            return steps
        for sql in outputs:
            self._read(sql, len(steps))
        wanted = dict.fromkeys(kept)
        later = "\n".join(outputs)
        for step in reversed(steps):
            wanted.update(
                dict.fromkeys(column for column in inputs if column not in wanted and column in later)
            )
            step.carried.extend(wanted)
            later = "\n".join(sql for sql, _ in step.computed)
        for name, level in self._levels.items():
            for step in steps[level + 1 : self._last_use.get(name, 0)]:
                step.carried.append(name)
        self._abbreviate()
        return steps

    def _abbreviate(self) -> None:
        """Listing each tree's leaf in every later step would make the text quadratic; `*` passes all on."""
        width = 0
        for step in self._steps:
            if len(step.carried) > max(_LONGEST_LIST, width / 2) and 0 < width <= self.dialect.columns - len(
                step.computed
            ):
                step.carried[:] = ["*"]
            else:
                width = len(step.carried)
            width += len(step.computed)

    def refuse_inline(self, need: str) -> None:
        if self.inline:
            raise ExportError(
                f"These rules do not fit one expression in {self.dialect.title}: {need}. "
                "Export a SELECT or a view, which can work in steps."
            )

    def _read(self, sql: str, not_before: int) -> int:
        """The first level that has all that the SQL mentions."""
        read = self._levels.keys() & self._mentions(sql)
        level = max([not_before, *(self._levels[name] + 1 for name in read)])
        for name in read:
            self._last_use[name] = max(level, self._last_use.get(name, 0))
        return level
