"""Two models on a table in a database. The engine counts, and gives a few rows as examples."""

from collections import Counter
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from treerules.audit.diff.moved_rows import Moved
from treerules.audit.diff.regions import Region
from treerules.audit.diff.result import Change
from treerules.audit.diff.schemas import schema_of
from treerules.audit.diff.swaps import CHANGES, FALLS, RISES, STAYS, Stakes, SwapCells
from treerules.audit.diff.trials import (
    LARGEST_SHIFTS,
    ROUNDING,
    ROWS_THAT_SHOW_SIZE,
    Trial,
    may_round,
    pair_numbers,
    rounding_slack,
    same_labels,
)
from treerules.audit.metrics.columns_sql import amount_sql, truth_codes, truth_sql
from treerules.database.grouping import (
    Layer,
    Query,
    class_index,
    floats,
    integers,
    layer,
    predicates_over,
    stored_name,
    summed,
    with_outputs,
)
from treerules.database.leaves import numbered
from treerules.database.scoring import check_types, columns_read
from treerules.database.table import DatabaseTable
from treerules.model.ruleset import RuleSet
from treerules.tables.reading import read
from treerules.targets.sql.predicates import joined
from treerules.util.errors import ExportError

_REGIONS_IN_A_SCAN = 500
_ROWS_AT_ONCE = 1 << 15


