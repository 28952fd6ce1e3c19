"""The entry points, and the notes that they leave on a list."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treerules.learn.rule_list.problem import Limits, Problem, problem_for
from treerules.learn.rule_list.trials import Trials
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats
from treerules.util.progress import log

_CURVE_PENALTY = 0.25


def compact(
    rules: RuleSet,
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
    problem = problem_for(rules, data, target, class_weight)
    for note in problem.training.notes:
        log.info(note)
    result = short_list(problem, limits)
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
    ladder = [(cap, replace(limits, max_conditions=cap)) for cap in caps]  # checked before the long work
    trials, rows = Trials(problem_for(rules, data, target, class_weight), seed), []
    for cap, capped in ladder:
        result, metrics, _ = trials.run(capped, f"Searching for up to {cap:,} conditions")
        rows.append({"max_conditions": cap, "penalty": limits.penalty, **result.size._asdict(), **metrics})
        if sizes is None and result.size.conditions < 0.75 * cap - 1:
            break
    return pd.DataFrame(rows)


def short_list(problem: Problem, limits: Limits) -> RuleSet:
    """The list, with notes on its held-out metrics and on classes that it would have ignored."""
    trials = Trials(problem, limits.seed)
    rules, metrics, boosts = trials.run(limits, "Searching for short rules")
    notes = _class_notes(rules, problem, boosts) if problem.classes else []
    notes.append(_held_out_note(problem, metrics, sum(map(len, trials.folds))))
    if problem.imitates and problem.classes:
        notes.append("These rules imitate a model, so their counts are of its answers.")
    for note in notes:
        log.info(note)
    return replace(rules, notes=(*problem.training.notes, *notes))


def _held_out_note(problem: Problem, metrics: dict[str, float], rows: int) -> str:
    if not rows:
        return "There are too few rows to hold any out, so there is no held-out score."
    agreement = "agreement with the original" + ("" if problem.classes else " (R2)") + " {:.3f}"
    forms = {"accuracy": "accuracy {:.3f}", "rmse": "RMSE {:.4g}", "r2": "R2 {:.3f}", "agreement": agreement}
    scores = ", ".join(forms[name].format(value) for name, value in metrics.items())
    weighted = "" if problem.training.weights is None else "weighted "
    return f"Held-out {weighted}{scores}, on {rows:,} rows that repeats of this search did not see."


def _class_notes(rules: RuleSet, problem: Problem, boosts: Floats) -> list[str]:
    predicted, boosted, absent = rules.lists[0].answers.outcomes, [], []
    for index in np.unique(problem.labels):
        label = problem.training.target.classes[index]
        if label not in predicted:
            absent.append(str(label))
        elif boosts[index] > 1:
            boosted.append(f"{label} ({round(boosts[index], 1):,g} times)")
    forms = {
        "Gave more weight to {}, which would hardly be predicted otherwise.": boosted,
        "No rule predicts {}: too little to go on, or no room in so short a list.": absent,
    }
    return [form.format(_listed(labels)) for form, labels in forms.items() if labels]


def _listed(words: list[str], most: int = 5) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
