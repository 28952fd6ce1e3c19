"""Events, money, scores, groups and drift, in headlines and tables."""

from collections.abc import Callable
from typing import Any

from treerules.audit.grid import Grid, GridColumn, grid, optional
from treerules.audit.metrics.result import AnswerMetrics, Evaluation, Stability
from treerules.language.display import amount, approximate, counted, plain, share
from treerules.model.schema import Label

_MOST_ANSWERS_BESIDE_GROUPS = 6

three_decimals = "{:.3f}".format


def headlines(found: Evaluation) -> list[tuple[str, str, str]]:
    event, measures = plain(found.event), []
    if found.shows_risk and found.events is not None:
        measures.append(
            ("Event rate", optional(share, found.event_rate), f"{event} in {counted(found.events, 'row')}")
        )
    if found.amount is not None:
        part = optional(lambda own: f"{approximate(own)} of it {event}", found.event_amount)
        measures.append(("Amount", approximate(found.amount), part))
    bound = f", to within {found.ranking_error:.1g}" if found.ranking_error else ""
    measures += [
        ("AUC", optional("{:.4f}".format, found.auc), f"of the score for {event}{bound}"),
        ("KS", optional("{:.4f}".format, found.ks), ""),
        ("Log loss", optional(approximate, found.log_loss), ""),
    ]
    if found.shows_drift and (drift := found.drift):
        against = f"against {drift.against or 'the stored counts'}"
        where = f"the largest, in tree {drift.tree}, " if found.trees > 1 else ""
        where = "the largest of any rule, " if found.is_scorecard else where
        measures += [
            _stability("PSI of the rules", drift.rules, where + against),
            _stability("PSI of the score", drift.score, against),
            _stability("PSI of the answers", drift.answers, against),
        ]
    return [measure for measure in measures if measure[1]]


def _stability(name: str, found: Stability | None, remark: str) -> tuple[str, str, str]:
    if found is None:
        return name, "", ""
    verdict = "more than chance explains" if found.psi > found.chance else "chance could explain it"
    return name, three_decimals(found.psi), f"{remark}; {verdict}"


def risk_columns(event: Label | None, with_capture: bool = True) -> list[GridColumn]:
    """For a rule, an answer or a swap."""
    name = plain(event)
    captures: list[GridColumn] = [
        ("capture", "number", lambda part: optional(share, part.capture)),
        ("cumulative", "number", lambda part: optional(share, part.cumulative_capture)),
    ]
    return [
        (name, "number", lambda part: optional(amount, part.events)),
        (f"{name} rate", "number", lambda part: optional(share, part.event_rate)),
        *(captures if with_capture else ()),
        ("amount", "number", lambda part: optional(approximate, part.amount)),
        (f"{name} amount", "number", lambda part: optional(approximate, part.event_amount)),
    ]


def grids(found: Evaluation) -> list[Grid]:
    """Those that were asked for, and have rows."""
    tables = [
        *([answer_grid(found)] if found.shows_risk or found.shows_drift else ()),
        *([calibration_grid(found)] if found.shows_risk else ()),
        *group_grids(found),
    ]
    return [table for table in tables if table.rows]


def answer_grid(found: Evaluation) -> Grid:
    before = "baseline" if found.drift and found.drift.against else "stored"
    columns: list[GridColumn] = [
        ("answer", "text", lambda part: plain(part.answer)),
        ("rows", "number", lambda part: f"{part.rows:,}"),
        ("share", "number", lambda part: share(part.share)),
        (before, "number", lambda part: optional(share, part.baseline_share if found.shows_drift else None)),
        *(risk_columns(found.event) if found.shows_risk else ()),
    ]
    return grid("Answers", found.answers, columns)


def calibration_grid(found: Evaluation) -> Grid:
    columns: list[GridColumn] = [
        ("rows", "number", lambda point: f"{point.rows:,}"),
        ("predicted", "number", lambda point: share(point.predicted)),
        ("observed", "number", lambda point: share(point.observed)),
    ]
    return grid(f"Calibration of {plain(found.event)}, from the lowest scores", found.calibration, columns)


def group_grids(found: Evaluation) -> list[Grid]:
    """Each group's measures, and then its share of each answer, with the ratio to the highest group's."""
    if not found.groups:
        return []
    groups, name = found.groups, plain(found.by)
    first: GridColumn = (name, "text", plain)

    def of_group(cell: Callable[[Evaluation], str]) -> Callable[[Any], str]:
        return lambda value: cell(groups[value])

    def psi(part: str) -> Callable[[Evaluation], str]:
        def cell(own: Evaluation) -> str:
            stability = getattr(own.drift, part, None) if found.shows_drift else None
            return three_decimals(stability.psi) if stability else ""

        return cell

    measures: list[GridColumn] = [
        ("rows", "number", lambda own: f"{own.rows:,}"),
        *risk_columns(found.event, with_capture=False),
        ("accuracy", "number", lambda own: optional(share, own.accuracy)),
        ("mean error", "number", lambda own: optional(approximate, own.mae)),
        ("bias", "number", lambda own: optional(approximate, own.bias)),
        ("AUC", "number", lambda own: optional(three_decimals, own.auc)),
        ("KS", "number", lambda own: optional(three_decimals, own.ks)),
        ("PSI of rules", "number", psi("rules")),
        ("PSI of score", "number", psi("score")),
    ]
    overall = grid(f"By {name}", list(groups), [first, *((n, kind, of_group(c)) for n, kind, c in measures)])
    answers = {value: {part.answer: part for part in own.answers} for value, own in groups.items()}

    def rate(part: AnswerMetrics) -> str:
        return share(part.share) + optional(" ({:.2f})".format, part.ratio)

    title = f"Answers by {name}: the share of each group, and its ratio to the highest"
    if any(part.share and not 0 < (part.ratio or 0) <= 1 for own in groups.values() for part in own.answers):
        title += " of the larger groups"
    labels = [part.answer for part in found.answers]
    if len(labels) > _MOST_ANSWERS_BESIDE_GROUPS:
        pairs = [(value, answers[value][label]) for value in groups for label in labels]
        long: list[GridColumn] = [
            (name, "text", lambda pair: plain(pair[0])),
            ("answer", "text", lambda pair: plain(pair[1].answer)),
            ("share", "number", lambda pair: rate(pair[1])),
        ]
        return [overall, grid(title, [pair for pair in pairs if pair[1].rows], long)]

    def column(label: Label | None) -> GridColumn:
        return plain(label), "number", lambda value: rate(answers[value][label])

    return [overall, grid(title, list(groups) if labels else [], [first, *map(column, labels)])]
