"""One search on all the rows, and a few on part of them to score it honestly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treerules.learn.rule_list import heldout
from treerules.learn.rule_list.cost_matrix import CostMatrix, cost_matrix_for
from treerules.learn.rule_list.finish import finished
from treerules.learn.rule_list.job import Job, Limits, answers_of
from treerules.learn.rule_list.search import Search
from treerules.model.ruleset import RuleSet
from treerules.util.jit import in_threads
from treerules.util.progress import Advance, progress

_CHECK_EFFORT = 0.3  # of a search that is only scored, as a share of the real one's


class Outcome(NamedTuple):
    rules: RuleSet
    figures: dict[str, float]
    matrix: CostMatrix


class Trials:
    """Cost matrices from all the rows and from all but each fold, which can be searched under any limits."""

    def __init__(self, job: Job, seed: int) -> None:
        self.job, self.seed = job, seed
        self.folds = heldout.folds(job, np.random.default_rng(seed))
        everyone = np.arange(job.training.table.rows)
        self.jobs = [job, *(job.take(np.delete(everyone, fold)) for fold in self.folds)]
        with progress("Studying the table", len(self.jobs)) as advance:

            def study(place: int) -> CostMatrix:
                matrix = cost_matrix_for(self.jobs[place], np.random.default_rng([seed, place, 1]))
                advance(1)
                return matrix

            # The evaluator, which answers for an imitated model, uses the threads itself.
            self.matrices = in_threads(study, range(len(self.jobs)), parallel=not job.imitates)

    def run(self, limits: Limits, description: str) -> Outcome:
        if self.job.original is not None:
            longest = self.job.original.size.conditions
            given = limits.max_conditions
            limits = replace(limits, max_conditions=longest if given is None else min(given, longest))
        with progress(description, 1 + _CHECK_EFFORT * len(self.folds)) as advance:
            (rules, matrix), *checks = in_threads(
                lambda place: self._search(place, limits, advance), range(len(self.jobs))
            )
        if not checks:
            return Outcome(rules, {}, matrix)
        table = self.job.training.table
        answers = [
            answers_of(check, table.take(fold)) for (check, _), fold in zip(checks, self.folds, strict=True)
        ]
        unseen = self.job.take(np.concatenate(self.folds))
        return Outcome(rules, heldout.figures(unseen, np.concatenate(answers)), matrix)

    def _search(self, place: int, limits: Limits, advance: Advance) -> tuple[RuleSet, CostMatrix]:
        effort = _CHECK_EFFORT if place else 1
        search = Search(self.matrices[place], limits, np.random.default_rng([self.seed, place, 2]))
        draft = search.run(effort, lambda share: advance(share * effort))
        job = search.matrix.sample if place else self.job
        return finished(draft, search.matrix, job), search.matrix
