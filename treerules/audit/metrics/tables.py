"""An evaluation in sentences and tables, for the terminal and for reports."""

from collections.abc import Callable

from treerules.audit.grid import Grid, GridColumn, Heading, Rounded, grid, optional
from treerules.audit.metrics import risk_tables
from treerules.audit.metrics.result import Evaluation, RuleMetrics
from treerules.language.display import (
    aligned,
    amount,
    answer,
    approximate,
    counted,
    plain,
    share,
)
from treerules.language.literals import percent, write_value

_LARGEST_MATRIX = 30
_WIDEST_NAMES = 60  # of all the classes, as the headings of a matrix
_MOST_NAMED = 20


def evaluation_text(found: Evaluation) -> str:
    measures = headlines(found)
    width = max((len(name) for name, _, _ in measures), default=0)
    summary = (
        f"  {name:{width}}  {value}{f'  ({remark})' if remark else ''}" for name, value, remark in measures
    )
    title = f"{plain(found.target or 'Rules')} on {found.table}: {counted(found.rows, 'row')}"
    parts = ["\n".join([title, *summary]), *error_grids(found), *risk_tables.grids(found)]
    if found.trees == 1:
        parts.append(_rule_grid(found))
    parts += "\n".join(remarks(found)), *([gaps] if (gaps := gap_grid(found)).rows else ())
    return "\n\n".join(map(str, [*parts, *filter(None, ["\n".join(found.alerts)])]))


def headlines(found: Evaluation) -> list[tuple[str, str, str]]:
    """Each overall measure's name, its value and what helps to judge it."""
    return [*_error_headlines(found), *risk_tables.headlines(found)]


def _error_headlines(found: Evaluation) -> list[tuple[str, str, str]]:
    if found.accuracy is None or found.accuracy_interval is None:
        if found.mae is None:
            return []
        return [
            ("Mean absolute error", optional(approximate, found.mae), ""),
            ("Root mean squared error", optional(approximate, found.rmse), ""),
            ("Bias", aligned(found.bias or 0, found.rmse or 0, signed=True), "prediction minus truth"),
            ("R²", optional(approximate, found.r2) or "none", ""),
        ]
    low, high = map(share, found.accuracy_interval)
    measures = [
        ("Accuracy", share(found.accuracy), f"95% interval {low} to {high}"),
        ("Stored accuracy", optional(share, found.stored_accuracy), "from the counts in the rules"),
        ("Baseline", optional(share, found.baseline), "always the commonest class"),
    ]
    if found.positive is not None:
        event = plain(found.positive)
        cutoff = optional(_cutoff, found.threshold)
        measures[:0] = [
            ("Cut-off", cutoff, f"the least probability of {event} that is flagged"),
            ("Flagged", optional(share, found.flagged), f"of the rows are predicted {event}"),
            ("Recall", optional(share, found.recall), f"of the {event} rows are flagged"),
            ("Precision", optional(share, found.precision), f"of the flagged rows are {event}"),
        ]
    return [measure for measure in measures if measure[1]]


def _cutoff(threshold: float) -> str:
    """Rounded, unless that would make it look certain."""
    return f"{100 * threshold:.{4 if threshold < 0.999 else 12}g}%"


def remarks(found: Evaluation) -> list[str]:
    """What a reviewer should not miss."""
    idle = [f"{rule}" if found.trees == 1 else f"{rule} of tree {tree}" for tree, rule in found.never_fired]
    never = f"Never fired ({len(idle):,} of {found.rule_count:,}): {_rules(idle)}."
    lines = [never if idle else "Every rule fired."]
    if found.trees == 1 and (drifting := [str(rule.id) for rule in found.rules if rule.drift]):
        source = (found.drift and found.drift.against) or "the stored figures"
        lines.append(f"Further from {source} than chance explains: {_rules(drifting)}.")
    if found.unlabelled == found.rows:
        lines.append("No row has an outcome, so there are no errors to measure.")
        if found.drift is None:
            lines.append("The rules hold no counts of rows, so measuring drift needs --baseline.")
        elif found.drift.against is None and found.drift.score is None and found.drift.answers is None:
            lines.append("The counts of an ensemble do not give its scores, so their drift needs --baseline.")
    elif found.unlabelled:
        lines.append(
            f"Without a true answer, and left out of the errors: {counted(found.unlabelled, 'row')}."
        )
    if found.unknown_labels:
        lines.append(f"Of a class that the rules lack, and so wrong: {counted(found.unknown_labels, 'row')}.")
    if found.unanswered:
        effect = "so wrong" if found.classes else "left out of the errors"
        lines.append(f"Answered with missing, and {effect}: {counted(found.unanswered, 'row')}.")
    if not gap_grid(found).rows:
        lines.append("No missing or unseen values in the columns that the rules read.")
    return lines


