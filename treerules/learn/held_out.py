"""How a model did on rows that it was not learnt from, and the note that says so.

Scores are a dict by the keys of `_WORDS`. Its "baseline" is what one answer for all rows would get by the
first of those scores.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from treerules.learn.sampling import spread
from treerules.model.table import Flags, Floats

Scores = dict[str, float]

_WORDS = {
    "accuracy": "accuracy: {:.4f}",
    "log_loss": "log loss: {:.4f}",
    "rmse": "RMSE: {:.4g}",
    "mae": "mean absolute error: {:.4g}",
    "r2": "R²: {:z.4f}",
    "agreement": "agreement with the original: {:.4f}",
    "agreement_r2": "agreement with the original (R²): {:z.4f}",
    "auc": "AUC: {:.4f} (baseline 0.5)",
    "recall": "recall: {:.4f} with {flagged:.1%} of the rows flagged",
}


class Ranking(NamedTuple):
    """Held-out rows of two classes, singly or by leaf. Both parts have a column per class."""

    probabilities: Floats
    weights: Floats

    @classmethod
    def of_rows(cls, probabilities: Floats, outcomes: Floats, weights: Floats) -> "Ranking":
        return cls(probabilities, np.column_stack([1 - outcomes, outcomes]) * weights[:, None])

    def pairs(self) -> tuple[float, float]:
        """The pairs of rows of different classes that are ranked rightly, a tie as half; and all of them."""
        groups = np.unique(self.probabilities[:, 1], return_inverse=True)[1]
        first, second = (np.bincount(groups, weights) for weights in self.weights.T)
        return float(second @ (first.cumsum() - first / 2)), float(first.sum() * second.sum())


class HeldOut(NamedTuple):
    title: str
    scores: Scores
    rankings: list[Ranking]
    """One for each fold, if there are two classes."""

    def at_threshold(self, positive: int, threshold: float) -> "HeldOut":
        """With the scores that depend on a cut-off."""
        probabilities, weights = map(np.concatenate, zip(*self.rankings, strict=True))
        flagged = probabilities[:, positive] >= threshold
        scores = self.scores | recall_scores(flagged, weights[:, positive], weights.sum(axis=1))
        if "accuracy" in scores:
            right = weights[flagged, positive].sum() + weights[~flagged, 1 - positive].sum()
            scores["accuracy"] = float(right / weights.sum())
        return self._replace(scores=scores)

    def note(self, weighted: bool, scored: int = 0, rows: int = 0) -> str:
        return held_out_note(self.scores | auc_score(self.rankings), weighted, scored, rows, self.title)


def held_out_note(
    scores: Mapping[str, float], weighted: bool, scored: int = 0, rows: int = 0, title: str = "Held-out"
) -> str:
    """It says how many of the `rows` were `scored`, unless all were."""
    names = [name for name in _WORDS if name in scores]
    if not names:
        return "There are too few rows to hold any out, so there is no held-out score."
    parts = [_WORDS[name].format(scores[name], **scores) for name in names]
    if "baseline" in scores:
        parts[0] += f" (baseline {_WORDS[names[0]].format(scores['baseline']).split()[-1]})"
    parts += [f"on {scored:,} of the {rows:,} rows"] if scored < rows else []
    return f"{title} {'weighted ' if weighted else ''}{', '.join(parts)}."


def label_scores(truth: Floats, answers: Floats, weights: Floats) -> Scores:
    """Both are indices of classes."""
    commonest = np.bincount(truth.astype(np.intp), weights).max()
    accuracy = np.average(answers == truth, weights=weights)
    return {"accuracy": float(accuracy), "baseline": float(commonest / weights.sum())}


def value_scores(truth: Floats, answers: Floats, weights: Floats) -> Scores:
    unit = spread(truth)  # so that the squares cannot overflow
    rmse, baseline = (
        unit * math.sqrt(np.average(((given - truth) / unit) ** 2, weights=weights))
        for given in (answers, np.average(truth, weights=weights))
    )
    r2 = 1 - (rmse / baseline) ** 2 if np.ptp(truth) else float(np.allclose(answers, truth))
    return {"rmse": rmse, "r2": r2, "baseline": baseline}


def auc_score(rankings: Iterable[Ranking]) -> Scores:
    """Rows are compared only within a fold, since each fold has its own model."""
    right, pairs = np.sum([(0, 0), *(ranking.pairs() for ranking in rankings)], axis=0)
    return {"auc": float(right / pairs)} if pairs else {}


def recall_scores(flagged: Flags, events: Floats, weights: Floats) -> Scores:
    """`events` is the part of each weight that is of the positive class."""
    if not events.any():
        return {}
    recall, share = (float(np.average(flagged, weights=each)) for each in (events, weights))
    return {"recall": recall, "flagged": share}
