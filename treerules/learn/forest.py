"""Random forests. Each tree depends only on the seed and its number, so any joblib backend gives the same."""

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from treerules.learn.decisions import Decisions
from treerules.learn.grower import Grower
from treerules.learn.held_out import HeldOut, Ranking, label_scores, value_scores
from treerules.learn.options import Options
from treerules.learn.presort import Presorted
from treerules.learn.pruning import best_first
from treerules.model.table import Floats, Integers
from treerules.model.tree import Tree
from treerules.util.progress import progress

_TREES_PER_WORKER_AND_ROUND = 16


def grow_forest(
    grower: Grower, options: Options, exact: bool, class_weights: tuple[float, ...]
) -> tuple[list[Tree], HeldOut | None]:
    """The trees, and how they did out of bag; None if no row was left out of a tree."""
    data, count, jobs = grower.data, int(options.n_trees or 0), options.n_jobs or -1
    assert len(data.entries) and data.encoded and data.training.copies  # made once, before sharing
    totals, voters = np.zeros((data.rows, max(grower.settings.classes, 1))), np.zeros(data.rows)
    trees = []
    # Rounds bound the out-of-bag answers held at once.
    round_size = _TREES_PER_WORKER_AND_ROUND * effective_n_jobs(jobs)
    with progress("Growing trees", count) as advance, Parallel(jobs, prefer="threads") as parallel:
        for start in range(0, count, round_size):
            numbers = range(start, min(start + round_size, count))
            for tree, left_out, answers in parallel(
                delayed(_grow_tree)(grower, options, exact, n) for n in numbers
            ):
                trees.append(tree)
                totals[left_out] += answers
                voters[left_out] += 1
            advance(len(numbers))
    return trees, _out_of_bag(grower, totals, voters, class_weights)


def _grow_tree(grower: Grower, options: Options, exact: bool, number: int) -> tuple[Tree, Integers, Floats]:
    data, classes = grower.data, grower.settings.classes
    random = np.random.default_rng([options.seed, number])
    draws = _bootstrap(data, random) if options.bootstrap else data.weights
    arrays = grower.grow(draws, parallel=False, seed=int(random.integers(1 << 62)))
    if options.max_leaves:
        arrays = best_first(arrays, options.max_leaves)
    arrays = arrays if exact else arrays.with_short_values(grower.settings)
    if options.combine == "vote":
        scores = (arrays.nodes["value"][:, None] == np.arange(classes)).astype(np.float64)
    else:
        scores = arrays.scores()
    left_out = np.flatnonzero(draws == 0)
    answers = arrays.evaluate(grower.settings.criterion, data.encoded.take(left_out), scores)[1]
    tree = Decisions(arrays, data, str(options.missing), options.combine == "mean", terse=True).tree()
    return tree, left_out, answers


def _bootstrap(data: Presorted, random: np.random.Generator) -> Floats:
    """Rows are drawn in proportion to their weight, which would otherwise not count in pure leaves.

    Copies of a row are drawn together, so that a row out of the bag is new to the tree.
    """
    copies, draws = data.training.copies, np.empty(data.rows)
    order, count = copies.distinct, len(copies.distinct)
    if data.training.weights is None:
        draws[order] = np.bincount(random.integers(count, size=count), minlength=count)
    else:
        weights = (copies.counted_once(data.weights) if copies.found else data.weights)[order]
        draws[order] = random.multinomial(count, weights / weights.sum())
    return draws[copies.original] if copies.found else draws


def _out_of_bag(
    grower: Grower, totals: Floats, voters: Floats, class_weights: tuple[float, ...]
) -> HeldOut | None:
    judged = voters > 0
    if not judged.any():
        return None
    outcomes, weights = grower.data.outcomes[judged], grower.data.weights[judged]
    scores = totals[judged] / voters[judged, None]
    if not grower.tie_order:
        r2 = value_scores(outcomes, scores[:, 0], weights)["r2"]
        return HeldOut("Out-of-bag", {"r2": r2, "baseline": 0.0} if np.ptp(outcomes) else {}, [])
    order = np.array(grower.tie_order)
    labels = order[(scores * (class_weights or 1))[:, order].argmax(axis=1)]
    rankings = [Ranking.of_rows(scores, outcomes, weights)] if len(order) == 2 else []
    return HeldOut("Out-of-bag", label_scores(outcomes, labels, weights), rankings)
