"""Explanations as lines of text or JSON. For speed, all the rows of a rule fill in one pattern."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treerules.audit.explain import Explanations
from treerules.audit.explanation import Explanation
from treerules.audit.grid import json_text
from treerules.core.evaluate import BLENDED
from treerules.core.ruleset import RuleSet
from treerules.core.table import Column
from treerules.language.display import cell
from treerules.tables import chunks

_ROWS_AT_ONCE = 1 << 16

Pattern = tuple[str, list[str]]
"""A format that takes a row's number, and then its values of the named features."""


def explanation_text(rules: RuleSet, data: Any, top: int | None, as_json: bool) -> Iterator[str]:
    """The text of one line a row, or of a JSON array, a part at a time."""
    writer, before = _Writer(as_json), 0
    for chunk in chunks(data, rules.used_features, names=list(rules.schema)):
        for start in range(0, chunk.rows, _ROWS_AT_ONCE):
            table = chunk.take(slice(start, start + _ROWS_AT_ONCE))
            lines = writer.lines(Explanations(rules, table, top, before + 1))
            yield (",\n" if before else "[\n") + ",\n".join(lines) if as_json else "\n".join([*lines, ""])
            before += table.rows
    if as_json:
        yield "\n]\n" if before else "[]\n"


class _Writer:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.spell: Callable[[Any], str] = json_text if as_json else cell
        self.patterns: dict[int, Pattern] = {}

    def lines(self, found: Explanations) -> list[str]:
        lines = np.empty(len(found), object)
        order = np.argsort(found.entries, kind="stable")
        entries, starts = np.unique(found.entries[order], return_index=True)
        groups = dict(zip(entries.tolist(), np.split(order, starts[1:]), strict=True))
        if (shared := groups.pop(BLENDED, None)) is not None:
            lines[shared] = [self._line(explanation) for explanation in found.at(shared)]
        new = [entry for entry in groups if entry not in self.patterns]
        examples = found.at(np.array([groups[entry][0] for entry in new]))
        self.patterns.update(zip(new, map(self._pattern, examples), strict=True))

        needed = {name: np.zeros(len(found), bool) for name in found.table.columns}
        for entry, rows in groups.items():
            for name in self.patterns[entry][1]:
                needed[name][rows] = True
        cells = {
            name: self._spelt(found.table.columns[name], rows) for name, rows in needed.items() if rows.any()
        }
        for entry, rows in groups.items():
            pattern, names = self.patterns[entry]
            fields = [(rows + found.first_row).tolist(), *(cells[name][rows].tolist() for name in names)]
            lines[rows] = list(map(pattern.__mod__, zip(*fields, strict=True)))
        return lines.tolist()

    def _line(self, explanation: Explanation) -> str:
        return json_text(explanation.to_dict(change=False)) if self.as_json else explanation.summary()

    def _pattern(self, example: Explanation) -> Pattern:
        if self.as_json:
            fixed = example.to_dict(change=False)
            del fixed["row"], fixed["values"]
            values = ", ".join(f"{_literal(json_text(name))}: %s" for name in example.values)
            return f'{{"row": %d, {_literal(json_text(fixed)[1:-1])}, "values": {{{values}}}}}', list(
                example.values
            )
        slots = [", ".join(["%s"] * len(names)) for names in example.tested]
        pieces = zip(map(_literal, example.around_values()), [*slots, ""], strict=True)
        return "%d: " + "".join(map("".join, pieces)), [name for names in example.tested for name in names]

    def _spelt(self, column: Column, needed: NDArray[np.bool_]) -> NDArray[Any]:
        """The needed cells as text, each distinct value spelt once."""
        codes, distinct = pd.factorize(column.values[needed], use_na_sentinel=False)
        each = Column(column.kind, distinct, column.levels)
        if column.kind.is_number:
            # `repr` is right for all but whole, missing and infinite numbers, and several times quicker.
            words = np.array(list(map(repr, distinct.tolist())), object)
            special = np.flatnonzero(~(distinct > np.floor(distinct))).tolist()
        else:
            words, special = np.empty(len(distinct), object), list(range(len(distinct)))
        words[special] = [self.spell(each.value(place)) for place in special]
        cells = np.empty(len(needed), object)
        cells[needed] = words[codes]
        return cells


def _literal(text: str) -> str:
    return text.replace("%", "%%")
