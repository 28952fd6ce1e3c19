"""The entry points, and the notes that they leave on a list."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treerules.learn.first_rules import RulesOrText, learn_below, opened
from treerules.learn.rule_list import heldout
from treerules.learn.rule_list.cost_matrix import CostMatrix
from treerules.learn.rule_list.job import Job, Limits, job_for
from treerules.learn.rule_list.trials import Trials
from treerules.learn.training import Training
from treerules.model.ruleset import RuleSet
from treerules.runtime.counting import recount
from treerules.util.progress import log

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
    rules: RuleSet,
    data: Any,
    target: Any = None,
    *,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    penalty: float | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    first: RulesOrText | None = None,
    seed: int = 0,
) -> RuleSet:
    """One short first-match list in place of any model. It may change decisions.

    The list predicts `target`, a column of `data` or one value per row; without one, it imitates the model.
    It reads only columns that the model reads, and has no more conditions. A `penalty` above 1 gives a
    shorter list, and one below 1 a longer. The rules of `first` stay on top, as in `fit`.
    The result's notes hold its scores on rows that the search did not see.
    """
    limits = Limits(max_rules, max_conditions, penalty, seed)
    job = job_for(rules, data, target, class_weight, None if first is None else opened(first))
    for note in job.training.notes:
        log.info(note)
    result = learn_below(job.training, lambda rest: _reported(replace(job, training=rest), limits))
    log.info(f"Compacted {rules.size} to {result.size}.")
    return result


def compact_curve(
    rules: RuleSet,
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
    trials = Trials(job_for(rules, data, target, class_weight), seed)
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
    trials = Trials(job, limits.seed)
    rules, figures, matrix = trials.run(limits, "Searching for short rules")
    training = job.training
    notes = [*_class_notes(rules, job, matrix), heldout.note(job, figures, sum(map(len, trials.folds)))]
    if job.imitates and rules.is_classifier:
        notes.append("These rules imitate a model, so their counts are of its answers.")
    for note in notes:
        log.info(note)
    counted = recount(rules, training.table, training.outcomes, training.weights)
    return replace(counted, notes=(*training.notes, *notes))


def _class_notes(rules: RuleSet, job: Job, matrix: CostMatrix) -> list[str]:
    if not rules.is_classifier:
        return []
    predicted = {rule.outcome for rule in rules.lists[0].rules}
    present = np.bincount(job.training.outcomes.astype(np.intp), minlength=len(rules.classes))
    boosted, absent = [], []
    for label, rows, boost in zip(rules.classes, present, matrix.boosts, strict=True):
        if rows and label not in predicted:
            absent.append(str(label))
        elif boost > 1:
            boosted.append(f"{label} ({round(boost, 1):,g} times)")
    notes = []
    if boosted:
        notes.append(f"Gave more weight to {_listed(boosted)}, which would hardly be predicted otherwise.")
    if absent:
        notes.append(
            f"No rule predicts {_listed(absent)}: too little to go on, or no room in so short a list."
        )
    return notes


def _listed(words: list[str], most: int = 5) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
