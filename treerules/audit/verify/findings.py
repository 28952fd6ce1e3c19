"""What verify reports: how much of the model the rows reached, and where an export answered otherwise."""

import json
import math
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.serialise import as_data, json_text
from treerules.audit.verify.rows import InputRows, OutputColumns
from treerules.language.display import counted
from treerules.language.literals import write_name, write_value
from treerules.logic.space import Space
from treerules.model.bounds import number_text
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Table
from treerules.runtime.predict import BLENDED
from treerules.util.templates import render

MOST_MISMATCHES_KEPT = 1000
_MISMATCHES_SHOWN = 10


class Mismatch(NamedTuple):
    table: str
    row: int
    """Counted from 1."""
    values: dict[str, Any]
    output: str
    """The first output that differs."""
    expected: Any
    found: Any

    def __str__(self) -> str:
        values = ", ".join(
            f"{write_name(name)} = {_shown_cell(value)}" for name, value in self.values.items()
        )
        return (
            f"row {self.row:,} of {self.table}: {self.output} is {_shown(self.found)}, "
            f"but should be {_shown(self.expected)}\n    {values}"
        )


@dataclass
class Check:
    """One export's result."""

    export: str
    rows: int = 0
    mismatch_count: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    """The first MOST_MISMATCHES_KEPT."""
    error: str | None = None
    """Why the export did not run, or cannot be vouched for."""
    outputs: list[str] = field(default_factory=list)
    """Those that were compared."""

    @property
    def ok(self) -> bool:
        return not self.mismatch_count and self.error is None

    def compare(
        self, rules: RuleSet, rows: InputRows, expected: OutputColumns, forms: list[OutputColumns]
    ) -> None:
        wrong: dict[int, tuple[str, Any, Any]] = {}
        for answers in forms:
            for output, found in answers.items():
                if output == "reason_1" and output not in expected:
                    raise ValueError("It gives reasons. Say with --reasons and --toward what they should be.")
                if output not in expected:
                    raise ValueError(f"It has the output {output!r}, which these rules do not give.")
                for row in _differing(rules, output, expected[output], found):
                    wrong.setdefault(
                        row, (output, _plain(expected[output][row], rules), _plain(found[row], rules))
                    )
        self.outputs = list(dict.fromkeys(chain(self.outputs, *forms)))
        self.rows += rows.table.rows
        self.mismatch_count += len(wrong)
        kept = sorted(wrong)[: MOST_MISMATCHES_KEPT - len(self.mismatches)]
        for row, values in zip(kept, rows.take(np.array(kept, np.intp)).records(), strict=True):
            self.mismatches.append(Mismatch(rows.table.name, int(rows.numbers[row]), values, *wrong[row]))


class Covered(NamedTuple):
    reached: int
    total: int


def coverage(rules: RuleSet, table: Table, rules_reached: int) -> dict[str, Covered]:
    """How much of a model some rows try, as measured on the rows themselves."""
    space, thresholds, unseen = Space(rules.tests), [], []
    computed = table.with_features(f for f in rules.needed_features if f.is_derived).columns
    for feature in rules.used_features:
        name, kind, column = feature.name, feature.kind, computed[feature.name]
        if kind.is_temporal or (kind.is_number and feature.is_derived):
            # No row may give the very next value, so any will do that no other threshold parts from it.
            met = np.isin(
                range(len(space.cuts[name]) + 1),
                np.searchsorted(space.cuts[name], column.values[~column.missing]),
            )
            thresholds += (met[:-1] & met[1:]).tolist()
        elif kind.is_number:
            above = [math.nextafter(cut, math.inf) for cut in space.cuts[name]]
            thresholds += (np.isin(space.cuts[name], column.values) & np.isin(above, column.values)).tolist()
        elif kind is Kind.TEXT and not feature.is_derived:
            used = {column.levels[code] for code in np.unique(column.values) if code >= 0}
            unseen.append(bool(used.difference(space.levels[name], rules.schema[name].levels or ())))
    gaps = [bool(column.missing.any()) for column in table.columns.values()]
    return {
        "rules reached": Covered(rules_reached, rules.size.rules),
        "thresholds tried from both sides": Covered(sum(thresholds), len(thresholds)),
        "columns tried with a missing value": Covered(sum(gaps), len(gaps)),
        "text columns tried with an unseen category": Covered(sum(unseen), len(unseen)),
    }


@dataclass(frozen=True)
class Verification:
    """True if every export ran and agreed on every row."""

    checks: list[Check]
    coverage: dict[str, Covered]
    probe_rows: int
    data_rows: int
    notes: list[str]
    evaluator: Check
    """The same check of `rules.predict`, which is no export."""

    @property
    def ok(self) -> bool:
        return all(check.ok for check in [*self.checks, self.evaluator])

    @property
    def mismatches(self) -> list[Mismatch]:
        return [mismatch for check in [*self.checks, self.evaluator] for mismatch in check.mismatches]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return render("verify.j2", result=self, count=counted, shown=_MISMATCHES_SHOWN).rstrip()

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        return json.loads(json_text({"ok": self.ok, **as_data(self)}))


def _differing(rules: RuleSet, output: str, expected: Any, found: Any) -> list[int]:
    if len(found) != len(expected):
        raise ValueError(f"It gave {len(found):,} answers for {len(expected):,} rows.")
    if output.startswith("rule") and rules.has_names:
        agree = expected.astype(str) == np.array(found, object).astype(str)
    elif output.startswith("rule"):
        is_plain = isinstance(found, np.ndarray) and found.dtype != object
        agree = expected == (found if is_plain else np.array([BLENDED if c is None else c for c in found]))
    elif output.startswith("reason") or (output == "prediction" and rules.is_classifier):
        agree = expected.astype(object) == np.array(found, object)
    else:
        # Libraries differ in the last bits of exp and log, and terms that cancel leave such bits behind.
        size = np.abs(expected[np.isfinite(expected)])
        slack = 1e-12 * (float(np.median(size)) if output == "prediction" and len(size) else 1)
        agree = np.isclose(
            np.array(found, np.float64), expected, rtol=1e-9, atol=slack, equal_nan=rules.answers_missing
        )
    return np.flatnonzero(~agree).tolist()


def _plain(value: Any, rules: RuleSet) -> Any:
    if rules.answers_missing and value != value:
        return None
    return value.item() if isinstance(value, np.generic) else value


def _shown_cell(value: Any) -> str:
    return number_text(value) if isinstance(value, float) and value == value else _shown(value)


def _shown(value: Any) -> str:
    if isinstance(value, date):
        return str(value)
    return "NULL" if value is None else write_value(value)
