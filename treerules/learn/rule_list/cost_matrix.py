"""What the search learns from: real and synthetic rows, with the cost of every answer on each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from treerules.learn.binning import Binning, binnings, described, encoded
from treerules.learn.problem import Problem, answers_of
from treerules.learn.rule_list.distillation import teacher_for, with_synthetic_rows
from treerules.learn.rule_list.state import BinnedRows
from treerules.learn.sampling import drawn_rows
from treerules.learn.teacher import ROUNDS
from treerules.model.schema import Kind
from treerules.model.table import Flags, Floats
from treerules.util.jit import Array

_MOST_REAL_ROWS = 100_000
_MOST_CELLS = 10_000_000  # rows times columns, and rows times answers
_USUAL_ROWS = 32_000  # real and synthetic together; also the most synthetic ones
_MOST_SYNTHETIC_PER_ROW = 80
_TRUTH_SHARE = 0.2  # of the weight goes to the true outcomes, and the rest to the teacher's answers
_NOISELESS_TRUTH_SHARE = 0.8  # in regression
_REGRESSION_ANSWERS = 48
_HIGHEST_BOOST = 1e6  # past it, float32 costs lose the other class
_CLEAR_SIGNAL = 3  # standard errors


@dataclass(frozen=True)
class CostMatrix:
    sample: Problem
    """The real rows that the search sees."""
    known: Problem
    """The rows whose outcome is certain: the table's or, in imitation, synthetic ones too."""
    columns: list[Binning]
    rows: BinnedRows
    teacher_error: float
    """The share of real rows whose class the teacher gets wrong."""
    rewards: Array
    """[class, row]: the gain from giving the row that class. Empty in regression."""
    learnable: Flags
    """For each class, whether the table gives any way to tell it from the rest."""
    boosts: Floats
    """The factor on each class's weight in the costs, for the sake of a cut-off or of a neglected class."""
    shares: Floats
    """[row]: the share of the table that it stands for; 0 if it is synthetic."""
    skew: float
    """The relative variance that class weights or a cut-off give to the rows' weights."""

    def boosted(self, factors: Floats) -> "CostMatrix":
        cost = _class_cost(self.rewards * factors[:, None].astype(np.float32))
        return replace(self, rows=self.rows._replace(cost=cost, ideal=cost.argmin(axis=0)), boosts=factors)


