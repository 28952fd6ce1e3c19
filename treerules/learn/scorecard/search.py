"""Which terms: add the best, then revise each in turn, under a budget of conditions that grows."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from treerules.learn.scorecard.bands import banded
from treerules.learn.scorecard.kernel import (
    BASIS,
    CHARGE,
    GRADIENT,
    LANES,
    PATTERNS,
    Criteria,
    ScanSpace,
    aligned_zeros,
    patterns_of,
    project,
    scan,
)
from treerules.learn.scorecard.points import PointsFit, base_fit, inverse_root
from treerules.learn.scorecard.sample import BinnedSample, Term
from treerules.model.table import Floats
from treerules.util.jit import Array, checkpoint

LONGEST_TERM = 3
_USUAL_LOG_ODDS, _USUAL_SHARE_OF_SPREAD = 0.7, 0.3  # the size of points that the ridge expects
_PAIRING = 1.0  # the gain that a term forfeits for each condition after its first
_SEEDS = 20  # columns whose halves are tried as parents, which finds effects that show only in pairs
_SHORT_SET, _ANY_SET = 5, 64  # the most categories listed beside another condition, and alone
_PARENTS = 6  # scanned for each new term
_PARENTS_KEPT = 64  # with their rows listed
_NEW_COLUMNS = 4  # tried in a revision, besides those in use
_STRONG = 0.05  # the share of the best term's gain that a strong term has
_QUICK_BUDGET = 16  # up to which even a search that is not thorough revises


class DraftCard(NamedTuple):
    terms: list[Term]
    points: Floats
    """Of the base, then each term."""


class CardSearch:
    def __init__(self, sample: BinnedSample, max_terms: int) -> None:
        self.sample, self.max_terms = sample, max_terms
        self.terms: list[Term] = []
        self._members = members = cache(sample.members)
        self._rows = lru_cache(_PARENTS_KEPT)(
            lambda term: np.flatnonzero(members(term).view(bool)).astype(np.uint32)
        )
        self._space = cache(partial(ScanSpace.of, sample.bins))
        self.fit = base_fit(sample.response)
        self.noise = self.fit.noise  # for a number, it falls as terms are added
        self.price = 0.0  # what a further condition would gain
        self.columns = np.arange(len(sample.columns))
        self.sets_of: dict[str, list[int]] = defaultdict(list)
        for column in np.flatnonzero(sample.bins.is_set).tolist():
            self.sets_of[sample.columns[column].feature.name].append(column)
        self.open_columns = self.columns  # less those that have no rows for a further band
        self.ranking = self.columns  # by what a lone test last gained
        self._best_child((), self._vectors(), self.columns)
        self.seeds: list[Term] = [(sample.half(column),) for column in self.ranking[:_SEEDS].tolist()]
        self.promise: dict[Term, float] = {}  # what each parent's best child gained when last scanned

    @property
    def size(self) -> int:
        return sum(map(len, self.terms))

    @property
    def ridge(self) -> float:
        return (
            self.noise / (_USUAL_LOG_ODDS if self.sample.response.logistic else _USUAL_SHARE_OF_SPREAD) ** 2
        )

    def path(self, budgets: list[int], thorough: bool = True) -> Iterator[DraftCard]:
        """The best card found within each budget."""
        for budget in budgets:
            self._fill(budget)
            if budget and (thorough or budget <= _QUICK_BUDGET):
                self._improve(budget, thorough and budget == budgets[-1])
            yield DraftCard(self.terms, self.fit.points)

    def strongest(self, budget: int) -> DraftCard:
        """A few lone tests and pairs, up to the first that gains little beside the first."""
        card, start, best = DraftCard([], self.fit.points), self.fit.deviance, 0.0
        while self.size < budget:
            self._fill(self.size + 2, most=1)
            gain, start = start - self.fit.deviance, self.fit.deviance
            best = max(best, gain)
            if len(self.terms) == len(card.terms) or gain < _STRONG * best:
                break
            card = DraftCard(self.terms, self.fit.points)
        return card

    def _improve(self, budget: int, every_column: bool) -> None:
        """Go past the budget, so that a pair can displace lone tests, and come back if that is better."""
        terms, fit, pairings = self.terms, self.fit, self.size - len(self.terms)
        self._fill(budget + LONGEST_TERM)
        used = [column for term in self.terms for column, _ in term]
        self._revise(
            self.columns if every_column else np.union1d(self.ranking[:_NEW_COLUMNS], np.array(used, int))
        )
        self._band()
        self._trim(budget)
        self._fill(budget)
        forfeit = _PAIRING * self.noise * (self.size - len(self.terms) - pairings)
        if self.fit.penalised(self.ridge) + forfeit > fit.penalised(self.ridge):
            self._adopt(terms, fit)

    def _fill(self, budget: int, most: int = 1000) -> None:
        """Add the terms that gain most for each condition."""
        for _ in range(most):
            if (room := budget - self.size) <= 0:
                return
            best, self.price = None, 0.0
            if len(self.terms) >= self.max_terms:
                return
            vectors = self._vectors()
            for parent in self._parents(min(room, LONGEST_TERM) - 1):
                gain, term = self._best_child(parent, vectors, self.columns if parent else self.open_columns)
                self.promise[parent] = gain / len(term)
                if gain / len(term) > self.price:
                    best, self.price = term, gain / len(term)
            if best is None:
                return
            self._replace(None, best)
            if len(best) == 1 and self.sample.bins.is_set[best[0][0]]:
                self._band()
                if budget - self.size >= room:
                    self.open_columns = self.open_columns[self.open_columns != best[0][0]]

    def _revise(self, columns: Array) -> None:
        """Take out each term, and put back the best with a condition changed, added or dropped."""
        for term in self.terms:
            index = self.terms.index(term)
            vectors, lengths = self._vectors(index), range(max(len(term) - 2, 0), LONGEST_TERM)
            parts = filter(self._may_extend, (part for n in lengths for part in combinations(term, n)))
            found = [self._best_child(part, vectors, columns) for part in parts]
            worthwhile = [child for child in found if child[0] > 0]
            if not worthwhile:
                self._replace(index)
            elif (
                best := max(worthwhile, key=lambda child: child[0] - self.price * len(child[1]))[1]
            ) != term:
                self._replace(index, best)

    def _band(self) -> None:
        self._adopt(*banded(self.sample, self.terms, self.fit, self.ridge))

    def _trim(self, budget: int) -> None:
        """Drop the terms that are missed least for each condition."""
        while self.size > budget:
            losses = self.fit.drop_losses()[1:]
            self._replace(int(np.argmin(losses / [len(term) for term in self.terms])))

    def _parents(self, longest: int) -> list[Term]:
        """Of the terms' parts, their opposites and the seeds, the few that promise most."""
        parts = [part for term in self.terms for length in (1, 2) for part in combinations(term, length)]
        opposites = [(self.sample.opposite(part[0]),) for part in parts if len(part) == 1]
        fitting = [part for part in dict.fromkeys([*parts, *opposites, *self.seeds]) if len(part) <= longest]
        fitting = list(filter(self._may_extend, fitting))
        return [(), *sorted(fitting, key=lambda parent: -self.promise.get(parent, math.inf))[:_PARENTS]]

    def _may_extend(self, term: Term) -> bool:
        return all(self.sample.listed(test) <= _SHORT_SET for test in term)

    def _best_child(self, parent: Term, vectors: Array, columns: Array) -> tuple[float, Term]:
        """The best term of one more condition, and its gain over chance."""
        sample, rows, work = self.sample, self._rows(parent), self._space(vectors.shape[1])
        most_listed = _SHORT_SET if parent else _ANY_SET
        criteria = Criteria(sample.min_leaf, sample.min_level, most_listed, self.ridge, self.noise)
        scan(sample.bins, columns, rows, vectors, sample.sign(parent), criteria, work)
        if not parent and columns is self.open_columns:
            self.ranking = np.argsort(-work.gains, kind="stable")
        for tested, _ in parent:  # a second set of one feature would only lengthen the first
            work.gains[self.sets_of[sample.columns[tested].feature.name]] = -np.inf
        column = int(work.gains.argmax())
        chance = _PAIRING * len(parent) + CHARGE * sum(map(sample.choices, parent))
        return work.gains[column] - chance, tuple(sorted((*parent, (column, int(work.masks[column])))))

    def _vectors(self, without: int | None = None) -> Array:
        """Each row's vector for the scan, as if one of the terms were not there."""
        fit, counts = self.fit, self.sample.counts
        kept = np.arange(len(fit.points)) != (-1 if without is None else 1 + without)
        root = inverse_root(fit.hessian[kept][:, kept])
        basis = np.zeros((len(kept), LANES * math.ceil((BASIS + len(root)) / LANES)), np.float32)
        basis[kept, BASIS : BASIS + len(root)] = root.T
        step = -fit.points
        step[kept] += root.T @ (root @ (fit.gradient + fit.hessian @ fit.points)[kept])
        basis[:, GRADIENT] = step
        vectors = aligned_zeros(len(counts), basis.shape[1])
        sums = aligned_zeros(len(fit.patterns) * PATTERNS, basis.shape[1])
        project(fit.patterns, fit.slopes, counts, basis, sums, vectors)
        return vectors

    def _replace(self, index: int | None, *new: Term) -> None:
        """Take out the term at an index, if any, add a new one, if any, and fit the points again."""
        checkpoint()
        ridge, tolerance = self.ridge, self.noise / 2
        fit, self.terms = self.fit.extended(self._members(*new)) if new else self.fit, [*self.terms, *new]
        signs = self.sample.signs(self.terms)
        if index is not None:
            points, kept = fit.newton(ridge, signs, without=1 + index), np.arange(len(signs)) != 1 + index
            del self.terms[index]
            patterns = patterns_of([self._members(term) for term in ((), *self.terms)])
            fit, signs = PointsFit.at(fit.response, patterns, points[kept]), signs[kept]
        self._adopt(self.terms, fit.improved(ridge, signs, tolerance))

    def _adopt(self, terms: list[Term], fit: PointsFit) -> None:
        self.terms, self.fit = terms, fit
        self.noise = self.noise if fit.response.logistic else fit.noise
