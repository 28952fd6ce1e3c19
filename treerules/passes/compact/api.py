"""The entry points: one search on all the rows, and a few on part of them to score it honestly."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treerules.core.jit import in_threads
from treerules.core.progress import Advance, log, progress
from treerules.core.ruleset import RuleSet
from treerules.exports import as_rules
from treerules.learn.training import Training
from treerules.passes.compact import heldout
from treerules.passes.compact.finish import finished
from treerules.passes.compact.job import Job, Limits, answers_of, job_for
from treerules.passes.compact.lesson import Lesson, lesson_for
from treerules.passes.compact.search import Search
from treerules.passes.recount import recount

_CHECK_EFFORT = 0.3  # of a search that is only scored, as a share of the real one's
_CURVE_PENALTY = 0.25


def short_list(
    training: Training,
    *,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    penalty: float | None = None,
    seed: int = 0,
) -> RuleSet:
    """One short first-match list, learnt from a table."""
    return _reported(Job(training, training.features), Limits(max_rules, max_conditions, penalty, seed))


def compact(
    rules: Any,
    data: Any,
    target: Any = None,
    *,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    penalty: float | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    seed: int = 0,
) -> RuleSet:
    """One short first-match list in place of any model. It may change decisions.

    The list predicts `target`, a column of `data` or one value per row; without one, it imitates the model.
    It reads only columns that the model reads, and has no more conditions. A `penalty` above 1 gives a
    shorter list, and one below 1 a longer.
    The result's notes hold its scores on rows that the search did not see.
    """
    limits = Limits(max_rules, max_conditions, penalty, seed)
    rules = as_rules(rules)
    job = job_for(rules, data, target, class_weight)
    for note in job.training.notes:
        log.info(note)
    result = _reported(job, limits)
    log.info(f"Compacted {rules.size} to {result.size}.")
    return result


def compact_curve(
    rules: Any,
    data: Any,
    target: Any = None,
    *,
    sizes: Iterable[int] | None = None,
    max_rules: int | None = None,
    penalty: float | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Size against held-out scores: a row for each cap on conditions in `sizes`.

    By default the cap doubles until the list stops growing, under a low penalty. `compact` with a row's
    `max_conditions` and `penalty` gives that row's list.
    """
    limits = Limits(max_rules, None, _CURVE_PENALTY if penalty is None else penalty, seed)
    caps = [2**power for power in range(14)] if sizes is None else sizes
    ladder = [replace(limits, max_conditions=cap) for cap in caps]
    trials = _Trials(job_for(as_rules(rules), data, target, class_weight), seed)
    rows = []
    for rung in ladder:
        result, figures, _ = trials.run(rung, f"Searching for up to {rung.max_conditions:,} conditions")
        rows.append(
            {
                "max_conditions": rung.max_conditions,
                "penalty": rung.penalty,
                **result.size._asdict(),
                **figures,
            }
        )
        if sizes is None and result.size.conditions < 0.75 * (rung.max_conditions or 0) - 1:
            break
    return pd.DataFrame(rows)


def _reported(job: Job, limits: Limits) -> RuleSet:
    trials = _Trials(job, limits.seed)
    rules, figures, lesson = trials.run(limits, "Searching for short rules")
    training = job.training
    notes = [*_class_notes(rules, job, lesson), heldout.note(job, figures, sum(map(len, trials.folds)))]
    if job.imitates and rules.is_classifier:
        notes.append("These rules imitate a model, so their counts are of its answers.")
    for note in notes:
        log.info(note)
    counted = recount(rules, training.table, training.outcomes, training.weights)
    return replace(counted, notes=(*training.notes, *notes))


def _class_notes(rules: RuleSet, job: Job, lesson: Lesson) -> list[str]:
    if not rules.is_classifier:
        return []
    predicted = {rule.outcome for rule in rules.lists[0].rules}
    present = np.bincount(job.training.outcomes.astype(np.intp), minlength=len(rules.classes))
    notes = [
        f"Class {label} was given {boost:g} times its weight, or it would hardly be predicted."
        for label, boost in zip(rules.classes, lesson.boosts, strict=True)
        if boost > 1 and label in predicted
    ]
    absent = [
        str(label)
        for label, rows in zip(rules.classes, present, strict=True)
        if rows and label not in predicted
    ]
    if absent:
        named = ", ".join(absent[:5]) + (f" or {len(absent) - 5:,} more" if len(absent) > 5 else "")
        notes.append(f"No rule predicts {named}: the table gives too little to go on, or the cap no room.")
    return notes


class _Outcome(NamedTuple):
    rules: RuleSet
    figures: dict[str, float]
    lesson: Lesson


class _Trials:
    """Lessons from all the rows and from all but each fold, which can be searched under any limits."""

    def __init__(self, job: Job, seed: int) -> None:
        self.job, self.seed = job, seed
        self.folds = heldout.folds(job, np.random.default_rng(seed))
        everyone = np.arange(job.training.table.rows)
        self.jobs = [job, *(job.take(np.delete(everyone, fold)) for fold in self.folds)]
        with progress("Studying the table", len(self.jobs)) as advance:

            def study(place: int) -> Lesson:
                lesson = lesson_for(self.jobs[place], np.random.default_rng([seed, place, 1]))
                advance(1)
                return lesson

            # The evaluator, which answers for an imitated model, uses the threads itself.
            self.lessons = in_threads(study, range(len(self.jobs)), parallel=not job.imitates)

    def run(self, limits: Limits, description: str) -> _Outcome:
        if self.job.original is not None:
            longest = self.job.original.size.conditions
            given = limits.max_conditions
            limits = replace(limits, max_conditions=longest if given is None else min(given, longest))
        abandoned = threading.Event()
        with progress(description, 1 + _CHECK_EFFORT * len(self.folds)) as advance:
            try:
                (rules, lesson), *checks = in_threads(
                    lambda place: self._search(place, limits, advance, abandoned), range(len(self.jobs))
                )
            finally:
                abandoned.set()  # after Ctrl-C, the threads must not search on
        if not checks:
            return _Outcome(rules, {}, lesson)
        table = self.job.training.table
        answers = [
            answers_of(check, table.take(fold)) for (check, _), fold in zip(checks, self.folds, strict=True)
        ]
        unseen = self.job.take(np.concatenate(self.folds))
        return _Outcome(rules, heldout.figures(unseen, np.concatenate(answers)), lesson)

    def _search(
        self, place: int, limits: Limits, advance: Advance, abandoned: threading.Event
    ) -> tuple[RuleSet, Lesson]:
        effort = _CHECK_EFFORT if place else 1

        def tick(share: float) -> None:
            if abandoned.is_set():
                raise KeyboardInterrupt
            advance(share * effort)

        search = Search(self.lessons[place], limits, np.random.default_rng([self.seed, place, 2]))
        draft = search.run(effort, tick)
        return finished(draft, search.lesson, self.jobs[place]), search.lesson