def cost_matrix_for(problem: Problem, rng: np.random.Generator, effort: float = 1) -> CostMatrix:
    """`effort` scales the number of the teacher's trees."""
    known, classes = problem, problem.classes
    most_rows = max(_MOST_CELLS // max(len(problem.features), classes or _REGRESSION_ANSWERS), 2000)
    problem = sample = _sampled(problem, min(_MOST_REAL_ROWS, most_rows), rng)
    real, factors = problem.training.table.rows, _mean_weights(problem)
    monotone = problem.wanted.monotone  # which no test for a set of category codes could be
    features = [f for f in problem.features if f.kind is not Kind.TRUNCATED or f.name not in monotone]
    columns = binnings(problem.training, features)
    boosts = _cutoff_weights(problem)
    skew = _skew(problem, boosts)
    if classes:  # pure leaves would ignore class weights, so they are applied to the teacher's answers
        problem = problem.changed(weights=problem.weights / factors[problem.labels])
    teacher, noise = teacher_for(problem, columns, skew, rng)

    synthetic = _synthetic_rows(real, most_rows)
    table, parents = with_synthetic_rows(problem.training.table, teacher, synthetic, rng)
    codes, weights = encoded(table, columns), np.r_[problem.weights, problem.weights[parents]]
    if problem.original is not None and problem.imitates:
        answers = answers_of(problem.original, table)
        class_weights = factors[answers.astype(np.intp)] if classes else 1
        known = problem.changed(table=table, outcomes=answers, weights=weights * class_weights)
        distilled = problem.as_scores(answers)
    else:
        distilled = teacher.answers(math.ceil(effort * ROUNDS), rng, codes)
    truth = problem.as_scores(problem.training.outcomes)
    learnable = truth.sum(axis=0) > 0 if problem.imitates else _learnable(distilled[:real], truth)
    wrong = (distilled[:real] * (factors * boosts if skew else 1)).argmax(axis=1) != truth.argmax(axis=1)
    teacher_error = float(np.average(wrong, weights=sample.weights * boosts[sample.labels] if skew else None))

    # A wrong label costs one row, but one wild value can pay for any rule that singles it out.
    trust = _TRUTH_SHARE if classes or problem.imitates else _NOISELESS_TRUTH_SHARE * (1 - noise) ** 2
    scores, weights = _mixed(distilled, weights, truth, problem.weights, trust)

    order = rng.permutation(table.rows)  # so that any stretch of rows is a fair sample
    scores, weights = scores[order], weights[order]
    if classes:
        total = scores.sum(axis=0) @ (factors * boosts)
        rewards = np.ascontiguousarray((scores * factors / total).T, np.float32)
        cost = _class_cost(rewards * boosts[:, None].astype(np.float32))
    else:
        rewards = np.empty((0, 0), np.float32)
        cost = _value_cost(scores[:, 0] / weights, weights, noise)
    rows = _indexed(codes.take(order, axis=1), columns, cost, problem)
    shares = np.r_[sample.sample_weights / sample.sample_weights.sum(), np.zeros(synthetic)][order]
    return CostMatrix(sample, known, columns, rows, teacher_error, rewards, learnable, boosts, shares, skew)


def _synthetic_rows(real: int, most_rows: int) -> int:
    count = min(max(_USUAL_ROWS - real, 2 * real), _MOST_SYNTHETIC_PER_ROW * real, _USUAL_ROWS)
    count = max(min(count, most_rows - real), 64)
    return count + -(real + count) % 64  # bitsets are whole words


def _mixed(
    distilled: Array, weights: Floats, truth: Array, real_weights: Floats, trust: float
) -> tuple[Floats, Floats]:
    """Each row's weighted scores, and its weight. The `truth` of the real rows gets the share `trust`."""
    weights = weights * ((1 - trust) / weights.sum())
    real_weights = real_weights * (trust / real_weights.sum())
    scores = distilled * weights[:, None]
    scores[: len(truth)] += truth * real_weights[:, None]
    weights[: len(truth)] += real_weights
    return scores, weights


def _cutoff_weights(problem: Problem) -> Floats:
    """The class weights under which a threshold is the best cut-off. For a budget, a first guess."""
    boosts, threshold = np.ones(problem.classes), problem.wanted.threshold
    if problem.wanted.flag_at_most is not None:
        rate = float(np.average(problem.risks, weights=problem.weights))
        threshold = min(2 * rate, (1 + rate) / 2)
    if threshold is not None:
        boosts[problem.wanted.event] = np.clip(
            (1 - threshold) / (threshold or 1), 1 / _HIGHEST_BOOST, _HIGHEST_BOOST
        )
    return boosts


def _skew(problem: Problem, boosts: Floats) -> float:
    given = problem.training.class_factors
    factors = boosts if given is None else boosts * given
    if len(set(factors)) < 2:
        return 0.0
    shares = np.bincount(problem.labels, problem.sample_weights, len(factors)) / problem.sample_weights.sum()
    return float(shares @ (factors / (shares @ factors) - 1) ** 2)


def _sampled(problem: Problem, most: int, rng: np.random.Generator) -> Problem:
    """About `most` rows at most, shuffled, and weighted to stand for all."""
    rows, counts = drawn_rows(problem.training, most, rng)
    order = rng.permutation(len(rows))
    sample = problem.take(rows[order])
    is_whole = problem.training.table.rows <= most
    return sample if is_whole else sample.changed(weights=sample.weights * counts[order])


def _mean_weights(problem: Problem) -> Floats:
    """The mean weight of each class's rows."""
    rows = (problem.labels == label for label in range(problem.classes))
    return np.array([problem.weights.mean(where=own if own.any() else True) for own in rows])


def _learnable(shares: Array, truth: Array) -> Flags:
    """Whether each class's out-of-fold share is clearly correlated with being of that class."""
    covariance = ((shares - shares.mean(axis=0)) * truth).mean(axis=0)
    return covariance * np.sqrt(len(truth)) > _CLEAR_SIGNAL * shares.std(axis=0) * truth.std(axis=0) + 1e-12


def _class_cost(rewards: Array) -> Array:
    return rewards.sum(axis=0) - rewards


def _value_cost(goals: Floats, weights: Floats, noise: float) -> Array:
    """Regression as a choice among a few dozen values. The mean costs a half, like one of two classes."""
    goals = goals - np.average(goals, weights=weights)
    goals /= np.sqrt(2 * np.average(goals**2, weights=weights)) or 1
    steps = np.linspace(0, 1, _REGRESSION_ANSWERS // 2)
    answers = np.unique([np.quantile(goals, steps), goals.min() + steps * np.ptp(goals)])
    errors = np.subtract.outer(answers, goals, dtype=np.float32)
    return ((1 - noise) * errors**2 + noise / 2) * weights.astype(np.float32)


def _indexed(codes: Array, columns: list[Binning], cost: Array, problem: Problem) -> BinnedRows:
    bins, is_set, direction = described(columns, problem.wanted.monotone)
    from_bin = np.zeros((len(codes), bins.max() + 1, codes.shape[1] // 64), np.int64)
    for index, count in enumerate(bins):
        flags = codes[index] >= np.arange(count, dtype=np.uint8)[:, None]
        from_bin[index, :count] = np.packbits(flags, axis=1, bitorder="little").view("<i8")
    rank = np.arange(len(cost)) * problem.is_falling
    if problem.classes and problem.wanted.event == 0:
        rank = rank[::-1].copy()
    codes = np.ascontiguousarray(codes.T)
    return BinnedRows(codes, bins, is_set, from_bin, cost, cost.argmin(axis=0), direction, rank)
