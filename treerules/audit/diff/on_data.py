"""Comparing two models on the user's table: in its engine if it has one, or else a part at a time."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import pyarrow as pa

from treerules.audit.diff.moved_rows import Moved, check_output, taken_rows
from treerules.audit.diff.regions import Region
from treerules.audit.diff.result import Change
from treerules.audit.diff.schemas import schema_of
from treerules.audit.diff.swaps import Stakes, SwapCells, merged_cells
from treerules.audit.diff.trials import RegionCounts, Trial, merged_changes, rounding_slack
from treerules.audit.metrics.question import with_columns
from treerules.audit.models import Model
from treerules.language.display import counted
from treerules.model.ruleset import RuleSet
from treerules.model.table import Table
from treerules.tables.frames import with_absent_cells
from treerules.tables.header import file_header
from treerules.tables.reading import chunks, columns_of, parts, read
from treerules.util.errors import ExportError
from treerules.util.progress import warn
from treerules.util.remote_table import RemoteTable
from treerules.util.table_file import TableFile


class OnData(NamedTuple):
    title: str
    cells: SwapCells
    regions: list[Region]
    """Those given, with their rows counted."""
    changes: Callable[[], list[Change]]
    """A row for each change of label, or the rows whose numbers move furthest."""
    moved: Callable[[], Moved]
    doubt: str | None = None
    """Why a proof about the rules would not hold for these answers."""


def compare_on_data(
    given: tuple[Model, Model],
    old: RuleSet,
    new: RuleSet,
    data: Any,
    stakes: Stakes,
    regions: list[Region],
    output: str | None,
) -> OnData:
    """`old` and `new` are the given rules on one schema. `output` is for the rows that move."""
    if output is not None:
        check_output(data, output)
    if isinstance(data, RemoteTable) and not any(model.native for model in given):
        try:
            return _in_engine(old, new, data, stakes, regions)
        except ExportError as error:
            warn(f"Every row of {data.title} is fetched, to be compared here. {error}")
    if isinstance(data, RemoteTable) and output is not None:
        from treerules.tables.remote import stacked

        data = stacked(list(data.batches(data.header)))  # a file needs one type for each column
    return _Rows(given, old, new, data, stakes).compared(regions)


def _in_engine(old: RuleSet, new: RuleSet, table: Any, stakes: Stakes, regions: list[Region]) -> OnData:
    from treerules.audit.diff.in_database import EngineTrial

    trial = EngineTrial(old, new, table, stakes)
    return OnData(
        table.title, trial.cells, regions and trial.counted(regions), trial.changes, trial.moved_rows
    )


class _Rows:
    def __init__(
        self, given: tuple[Model, Model], old: RuleSet, new: RuleSet, data: Any, stakes: Stakes
    ) -> None:
        self.old, self.new, self.data, self.stakes = old, new, data, stakes
        self.natives = [model.native for model in given]
        beside = [feature for feature in (stakes.outcome.feature, stakes.amount) if feature]
        self.features = list(with_columns(tuple(schema_of(old, new).values()), *beside).values())
        columns = (feature for model in given for feature in columns_of(model.rules.features))
        self.names = list(dict.fromkeys(feature.name for feature in (*columns, *beside)))
        self.old_data, new_data = (with_absent_cells(rules.notes, data) for rules in (old, new))
        self.new_table = None
        """The rows as the new model reads them, if they are a sparse matrix that the two read differently."""
        if (self.old_data is data) != (new_data is data):
            self.new_table = read(new_data, self.features, names=self.names)
        self.slack: float | None = None

    def compared(self, regions: list[Region]) -> OnData:
        counts, cells, changes = RegionCounts(self.old, self.new, regions), list[SwapCells](), list[Change]()
        done = overruled = 0
        with closing(chunks(self.old_data, self.features, names=self.names)) as tables:
            for table in tables:
                trial = self._trial(table, done)
                counts.add(trial.table.take(trial.flipped))
                cells = [merged_cells([*cells, trial.swap_cells(self.stakes)])]
                changes = merged_changes(self.old, self.new, [*changes, *trial.changes(counted=True)])
                done, overruled = done + table.rows, overruled + trial.overruled
        doubt = "a cell that the sparse matrix leaves out is missing to only one" if self.new_table else None
        if overruled:
            doubt = f"a model's own answers differ from its rules on {counted(overruled, 'row')} of the data"
        return OnData(table.name, cells[0], counts.regions(), lambda: changes, self._moved, doubt)

    def _trial(self, table: Table, start: int) -> Trial:
        if not start:  # every part is held to the same tolerance
            self.slack = rounding_slack(self.old, self.new, table)
        natives = [native and native.take(slice(start, start + table.rows)) for native in self.natives]
        return Trial(self.old, self.new, table, self.new_table, natives, self.slack)

    def _moved(self) -> Moved:
        """A file is read again, for its cells as they are written."""
        file = TableFile(self.data) if isinstance(self.data, str | os.PathLike) else self.data
        if not isinstance(file, TableFile):
            trial = self._trial(read(self.old_data, self.features, names=self.names), 0)
            yield taken_rows(self.data, trial.flipped, self.old), *trial.answers(trial.flipped)
            return
        header, done = file_header(file), 0
        with closing(parts(file, columns_of(self.features), self.names, header)) as found:
            for table, cells in found:
                trial = self._trial(table.with_features(self.features), done)
                yield pa.Table.from_arrays(cells, header).take(trial.flipped), *trial.answers(trial.flipped)
                done += table.rows
