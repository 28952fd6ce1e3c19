"""One search on all the rows, and shorter ones without a fold each, which give the held-out metrics."""

import math
from dataclasses import replace

import numpy as np

from treerules.learn.presort import Presorted
from treerules.learn.rule_list.cost_matrix import CostMatrix, cost_matrix_for
from treerules.learn.rule_list.finish import finished, first_matches
from treerules.learn.rule_list.problem import Limits, Problem, answers_of, spread
from treerules.learn.rule_list.search import Search
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats
from treerules.util.jit import in_threads
from treerules.util.progress import progress

_FOLDS = 5
_ENOUGH_ROWS = 1000  # for a steady estimate; no further fold is held out
_FOLD_EFFORT = 0.3  # of a search that is only scored, as a share of the real one's


class Trials:
    """Cost matrices from all the rows and from all but each fold, which can be searched under any limits."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed
        rows, dealt = problem.training.table.rows, Presorted(problem.training).deal(seed)
        count = min(_FOLDS, math.ceil(_ENOUGH_ROWS * _FOLDS / rows)) if rows >= _FOLDS else 0
        # The middle fold comes first: in regression, the outer ones lean to low or high values.
        self.folds = [dealt[(fold + 2) % _FOLDS :: _FOLDS] for fold in range(count)]
        self.efforts = [1.0] + [_FOLD_EFFORT] * count
        with progress("Studying the table", 1 + count) as advance:

            def study(trial: int) -> CostMatrix:
                seen = problem.take(np.delete(np.arange(rows), self.folds[trial - 1])) if trial else problem
                matrix = cost_matrix_for(seen, np.random.default_rng([seed, trial, 1]), self.efforts[trial])
                advance(1)
                return matrix

            self.matrices = in_threads(study, range(1 + count))

    def run(self, limits: Limits, description: str) -> tuple[RuleSet, dict[str, float], Floats]:
        """The list, its held-out metrics, and the factor by which each class's weight was raised."""
        if (original := self.problem.original) is not None:
            caps = (original.size.conditions, limits.max_conditions)
            limits = replace(limits, max_conditions=min(cap for cap in caps if cap is not None))
        with progress(description, sum(self.efforts)) as advance:

            def learn(trial: int) -> tuple[RuleSet, Floats]:
                effort, rng = self.efforts[trial], np.random.default_rng([self.seed, trial, 2])
                search = Search(self.matrices[trial], limits, rng)
                draft = search.run(effort, lambda share: advance(share * effort))
                matrix = search.matrix
                return finished(draft, matrix, matrix.sample if trial else self.problem), matrix.boosts

            (rules, boosts), *others = in_threads(learn, range(len(self.efforts)))
        return rules, self._metrics([other for other, _ in others]) if others else {}, boosts

    def _metrics(self, lists: list[RuleSet]) -> dict[str, float]:
        """How well each fold's list matches the truth and the original model, where there are such."""
        unseen, parts = self.problem.take(np.concatenate(self.folds)), []
        for short, fold in zip(lists, self.folds, strict=True):
            block, table = short.lists[0], self.problem.training.table.take(fold)
            outcomes = [short.classes.index(one) if short.classes else one for one in block.answers.outcomes]
            parts.append(np.array(outcomes)[first_matches(block.rules, table)])
        answers, truth = np.concatenate(parts), unseen.training.outcomes

        def rmse(goals: Floats, given: Floats | float) -> float:
            unit = spread(goals)  # so that the squares cannot overflow
            return unit * math.sqrt(np.average(((given - goals) / unit) ** 2, weights=unseen.weights))

        def score(goals: Floats) -> float:
            """Accuracy or R²."""
            if unseen.classes:
                return float(np.average(answers == goals, weights=unseen.weights))
            if not np.ptp(goals):
                return float(np.allclose(answers, goals))
            return 1 - (rmse(goals, answers) / rmse(goals, np.average(goals, weights=unseen.weights))) ** 2

        if unseen.imitates:
            return {"agreement": score(truth)}
        metrics = {} if unseen.classes else {"rmse": rmse(truth, answers)}
        metrics["accuracy" if unseen.classes else "r2"] = score(truth)
        if unseen.original is not None:
            metrics["agreement"] = score(answers_of(unseen.original, unseen.training.table))
        return metrics
