"""Explanations as lines of text or JSON. For speed, all the rows of a rule fill in one pattern."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treerules.audit.explain import Explanations
from treerules.audit.explanation import Explanation, Pattern
from treerules.audit.grid import json_text
from treerules.audit.rows import chunks_for
from treerules.core.evaluate import BLENDED
from treerules.core.ruleset import RuleSet
from treerules.core.table import Column
from treerules.language.display import cell

_ROWS_AT_ONCE = 1 << 16
_NUMBERS_REMEMBERED = 1 << 20


def explanation_text(rules: RuleSet, data: Any, top: int | None, as_json: bool) -> Iterator[str]:
    """The text of one line a row, or of a JSON array, a part at a time."""
    writer, before = _Writer(rules, as_json), 0
    for chunk in chunks_for(rules, data):
        for start in range(0, chunk.rows, _ROWS_AT_ONCE):
            table = chunk.take(slice(start, start + _ROWS_AT_ONCE))
            lines = writer.lines(Explanations(rules, table, top, before + 1))
            yield (",\n" if before else "[\n") + ",\n".join(lines) if as_json else "\n".join([*lines, ""])
            before += table.rows
    if as_json:
        yield "\n]\n" if before else "[]\n"


class _Writer:
    def __init__(self, rules: RuleSet, as_json: bool) -> None:
        self.as_json = as_json
        self.spell: Callable[[Any], str] = json_text if as_json else cell
        self.patterns: dict[int, Pattern] = {}
        self.remembered: dict[str, tuple[Any, NDArray[Any]]] = {}
        self.most_remembered = _NUMBERS_REMEMBERED // max(len(rules.used_features), 1)

    def lines(self, found: Explanations) -> list[str]:
        # Sorted by rule, the rows of each rule lie together.
        order = np.argsort(found.entries, kind="stable")
        entries, starts = (part.tolist() for part in np.unique(found.entries[order], return_index=True))
        groups = dict(zip(entries, map(slice, starts, [*starts[1:], None]), strict=True))
        shared = groups.pop(BLENDED, slice(0))
        lines = [self._line(explanation) for explanation in found.at(order[shared])]
        new = [entry for entry in groups if entry not in self.patterns]
        examples = found.at(order[[groups[entry].start for entry in new]])
        self.patterns.update(zip(new, map(self._pattern, examples), strict=True))

        needed = {name: np.zeros(len(found), bool) for name in found.table.columns}
        for entry, rows in groups.items():
            for name in self.patterns[entry][1]:
                needed[name][rows] = True
        cells = {}
        for name, flags in needed.items():
            cells[name] = np.empty(len(found), object)
            cells[name][flags] = self._spelt(name, found.table.columns[name].take(order[flags]))
        opening = '{"row": ' if self.as_json else ""
        numbers = [f"{opening}{number}" for number in (order + found.first_row).tolist()]
        for entry, rows in groups.items():
            pieces, names = self.patterns[entry]
            fields: list[Iterable[str]] = [numbers[rows], repeat(pieces[0])]
            for name, piece in zip(names, pieces[1:], strict=True):
                fields += cells[name][rows].tolist(), repeat(piece)
            lines += map("".join, zip(*fields, strict=False))
        in_order = np.empty(len(found), object)
        in_order[order] = lines
        return in_order.tolist()

    def _line(self, explanation: Explanation) -> str:
        return json_text(explanation.to_dict(change=False)) if self.as_json else explanation.summary()

    def _pattern(self, example: Explanation) -> Pattern:
        if not self.as_json:
            return example.pattern()
        fixed = example.to_dict(change=False)
        del fixed["row"], fixed["values"]
        pieces = [*(f"{', ' if i else ''}{json_text(name)}: " for i, name in enumerate(example.values)), "}}"]
        pieces[0] = f', {json_text(fixed)[1:-1]}, "values": {{{pieces[0]}'
        return Pattern(pieces, list(example.values))

    def _spelt(self, name: str, column: Column) -> NDArray[Any]:
        """Cells as text. Spelling is the slow part, so numbers are remembered from one part to the next."""
        nothing = pd.Index([], float), np.empty(0, object)
        known, words = self.remembered.get(name, nothing) if column.kind.is_number else nothing
        places = known.get_indexer(pd.Index(column.values))
        codes, fresh = pd.factorize(column.values[places < 0], use_na_sentinel=False)
        places[places < 0] = len(known) + codes
        # `repr` is right for fractions, and several times quicker.
        added = np.array(list(map(repr, fresh.tolist())), object)
        others = np.flatnonzero(~(fresh > np.floor(fresh))).tolist()
        added[others] = list(map(self.spell, map(replace(column, values=fresh).value, others)))
        words = np.concatenate([words, added])
        if len(fresh) and len(words) <= self.most_remembered:
            self.remembered[name] = known.append(pd.Index(fresh, float)), words
        return words[places]
