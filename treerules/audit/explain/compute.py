"""`explain`: why each row of a table gets its prediction."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd

from treerules.audit.explain.contributions import split_scores
from treerules.audit.explain.counterfactual import smallest_change
from treerules.audit.explain.result import Contributions, Explanation, Term
from treerules.audit.listing import listing
from treerules.model.conditions import simple_parts
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind
from treerules.model.table import Integers, Table
from treerules.runtime.predict import BLENDED, Outputs, batches
from treerules.runtime.program import program
from treerules.runtime.rows import one_row, presentable
from treerules.tables.frames import is_row
from treerules.tables.reading import read_for
from treerules.util.errors import OptionError

_ROWS_PRINTED = 20
_CELLS_SPELT_AT_ONCE = 1 << 18  # rows times lists


def explain(
    rules: RuleSet, data: Any, *, row: int | None = None, top: int | None = 5
) -> "Explanations | Explanation":
    """Why each row gets its prediction: a sequence with one explanation a row.

    For one row, given as a mapping of values or by its number in `data` from 1, it is that explanation alone.
    Where scores add up, `top` is how many rules and features are named; None names them all.
    """
    if top is not None and top < 0:
        raise OptionError(f"top cannot be {top}: use 0 or more.")
    if row is not None:
        table = one_row(rules, data, row)
        return Explanations(rules, table, top, 1 if is_row(row) else row)[0]
    if is_row(data):
        return Explanations(rules, one_row(rules, None, data), top)[0]
    return Explanations(rules, read_for(rules, data), top)


class Explanations(Sequence[Explanation]):
    """The rule of every row is found at once. A row's explanation is spelt out when it is asked for."""

    def __init__(self, rules: RuleSet, table: Table, top: int | None = 5, first_row: int = 1) -> None:
        self.rules, self.table, self.top, self.first_row = rules, presentable(table), top, first_row
        self._outputs = Outputs(rules, table)
        self.entries: Integers = (
            self._outputs.leaves()[:, 0] if _by_rule(rules) else np.full(table.rows, BLENDED)
        )
        """For each row, where its rule stands in file order; BLENDED where several rules decide."""

    def __len__(self) -> int:
        return self.table.rows

    @overload
    def __getitem__(self, index: int) -> Explanation: ...

    @overload
    def __getitem__(self, index: slice) -> list[Explanation]: ...

    def __getitem__(self, index: int | slice) -> Explanation | list[Explanation]:
        rows = range(len(self))[index]
        return list(self.at(np.array(rows))) if isinstance(rows, range) else next(self.at(np.array([rows])))

    def __iter__(self) -> Iterator[Explanation]:
        return self.at(np.arange(len(self)))

    def at(self, rows: Integers) -> Iterator[Explanation]:
        """The explanations of the rows at some positions."""
        rows = rows.astype(np.intp)
        for start, table in batches(self.rules, self.table.take(rows), _CELLS_SPELT_AT_ONCE):
            part = rows[start : start + table.rows]
            yield from _Batch(self.rules, table, self.top).explanations(
                part + self.first_row, self.entries[part]
            )

    def to_frame(self) -> pd.DataFrame:
        """A row's prediction, rule, conditions and values; for an ensemble, its score by feature instead."""
        rules, table = self.rules, self.table
        answers = self._outputs.predictions()
        columns: list[tuple[str, Any]] = [("prediction", pd.Series(answers, dtype=answers.dtype, copy=False))]
        names = [feature.name for feature in rules.used_features]
        if _by_rule(rules):
            listed, blended = listing(rules), self.entries == BLENDED
            ids = program(rules).leaf_ids.take(self.entries)
            codes, texts = pd.factorize(np.array(list(map(listed.text, listed.entries)), object))
            columns.append(("rule", pd.arrays.IntegerArray(ids, blended)))
            columns.append(
                (
                    "conditions",
                    pd.Categorical.from_codes(
                        np.append(codes, -1).take(self.entries), pd.Index(texts), validate=False
                    ),
                )
            )
            columns += [(name, _values(table, name)) for name in names]
        else:
            figures = np.empty((table.rows, 2 + len(names)))
            for start, part in batches(rules, table):
                split = split_scores(rules, part)
                figures[start : start + part.rows] = np.column_stack(
                    [split.score, split.average, split.features]
                )
            columns += zip(["score", "average", *names], figures.T, strict=True)
        # A feature may share its name with one of the first columns.
        frame = pd.DataFrame(dict(enumerate(values for _, values in columns)), copy=False)
        frame.columns = pd.Index([name for name, _ in columns])
        return frame

    def __str__(self) -> str:
        if len(self) == 1:
            return str(self[0])
        lines = [explanation.summary() for explanation in self[:_ROWS_PRINTED]]
        return "\n".join(
            [*lines, f"and {len(self) - len(lines):,} more"] if len(self) > len(lines) else lines
        )

    __repr__ = __str__


