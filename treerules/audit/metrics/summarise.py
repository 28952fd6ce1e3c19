"""From the totals to an `Evaluation`, for all rows and for each group."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treerules.audit.metrics.drift import AlertLimits, Baseline, alerts
from treerules.audit.metrics.groups import in_order
from treerules.audit.metrics.ranking import ranking_metrics
from treerules.audit.metrics.result import (
    AnswerMetrics,
    ClassMetrics,
    ColumnMetrics,
    Evaluation,
    ratio,
    wilson,
)
from treerules.audit.metrics.rule_metrics import RuleSummariser, event_metrics
from treerules.audit.metrics.totals import UNSEEN_EXAMPLES, Totals
from treerules.model.cutoff import named_event
from treerules.model.table import Floats

_ROWS_OF_A_LARGE_GROUP = 30


def sums_by_outcome(rows: Floats, amount: Floats, event: int | None) -> dict[str, Any]:
    """What `event_metrics` takes, from totals with a row for each truth, of which `missing` is last."""
    found = {"rows": rows.sum(axis=0), "labelled": rows[:-1].sum(axis=0), "amount": amount.sum(axis=0)}
    return found if event is None else found | {"events": rows[event], "event_amount": amount[event]}


class Summariser:
    def __init__(self, totals: Totals, reference: Baseline | None, limits: AlertLimits) -> None:
        self.totals, self.reference, self.limits = totals, reference, limits
        self.question, self.rules = totals.question, totals.question.rules
        self.per_rule = RuleSummariser(totals, reference)

    def evaluation(self) -> Evaluation:
        totals, question = self.totals, self.question
        highest = self._highest_shares() if totals.groups else None
        groups = {
            shown: self._of(totals.groups[value], highest)
            for shown, value in in_order(totals.groups, question.period is not None)
        }
        return replace(self._of(None, None), groups=groups, by=question.by)

    def _highest_shares(self) -> Floats:
        """For each answer. Chance alone gives a small group an extreme share, so it sets no standard."""
        rows = np.array(
            [self.totals.by_truth("rows", group).sum(axis=0) for group in self.totals.groups.values()]
        )
        sizes = rows.sum(axis=1)
        large = (sizes >= _ROWS_OF_A_LARGE_GROUP) | (sizes > sizes.max() / 2)
        return (rows[large] / sizes[large, None]).max(axis=0)

    def _shares(self, group: int | None) -> Floats:
        rows = self.totals.by_truth("rows", group).sum(axis=0)
        return rows / max(rows.sum(), 1)

    def _of(self, group: int | None, highest: Floats | None) -> Evaluation:
        totals, question, listed = self.totals, self.question, self.per_rule.listing
        counts, target = totals.by_truth("rows", group), question.outcome.feature
        metrics = self._outcomes(group, counts)
        if question.outcome.judges_answers and counts[:-1].any():
            metrics |= (
                self._classes(group, counts) if self.rules.is_classifier else self._numbers(group, counts)
            )
        if question.true_event is not None and group in totals.bands:
            metrics |= ranking_metrics(totals.bands[group], self.rules.is_classifier)
        found = Evaluation(
            table="the table" if totals.title == "The table" else totals.title,
            target=target.name if target else None,
            rows=int(counts.sum()),
            unlabelled=int(counts[-1].sum()),
            is_scorecard=bool(self.rules.terms),
            trees=listed.trees,
            rule_count=len(listed.written),
            stored_accuracy=self.per_rule.stored_accuracy if target else None,
            never_fired=self.per_rule.never_fired(group),
            columns=self._columns(group),
            answers=self._answers(group, counts, highest),
            drift=self.reference.drift(totals, group) if self.reference else None,
            shows_risk=question.positive is not None or question.amount is not None,
            shows_drift=not counts[:-1].any()
            or any(limit is not None for limit in self.limits)
            or self._has_baseline,
            first_rules=partial(self.per_rule.metrics, group),
            **metrics,
        )
        return replace(found, alerts=list(alerts(found, self.limits)))

    @property
    def _has_baseline(self) -> bool:
        return bool(self.reference and self.reference.title)

    def _outcomes(self, group: int | None, counts: Floats) -> dict[str, Any]:
        question, event = self.question, self.question.true_event
        sums = sums_by_outcome(counts, self.totals.by_truth("amount", group), event)
        whole = {name: float(own.sum()) for name, own in sums.items()}
        found = event_metrics(event is not None, bool(question.amount), whole, 0)
        found.pop("capture", None)
        label = question.outcome.event if question.event is None else self.rules.classes[question.event]
        return found | {"event": label}

    def _answers(self, group: int | None, counts: Floats, highest: Floats | None) -> list[AnswerMetrics]:
        """The riskiest first, so that capture adds up in the order in which a policy acts."""
        question, event = self.question, self.question.true_event
        if not self.rules.is_classifier:
            return []
        sums = sums_by_outcome(counts, self.totals.by_truth("amount", group), event)
        all_events, shares = 0.0 if event is None else float(counts[event].sum()), self._shares(group)
        before = self.reference.answers if self.reference and self.reference.answers.any() else None
        found = []
        for index, label in enumerate([*self.rules.classes, *[None] * self.rules.answers_missing]):
            own = {name: float(values[index]) for name, values in sums.items()}
            found.append(
                AnswerMetrics(
                    label,
                    int(own["rows"]),
                    float(shares[index]),
                    baseline_share=None if before is None else float(before[index] / before.sum()),
                    ratio=None if highest is None else ratio(float(shares[index]), float(highest[index])),
                    **event_metrics(event is not None, bool(question.amount), own, all_events),
                )
            )
        found.sort(key=lambda part: 1 if part.event_rate is None else -part.event_rate)
        captured = np.cumsum([part.events or 0 for part in found]).tolist()
        return [
            part._replace(cumulative_capture=ratio(events, all_events))
            for part, events in zip(found, captured, strict=True)
        ]

    def _classes(self, group: int | None, by_truth: Floats) -> dict[str, Any]:
        rules, event, counts = self.rules, self.question.event, by_truth[:-1].astype(np.int64)
        hits, rows = counts.diagonal()[:-1].tolist(), int(counts.sum())
        *actual, unknown = counts.sum(axis=1).tolist()
        *predicted, unanswered = counts.sum(axis=0).tolist()
        found: dict[str, Any] = {}
        if event is not None and (self.question.positive is not None or named_event(rules) is not None):
            found = {
                "positive": rules.classes[event],
                "threshold": rules.threshold if rules.positive == rules.classes[event] else None,
                "flagged": predicted[event] / rows,
                "recall": ratio(hits[event], actual[event]),
                "precision": ratio(hits[event], predicted[event]),
            }
        if self.question.has_loss:
            found["log_loss"] = ratio(float(self.totals.by_truth("loss", group)[:-2].sum()), rows - unknown)
        return found | {
            "unknown_labels": unknown,
            "unanswered": unanswered,
            "accuracy": sum(hits) / rows,
            "accuracy_interval": wilson(sum(hits) / rows, rows),
            "baseline": max(actual) / rows,
            "confusion": counts[:-1, :-1].tolist(),
            "classes": [
                ClassMetrics(label, true, ratio(right, said), ratio(right, true))
                for label, right, true, said in zip(rules.classes, hits, actual, predicted, strict=True)
            ],
        }

    def _numbers(self, group: int | None, counts: Floats) -> dict[str, Any]:
        rows, unanswered = counts[0].tolist()
        if not rows:
            return {"unanswered": int(unanswered)}
        error, absolute, squared, shift, second = (
            float(self.totals.by_truth(name, group)[0, 0]) / rows
            for name in ("error", "absolute", "squared", "spread", "spread_squared")
        )
        variance = second - shift * shift
        return {
            "mae": absolute,
            "rmse": math.sqrt(squared),
            "bias": 0.0 - error,
            # What is left of a constant is rounding, where it differs from the origin.
            "r2": 1 - squared / variance if variance > 1e-12 * second else None,
            "unanswered": int(unanswered),
        }

    def _columns(self, group: int | None) -> list[ColumnMetrics]:
        totals, found = self.totals, []
        missing, unseen = (
            totals.gaps.get(name, group).astype(int).tolist() for name in ("missing", "unseen")
        )
        for index, feature in enumerate(self.question.watched):
            counts = totals.unseen[feature.name] if group is None else {}
            examples = sorted(counts, key=lambda level: (-counts[level], level))[:UNSEEN_EXAMPLES]
            has_levels = feature.levels is not None and not feature.is_derived
            found.append(
                ColumnMetrics(feature.name, missing[index], unseen[index] if has_levels else None, examples)
            )
        return found
