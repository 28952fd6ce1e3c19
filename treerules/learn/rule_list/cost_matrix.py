"""What the search learns from: real and made-up rows, with the cost of every answer on each."""

from dataclasses import dataclass, replace

import numpy as np

from treerules.learn.rule_list.bins import Binning, binnings, encoded
from treerules.learn.rule_list.job import Job, answers_of
from treerules.learn.rule_list.state import Array, Rows
from treerules.learn.rule_list.teacher import Forest, with_made_up_rows
from treerules.learn.training import Training
from treerules.model.table import Flags, Floats

_MOST_REAL_ROWS = 100_000
_MOST_CELLS = 10_000_000  # rows times columns, and rows times answers
_USUAL_ROWS = 32_000
_MOST_MADE_UP_PER_ROW = 80
_MOST_MADE_UP_ROWS = 32_000
_TRUTH_SHARE = 0.2
_NOISELESS_TRUTH_SHARE = 0.8  # in regression
_REGRESSION_ANSWERS = 48
_CLEAR_SIGNAL = 3  # standard errors


@dataclass(frozen=True)
class CostMatrix:
    sample: Job
    """The real rows that the search sees."""
    known: Training
    """The rows whose outcome is certain: the table's or, in imitation, made-up ones too."""
    columns: list[Binning]
    rows: Rows
    confusion: float
    """The share of real rows whose class the teacher gets wrong."""
    worth: Array
    """[class, row]: what it is worth to give the row that class; no rows for regression."""
    learnable: Flags
    """For each class, whether the table gives any way to tell it from the rest."""
    boosts: Floats
    """How many times its weight each class counts in the costs."""

    def boosted(self, factors: Floats) -> "CostMatrix":
        """With each class counting so many times more."""
        cost = _class_cost(self.worth * factors[:, None].astype(np.float32))
        return replace(self, rows=self.rows._replace(cost=cost, ideal=cost.argmin(axis=0)), boosts=factors)