class _Batch:
    def __init__(self, rules: RuleSet, table: Table, top: int | None) -> None:
        self.rules, self.table, self.top, self.listing = rules, table, top, listing(rules)

    def explanations(self, numbers: Integers, entries: Integers) -> Iterator[Explanation]:
        rules, table = self.rules, self.table
        outputs = Outputs(rules, table)
        answers, chances = outputs.predictions().tolist(), [None] * table.rows
        if rules.is_classifier and rules.has_probabilities:
            chances = outputs.probabilities()[np.arange(table.rows), outputs.classes()].tolist()
        shared = self._contributions(table.take(entries == BLENDED))
        for place, (number, position) in enumerate(zip(numbers.tolist(), entries.tolist(), strict=True)):
            entry = None if position == BLENDED else self.listing.entries[position]
            parts = None if entry else next(shared)
            conditions = self.listing.conditions(entry) if entry else ()
            tested = [[test.feature for test in simple_parts([condition])] for condition in conditions]
            names = self._features_of(parts) if parts else [name for names in tested for name in names]
            yield Explanation(
                row=number,
                prediction=answers[place],
                probability=chances[place],
                rule=entry.rule.id if entry else None,
                line=entry.line if entry else None,
                conditions=self.listing.phrases(entry) if entry else [],
                tested=tested,
                values={name: table.columns[name].value(place) for name in names},
                contributions=parts,
                _change=lambda place=place: smallest_change(rules, table.row(place)),  # type: ignore[misc]
            )

    def _contributions(self, table: Table) -> Iterator[Contributions]:
        rules, split = self.rules, split_scores(self.rules, table)
        names = [feature.name for feature in rules.used_features]
        one_tree = _by_rule(rules)
        scored: Sequence[Any] = rules.classes[-rules.score_count :] or [None]
        found = ((visit.rows, visit.leaves, visit.weights, values) for visit, values in split.rules)
        rows, entries, parts, values = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((-parts, -abs(values), rows))
        for row, terms in enumerate(np.split(order, np.bincount(rows, minlength=table.rows).cumsum()[:-1])):
            named, credits = terms[: None if one_tree else self.top], split.features[row]
            leading = np.argsort(-abs(credits), kind="stable")[: np.count_nonzero(credits)]
            yield Contributions(
                score=split.score[row].item(),
                label=scored[split.columns[row]],
                base=split.base[row].item(),
                rules=list(
                    map(self._term, entries[named].tolist(), parts[named].tolist(), values[named].tolist())
                ),
                other_rules=values[terms[len(named) :]].sum().item(),
                average=split.average[row].item(),
                features={names[i]: credits[i].item() for i in leading[: self.top].tolist()},
                other_features=credits[leading[len(leading[: self.top]) :]].sum().item(),
                blends_one_tree=one_tree,
            )

    def _features_of(self, parts: Contributions) -> list[str]:
        """Those that the contributions name; in a blend, also all that its rules read."""
        listed, names = self.listing, list(parts.features)
        for term in parts.rules if parts.blends_one_tree else ():
            entry = listed.entries[listed.positions[0][term.rule]]
            names += (test.feature for test in simple_parts(listed.conditions(entry)))
        return names

    def _term(self, position: int, part: float, value: float) -> Term:
        entry = self.listing.entries[position]
        return Term(entry.place + 1, entry.rule.id, entry.line, self.listing.text(entry), part, value)


def _by_rule(rules: RuleSet) -> bool:
    """Whether one rule decides each row, unless it is blended."""
    return len(rules.lists) == 1 and listing(rules).predicts_alone


def _values(table: Table, name: str) -> Any:
    column = table.columns[name]
    if column.kind is Kind.TEXT:
        return pd.Categorical.from_codes(column.values, pd.Index(column.levels, dtype=object), validate=False)
    return (
        pd.arrays.BooleanArray(column.values == 1, column.missing)
        if column.kind is Kind.BOOLEAN
        else column.values
    )
