"""Explanations as lines of text or JSON.

Each rule's pattern is spelt once, and Arrow's `take` fills in the values of the rows that it decides.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from treerules.audit.explain.compute import Explanations
from treerules.audit.explain.result import Explanation, LinePattern
from treerules.audit.serialise import json_text
from treerules.language.display import cell
from treerules.model.ruleset import RuleSet
from treerules.model.table import Column, Integers
from treerules.runtime.predict import BLENDED
from treerules.tables.arrow import from_numpy, from_strings, to_numpy
from treerules.tables.reading import chunks_for

_CELLS_AT_ONCE = 1 << 21  # rows times features
_OUTPUT_BYTES = 1 << 22

_Template = tuple[pa.Array, list[int]]
"""A line's pieces of text. After each comes nothing (0), the row's number (1), or a feature (2 onwards)."""


def explanation_bytes(rules: RuleSet, data: Any, top: int | None, as_json: bool) -> Iterator[Any]:
    """One line a row, or a JSON array, a buffer at a time."""
    templates: dict[int, _Template] = {}
    before, step = 0, max(1, _CELLS_AT_ONCE // max(len(rules.needed_features), 16, 8 * len(rules.lists)))
    for chunk in chunks_for(rules, data):
        for start in range(0, chunk.rows, step):
            found = Explanations(rules, chunk.take(slice(start, start + step)), top, before + 1)
            for index, text in enumerate(_lines(found, templates, as_json)):
                yield b"[" + bytes(text[1:]) if as_json and not before and not index else text
            before += len(found)
    if as_json:
        yield b"\n]\n" if before else b"[]\n"


def _lines(found: Explanations, known: dict[int, _Template], as_json: bool) -> Iterator[Any]:
    """`known` keeps the template of each leaf met so far. A row that several rules decide has its own."""
    rows, names = np.arange(len(found)), [feature.name for feature in found.rules.needed_features]
    keys, examples, kinds = np.unique(
        np.where(found.leaves == BLENDED, -1 - rows, found.leaves), return_index=True, return_inverse=True
    )
    slot_of, new = {name: slot for slot, name in enumerate(names, 2)}, ~np.isin(keys, list(known))
    made: dict[int, _Template] = {}
    for key, example in zip(keys[new].tolist(), found.at(examples[new]), strict=True):
        pieces, features = _json_pattern(example) if as_json else example.pattern()
        pieces = [',\n{"row": ', *pieces] if as_json else ["", *pieces[:-1], pieces[-1] + "\n"]
        (known if key >= 0 else made)[key] = from_strings(pieces), [1, *map(slot_of.__getitem__, features), 0]
    texts, slot_lists = zip(*(known.get(key) or made[key] for key in keys.tolist()), strict=True)
    slots, lengths = np.fromiter(chain(*slot_lists), np.intp), np.array(list(map(len, slot_lists)))
    # The words are all the pieces, and then the values. `cells` has the word for each slot and row.
    words = [*texts, from_strings([""]), from_numpy(rows + found.first_row).cast(pa.string())]
    cells = np.full((2 + len(names), len(rows)), len(slots), np.int32)
    cells[1] += 1 + rows
    count = len(slots) + 1 + len(rows)
    for slot in np.unique(slots)[2:]:
        values, indices = _distinct_texts(found.table.columns[names[slot - 2]], as_json)
        cells[slot], count = count + indices, count + len(values)
        words.append(values)
    vocabulary, firsts = pa.concat_arrays(words), lengths.cumsum() - lengths
    step = max(1, _OUTPUT_BYTES // max(text.nbytes for text in texts))
    for part in np.split(rows, range(step, len(rows), step)):
        sizes = lengths[kinds[part]]
        piece = np.repeat(firsts[kinds[part]] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        order = np.column_stack([piece, cells.take(slots[piece] * len(rows) + np.repeat(part, sizes))])
        _, offsets, text = vocabulary.take(from_numpy(order.ravel())).buffers()
        yield text[: np.frombuffer(offsets, np.int32)[order.size]]


def _json_pattern(example: Explanation) -> LinePattern:
    fixed = example.to_dict(change=False)
    del fixed["row"]
    if example.contributions:
        return LinePattern([f", {json_text(fixed)[1:]}"], [])
    names = list(fixed.pop("values"))
    pieces = [*(f"{', ' if index else ''}{json_text(name)}: " for index, name in enumerate(names)), "}}"]
    return LinePattern([f', {json_text(fixed)[1:-1]}, "values": {{{pieces[0]}', *pieces[1:]], names)


def _distinct_texts(column: Column, as_json: bool) -> tuple[pa.Array, Integers]:
    """The text of a column's distinct values, and each row's index among them."""
    encoded = from_numpy(column.values).dictionary_encode()
    distinct = replace(column, values=to_numpy(encoded.dictionary))
    # Arrow spells a fraction of ordinary size as Python does, and several times faster.
    size = abs(distinct.values)
    ordinary = (size > np.floor(size)) & (size > 1e-4) & (size < 1e9)
    others = map(json_text if as_json else cell, map(distinct.value, np.flatnonzero(~ordinary).tolist()))
    words = [from_numpy(distinct.values[ordinary]).cast(pa.string()), from_strings(list(others))]
    moved = np.where(ordinary, ordinary.cumsum(), ordinary.sum() + (~ordinary).cumsum()) - 1
    return pa.concat_arrays(words), moved[to_numpy(encoded.indices)]
