"""Explanations as lines of text or JSON.

Python spells each rule's pattern and each distinct value once, and a kernel copies them into lines.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treerules.audit.explain.compute import Explanations
from treerules.audit.explain.result import Explanation, Pattern
from treerules.audit.listing import listing
from treerules.audit.serialise import json_text
from treerules.language.display import cell
from treerules.model.ruleset import RuleSet
from treerules.model.table import Column, Integers
from treerules.runtime.predict import BLENDED
from treerules.tables.reading import chunks_for
from treerules.util.jit import kernel

_CELLS_AT_ONCE = 1 << 20  # rows times features
_BYTES_REMEMBERED = 1 << 24
_OUTPUT_BYTES = 1 << 22
# A line is a run of steps: the number of a word, or one of these, or below them the place of a feature.
_END, _ROW_NUMBER, _FIRST_FEATURE = -1, -2, -3


def explanation_bytes(rules: RuleSet, data: Any, top: int | None, as_json: bool) -> Iterator[bytes]:
    """One line a row, or a JSON array, a part at a time."""
    writer, before = _Writer(rules, as_json), 0
    step = max(1, _CELLS_AT_ONCE // max(len(rules.used_features), 16))
    for chunk in chunks_for(rules, data):
        for start in range(0, chunk.rows, step):
            table = chunk.take(slice(start, start + step))
            for place, text in enumerate(writer.lines(Explanations(rules, table, top, before + 1))):
                yield b"[" + text[1:] if as_json and not before and not place else text
            before += table.rows
            writer = writer if len(writer.letters) < _BYTES_REMEMBERED else _Writer(rules, as_json)
    if as_json:
        yield b"\n]\n" if before else b"[]\n"


class _Writer:
    def __init__(self, rules: RuleSet, as_json: bool) -> None:
        self.as_json = as_json
        self.spell: Callable[[Any], str] = json_text if as_json else cell
        self.places = {feature.name: place for place, feature in enumerate(rules.used_features)}
        self.letters, self.offsets = bytearray(), np.zeros(1, np.int64)
        """All words so far, and where each starts."""
        self.steps = np.empty(0, np.int64)
        self.first_steps = np.full(len(listing(rules).entries), -1)
        """For each rule that has fired, where its line starts in `steps`."""
        self.read: set[str] = set()
        self.numbers: dict[str, tuple[Any, Integers]] = {}
        """For each feature, the values met so far and their words."""

    def lines(self, found: Explanations) -> Iterator[bytes]:
        entries, shared = found.entries, np.flatnonzero(found.entries == BLENDED)
        unmet = np.flatnonzero((self.first_steps[entries] < 0) & (entries != BLENDED))
        new, examples = np.unique(entries[unmet], return_index=True)
        self.first_steps[new] = self._learn(list(map(self._pattern, found.at(unmet[examples]))))
        starts = self.first_steps[entries]
        starts[shared] = self._learn(list(map(self._pattern, found.at(shared))))
        cells = np.empty((len(self.places), len(found)), np.int64)
        for name in self.read:
            cells[self.places[name]] = self._words_of(name, found.table.columns[name])
        letters, output = np.array(self.letters, np.uint8), np.empty(_OUTPUT_BYTES, np.uint8)
        row = 0
        while row < len(found):
            row, size = _copy_lines(
                letters, self.offsets, self.steps, starts, cells, found.first_row, row, output
            )
            if size:
                yield output[:size].tobytes()
            else:
                output = np.empty(2 * len(output), np.uint8)

    def _pattern(self, example: Explanation) -> Pattern:
        if not self.as_json:
            return example.pattern()
        fixed = example.to_dict(change=False)
        del fixed["row"]
        if example.contributions:
            return Pattern([f", {json_text(fixed)[1:]}"], [])
        names = list(fixed.pop("values"))
        pieces = [*(f"{', ' if place else ''}{json_text(name)}: " for place, name in enumerate(names)), "}}"]
        return Pattern([f', {json_text(fixed)[1:-1]}, "values": {{{pieces[0]}', *pieces[1:]], names)

    def _learn(self, patterns: list[Pattern]) -> list[int]:
        """Add the steps of some lines, and say where each starts."""
        opening, closing = (',\n{"row": ', "") if self.as_json else ("", "\n")
        texts = [text for pieces, _ in patterns for text in (*pieces[:-1], pieces[-1] + closing)]
        first, *rest = self._add_words([opening, *texts]).tolist()
        words, starts = iter(rest), []
        steps: list[int] = []
        for _, names in patterns:
            starts.append(len(self.steps) + len(steps))
            steps += first, _ROW_NUMBER, next(words)
            for name in names:
                steps += _FIRST_FEATURE - self.places[name], next(words)
            steps.append(_END)
            self.read.update(names)
        self.steps = np.append(self.steps, np.array(steps, np.int64))
        return starts

    def _words_of(self, name: str, column: Column) -> Integers:
        # The codes of categories differ from one part of a table to the next.
        nothing = pd.Index([], float), np.empty(0, np.int64)
        known, words = self.numbers.get(name, nothing) if column.kind.is_number else nothing
        places = known.get_indexer(pd.Index(column.values))
        codes, fresh = pd.factorize(column.values[places < 0], use_na_sentinel=False)
        if len(fresh):
            places[places < 0] = len(known) + codes
            # `repr` is right for fractions, and several times quicker.
            texts, value = list(map(repr, fresh.tolist())), replace(column, values=fresh).value
            for place in np.flatnonzero(~(fresh > np.floor(fresh))).tolist():
                texts[place] = self.spell(value(place))
            words = np.append(words, self._add_words(texts))
            if column.kind.is_number:
                self.numbers[name] = known.append(pd.Index(fresh, float)), words
        return words[places]

    def _add_words(self, texts: list[str]) -> Integers:
        words, first = list(map(str.encode, texts)), len(self.offsets) - 1
        self.offsets = np.append(
            self.offsets, len(self.letters) + np.fromiter(map(len, words), np.int64).cumsum()
        )
        self.letters += b"".join(words)
        return np.arange(first, first + len(words))


@kernel
def _copy_lines(
    letters: Any, offsets: Any, steps: Any, starts: Any, cells: Any, first_number: int, row: int, output: Any
) -> tuple[int, int]:
    """Write whole lines from `row` on, while they fit. Returns the next row and the bytes written."""
    size = 0
    while row < len(starts):
        at, end = starts[row], size
        while steps[at] != _END:
            step = steps[at]
            if step == _ROW_NUMBER:
                number, length = first_number + row, 1
                while 10**length <= number:
                    length += 1
                if end + length > len(output):
                    return row, size
                for digit in range(length):
                    output[end + length - 1 - digit] = 48 + number % 10
                    number //= 10
            else:
                word = step if step >= 0 else cells[_FIRST_FEATURE - step, row]
                length = offsets[word + 1] - offsets[word]
                if end + length > len(output):
                    return row, size
                source, target = letters[offsets[word] :], output[end:]
                for letter in range(length):
                    target[letter] = source[letter]
            at, end = at + 1, end + length
        row, size = row + 1, end
    return row, size
