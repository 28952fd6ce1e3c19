"""Filling the totals by GROUP BY over the rules' own SQL, so that no row leaves the engine."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np

from treerules.audit.metrics import formulas
from treerules.audit.metrics.columns_sql import amount_sql, group_sql, truth_codes, truth_sql
from treerules.audit.metrics.from_rows import fill_from_rows
from treerules.audit.metrics.groups import group_value
from treerules.audit.metrics.scores import Bands
from treerules.audit.metrics.totals import MOST_GROUPS, UNSEEN_EXAMPLES, Cells, Totals
from treerules.compile.outputs import output_names
from treerules.database.columns import number_sql, text_of
from treerules.database.counting import check_size, tell_fetched
from treerules.database.grouping import (
    Layer,
    Query,
    class_index,
    flag,
    floats,
    grouped,
    integers,
    layer,
    predicates_over,
    summed,
)
from treerules.database.leaves import LeafRows, blended_rows
from treerules.database.scoring import columns_read, scored_layer
from treerules.database.table import DatabaseTable
from treerules.database.terms import Sql
from treerules.model.conditions import Levels
from treerules.model.schema import Kind
from treerules.model.table import Integers
from treerules.util.errors import ExportError

Fetched = dict[str, list[Any]]
_KEYS = ("group", "truth", "key", "bin")
_ROWS_FOR_AN_ORIGIN = 1000


def fill_from_database(totals: Totals, table: DatabaseTable) -> None:
    """Rules or columns that the engine cannot take are measured here instead, on its rows."""
    try:
        check_size(table, totals.question.rules)
        scans = _Scans(totals, table).planned()
    except ExportError as error:
        tell_fetched(table, error)
        fill_from_rows(totals, table)
        return
    totals.title = table.title
    for scan in scans:
        scan()


class _Scans:
    def __init__(self, totals: Totals, table: DatabaseTable) -> None:
        self.totals, self.table, self.question = totals, table, totals.question
        question, self.rules = totals.question, totals.question.rules
        self.term = partial(Sql, dialect=table.dialect)
        columns = columns_read(table, self.rules)
        self.predicates = predicates_over(table, columns, self.rules)
        self.beside = {"truth": truth_sql(table, question.outcome)}
        self.group_kind = Kind.NUMBER
        if question.has_errors and question.outcome.feature:
            self.beside["number"] = number_sql(table, question.outcome.feature.name)
        if question.amount:
            self.beside["amount"] = amount_sql(table, question.features[question.amount], self.predicates)
        if question.by:
            by = question.features[question.by]
            self.beside["group"], self.group_kind = group_sql(table, by, self.predicates, question.period)
        self.unseen = {
            f.name: self.predicates.passing([Levels(f.name, True, frozenset(f.levels))]).sql
            for f in self.rules.columns
            if f.levels is not None
        }
        self.gaps = {}
        for index, feature in enumerate(question.watched):
            # A stored value needs no exact comparison for this, and its type may rule NaN out.
            is_stored = not feature.expression and feature.kind in (Kind.TEXT, Kind.NUMBER)
            if is_stored and (feature.kind is Kind.TEXT or table.holds_integers(columns[feature.name])):
                missing = f"{table.quoted(columns[feature.name])} IS NULL"
            else:
                missing = self.predicates.missing(feature.name).sql
            self.gaps[f"missing {index}"] = flag(missing)
            if feature.name in self.unseen:
                self.gaps[f"unseen {index}"] = flag(self.unseen[feature.name])

    def planned(self) -> list[Callable[[], None]]:
        question, table = self.question, self.table
        queries: list[tuple[Query, Callable[[Fetched], Any]]] = []
        if question.by:  # first, so that a column of identifiers is refused before any long work
            values = grouped(
                "values", layer("by", {"group": self.beside["group"]}, table.source), ["group"], {}
            )
            queries.append((Query(table, values, limit=MOST_GROUPS + 1), self._groups))
        queries.append((Query(table, self._by_leaf()), self._add_leaves))
        if not question.by_leaf:
            queries.append((Query(table, self._by_answer()), self._add_answers))
        if question.ranks and not question.by_leaf:
            queries.append((Query(table, self._by_band()), self._add_bands))
        scans: list[Callable[[], None]] = [partial(_run, *pair) for pair in queries]
        if self.rules.blend:
            scans.append(self._add_blended)
        return [*scans, self._add_examples]

    def _summed(self, rows: Layer, keys: dict[str, str], sums: dict[str, Any], ending: str = "") -> Layer:
        carried = rows.columns
        keys = {name: carried[name] for name in ("group", "truth") if name in carried} | keys
        sums = {name: carried[name] for name in ("amount", *self.gaps) if name in carried} | sums
        return summed(self.table, keys, sums, rows, ending)

    @cached_property
    def _origin(self) -> float:
        number = layer("first", {"number": self.beside["number"]}, self.table.source)
        query = Query(
            self.table, number, f" WHERE {number.columns['number']} IS NOT NULL", _ROWS_FOR_AN_ORIGIN
        )
        numbers = floats(query.fetch()["number"])
        return float(numbers[finite].mean()) if (finite := np.isfinite(numbers)).any() else 0.0

    def _by_leaf(self) -> Layer:
        question = self.question
        sums_errors = question.has_errors and question.judges_rules
        beside = self.beside | (self.gaps if question.by_leaf else {})
        pairs, sums = LeafRows(self.table, self.rules, beside, looks_up=sums_errors), {}
        if sums_errors:
            values = map(self.table.dialect.number, np.nan_to_num(question.leaf_values).tolist())
            truth, answer = self.term(pairs.rows.columns["number"]), self.term(pairs.of_leaf(list(values)))
            sums = formulas.errors(truth, answer, self._origin if question.by_leaf else None)
        return self._summed(pairs.rows, {"key": pairs.leaf}, sums, pairs.ending)

    def _score(self, rows: Layer) -> str:
        event = self.question.event
        return rows.columns["prediction"] if event is None else self._probabilities(rows)[event]

    def _probabilities(self, rows: Layer) -> list[str]:
        return [rows.columns[name] for name in output_names(self.rules, True, False)[1:]]

    def _by_answer(self) -> Layer:
        question, dialect = self.question, self.table.dialect
        needed = self.rules.is_classifier and (question.has_loss or question.cuts is not None)
        rows = scored_layer(self.table, self.rules, self.beside | self.gaps, probabilities=needed)
        prediction, sums = rows.columns["prediction"], {}
        keys = {"key": class_index(self.table, self.rules.classes, prediction)}
        if question.cuts is not None:
            score = self._score(rows)
            arms = [f"WHEN {score} <= {dialect.number(cut)} THEN {i}" for i, cut in enumerate(question.cuts)]
            keys["bin"] = f"CASE {' '.join(arms)} WHEN {score} IS NOT NULL THEN {len(arms)} END"
        if question.has_loss:
            arms = [f"WHEN {index} THEN {own}" for index, own in enumerate(self._probabilities(rows))]
            of_truth = {"of truth": f"CASE {rows.columns['truth']} {' '.join(arms)} END"}
            keys = {name: rows.columns[name] for name in self.beside | self.gaps} | keys | of_truth
            rows = layer("answers", keys, rows)
            keys = {name: rows.columns[name] for name in ("key", "bin") if name in keys}
            sums["loss"] = formulas.loss(Sql, self.term(rows.columns["of truth"]))
        if question.has_errors:
            sums = formulas.errors(self.term(rows.columns["number"]), self.term(prediction), self._origin)
        return self._summed(rows, keys, sums)

    def _by_band(self) -> Layer:
        """Window functions rank every distinct score, and only the totals of each percentile come back."""
        question, number = self.question, self.table.dialect.number
        keys = ["group"] if question.by else []
        beside = {name: self.beside[name] for name in ("truth", *keys)}
        rows = scored_layer(self.table, self.rules, beside, probabilities=self.rules.is_classifier)
        rows = layer(
            "scores",
            {name: rows.columns[name] for name in beside} | {"score": self._score(rows)},
            rows,
        )
        truth, one, zero = rows.columns["truth"], number(1.0), number(0.0)
        is_event = "1 = 0" if question.true_event is None else f"{truth} = {question.true_event}"
        counts = {
            "events": f"SUM(CASE WHEN {is_event} THEN {one} ELSE {zero} END)",
            "others": f"SUM(CASE WHEN {is_event} THEN {zero} ELSE {one} END)",
        }
        ranked = [] if question.is_baseline else [truth]
        ranked += [rows.columns["score"]] if self.rules.answers_missing else []
        where = " AND ".join(f"{own} IS NOT NULL" for own in ranked)
        rows = grouped("distinct", rows, [*keys, "score"], counts, where)
        if question.by:  # each score stands once in its group, and once among all rows
            group = f"CASE WHEN copies.n = 1 THEN {rows.columns['group']} END"
            twice = " CROSS JOIN (SELECT 1 AS n UNION ALL SELECT 0) AS copies"
            rows, keys = (
                layer("copied", rows.columns | {"group": group, "in group": "copies.n"}, rows, twice),
                ["in group", "group"],
            )
            rows = grouped("merged", rows, [*keys, "score"], {n: f"SUM({rows.columns[n]})" for n in counts})
        whole = f"PARTITION BY {', '.join(rows.columns[key] for key in keys)}" if keys else ""
        so_far = f"{whole} ORDER BY {rows.columns['score']} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
        windows = {
            f"{scope}{name}": f"SUM({rows.columns[name]}) OVER ({window})"
            for scope, window in (("so far ", so_far), ("all ", whole))
            for name in counts
        }
        rows = layer("running", rows.columns | windows, rows)
        pairs = (
            [self.term(rows.columns[scope + name]) for name in counts] for scope in ("", "so far ", "all ")
        )
        terms = formulas.band_terms(Sql, self.term(rows.columns["score"]), *pairs)
        rows = layer("ranked", {key: rows.columns[key] for key in keys} | terms, rows)
        totals = {name: f"{how}({rows.columns[name]})" for name, how in formulas.BAND_TOTALS.items()}
        return grouped("bands", rows, [*keys, "band"], totals)

    def _add_blended(self) -> None:
        table = self.table
        names = [table.column(f.name) for f in self.question.features.values() if not f.is_derived]
        rows = blended_rows(table, self.rules, {name: table.quoted(name) for name in names})
        fill_from_rows(self.totals, rows, leaves_only=True)

    def _value(self, cell: Any) -> Hashable:
        is_text = self.group_kind is Kind.TEXT and cell is not None
        return group_value(
            text_of(self.table, cell) if is_text else cell, self.group_kind, self.question.period
        )

    def _groups(self, found: Fetched) -> Integers | None:
        return self.totals.group_indices(map(self._value, found["group"])) if "group" in found else None

    def _cells(self, found: Fetched) -> Cells:
        """This adds the gaps, if the query has them."""
        groups = self._groups(found)
        sums = {name: floats(cells) for name, cells in found.items() if name not in _KEYS}
        for name in self.gaps.keys() & sums.keys():
            kind, index = name.split()
            self.totals.gaps.add(groups, np.full(len(found["key"]), int(index)), {kind: sums.pop(name)})
        truths = integers(truth_codes(self.question.outcome, found["truth"]))
        return Cells(groups, integers(found["key"]), truths, sums)

    def _add_leaves(self, found: Fetched) -> None:
        cells = self._cells(found)
        with np.errstate(all="ignore"):
            self.totals.add_leaves(cells)

    def _add_answers(self, found: Fetched) -> None:
        self.totals.add_answers(cells := self._cells(found))
        if "bin" in found:
            bins = floats(found["bin"])
            rows = cells.sums["rows"] * ~np.isnan(bins)
            self.totals.bins.add(cells.groups, np.nan_to_num(bins).astype(np.intp), {"rows": rows})

    def _add_bands(self, found: Fetched) -> None:
        members: dict[int | None, list[int]] = {}
        for row in np.argsort(floats(found["band"])).tolist():
            in_group = "in group" in found and found["in group"][row]
            group = (
                int(self.totals.group_indices([self._value(found["group"][row])])[0]) if in_group else None
            )
            members.setdefault(group, []).append(row)
        columns: dict[str, Any] = {name: floats(found[name]) for name in ("band", *formulas.BAND_TOTALS)}
        for group, rows in members.items():
            self.totals.bands[group] = Bands(**{name: own[rows] for name, own in columns.items()})

    def _add_examples(self) -> None:
        """One more scan of each column that has unseen categories, for the commonest."""
        table, unseen = self.table, self.totals.gaps.get("unseen", None)
        for name in (f.name for f, cells in zip(self.question.watched, unseen, strict=True) if cells):
            level = self.predicates.operands[name]
            level = f"CAST({level} AS TEXT) COLLATE BINARY" if table.dialect_name == "sqlite" else level
            rows = layer("unseen", {"level": level}, table.source, f" WHERE {self.unseen[name]}")
            rows = grouped("levels", rows, ["level"], {"rows": table.count})
            order = f" ORDER BY {rows.columns['rows']} DESC, {rows.columns['level']}"
            found = Query(table, rows, order, UNSEEN_EXAMPLES).fetch()
            for cell, count in zip(found["level"], found["rows"], strict=True):
                self.totals.unseen[name][text_of(table, cell)] = int(count)


def _run(query: Query, add: Callable[[Fetched], Any]) -> None:
    add(query.fetch())
