"""How a tree or forest did on rows that it was not grown on, beside the baseline of one answer for all."""

from typing import NamedTuple

import numpy as np

from treerules.model.table import Floats


class Ranking(NamedTuple):
    """Held-out rows of two classes, singly or by leaf. Both parts have a column per class."""

    probabilities: Floats
    weights: Floats

    def pairs(self) -> tuple[float, float]:
        """The pairs of rows of different classes that are ranked rightly, a tie as half; and all of them."""
        groups = np.unique(self.probabilities[:, 1], return_inverse=True)[1]
        first, second = (np.bincount(groups, weights) for weights in self.weights.T)
        return float(second @ (first.cumsum() - first / 2)), float(first.sum() * second.sum())

    def errors(self, positive: int, threshold: float) -> float:
        flagged = self.probabilities[:, positive] >= threshold
        return float(self.weights[flagged, 1 - positive].sum() + self.weights[~flagged, positive].sum())


class HeldOut(NamedTuple):
    title: str
    metric: str
    """One of accuracy, R² and mean absolute error."""
    loss: float
    baseline: float
    """Both are means: the share of wrong labels, or the squared or absolute error."""
    rankings: list[Ranking]
    """One for each fold, if there are two classes."""

    @property
    def score(self) -> float | None:
        if self.metric == "R²":
            return 1 - self.loss / self.baseline if self.baseline else None
        return 1 - self.loss if self.metric == "accuracy" else self.loss

    def at_threshold(self, positive: int, threshold: float) -> "HeldOut":
        errors = sum(ranking.errors(positive, threshold) for ranking in self.rankings)
        return self._replace(loss=errors / sum(ranking.weights.sum() for ranking in self.rankings))

    def note(self, weighted: bool) -> str:
        form = ".4g" if "error" in self.metric else "z.4f"
        score, baseline = self.score, self._replace(loss=self.baseline).score
        name = f"{self.title} {'weighted ' if weighted else ''}{self.metric}"
        text = f"{name}: {score:{form}} (baseline {baseline:{form}})"
        right, pairs = np.sum([(0, 0), *(ranking.pairs() for ranking in self.rankings)], axis=0)
        return f"{text}, AUC: {right / pairs:.4f} (baseline 0.5)." if pairs else f"{text}."
