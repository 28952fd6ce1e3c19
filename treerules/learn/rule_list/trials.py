"""One search on all the rows, and shorter ones without a fold each, which give the held-out scores."""

import math
from dataclasses import replace

import numpy as np

from treerules.learn.folds import folds
from treerules.learn.held_out import Ranking, Scores, auc_score, label_scores, recall_scores, value_scores
from treerules.learn.limits import Limits
from treerules.learn.problem import Problem, answers_of
from treerules.learn.rule_list.cost_matrix import CostMatrix, cost_matrix_for
from treerules.learn.rule_list.finish import deciding_rules, finished
from treerules.learn.rule_list.search import ListSearch
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats
from treerules.util.errors import DataError
from treerules.util.jit import in_threads
from treerules.util.progress import progress

_FOLDS = 5
_ENOUGH_ROWS = 1000  # for a steady estimate; no further fold is held out
_ENOUGH_EVENTS = 100  # likewise, for the recall at a cut-off
_BUDGET_CONDITIONS = 12
_FOLD_EFFORT = 0.3  # of a search that is only scored, as a share of the real one's


class Trials:
    """Cost matrices from all the rows and from all but each fold, which can be searched under any limits."""

    def __init__(self, problem: Problem, seed: int) -> None:
        problem = _for_cutoff(problem)
        self.problem, self.seed = problem, seed
        rows = problem.training.table.rows
        dealt = folds(problem.training, _FOLDS, seed) if rows >= _FOLDS else []
        share = _ENOUGH_ROWS / rows
        if problem.wanted.has_cutoff:
            share = max(share, _ENOUGH_EVENTS / max(problem.risks.sum(), 1))
        # The middle fold comes first: in regression, the outer ones lean to low or high values.
        self.folds = (dealt[2:] + dealt[:2])[: math.ceil(share * _FOLDS)]
        count = len(self.folds)
        self.efforts = [1.0] + [_FOLD_EFFORT] * count
        with progress("Studying the table", 1 + count) as advance:

            def study(trial: int) -> CostMatrix:
                seen = problem.take(np.delete(np.arange(rows), self.folds[trial - 1])) if trial else problem
                matrix = cost_matrix_for(seen, np.random.default_rng([seed, trial, 1]), self.efforts[trial])
                advance(1)
                return matrix

            self.matrices = in_threads(study, range(1 + count))

    def run(self, limits: Limits, description: str) -> tuple[RuleSet, Scores, Floats]:
        """The list, its held-out scores, and the factor by which each class's weight was raised."""
        if self.problem.wanted.flag_at_most and (limits.max_conditions, limits.penalty) == (None, None):
            limits = replace(limits, max_conditions=_BUDGET_CONDITIONS)
        if self.problem.original is not None:
            limits = limits.capped(self.problem.original.size.conditions)
        with progress(description, sum(self.efforts)) as advance:

            def learn(trial: int) -> tuple[RuleSet, Floats]:
                effort, rng = self.efforts[trial], np.random.default_rng([self.seed, trial, 2])
                sample = self.matrices[trial].sample
                rows = self.problem.training.table.rows
                share = sample.training.table.rows / rows
                scaled = limits.min_leaf and math.ceil(min(limits.min_leaf, rows) * share)
                search = ListSearch(self.matrices[trial], replace(limits, min_leaf=scaled), rng)
                draft = search.run(effort, lambda share: advance(share * effort))
                seen, min_leaf = (sample, scaled) if trial else (self.problem, limits.min_leaf)
                return finished(draft, search.matrix, seen, min_leaf), search.matrix.boosts

            (rules, boosts), *others = in_threads(learn, range(len(self.efforts)))
        return rules, self._scores([other for other, _ in others]) if others else {}, boosts

    def _scores(self, lists: list[RuleSet]) -> Scores:
        """How well each fold's list matches the truth and the original model, where there are such."""
        unseen, parts, rankings = self.problem.take(np.concatenate(self.folds)), [], []
        for short, fold in zip(lists, self.folds, strict=True):
            block, held = short.lists[0], self.problem.take(fold)
            outcomes = [short.classes.index(one) if short.classes else one for one in block.answers.outcomes]
            matches = deciding_rules(block.rules, held.training.table)
            parts.append(np.array(outcomes)[matches])
            if unseen.classes == 2:
                shares = np.array([short.scores_of(rule) for rule in block.rules])[matches]
                rankings.append(Ranking.of_rows(shares, held.training.outcomes, held.sample_weights))
        answers, weights = np.concatenate(parts), unseen.weights
        compare, main = (label_scores, "accuracy") if unseen.classes else (value_scores, "r2")
        scores = compare(unseen.training.outcomes, answers, weights)
        baseline = {"baseline": scores.pop("baseline")}  # the curve's last column
        if unseen.imitates:
            return {"agreement": scores[main]} | (baseline if unseen.classes else {})
        if unseen.original is not None:
            given = answers_of(unseen.original, unseen.training.table)
            answered = given >= 0 if unseen.classes else ~np.isnan(given)  # a policy may answer `missing`
            if answered.any():
                scores["agreement"] = compare(given[answered], answers[answered], weights[answered])[main]
        scores |= auc_score(rankings)
        if unseen.wanted.has_cutoff:
            scores |= recall_scores(answers == unseen.wanted.event, weights * unseen.risks, weights)
        return scores | baseline


def _for_cutoff(problem: Problem) -> Problem:
    """A cut-off is on the rows' own probabilities, so it leaves class weights nothing to decide."""
    if problem.wanted.flag_at_most is not None and problem.risks.all():
        raise DataError(
            "Every row is of the positive class, so no rule can pick the riskiest. Drop flag_at_most."
        )
    if not problem.wanted.has_cutoff:
        return problem
    return replace(problem, training=problem.training.without_class_weights())
