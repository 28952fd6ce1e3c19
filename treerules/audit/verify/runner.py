"""Running exports on tables, a part at a time, against the answers that they should give."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from treerules.audit.models import Model
from treerules.audit.verify.cutoffs import with_ties_settled
from treerules.audit.verify.exports import Evaluator, Export
from treerules.audit.verify.real_tables import (
    Answered,
    key_column,
    plain_batches,
)
from treerules.audit.verify.reasons import expected_reasons
from treerules.audit.verify.rows import as_outputs, with_nan_rows
from treerules.compile.reasons import ReasonPlan
from treerules.database.table import DatabaseTable
from treerules.language.display import counted
from treerules.model.rules import RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind
from treerules.model.scorecard import NO_RULE
from treerules.model.table import Table
from treerules.runtime.predict import BLENDED
from treerules.runtime.reference import Expected, expected_answers
from treerules.tables.frames import from_frame
from treerules.tables.header import is_stream
from treerules.tables.reading import chunks, chunks_for, column_names, columns_of, needed_features
from treerules.util.progress import Advance
from treerules.util.table_file import TableFile

if TYPE_CHECKING:
    from treerules.importers.native import NativeAnswers

# Every row walks every tree, so all the probes of a large ensemble would take time quadratic in its size.
_MOST_WALKS = 2_000_000
_MOST_CELLS = 10_000_000  # likewise, every row has every column
_FEWEST_PROBES = 2000
_MOST_ROWS_AT_ONCE = 50_000


class Runner:
    def __init__(self, rules: RuleSet, advance: Advance, plan: ReasonPlan | None = None) -> None:
        self.rules, self.advance, self.plan = rules, advance, plan
        self.overruled = self.near_ties = self.refused = 0
        """Rows on which a fitted model differs from its rules, does so only by rounding, or raises."""
        self.tidied: dict[str, dict[str, str | None]] = {}
        """By column: the cells of the data that the table reader changes, and the rules do not."""

    def as_stored(self, data: Any) -> Iterator[Table]:
        """The rows with their text as it stands in the file, which is how a database would load it."""
        rules = self.rules
        form = TableFile(data) if isinstance(data, str | os.PathLike) else data
        has_text = any(feature.kind is Kind.TEXT for feature in rules.columns)
        rereadable = has_text and isinstance(form, TableFile) and not is_stream(form)
        for table in chunks_for(rules, data):
            for name, column in table.columns.items():
                for cell in column.spellings.keys() - rules.schema[name].spellings.keys():
                    self.tidied.setdefault(name, {})[cell] = column.spellings[cell]
            if not rereadable:
                yield table
        if rereadable:
            yield from chunks(form._replace(verbatim=True), self._raw_columns(), names=column_names(rules))

    def _raw_columns(self) -> list[Feature]:
        """Without their other spellings, which are for the exports to read."""
        return [replace(feature, expression=None) for feature in columns_of(needed_features(self.rules))]

    def run_on(
        self,
        real: DatabaseTable,
        inputs: Mapping[str, str],
        keys: Sequence[str],
        model: Model,
        answered: list[Answered],
        others: list[Export],
    ) -> int:
        """One scan for each of `answered`; the `others` run on the rows of the first. Returns its rows."""
        rules, counts = self.rules, list[int]()
        features = self._raw_columns()
        for export in (*answered,) or (None,):
            exports, done = [*filter(None, [export]), *(() if counts else others)], 0
            self.overruled = self.near_ties = self.refused = 0
            with closing(export.batches() if export else plain_batches(real, inputs)) as batches:
                for batch in filter(len, batches):
                    table = from_frame(batch, features, title=real.title, first_row=done + 1)
                    named = {
                        name: key_column(batch.column(name)) for name in keys if name not in rules.schema
                    }
                    native = model.answering(batch) if model.answering else None
                    self.refused += int((~native.answered).sum()) if native else 0
                    self.run(exports, replace(table, columns=named | table.columns), done, native, None, done)
                    done += table.rows
            counts.append(done)
        return max(counts)

    def run(
        self,
        exports: list[Export],
        table: Table,
        rows_before: int = 0,
        native: "NativeAnswers | None" = None,
        tidied: Mapping[str, Mapping[str, str | None]] | None = None,
        native_start: int = 0,
    ) -> int:
        """Run the exports on a table, and say how many rules it reaches.

        `native` has the model's answers for the data from the row `native_start` on.
        """
        rules = self.rules
        reached: list[set[RuleId]] = [set() for _ in rules.lists]
        # Few enough rows at a time that every tree's answer for them fits in memory.
        size = min(_MOST_ROWS_AT_ONCE, default_max_rows(rules))
        for start in range(0, table.rows, size):
            part, first = table.take(slice(start, start + size)), rows_before + start
            changed = {name: part.columns[name].respelt(cells) for name, cells in (tidied or {}).items()}
            meant = replace(part, columns=part.columns | changed)
            expected = with_ties_settled(rules, expected_answers(rules, meant), meant)
            if native is not None:
                expected = self._overruled(
                    expected, native.take(slice(first - native_start, first - native_start + part.rows))
                )
            for known, ids in zip(reached, expected.rule_ids.T, strict=True):
                known.update((ids if rules.has_names else np.unique(ids)).tolist())
            rows, outputs = with_nan_rows(part, first + 1), as_outputs(rules, *expected[:3])
            outputs |= expected_reasons(rules, meant, expected.rule_ids, self.plan) if self.plan else {}
            for export in exports:
                given = with_nan_rows(meant, first + 1) if changed and isinstance(export, Evaluator) else rows
                with reporting_errors(export):
                    for some, forms in export.answers(given) if export.check.error is None else ():
                        wanted = {name: values[some.numbers - first - 1] for name, values in outputs.items()}
                        export.check.compare(rules, some, wanted, forms)
                self.advance(1)
        return sum(len(known - {NO_RULE if rules.terms else BLENDED}) for known in reached)

    def _overruled(self, expected: Expected, native: "NativeAnswers") -> Expected:
        """The model's own answers, wherever rounding does not explain how they differ from the rules'."""
        wrong = native.differing(self.rules, expected)
        self.overruled += int(wrong.sum())
        if self.rules.is_classifier:
            other_label = (native.predictions != expected.predictions) & native.answered
            self.near_ties += int((other_label & ~wrong).sum())
        shares = expected.probabilities
        if shares is not None and native.probabilities is not None:
            shares = np.where(wrong[:, None], native.probabilities, shares)
        labels = np.where(wrong, native.predictions, expected.predictions)
        return expected._replace(predictions=labels, probabilities=shares)

    def notes(self, model: Model) -> Iterator[str]:
        if self.refused:
            yield f"The model refuses {counted(self.refused, 'row')}. There its rules stand in for it."
        if model.native is not None or model.answering:
            yield "On the data, the exports are compared with the model's own predict."
        for name, cells in self.tidied.items():
            yield (
                f"`treerules predict` tidies cells of {name!r} such as {min(cells)!r}, and no export does. "
                "Tidy the table, or list those cells after `reading` in the feature's line."
            )
        if self.overruled:
            yield f"The rules differ from the model on {counted(self.overruled, 'row')} of the data."
        if self.near_ties:
            rows = counted(self.near_ties, "row")
            yield f"On {rows}, two classes tie within the model's rounding, and it picks the other one."


@contextmanager
def reporting_errors(export: Export) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # whatever an engine or an edited file raises is a finding
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:500]}"
        with suppress(Exception, SystemExit):  # if the error names no such column, it stands as it is
            unused = set(export.features_read()) - {feature.name for feature in export.rules.columns}
            named = (
                name for name in sorted(unused) if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", message)
            )
            message = f"It reads the column {next(named)!r}, which the rules do not use. Export it again."
        export.check.error = export.check.error or message


def default_max_rows(rules: RuleSet) -> int:
    columns = max(1, len(rules.needed_features))
    return max(_FEWEST_PROBES, min(_MOST_WALKS // len(rules.lists), _MOST_CELLS // columns))
