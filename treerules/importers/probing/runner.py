"""Calling a fitted step on made-up rows, and finding out which input each of its outputs follows."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from treerules.importers.probing.arrays import Cells, as_typed, cells_of, columns_of, same, shaped_like
from treerules.importers.stages import Stage, error_summary
from treerules.util.errors import ConversionError

MOST_CELLS = 50_000_000
_READS_THE_BATCH = "answers for a row according to the other rows that it is given with"


class Runner:
    """Gives the step rows in the form of some examples, which it is known to accept."""

    def __init__(self, stage: Stage, examples: Any, names: list[str]) -> None:
        self.stage, self.examples, self.names = stage, examples, names
        """`names` are those of the user's columns behind its inputs."""
        columns = columns_of(examples)
        self.cells = [cells_of(column) for column in columns]
        self.dtypes = [column.dtype for column in columns]
        """In which each input is given."""
        self.result = stage.step.transform(copy.deepcopy(examples))
        self.outputs = columns_of(self.result)
        self.width = max(len(self.cells), len(self.outputs))
        self.failures = 0
        self._require_shape(self.outputs, len(self.cells[0]))

    def run(self, given: Mapping[int, Cells], wanted: Iterable[int] | None = None) -> dict[int, Cells]:
        """The outputs for some inputs. Short inputs repeat, and the others keep one example's value."""
        found = self._run(given, wanted)
        if isinstance(found, Exception):
            raise self.stage.unsupported(f"fails on test rows ({error_summary(found)})") from found
        return found

    def attempt(self, given: Mapping[int, Cells], wanted: Iterable[int] | None = None) -> Any:
        """As `run`, but None if the step raises."""
        found = self._run(given, wanted)
        if not isinstance(found, Exception):
            return found
        self.failures += 1
        if self.failures > 5000 + 200 * len(self.cells):
            raise self.stage.unsupported("raises an error on too many scattered values")
        return None

    def reproduces_examples(self) -> bool:
        """Whether the examples, rebuilt in `dtypes`, give what they gave in their own types."""
        found = self.attempt(dict(enumerate(self.cells)))
        return found is not None and all(
            same(found[index], cells_of(output)).all() for index, output in enumerate(self.outputs)
        )

    def sources(self, table: list[Cells]) -> list[int | None]:
        """The input that each output follows on these rows; None for a constant output.

        Raises if an output follows several inputs, or other rows. Each call moves half of the inputs to
        other rows, and whether an output then changes is one bit of its input's index.
        """
        whole = self.run(dict(enumerate(table)))
        self._require_independent_rows(table, whole)
        indices = np.arange(len(table))
        found, changed = np.zeros(len(whole), int), np.zeros(len(whole), bool)
        for bit in range(max(1, (len(table) - 1).bit_length())):
            low, high = (self._changed(table, whole, indices[indices >> bit & 1 == side]) for side in (0, 1))
            if (low & high).any():
                raise self._mixing(table, whole, int((low & high).argmax()))
            found, changed = found | high << bit, changed | low | high
        return [index if moved else None for index, moved in zip(found.tolist(), changed, strict=True)]

    def _run(self, given: Mapping[int, Cells], wanted: Iterable[int] | None) -> dict[int, Cells] | Exception:
        rows = max(map(len, given.values()))
        if rows * self.width > MOST_CELLS:
            raise self.stage.unsupported(f"would take more than {MOST_CELLS:,} cells to tabulate")
        columns = [
            as_typed(_repeated(given.get(index, cells[:1]), rows), dtype)
            for index, (cells, dtype) in enumerate(zip(self.cells, self.dtypes, strict=True))
        ]
        table = shaped_like(self.examples, columns)
        try:
            result = self.stage.step.transform(table)
        except Exception as error:  # only the step's own error shows that it refuses a value
            return error
        outputs = columns_of(result)
        self._require_shape(outputs, rows)
        return {j: cells_of(outputs[j]) for j in (range(len(outputs)) if wanted is None else wanted)}

    def _require_shape(self, outputs: list[Any], rows: int) -> None:
        if any(len(output) != rows for output in outputs[:1]):
            raise self.stage.impossible("drops or adds rows")
        if len(outputs) != len(self.outputs):
            raise self.stage.impossible("gives other columns according to the rows that it is given")

    def _require_independent_rows(self, table: list[Cells], whole: dict[int, Cells]) -> None:
        rows = np.arange(len(table[0]))
        gaps = np.sum([cells != cells for cells in table], axis=0)
        emptiest = np.argsort(-gaps, kind="stable")
        for some in (rows[::-3], rows[: len(self.cells[0])], rows[-7:], emptiest[:1], emptiest[-1:]):
            part = self.attempt({index: cells[some] for index, cells in enumerate(table)})
            if part and not all(same(part[index], whole[index][some]).all() for index in whole):
                # A product of matrices rounds by the size of the batch, and mixing is the better reason.
                self._require_first_input_apart(table, whole)
                raise self.stage.impossible(_READS_THE_BATCH)

    def _changed(self, table: list[Cells], whole: dict[int, Cells], moved: Iterable[int]) -> Any:
        """Which outputs change when some inputs move down a row."""
        found = self.run(dict(enumerate(table)) | {index: np.roll(table[index], 1) for index in moved})
        return np.array([not same(found[index], whole[index]).all() for index in whole], bool)

    def _require_first_input_apart(self, table: list[Cells], whole: dict[int, Cells]) -> None:
        if len(table) > 1:
            both = self._changed(table, whole, [0]) & self._changed(table, whole, range(1, len(table)))
            if both.any():
                raise self._mixing(table, whole, int(both.argmax()))

    def _mixing(self, table: list[Cells], whole: dict[int, Cells], output: int) -> ConversionError:
        names: dict[str, None] = {}
        for index in range(min(len(table), 200)):
            if len(names) < 2 and self._changed(table, whole, [index])[output]:
                names[repr(self.names[index])] = None
        such_as = f", such as {' and '.join(names)}" if len(names) > 1 else ""
        return self.stage.impossible(f"mixes several columns{such_as}")


def _repeated(cells: Cells, rows: int) -> Cells:
    return cells.repeat(rows) if len(cells) == 1 else cells[np.arange(rows) % len(cells)]


@contextmanager
def quietly() -> Iterator[None]:
    """Probes overflow and leave domains on purpose."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
