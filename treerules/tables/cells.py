"""One column of a text file as a typed column: of the kind that rules expect, or of the kind it looks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from treerules.core.cells import MISSING_WORDS, tidy
from treerules.core.errors import DataError
from treerules.core.progress import log
from treerules.core.schema import Kind
from treerules.core.table import Column, Integers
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
_SERIAL = re.compile(r"[A-Z]{0,4}[-_]?\d+")  # as in the identifiers 12, 13, A14


class Cells:
    """Work is done once per distinct text. `values` are floats where the parser found only numbers."""

    def __init__(self, values: pa.Array, rows: Integers, name: str, title: str, notation: Notation) -> None:
        self.values, self.rows, self.name, self.title, self.notation = values, rows, name, title, notation

    @cached_property
    def _encoded(self) -> tuple[Integers, list[str]]:
        encoded = self.values.dictionary_encode()
        return to_numpy(encoded.indices), encoded.dictionary.to_pylist()

    @cached_property
    def _texts(self) -> list[str]:
        return list(map(tidy, self._encoded[1]))

    def as_kind(self, kind: Kind, spellings: Spellings) -> Column:
        if kind is Kind.TEXT:
            return from_codes(self._encoded[0], list(map(spellings.of, self._encoded[1])))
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
            return from_codes(self._encoded[0], [text or None for text in kept])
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
        notation = self.notation.settled_by(self._texts)
        return self._looked_up(Kind.NUMBER, list(map(notation.number, self._texts)), notation.complaint)

    def booleans(self) -> Column:
        meanings = [BOOLEANS.get(text.lower()) for text in self._texts]
        return self._looked_up(
            Kind.BOOLEAN,
            meanings,
            lambda text: f"the rules expect true or false (or 1 or 0), not {text[:60]!r}.",
        )

    def categories(self) -> Column:
        return from_codes(self._encoded[0], [text or None for text in self._texts])

    def inferred(self) -> Column:
        """Numbers, booleans or text. Numbers that do not all parse come back with a `problem`."""
        texts = [text for text in self._texts if text.lower() not in MISSING_WORDS]
        if is_true_or_false(texts):
            return self.booleans()
        if has_leading_zero(texts) and all(map(str.isdigit, texts)) and _are_codes(texts):
            log.info(f"Read column {self.name} as text, to keep the leading zeros.")
            return self.categories()
        sample = texts[:: len(texts) // _TEXTS_SAMPLED + 1]
        # "NA" and "None" are missing among numbers, and categories where they stand alone.
        if any(self._texts) and not any(looks_numeric(text) or unit_of(text) for text in sample):
            return self._with_doubts_told(self.categories())
        try:
            return self.numbers()
        except DataError as error:
            if self._meant_as_numbers():
                return replace(self.categories(), problem=str(error))
        if any(map(looks_numeric, sample)):
            word = next(text for text in texts if not looks_numeric(text))
            log.info(f"Read column {self.name} as text, since it holds {word[:60]!r} among its numbers.")
        return self._with_doubts_told(self.categories())

    def _meant_as_numbers(self) -> bool:
        counts = np.bincount(self._encoded[0], minlength=len(self._texts)).tolist()
        numbers, measures, words, units = [], [], [], set()
        for text, count in zip(self._texts, counts, strict=True):
            if not count or text.lower() in MISSING_WORDS:
                continue
            if looks_numeric(text):
                numbers.append(count)
            elif unit := unit_of(text):
                measures.append(count)
                units.add(unit)
            else:
                words.append(count)
        if len(units) <= _MOST_UNITS and len(measures) > _MOST_NUMBERED_CATEGORIES:
            return sum(measures) + sum(numbers) > sum(words)
        if max(numbers, default=0) == 1 and all(map(_SERIAL.fullmatch, filter(None, self._texts))):
            return False
        words += measures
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
        codes = self._encoded[0]
        wrong = np.array([meaning is None for meaning in meanings], bool).take(codes)
        if wrong.any():
            first = wrong.argmax()
            place = f"{self.title}, row {self.rows[first]:,}, column {self.name!r}"
            raise DataError(f"{place}: {complaint(self._texts[codes[first]])}")
        return Column(kind, np.array(meanings, np.float64).take(codes))


def _are_codes(digits: list[str]) -> bool:
    return len(set(map(len, digits))) == 1 or len(digits) <= _MOST_NUMBERED_CATEGORIES