def error_grids(found: Evaluation) -> list[Grid]:
    """The confusion matrix, with recall and precision. A large one shows its commonest errors."""
    if not found.classes:
        return []
    names = [plain(part.label) for part in found.classes]
    rates = [[optional(share, part.recall), optional(share, part.precision)] for part in found.classes]
    rate_headings = [Heading("recall", "number"), Heading("precision", "number")]
    if len(names) > _LARGEST_MATRIX:
        rows = [
            [name, f"{part.rows:,}", *rate]
            for name, part, rate in zip(names, found.classes, rates, strict=True)
        ]
        cells = [
            (n, i, j) for i, line in enumerate(found.confusion) for j, n in enumerate(line) if n and i != j
        ]
        peaks = [[names[i], names[j], f"{n:,}"] for n, i, j in sorted(cells, reverse=True)[:_MOST_NAMED]]
        true, count = Heading("true class", "text"), Heading("rows", "number")
        return [
            Grid("Classes", [true, count, *rate_headings], rows),
            Grid("Commonest confusions", [true, Heading("predicted", "text"), count], peaks),
        ]
    tops = names
    if sum(map(len, names)) > _WIDEST_NAMES:
        tops = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{top} {name}" for top, name in zip(tops, names, strict=True)]
    rows = [
        [name, *(f"{n:,}" if n else "." for n in line), *rate]
        for name, line, rate in zip(names, found.confusion, rates, strict=True)
    ]
    headings = [Heading("true \\ predicted", "text"), *(Heading(top, "number") for top in tops)]
    return [Grid("Confusion matrix", [*headings, *rate_headings], rows, is_matrix=True)]


def gap_grid(found: Evaluation) -> Grid:
    def often(cells: int | None) -> str:
        return f"{cells:,} ({share(cells / found.rows)})" if cells else ""

    before = {column.name: column for column in found.drift.columns} if found.drift else {}

    def earlier(name: str, kind: str) -> str:
        return optional(share, getattr(before[name], kind) or None) if before else ""

    columns: list[GridColumn] = [
        ("column", "text", lambda column: plain(column.name)),
        ("missing", "number", lambda column: often(column.missing)),
        ("missing before", "number", lambda column: earlier(column.name, "missing")),
        ("unseen", "number", lambda column: often(column.unseen)),
        ("unseen before", "number", lambda column: earlier(column.name, "unseen")),
        (
            "PSI",
            "number",
            lambda column: risk_tables.three_decimals(before[column.name].psi) if before else "",
        ),
        ("such as", "code", lambda column: ", ".join(map(write_value, column.unseen_examples))),
    ]
    shown = [c for c in found.columns if c.missing or c.unseen or (before and before[c.name].psi)]
    return grid("Missing and unseen values", shown, columns)


def _outcome_column(is_scorecard: bool) -> GridColumn:
    if is_scorecard:
        return "add", "number", lambda rule: approximate(rule.outcome, signed=True)
    return "then", "text", lambda rule: answer(rule.outcome)


def metric_columns(found: Evaluation) -> list[GridColumn]:
    """A rule's metrics on the table, each with the stored one beside it."""

    def rate(rule: RuleMetrics) -> Callable[[float], str]:
        """Spells a precision and its interval alike, and with a decimal where that is near 0 or 1."""
        is_extreme = any(
            0 < min(end, 1 - end) < 0.005 for end in (rule.precision or 0, *(rule.interval or ()))
        )
        return share if found.is_scorecard or is_extreme else percent

    def interval(rule: RuleMetrics) -> str:
        spell = approximate if rule.precision is None else rate(rule)
        return Rounded(" to ".join(map(spell, rule.interval)), rule.interval[0]) if rule.interval else ""

    precision: GridColumn = ("precision", "number", lambda rule: optional(rate(rule), rule.precision))
    if found.is_scorecard and found.positive is not None:
        precision = (
            f"rate of {plain(found.positive)}",
            "number",
            lambda rule: optional(share, rule.precision),
        )
    return [
        ("rows", "number", lambda rule: optional(amount, rule.rows)),
        ("share", "number", lambda rule: optional(share, rule.share)),
        ("stored share", "number", lambda rule: optional(share, rule.stored_share)),
        ("baseline", "number", lambda rule: optional(share, rule.baseline_share)),
        (
            "PSI",
            "number",
            lambda rule: optional(risk_tables.three_decimals, rule.psi if found.shows_drift else None),
        ),
        *(risk_tables.risk_columns(found.event) if found.shows_risk else ()),
        *([] if found.shows_risk and found.is_scorecard else [precision]),
        ("mean", "number", lambda rule: optional(approximate, rule.mean)),
        ("95% interval", "number", interval),
        ("stored precision", "number", lambda rule: optional(percent, rule.stored_precision)),
        ("lift", "number", lambda rule: optional("{:.2f}".format, rule.lift)),
        ("mean error", "number", lambda rule: optional(approximate, rule.mae)),
        ("drift", "text", lambda rule: ", ".join(rule.drift)),
    ]


def _rule_grid(found: Evaluation) -> Grid:
    """For a terminal, where the conditions come last so that long ones do not push the metrics away."""
    columns: list[GridColumn] = [
        ("rule", "number", lambda rule: str(rule.id)),
        _outcome_column(found.is_scorecard),
        *(
            ("stored" if name.startswith("stored") else name, kind, cell)
            for name, kind, cell in metric_columns(found)
        ),
        ("if", "code", lambda rule: rule.conditions),
    ]
    return grid("Rules", found.rules, columns)


def _rules(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f"rule{'s' if len(names) > 1 else ''} {', '.join(names[:_MOST_NAMED])}{more}"
