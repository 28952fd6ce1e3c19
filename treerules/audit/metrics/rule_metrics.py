"""The metrics of each rule, from the totals."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from treerules.audit.listing import Claim, listing
from treerules.audit.metrics.drift import Baseline
from treerules.audit.metrics.result import Z95, RuleMetrics, ratio, wilson
from treerules.audit.metrics.totals import Totals
from treerules.model.rules import RuleId

_ROWS_FOR_A_MEAN = 10  # with fewer, a normal interval is too narrow
_SUMS = ("rows", "labelled", "hits", "error", "absolute", "squared", "events", "amount", "event_amount")


class RuleSummariser:
    def __init__(self, totals: Totals, reference: Baseline | None) -> None:
        self.totals, self.reference, self.question = totals, reference, totals.question
        self.rules, self.listing = self.question.rules, listing(self.question.rules)

    @cached_property
    def claims(self) -> list[Claim]:
        claims = list(map(self.listing.claim, range(self.rules.leaf_count)))
        if self.rules.terms and self.rules.is_classifier:
            return [claim._replace(label=self.question.event) for claim in claims]
        return claims

    def never_fired(self, group: int | None) -> list[tuple[int, RuleId | None]]:
        listed, rows = self.listing, self.totals.leaves.get("rows", group).tolist()
        idle = (listed.entries[index] for index in listed.written if not rows[index])
        return [(listed.tree_number(entry), entry.rule.id) for entry in idle]

    @cached_property
    def stored_accuracy(self) -> float | None:
        if len(self.rules.lists) > 1 or self.question.outcome.event is not None:
            return None
        claims = [claim for claim in self.claims if claim.rows != 0]
        if any(claim.weighted or None in (claim.rows, claim.confidence) for claim in claims):
            return None
        hits = sum((claim.rows or 0) * (claim.confidence or 0) for claim in claims)
        return ratio(hits, sum(claim.rows or 0 for claim in claims))

    def metrics(self, group: int | None, limit: int) -> list[RuleMetrics]:
        question, reference, entries = self.question, self.reference, self.listing.entries
        truths = self.totals.by_truth("rows", group).sum(axis=1).tolist()
        all_rows, all_events = sum(truths), 0 if question.true_event is None else truths[question.true_event]
        sums = np.column_stack([self.totals.leaves.get(name, group) for name in _SUMS])
        psi = reference.leaf_psi(sums[:, 0]) if reference else None
        baseline_rows = reference.answers.sum() if reference and reference.title else 0
        stored_rows = [claim.rows or 0 for claim in self.claims]
        stored_totals = np.bincount([entry.tree for entry in entries], stored_rows).tolist()
        is_judged = question.outcome.judges_answers and any(truths[:-1])
        captured, found = [0.0] * len(self.rules.lists), []
        for index in self.listing.written[:limit]:
            entry, claim = entries[index], self.claims[index]
            own = dict(zip(_SUMS, sums[index].tolist(), strict=True))
            share, stored_total = own["rows"] / all_rows, stored_totals[entry.tree]
            stored_share = None if claim.rows is None else ratio(claim.rows, stored_total)
            drift = {"share": _apart(share, all_rows, stored_share, stored_total)}
            fields = self._judged(claim, own, truths[:-1], drift) if question.judges_rules else {}
            if reference and baseline_rows:
                fields["baseline_share"] = float(reference.leaves[index] / baseline_rows)
                drift["share"] = _apart(share, all_rows, fields["baseline_share"], baseline_rows)
            captured[entry.tree] += own["events"]
            fields |= event_metrics(question.true_event is not None, bool(question.amount), own, all_events)
            if question.true_event is not None and not self.rules.terms:
                fields["cumulative_capture"] = ratio(captured[entry.tree], all_events)
            tree = self.listing.tree_number(entry)
            found.append(
                RuleMetrics(
                    *(tree, entry.rule.id, entry.line, self.listing.text(entry), claim.outcome),
                    *(own["rows"], share, claim.rows, stored_share),
                    stored_precision=claim.confidence if is_judged else None,
                    drift=tuple(name for name, drifts in drift.items() if drifts),
                    psi=None if psi is None else float(psi[index]),
                    **fields,
                )
            )
        return found

    def _judged(
        self, claim: Claim, sums: dict[str, float], truths: list[float], drift: dict[str, bool]
    ) -> dict[str, Any]:
        """How right a rule is. This adds to `drift`."""
        labelled, is_prediction = sums["labelled"], not self.rules.terms
        own: dict[str, Any] = {}
        if labelled and claim.label is not None:
            precision = sums["hits"] / labelled
            own = {"precision": precision, "interval": wilson(precision, labelled)}
            own["lift"] = ratio(precision, truths[claim.label] / sum(truths))
            drift["precision"] = not claim.weighted and _apart(
                precision, labelled, claim.confidence, claim.rows
            )
        elif labelled and claim.outcome is not None:
            shift = sums["error"] / labelled
            own = {
                "mean": claim.outcome + shift,
                "mae": sums["absolute"] / labelled if is_prediction else None,
            }
            if labelled >= _ROWS_FOR_A_MEAN:
                spread = Z95 * math.sqrt(max(sums["squared"] - sums["error"] * shift, 0) / (labelled - 1))
                half = spread / math.sqrt(labelled)
                own["interval"] = own["mean"] - half, own["mean"] + half
                if claim.rows and is_prediction:
                    drift["mean"] = abs(shift) > half + spread / math.sqrt(claim.rows)
        return own


def event_metrics(
    has_events: bool, has_amount: bool, sums: dict[str, float], all_events: float
) -> dict[str, Any]:
    """The events and money of any set of rows: a rule's, an answer's, or those of a swap."""
    found: dict[str, Any] = {"amount": sums["amount"]} if has_amount else {}
    if has_events:
        found["events"], found["event_rate"] = sums["events"], ratio(sums["events"], sums["labelled"])
        found["capture"] = ratio(sums["events"], all_events)
        found["event_amount"] = sums["event_amount"] if has_amount else None
    return found


def _apart(share: float, rows: float, stored: float | None, stored_rows: float | None) -> bool:
    """Whether the 95% intervals of two shares have nothing in common."""
    if stored is None or not stored_rows:
        return False
    (low, high), (stored_low, stored_high) = wilson(share, rows), wilson(stored, stored_rows)
    return low > stored_high or high < stored_low
