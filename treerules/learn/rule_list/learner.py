"""A short list for `fit` and `compact`, with the notes that explain it."""

from dataclasses import replace

import numpy as np

from treerules.learn.held_out import held_out_note
from treerules.learn.limits import Limits
from treerules.learn.problem import Problem
from treerules.learn.rule_list.trials import Trials
from treerules.learn.training import tell
from treerules.model.cutoff import WEIGHTED_LABELS
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats


def short_list(problem: Problem, limits: Limits) -> RuleSet:
    """The list, with notes on its held-out scores and on classes that it would have ignored."""
    trials = Trials(problem, limits.seed)
    problem, (rules, scores, boosts) = trials.problem, trials.run(limits, "Searching for short rules")
    notes = _class_notes(rules, problem, boosts) if problem.classes and not problem.wanted.has_cutoff else []
    if problem.classes > 2 and (problem.training.class_factors is not None or np.ptp(boosts)):
        notes.append(WEIGHTED_LABELS)
    if rules.size.rules == 1:
        notes.append(_one_rule_note(problem, limits))
    if "agreement" in scores and not problem.classes:
        scores["agreement_r2"] = scores.pop("agreement")
    training, scored = problem.training, sum(map(len, trials.folds))
    notes.append(held_out_note(scores, training.weights is not None, scored, training.table.rows))
    if problem.imitates and problem.classes:
        notes.append("These rules imitate a model, so their counts are of its answers.")
    tell(notes)
    return replace(rules, notes=(*training.notes, *notes))


def _one_rule_note(problem: Problem, limits: Limits) -> str:
    if not np.ptp(problem.training.outcomes):
        whose = (
            "The model gives every row the same answer" if problem.imitates else "The target has one value"
        )
        return f"{whose}, so there is one rule. Try {'a target' if problem.imitates else 'other rows'}."
    if limits.max_rules == 1 or limits.max_conditions == 0 or not problem.features:
        return "There is one rule, because the caps or the model's columns allow no condition. Allow more."
    cures = {
        "a lower min_leaf": limits.min_leaf,
        "a lower threshold": problem.wanted.threshold,
        "a higher flag_at_most": problem.wanted.flag_at_most,
        "the other direction in monotone": problem.wanted.monotone,
        "flag_at_most to find the riskiest rows": problem.classes == 2 and not problem.wanted.has_cutoff,
        "a lower penalty": True,
    }
    advice = ", ".join(cure for cure, applies in cures.items() if applies)
    return f"There is one rule, because no condition was worth its length. Try {advice}, or more rows."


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