def cost_matrix_for(job: Job, rng: np.random.Generator) -> CostMatrix:
    known, classes = job.training, len(job.training.target.classes)
    most_rows = max(_MOST_CELLS // max(len(job.features), classes or _REGRESSION_ANSWERS), 2000)
    job = sample = _sampled(job, min(_MOST_REAL_ROWS, most_rows), rng)
    real = job.training.table.rows
    columns = binnings(job.training.table, job.features, _emphasis(job))
    is_set = np.array([binning.cuts is None for binning in columns], bool)
    job, factors = _without_class_weights(job)
    forest = Forest(job, is_set, rng)

    made_up = min(max(_USUAL_ROWS - real, 2 * real), _MOST_MADE_UP_PER_ROW * real, _MOST_MADE_UP_ROWS)
    made_up = max(min(made_up, most_rows - real), 64)
    made_up += -(real + made_up) % 64  # bitsets are whole words
    codes = encoded(job.training.table, columns)
    near = forest.neighbours(codes)
    trust, noise = _TRUTH_SHARE, 0.0
    if not classes and not job.imitates:
        # A wrong label costs one row, but one wild value can pay for any rule that singles it out.
        noise = forest.allow_for_noise(codes)
        trust = _NOISELESS_TRUTH_SHARE * (1 - noise) ** 2
    table, parents = with_made_up_rows(job.training.table, near, made_up, rng)
    codes = encoded(table, columns)
    weights = job.weights[np.concatenate([np.arange(real), parents])]
    if job.original is not None and job.imitates:
        said = answers_of(job.original, table)
        known = Training(
            table, known.target, said, weights * (factors[said.astype(np.intp)] if classes else 1)
        )
        taught = job.as_scores(said)
    else:
        taught = forest.answers(codes)
    truth = job.as_scores(job.training.outcomes)
    learnable = truth.sum(axis=0) > 0 if job.imitates else _learnable(taught[:real], truth)
    confusion = float(np.mean(taught[:real].argmax(axis=1) != truth.argmax(axis=1)))

    # Every row speaks with the teacher's voice, and the real ones with their own as well.
    weights *= (1 - trust) / weights.sum()
    own_weights = job.weights * (trust / job.weights.sum())
    scores = taught * weights[:, None]
    scores[:real] += truth * own_weights[:, None]
    weights[:real] += own_weights

    order = rng.permutation(table.rows)  # so that any stretch of rows is a fair sample
    if classes:
        scores *= factors / (scores.sum(axis=0) @ factors)
        worth = np.ascontiguousarray(scores[order].T, np.float32)
        cost = _class_cost(worth)
    else:
        worth = np.empty((0, table.rows), np.float32)
        cost = _value_cost((scores[:, 0] / weights)[order], weights[order], noise)
    rows = _searchable(codes[:, order], columns, is_set, cost)
    return CostMatrix(sample, known, columns, rows, confusion, worth, learnable, np.ones(classes))


def _emphasis(job: Job) -> Floats:
    """Shares of the rows that favour rare classes and far-out values, which need their own rows and bins."""
    outcomes, weights = job.training.outcomes, job.weights
    if job.training.target.classes:
        positions = outcomes.astype(np.intp)
        rarity = weights / np.bincount(positions, weights)[positions]
    else:
        rarity = weights * np.abs(job.as_scores(outcomes)[:, 0])
    return weights / weights.sum() + rarity / (rarity.sum() or 1)


def _sampled(job: Job, most: int, rng: np.random.Generator) -> Job:
    """About `most` rows at most, shuffled, and weighted to stand for all."""
    rows = job.training.table.rows
    if rows <= most:
        return job.take(rng.permutation(rows))
    chances = np.minimum(_emphasis(job) * most / 2, 1)
    picked = rng.permutation(np.flatnonzero(rng.random(rows) < chances))
    return replace(job, training=replace(job.training, weights=job.weights / chances).take(picked))


def _without_class_weights(job: Job) -> tuple[Job, Floats]:
    """The job with each class's mean weight divided out, and those means. Pure leaves would ignore them."""
    if not job.training.target.classes:
        return job, np.ones(0)
    positions, classes = job.training.outcomes.astype(np.intp), len(job.training.target.classes)
    counts = np.bincount(positions, minlength=classes)
    means = np.where(
        counts, np.bincount(positions, job.weights, classes) / counts.clip(1), job.weights.mean()
    )
    return replace(job, training=replace(job.training, weights=job.weights / means[positions])), means


def _learnable(said: Array, truth: Array) -> Flags:
    """Whether a class's share, from trees that did not see the row, goes with the row being of it."""
    said, truth = said - said.mean(axis=0), truth - truth.mean(axis=0)
    return (said * truth).mean(axis=0) * np.sqrt(len(said)) > _CLEAR_SIGNAL * said.std(axis=0) * truth.std(
        axis=0
    )


def _class_cost(worth: Array) -> Array:
    return worth.sum(axis=0) - worth


def _value_cost(goals: Floats, weights: Floats, noise: float) -> Array:
    """Regression as a choice among a few dozen values. One for all rows costs a half, as with two classes."""
    mean = np.average(goals, weights=weights)
    spread = np.sqrt(2 * np.average((goals - mean) ** 2, weights=weights)) or 1
    steps = np.linspace(0, 1, _REGRESSION_ANSWERS // 2)
    answers = np.unique([np.quantile(goals, steps), goals.min() + steps * np.ptp(goals)])
    errors = ((answers - mean) / spread).astype(np.float32)[:, None] - ((goals - mean) / spread).astype(
        np.float32
    )
    return ((1 - noise) * errors**2 + noise / 2) * weights.astype(np.float32)


def _searchable(codes: Array, columns: list[Binning], is_set: Array, cost: Array) -> Rows:
    bins = np.array([binning.bins for binning in columns], np.int64)
    from_bin = np.zeros((len(codes), bins.max() + 1, codes.shape[1] // 64), np.int64)
    for place, count in enumerate(bins):
        flags = np.ascontiguousarray(codes[place]) >= np.arange(count, dtype=np.uint8)[:, None]
        from_bin[place, :count] = np.packbits(flags, axis=1, bitorder="little").view("<i8")
    return Rows(np.ascontiguousarray(codes.T), bins, is_set, from_bin, cost, cost.argmin(axis=0))
