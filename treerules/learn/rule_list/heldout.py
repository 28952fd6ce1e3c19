"""Scores on rows that a search did not see."""

import math

import numpy as np

from treerules.learn.rule_list.job import Job, answers_of, spread
from treerules.model.table import Floats, Integers

_FOLDS = 5
_ENOUGH_ROWS = 1000


def folds(job: Job, rng: np.random.Generator) -> list[Integers]:
    """Fifths of the rows, each with its share of every class: as many as make a steady figure."""
    outcomes = job.training.outcomes
    if len(outcomes) < _FOLDS:
        return []
    shuffled = rng.permutation(len(outcomes))
    ranked = shuffled[np.argsort(outcomes[shuffled], kind="stable")]
    count = min(_FOLDS, math.ceil(_ENOUGH_ROWS * _FOLDS / len(outcomes)))
    return [ranked[(fold + 2) % _FOLDS :: _FOLDS] for fold in range(count)]


def figures(unseen: Job, answers: Floats) -> dict[str, float]:
    """How well the answers match the truth and the original, where the job has them."""
    training, weights = unseen.training, unseen.weights
    found = {}
    if not unseen.imitates:
        if training.target.classes:
            found["accuracy"] = float(np.average(answers == training.outcomes, weights=weights))
        else:
            found["rmse"] = _rmse(training.outcomes, answers, weights)
            found["r2"] = _explained(training.outcomes, answers, weights)
    if unseen.original is not None:
        said = answers_of(unseen.original, training.table)
        found["agreement"] = (
            float(np.average(answers == said, weights=weights))
            if training.target.classes
            else _explained(said, answers, weights)
        )
    return found


def note(job: Job, found: dict[str, float], rows: int) -> str:
    if not rows:
        return "There are too few rows to hold any out, so there is no held-out score."
    agreement = "agreement with the original" + ("" if job.training.target.classes else " (R2)")
    names = {"accuracy": "accuracy", "rmse": "RMSE", "r2": "R2", "agreement": agreement}
    scores = ", ".join(
        f"{names[name]} {value:{'.4g' if name == 'rmse' else '.3f'}}" for name, value in found.items()
    )
    weighted = "" if job.training.weights is None else "weighted "
    return f"Held-out {weighted}{scores}, on {rows:,} rows that repeats of this search did not see."


def _rmse(truth: Floats, answers: Floats | float, weights: Floats) -> float:
    unit = spread(truth)
    return unit * math.sqrt(np.average(((answers - truth) / unit) ** 2, weights=weights))


def _explained(truth: Floats, answers: Floats, weights: Floats) -> float:
    if not np.ptp(truth):
        return float(np.allclose(answers, truth))
    return (
        1 - (_rmse(truth, answers, weights) / _rmse(truth, np.average(truth, weights=weights), weights)) ** 2
    )
