"""The table of rules in a report."""

from functools import cache
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from treerules.audit.grid import Grid, GridColumn, Rounded, grid, optional
from treerules.audit.listing import NO_CONDITIONS, Entry, listing
from treerules.audit.metrics import tables
from treerules.audit.report.summary import scored_classes
from treerules.language.display import amount, answer, approximate, plain, with_wide_spaces
from treerules.language.literals import percent
from treerules.language.phrases import features_behind, write_condition
from treerules.language.rounding import rounded_condition
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.wording import is_handwritten

if TYPE_CHECKING:
    from treerules.audit.metrics.result import Evaluation

_BESIDE_AN_EVENT_RATE = {"precision", "95% interval", "stored precision", "lift"}
_PAGE, _CHARACTER, _CELL_PADDING, _BARS = 516, 4.9, 8, 78  # widths in points, as report.css prints them
_CRAMPED, _ROOMY = 110, 200  # for the conditions
_SHORT_TABLE = 12


class RuleTable:
    """The first `limit` rules, with their stored support or their metrics on a table."""

    def __init__(self, rules: RuleSet, evaluation: "Evaluation | None", limit: int) -> None:
        self.rules, self.listing = rules, listing(rules)
        self.entries = [self.listing.entries[index] for index in self.listing.written[:limit]]
        self.claims = list(map(self.listing.claim, self.listing.written[:limit]))
        self.measured = evaluation.first_rules(limit) if evaluation else []
        self.repeats_stored = bool(self.measured) and all(
            rule.stored_rows is not None and abs(rule.rows - rule.stored_rows) < 0.01
            for rule in self.measured
        )
        """Whether the table is, by all signs, the one that the stored counts came from."""
        self._phrase = cache(self._written)
        metrics = self._metric_columns(evaluation) if evaluation else self._support_columns()
        self.grid: Grid = grid("Rules", range(len(self.entries)), [*self._own_columns(), *metrics])

    def features_read(self) -> list[list[str]]:
        """For each rule, the features that it tests and those that they are computed from."""
        return [features_behind(self.listing.conditions(entry), self.rules.schema) for entry in self.entries]

    def needs_landscape(self) -> bool:
        """Turning the page leaves the one before it part empty, so a short table may cramp its conditions."""
        others = 0.0
        for heading, cells in zip(self.grid.headings, zip(*self.grid.rows, strict=True), strict=True):
            if heading.kind != "conditions" and heading.name != "because":
                others += _CELL_PADDING + _CHARACTER * max(map(cell_len, [*heading.name.split(), *cells]))
        others += _BARS * bool(self.rules.terms)
        return _PAGE - others < (_CRAMPED if len(self.entries) <= _SHORT_TABLE else _ROOMY)

    def point_bars(self) -> list[float]:
        """For a scorecard, each rule's points as a share of the largest."""
        points = [claim.outcome for claim in self.claims] if self.rules.terms else []
        largest = max(map(abs, points), default=0) or 1
        return [own / largest for own in points]

    def _own_columns(self) -> list[GridColumn]:
        entries, classes = self.entries, scored_classes(self.rules)
        adds = all(model.combine is Combine.SUM for model in self.rules.innermost)
        is_number = any(isinstance(claim.outcome, float) for claim in self.claims)
        scored = set(classes)
        heading = "add" if adds else "then"
        if len(scored) == 1 and None not in scored and not self.rules.terms:
            heading += f" {'to' if adds else 'for'} {plain(classes[0])}"

        def scored_class(i: int) -> str:
            return optional(plain, classes[entries[i].tree]) if len(scored) > 1 else ""

        return [
            ("tree", "number", lambda i: str(entries[i].tree + 1) if self.listing.trees > 1 else ""),
            ("rule", "text" if self.rules.has_names else "number", lambda i: str(entries[i].rule.id)),
            ("if", "conditions", lambda i: self._conditions(entries[i])),
            ("class", "text", scored_class),
            (
                heading,
                "number" if is_number else "text",
                lambda i: self._outcome(self.claims[i].outcome, adds),
            ),
            ("because", "text", lambda i: entries[i].rule.reason or ""),
        ]

    def _outcome(self, outcome: Any, adds: bool) -> str:
        if isinstance(outcome, tuple):
            pairs = zip(self.rules.classes, outcome, strict=True)
            return ", ".join(f"{plain(label)} {approximate(score, adds)}" for label, score in pairs)
        return Rounded(approximate(outcome, adds), outcome) if isinstance(outcome, float) else answer(outcome)

    def _conditions(self, entry: Entry) -> str:
        conditions = self.listing.conditions(entry)
        # Equal conditions may differ in their words.
        phrase = self._written if is_handwritten(conditions) else self._phrase
        return "\n".join(phrase(test, len(conditions) == 1) for test in conditions) or NO_CONDITIONS

    def _written(self, condition: Any, alone: bool) -> str:
        schema = self.rules.schema
        return with_wide_spaces(write_condition(rounded_condition(condition, schema), schema, alone))

    def _support_columns(self) -> list[GridColumn]:
        return [
            ("rows", "number", lambda i: optional(amount, self.claims[i].rows)),
            ("confidence", "number", lambda i: optional(percent, self.claims[i].confidence)),
        ]

    def _metric_columns(self, found: "Evaluation") -> list[GridColumn]:
        """Without those that would only repeat another."""
        has_rate = found.shows_risk and found.event_rate is not None and len(found.classes) <= 2
        return [
            (name, kind, lambda i, cell=cell: cell(self.measured[i]))  # type: ignore[misc]
            for name, kind, cell in tables.metric_columns(found)
            if not (has_rate and name in _BESIDE_AN_EVENT_RATE)
            and not (self.repeats_stored and name == "stored share")
            and not (found.trees > 1 and name == "cumulative")
        ]
