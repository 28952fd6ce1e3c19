"""A scorecard from a table: its size is chosen, and its skill measured, on held-out folds."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from treerules.learn.folds import folds
from treerules.learn.held_out import HeldOut, Ranking, value_scores
from treerules.learn.scorecard.distillation import beyond_doubt, softened
from treerules.learn.scorecard.finish import Conditions, finished, in_reading_order, rounded
from treerules.learn.scorecard.points import Response, refitted
from treerules.learn.scorecard.sample import BinnedSample, sampled
from treerules.learn.scorecard.search import LONGEST_TERM, CardSearch, DraftCard
from treerules.learn.training import Training
from treerules.model.conditions import simple_parts
from treerules.model.schema import Feature
from treerules.model.table import Floats, Integers
from treerules.util.jit import in_threads
from treerules.util.progress import progress

_CONDITIONS, _REGRESSION_CONDITIONS = 16, 40
_PILOT = 10  # conditions
_FOLDS = 5
_ENOUGH_ROWS = 4000  # held out, or a tenth as many events, for a steady score
_FEWEST_ROWS = 20  # for holding any out
_IDLE = 0.005  # the share of the gain that a shorter card may give up
_GROWTH = 1.6  # from one budget of conditions to the next


class Scorecard(NamedTuple):
    base: float
    terms: list[tuple[Conditions, float]]
    held_out: HeldOut
    scored: int
    """How many rows were held out."""


def learn_scorecard(
    training: Training,
    *,
    max_conditions: int | None = None,
    max_rules: int | None = None,
    min_leaf: int | None = None,
    monotone: Mapping[str, int] | None = None,
    positive: int = 1,
    offsets: Floats | None = None,
    features: Sequence[Feature] | None = None,
    seed: int = 0,
) -> Scorecard:
    """Terms that predict a number, or the log-odds of class `positive`, when added to `offsets`.

    With two classes, the outcomes may be probabilities of the second.
    """
    rows, logistic = training.table.rows, bool(training.target.classes)
    weights = training.row_weights / training.row_weights.mean()
    offsets, centre, unit = np.zeros(rows) if offsets is None else offsets, 0.0, 1.0
    outcomes = 1 - training.outcomes if logistic and not positive else training.outcomes
    if not logistic:
        centre = float(np.average(outcomes - offsets, weights=weights))
        unit = math.sqrt(np.average((outcomes - offsets - centre) ** 2, weights=weights))
        unit = unit if unit > 1e-12 * abs(centre) else abs(centre) or 1.0
    response = Response((outcomes - centre) / unit, weights, offsets / unit, logistic)
    if max_conditions is None:
        usual = _CONDITIONS if logistic else _REGRESSION_CONDITIONS
        max_conditions = usual if max_rules is None else LONGEST_TERM * max_rules
    min_leaf = min_leaf or max(1, min(rows // 10, int(np.clip(math.sqrt(rows) / 4, 5, 50))))

    sample, drawn = sampled(
        training,
        training.features if features is None else features,
        response,
        monotone or {},
        min_leaf,
        seed,
    )
    # A sharp step inside a bin would draw terms that only patch it, so the strongest steps become edges.
    steps, pilot = finished(
        CardSearch(sample, _PILOT).strongest(_PILOT), sample, drawn.table, sample.response
    )
    sample = sample.with_edges(simple_parts(chain.from_iterable(steps)), drawn.table)
    known = beyond_doubt(steps, pilot, drawn)
    held = folds(drawn, _FOLDS, seed) if rows >= _FEWEST_ROWS else []
    budgets, max_terms = _budgets(max_conditions), max_conditions if max_rules is None else max_rules
    card, unseen, scores = _cross_validated(sample, drawn, known, held, budgets, max_terms, seed)
    conditions, fit = finished(card, sample, training.table, response)
    base, *points = rounded(fit, unit, centre)
    terms = in_reading_order(list(zip(conditions, points, strict=True)), fit.members()[1:].mean(axis=1))
    held_out = _held_out(sample.response.take(unseen), scores, unit) if held else HeldOut("Held-out", {}, [])
    return Scorecard(base, terms, held_out, len(unseen))


def _budgets(most: int) -> list[int]:
    steps = range(int(math.log(most, _GROWTH)) + 1) if most else ()
    return sorted({0, *(round(most / _GROWTH**step) for step in steps)})


def _cross_validated(
    sample: BinnedSample,
    drawn: Training,
    known: Floats,
    held: list[Integers],
    budgets: list[int],
    max_terms: int,
    seed: int,
) -> tuple[DraftCard, Integers, Floats]:
    """The card of the budget that does best; and the held-out rows, with their scores at that budget."""
    everyone = np.arange(len(sample.counts))
    if not held:
        return list(CardSearch(sample, max_terms).path(budgets))[-1], everyone[:0], np.zeros(0)
    response = sample.response
    events = min(response.outcomes.sum(), (1 - response.outcomes).sum()) if response.logistic else np.inf
    tried = held[: max(2, math.ceil(len(held) * _ENOUGH_ROWS / max(1, min(len(everyone), 10 * events))))]
    unseen = np.concatenate(tried)
    with progress("Searching for a scorecard", len(tried) + 2) as advance:

        def search(job: tuple[BinnedSample, Integers]) -> list[DraftCard]:
            taught, held_out = job
            searcher = CardSearch(taught.take(np.delete(everyone, held_out)), max_terms)
            cards = list(searcher.path(budgets, thorough=not len(held_out)))
            advance(1)
            return cards

        samples = softened(sample, drawn, known, tried, seed)
        advance(1)
        whole, *paths = in_threads(search, zip(samples, [everyone[:0], *tried], strict=True))
    scores = np.hstack(in_threads(lambda job: _scores(sample, *job), zip(paths, tried, strict=True)))
    losses = response.take(unseen).losses(scores)
    gains = (losses[0] - losses).sum(axis=1)
    best = int(gains.argmax())
    # A gain within a standard error of none is chance. Otherwise the fewest conditions that get nearly all.
    saved = losses[0] - losses[best]
    by_original = np.bincount(drawn.copies.original[unseen], saved - saved.mean())  # copies count as one row
    is_real = gains[best] > math.sqrt(np.square(by_original).sum())
    enough = gains[best] - _IDLE * min(gains[best], losses[best].sum())
    chosen = int(np.argmax(gains >= enough)) if is_real else 0
    return whole[chosen], unseen, scores[chosen]


def _scores(sample: BinnedSample, cards: list[DraftCard], held_out: Integers) -> Floats:
    """For each card, the scores of the held-out rows once its points are fitted to the others."""
    rows, scores = np.delete(np.arange(len(sample.counts)), held_out), []
    for card in cards:
        members = np.array([sample.members(term) for term in ((), *card.terms)])
        fit = refitted(
            sample.response.take(rows), members.take(rows, axis=1), card.points, sample.signs(card.terms)
        )
        scores.append((members[:, held_out] * fit.points[:, None]).sum(axis=0))
    return np.array(scores)


def _held_out(unseen: Response, scores: Floats, unit: float) -> HeldOut:
    """The ranking's second class is the one that the points are for."""
    outcomes, weights, offsets, logistic = unseen
    means = unseen.means(scores + offsets)
    found = value_scores(unit * outcomes, unit * means, weights)
    if not logistic:
        return HeldOut("Held-out", found, [])
    rate = np.average(outcomes, weights=weights)
    found = {
        "r2": found["r2"],
        "log_loss": float(unseen.losses(scores).sum() / weights.sum() / 2),
        "baseline": -sum(float(share * math.log(share)) for share in (rate, 1 - rate) if share > 0),
    }
    return HeldOut(
        "Held-out", found, [Ranking.of_rows(np.column_stack([1 - means, means]), outcomes, weights)]
    )
