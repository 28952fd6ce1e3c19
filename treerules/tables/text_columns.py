"""One column of a text file as a typed column: of the kind that rules expect, or of the kind it looks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treerules.core.cell_conventions import MISSING_WORDS, tidy
from treerules.core.errors import DataError
from treerules.core.progress import log
from treerules.core.schema import Kind
from treerules.core.table import Column, Flags, Integers
from treerules.tables.arrow import to_numpy
from treerules.tables.columns import from_codes
from treerules.tables.numbers import Notation, has_leading_zero, looks_numeric, unit_of
from treerules.tables.words import BOOLEANS, Spellings, is_true_or_false, likeness

# Up to this many distinct numbers can stand among words as categories, as in 1, 2, 3, "4 or more".
_MOST_NUMBERED_CATEGORIES = 20
_MOST_UNITS = 3
_STRAY_SHARE = 0.01
_CODED_SHARE = 0.1
_TEXTS_SAMPLED = 2000
_TIDY = r"^([!-~]([ -~]*[!-~])?)?$"
_SERIAL = r"^([A-Z]{0,4}[-_]?\d+)?$"  # as in the identifiers 12, 13, A14


class Cells:
    """Work is done once per distinct text. `values` are floats where the parser found only numbers."""

    def __init__(self, values: pa.Array, rows: Integers, name: str, title: str, notation: Notation) -> None:
        self.values, self.rows, self.name, self.title, self.notation = values, rows, name, title, notation

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        return self.values.dictionary_encode()

    @cached_property
    def _codes(self) -> Integers:
        return to_numpy(self._encoded.indices)

    @cached_property
    def _written(self) -> list[str]:
        return self._encoded.dictionary.to_pylist()

    @cached_property
    def _texts(self) -> list[str]:
        return self._written if self._matching(_TIDY).all() else list(map(tidy, self._written))

    def _matching(self, pattern: str) -> Flags:
        return to_numpy(pc.match_substring_regex(self._encoded.dictionary, pattern))

    def as_kind(self, kind: Kind, spellings: Spellings) -> Column:
        if kind is Kind.TEXT:
            return self._as_levels(list(map(spellings.of, self._written)))
        if kind is Kind.BOOLEAN:
            return self.booleans()
        if kind is Kind.ANY:
            present = [text.lower() not in MISSING_WORDS for text in self._texts]
            numeric = all(
                looks_numeric(text) for text, used in zip(self._texts, present, strict=True) if used
            )
            kept = [
                text if used or not numeric else "" for text, used in zip(self._texts, present, strict=True)
            ]
            return from_codes(self._codes, [text or None for text in kept])
        try:
            return self.numbers()
        except DataError:
            if is_true_or_false(self._texts):  # a model may have been trained on flags as 0 and 1
                return self.booleans()
            raise

    def numbers(self) -> Column:
        if self.values.type == pa.float64():
            return Column(Kind.NUMBER, to_numpy(self.values))
        plain = self.notation.plain_numbers(self.values.cast(pa.string()))
        if plain is not None:
            return Column(Kind.NUMBER, plain)
        odd = [self._texts[place] for place in np.flatnonzero(~self._matching(self.notation.plain_pattern))]
        notation = self.notation.settled_by(_sample(odd) + _sample(self._texts))
        meanings = [
            float(text.replace(",", ".")) if simple else notation.number(text)
            for text, simple in zip(self._texts, self._matching(notation.plain_pattern).tolist(), strict=True)
        ]
        return self._looked_up(Kind.NUMBER, meanings, notation.complaint)

    def booleans(self) -> Column:
        meanings = [BOOLEANS.get(text.lower()) for text in self._texts]
        return self._looked_up(
            Kind.BOOLEAN,
            meanings,
            lambda text: f"the rules expect true or false (or 1 or 0), not {text[:60]!r}.",
        )

    def categories(self) -> Column:
        if self._texts is self._written and "" not in self._texts:
            return Column(Kind.TEXT, self._codes, tuple(self._texts))
        return self._as_levels([text or None for text in self._texts])

    def _as_levels(self, levels: list[str | None]) -> Column:
        changed = {
            cell: level for cell, level in zip(self._written, levels, strict=True) if cell and cell != level
        }
        return replace(from_codes(self._codes, levels), spellings=changed)

    def inferred(self) -> Column:
        """Numbers, booleans or text. Numbers that do not all parse come back with a `problem`."""
        sample = [text for text in _sample(self._texts) if text.lower() not in MISSING_WORDS]
        if is_true_or_false(sample):
            return self.booleans()
        if has_leading_zero(sample) and all(map(str.isdigit, sample)) and _are_codes(sample):
            log.info(f"Read column {self.name} as text, to keep the leading zeros.")
            return self.categories()
        # "NA" and "None" are missing among numbers, and categories where they stand alone.
        if any(self._texts) and not any(looks_numeric(text) or unit_of(text) for text in sample):
            return self._with_doubts_told(self.categories())
        try:
            return self.numbers()
        except DataError as error:
            if self._meant_as_numbers():
                return replace(self.categories(), problem=str(error))
        if any(map(looks_numeric, sample)):
            word = next(t for t in self._texts if t.lower() not in MISSING_WORDS and not looks_numeric(t))
            log.info(f"Read column {self.name} as text, since it holds {word[:60]!r} among its numbers.")
        return self._with_doubts_told(self.categories())

    def _meant_as_numbers(self) -> bool:
        counts = np.bincount(self._codes, minlength=len(self._texts)).tolist()
        numbers, measures, words, units = [], [], [], set()
        simple = self._matching(self.notation.plain_pattern).tolist()
        for text, count, plain in zip(self._texts, counts, simple, strict=True):
            if not count or text.lower() in MISSING_WORDS:
                continue
            if plain or looks_numeric(text):
                numbers.append(count)
            elif unit := unit_of(text):
                measures.append(count)
                units.add(unit)
            else:
                words.append(count)
        if 0 < len(units) <= _MOST_UNITS and len(measures) + len(numbers) > _MOST_NUMBERED_CATEGORIES:
            return sum(measures) + sum(numbers) > sum(words)
        words += measures
        if not words:  # all are numbers, but their decimal mark is in doubt
            return True
        if max(numbers, default=0) == 1 and self._matching(_SERIAL).all():
            return False
        total = sum(numbers) + sum(words)
        if len(numbers) > _MOST_NUMBERED_CATEGORIES:  # unless these are codes, such as 3101 and PC 17599
            return len(words) <= _MOST_NUMBERED_CATEGORIES or sum(words) < _CODED_SHARE * total
        return sum(words) <= _STRAY_SHARE * total or (sum(words) == 1 and total > 5)

    def _with_doubts_told(self, column: Column) -> Column:
        spellings: dict[str, str] = {}
        for level in column.levels[:_TEXTS_SAMPLED]:
            if (other := spellings.setdefault(likeness(level), level)) != level:
                log.warning(
                    f"Column {self.name} holds both {other!r} and {level!r}, which are two categories."
                )
                break
        return column

    def _looked_up(
        self, kind: Kind, meanings: Sequence[float | None], complaint: Callable[[str], str]
    ) -> Column:
        codes = self._codes
        wrong = np.array([meaning is None for meaning in meanings], bool).take(codes)
        if wrong.any():
            first = wrong.argmax()
            place = f"{self.title}, row {self.rows[first]:,}, column {self.name!r}"
            raise DataError(f"{place}: {complaint(self._texts[codes[first]])}")
        return Column(kind, np.array(meanings, np.float64).take(codes))


def _sample(texts: list[str]) -> list[str]:
    return texts[:: len(texts) // _TEXTS_SAMPLED + 1]


def _are_codes(digits: list[str]) -> bool:
    return len(set(map(len, digits))) == 1 or len(digits) <= _MOST_NUMBERED_CATEGORIES
