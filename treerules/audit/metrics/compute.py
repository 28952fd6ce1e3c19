"""`evaluate`: how rules do on a table, with or without its outcomes."""

from dataclasses import replace
from typing import Any

from treerules.audit.metrics.drift import AlertLimits, Baseline, baseline_question, stored_totals
from treerules.audit.metrics.from_rows import fill_from_rows
from treerules.audit.metrics.groups import PERIODS
from treerules.audit.metrics.outcomes import Outcome, outcome_of
from treerules.audit.metrics.question import Question
from treerules.audit.metrics.result import Evaluation
from treerules.audit.metrics.summarise import Summariser
from treerules.audit.metrics.totals import Totals
from treerules.language.display import counted
from treerules.language.literals import write_value
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.runtime.counting import Recount
from treerules.tables.header import is_stream
from treerules.tables.names import AbsentColumn
from treerules.targets.text.writer import with_figures
from treerules.util.errors import DataError, OptionError, choose
from treerules.util.remote_table import RemoteTable


def evaluate(
    rules: RuleSet,
    data: Any,
    target: str | None = None,
    *,
    positive: Label | None = None,
    amount: str | None = None,
    by: str | None = None,
    period: str | None = None,
    baseline: Any = None,
    max_psi: float | None = None,
    max_missing: float | None = None,
    max_unseen: float | None = None,
    recount: bool = False,
) -> Evaluation:
    """Errors, risk and drift, overall and rule by rule. Print the result, or read its fields.

    `target` names the column of outcomes, if the rules do not. Without outcomes, or with `target=""`, the
    result has drift and gaps. `positive` is the outcome that is the event; it need be no answer of the
    rules. `amount` names a column of money. `by` repeats it all for each value of a column, or for each
    `period` of a date: "day", "month", "quarter" or "year".
    Drift is from the counts in the rules, or from the table `baseline`. What passes `max_psi`, or the
    shares `max_missing` and `max_unseen`, is listed in `alerts`.
    With `recount`, `recounted` is the rule file with this table's support, and its layout as it was.
    """
    limits = AlertLimits(max_psi, max_missing, max_unseen)
    question = Question(
        rules, outcome_of(rules.target, target, positive), positive, amount or None, by or None, period
    )
    _check_options(question, limits, recount)
    reference = _reference(question, baseline)
    if max_psi is not None and reference is None:
        raise OptionError(
            "These rules do not say how many rows each covers, so there is no drift to limit. "
            "Give --baseline, or add counts with `treerules evaluate RULES DATA --write`."
        )
    question = reference.asked(question) if reference else question
    # Outcomes that only the rules name may not have come yet.
    may_lack = target is None and question.outcome.judges_answers
    try:
        totals, count = _totals(question, data, recount)
    except AbsentColumn as error:
        if not may_lack or error.name != rules.target.name:
            raise
        if is_stream(data):
            raise DataError(f"{error} To go without outcomes, give --target ''.") from None
        question = replace(question, outcome=Outcome(rules.target))
        _check_options(question, limits, recount)
        totals, count = _totals(question, data, recount)
    _check_outcomes(totals, may_lack and not recount, recount)
    found = Summariser(totals, reference, limits).evaluation()
    if count is None:
        return found
    return replace(found, recounted=with_figures(rules, count.result(rows_only=not question.outcome.feature)))


def _totals(question: Question, data: Any, recount: bool = False) -> tuple[Totals, Recount | None]:
    totals, count = Totals(question), Recount(question.rules) if recount else None
    if isinstance(data, RemoteTable):
        count = _in_engine(totals, data, recount)
    else:
        fill_from_rows(totals, data, count)
    totals.finish()
    return totals, count


def _in_engine(totals: Totals, table: Any, recount: bool) -> Recount | None:
    from treerules.audit.metrics.from_database import fill_from_database
    from treerules.database.columns import outcome_sql
    from treerules.database.counting import count_rules

    fill_from_database(totals, table)
    rules, target = totals.question.rules, totals.question.outcome.feature
    if not recount:
        return None
    return count_rules(table, rules, outcome_sql(table, rules.target, target.name) if target else "0")


def _reference(question: Question, baseline: Any) -> Baseline | None:
    if baseline is None:
        stored = stored_totals(question)
        return Baseline(stored, None) if stored else None
    totals, _ = _totals(baseline_question(question), baseline)
    if not totals.by_truth("rows", None).any():
        raise DataError("The baseline has no rows, so there is nothing to compare with.")
    return Baseline(
        totals, "the baseline" if totals.title.lower() in ("the table", "the query") else totals.title
    )


def _check_options(question: Question, limits: AlertLimits, recount: bool) -> None:
    if question.period is not None:
        choose("period", question.period, PERIODS)
        if question.by is None:
            raise OptionError("--period needs --by, which names the column of dates.")
    for name, limit in limits._asdict().items():
        if limit is not None and not (limit >= 0 and (name == "psi" or limit <= 1)):
            wanted = "0 or more, such as 0.2" if name == "psi" else "a share from 0 to 1, such as 0.05"
            raise OptionError(f"--max-{name} must be {wanted}, not {limit:g}.")
    if recount and question.outcome.event is not None:
        raise OptionError(
            "The outcomes are not the answers of these rules, so the file cannot hold their counts. "
            "To write the rows of each rule, drop --positive and give --target ''."
        )
    supports = (support for block in question.rules.lists for support in block.answers.supports)
    if recount and not question.outcome.feature and any(support and support.counts for support in supports):
        raise OptionError(
            "Without outcomes, --write would erase the class counts in these rules. "
            "Name a column that has them with --target."
        )


def _check_outcomes(totals: Totals, may_lack: bool, recount: bool) -> None:
    outcome, rules = totals.question.outcome, totals.question.rules
    *truths, unknown, missing = totals.by_truth("rows", None).sum(axis=1).tolist()
    labelled = sum(truths) + unknown
    if outcome.feature is None or (may_lack and not labelled):
        if not missing:
            raise DataError(f"{totals.title} has no rows, so there is nothing to measure.")
        return
    name = outcome.feature.name
    if not labelled:
        raise DataError(
            f"{totals.title} has no row with a value in {name!r}, so there is nothing to compare with."
        )
    if outcome.event is not None and not truths[1]:
        raise DataError(
            f"{totals.title} has no row in which {name!r} is {outcome.event!r}, nor is that an answer of the "
            "rules. Spell --positive as the table does."
        )
    if unknown == labelled or (unknown and recount):
        raise DataError(
            f"{totals.title}: in {counted(unknown, 'row')}, {name!r} is none of the classes "
            f"{', '.join(map(write_value, rules.classes[:10]))}. If those are actions, name the outcome that "
            "they are to catch with --positive. Otherwise correct the table, or list every class on "
            "the rule file's `target` line (`target: number` if it predicts a number)."
        )