class EngineTrial:
    """What a `Trial` of the data gives. An ExportError says that the engine cannot run these models."""

    def __init__(self, old: RuleSet, new: RuleSet, table: DatabaseTable, stakes: Stakes) -> None:
        if old.is_classifier != new.is_classifier:
            raise ExportError("One model gives labels and the other numbers.")
        self.old, self.new, self.table = old, new, table
        self.features = tuple(schema_of(old, new).values())
        self.columns = columns_read(table, old) | columns_read(table, new)
        for rules in old, new:
            check_types(table, rules, self.columns)
        self.are_lists = len(old.lists) == len(new.lists) == 1 and not (old.terms or new.terms)
        self._slack = self._rounding_slack()
        beside = {"truth": truth_sql(table, stakes.outcome)}
        if stakes.amount:
            amount = schema_of(old, new).get(stakes.amount.name, stakes.amount)
            beside["amount"] = amount_sql(table, amount, predicates_over(table, self.columns, old, new))
        self.answered = rows = self._answered(beside)
        keys: dict[str, str] = {
            name: rows.columns[name]
            for name in ("old", "new", "move", "truth", "pair")
            if name in rows.columns
        }
        sums = {"amount": rows.columns["amount"]} if stakes.amount else {}
        found = Query(table, summed(table, keys, sums, rows)).fetch()
        counts = floats(found["rows"])
        self.cells = SwapCells(
            integers(found["old"]),
            integers(found["new"]),
            integers(found["move"]),
            integers(truth_codes(stakes.outcome, found["truth"])),
            counts,
            floats(found["amount"]) if stakes.amount else np.zeros(len(counts)),
        )
        self._pairs = set(found.get("pair", ()))

    def _rounding_slack(self) -> float | None:
        if not may_round(self.old, self.new):
            return None
        first = self._typed(self.table.head(ROWS_THAT_SHOW_SIZE, list(self.columns.values()) or None))
        return rounding_slack(self.old, self.new, first)

    def _typed(self, rows: pa.Table) -> Any:
        return read(rows, self.features)

    def _answered(self, beside: dict[str, str]) -> Layer:
        """Each row's columns, both answers and how they differ. `pair` numbers the two rules of a move."""
        table, old, new = self.table, self.old, self.new
        inputs = {f"column {name}": table.quoted(column) for name, column in self.columns.items()}
        rows = layer("inputs", inputs | beside, table.source)
        for side, rules in ("old", old), ("new", new):
            read_from = {feature.name: f"column {feature.name}" for feature in rules.columns}
            rows = with_outputs(
                table, numbered(rules) if self.are_lists else rules, side, rows, read_from, self.are_lists
            )
        codes = {
            side: class_index(table, rules.classes, rows.columns[f"{side} prediction"])
            for side, rules in (("old", old), ("new", new))
        }
        rows = layer("codes", rows.columns | codes, rows)
        # This zero keeps Spark from copying both models into a filter, which it takes minutes to plan.
        fence = " + CAST(rand(0) AS INT)" if table.dialect_name == "spark" else ""
        rows = layer("moves", rows.columns | {"move": self._move(rows.columns) + fence}, rows)
        if not self.are_lists:
            return rows
        own = rows.columns
        pair = f"({own['old rule']} - 1) * {new.leaf_count} + {own['new rule']} - 1"
        return layer("pairs", own | {"pair": f"CASE WHEN {own['move']} <> {STAYS} THEN {pair} END"}, rows)

    def _move(self, columns: dict[str, str]) -> str:
        old, new, number = self.old, self.new, self.table.dialect.number
        if old.is_classifier:
            width, alike = len(new.classes) + 1, map(str, np.flatnonzero(same_labels(old, new)).tolist())
            stays = f"{columns['old']} * {width} + {columns['new']} IN ({', '.join(alike)})"
            return f"CASE WHEN {stays} THEN {STAYS} ELSE {CHANGES} END"
        before, after = columns["old prediction"], columns["new prediction"]
        arms = [f"WHEN {columns['old']} <> {columns['new']} THEN {CHANGES}"]
        if self._slack is not None:
            slack = f"{number(self._slack)} + {number(ROUNDING)} * ABS({after})"
            arms.append(f"WHEN ABS({before} - {after}) <= {slack} THEN {STAYS}")
        arms += f"WHEN {after} > {before} THEN {RISES}", f"WHEN {after} < {before} THEN {FALLS}"
        return f"CASE {' '.join(arms)} ELSE {STAYS} END"

    def counted(self, regions: list[Region]) -> list[Region]:
        """The regions with their rows. Their examples stay made up."""
        names = {
            name: stored_name(self.table, self.answered.columns[f"column {name}"]) for name in self.columns
        }
        predicates, tests = predicates_over(self.table, names, self.old, self.new), {}
        for index, pairs in enumerate(pair_numbers(self.old, self.new, regions)):
            region = regions[index]
            if taken := sorted(pairs & self._pairs):
                holds = [predicates.passing(region.conditions)] if region.conditions else []
                listed = f"{self.answered.columns['pair']} IN ({', '.join(map(str, taken))})"
                tests[index] = f"{listed} AND ({joined('AND', holds).sql})" if holds else listed
        counts = self._counts(list(tests.items()))
        return [region.with_rows(counts[index]) for index, region in enumerate(regions)]

    def _counts(self, tests: list[tuple[int, str]], at_once: int = _REGIONS_IN_A_SCAN) -> Counter[int]:
        counts = Counter[int]()
        for start in range(0, len(tests), at_once):
            own = tests[start : start + at_once]
            region = f"CASE {' '.join(f'WHEN {test} THEN {index}' for index, test in own)} ELSE -1 END"
            try:
                query = Query(
                    self.table,
                    summed(self.table, {"region": region}, {}, self.answered, self._moved(self.answered)),
                )
            except ExportError:
                if len(own) == 1:
                    raise
                counts += self._counts(own, len(own) // 2)
            else:
                found = query.fetch()
                counts.update(dict(zip(map(int, found["region"]), map(int, found["rows"]), strict=True)))
        return counts

    def _moved(self, rows: Layer) -> str:
        return f" WHERE {rows.columns['move']} <> {STAYS}"

    def changes(self) -> list[Change]:
        """A row for each change of label, or the rows whose numbers move furthest."""
        if not self.cells.moves.any():
            return []
        rows, own = self.answered, self.answered.columns
        window = f"PARTITION BY {own['old']}, {own['new']} ORDER BY {own['move']}"
        if not self.old.is_classifier:
            window = f"ORDER BY COALESCE(ABS({own['new prediction']} - {own['old prediction']}), -1) DESC"
        cells = {column: own[f"column {name}"] for name, column in self.columns.items()}
        rank = ""  # no column has this name
        rows = layer("examples", cells | {rank: f"ROW_NUMBER() OVER ({window})"}, rows, self._moved(rows))
        most = 1 if self.old.is_classifier else LARGEST_SHIFTS
        query = Query(
            self.table, rows, f" WHERE {rows.columns[rank]} <= {most} ORDER BY {rows.columns[rank]}"
        )
        examples = self.table.fetch(query.sql).rename_columns(query.names)
        changes = Trial(self.old, self.new, self._typed(examples)).changes(counted=False)
        if not self.old.is_classifier:
            return changes
        sizes = Counter[Any]()
        for was, now, size in zip(self.cells.old, self.cells.new, self.cells.rows, strict=True):
            sizes[[*self.old.classes, None][was], [*self.new.classes, None][now]] += int(size)
        return [change._replace(rows=sizes[change.old, change.new]) for change in changes]

    def moved_rows(self) -> Moved:
        """All the columns of the rows that move, with their old and new answers."""
        table = self.table
        kept = {f"kept {index}": table.quoted(name) for index, name in enumerate(table.header)}
        rows = self._answered(kept)
        answers = ["old", "new"] if self.old.is_classifier else ["old prediction", "new prediction"]
        rows = layer(
            "moved", {name: rows.columns[name] for name in (*kept, *answers)}, rows, self._moved(rows)
        )
        with closing(table.engine.stream(Query(table, rows).sql, _ROWS_AT_ONCE)) as batches:
            for batch in batches:
                before, after = (
                    [[*rules.classes, None][code] for code in own] if rules.is_classifier else own
                    for rules, own in zip(
                        (self.old, self.new), (c.to_pylist() for c in batch.columns[-2:]), strict=True
                    )
                )
                yield pa.Table.from_arrays(batch.columns[:-2], table.header), before, after
