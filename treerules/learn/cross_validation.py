"""The default pruning: keep the splits that held-out rows show to improve the answers or the risks.

Wrong labels alone cannot see a split between 2% and 30%, and log loss alone gives up some accuracy. So a
classifier is pruned once by each, and keeps the splits of both.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treerules.learn.folds import folds
from treerules.learn.grower import Grower
from treerules.learn.held_out import HeldOut, Ranking
from treerules.learn.kernels.layout import ABSOLUTE, GINI, TIE
from treerules.learn.kernels.risk import find_leaves, score_risks
from treerules.learn.kernels.routes import EncodedRows
from treerules.learn.node_arrays import NodeArrays
from treerules.learn.pruning import alpha_ranges
from treerules.learn.requirements import Requirements
from treerules.model.table import Flags, Floats, Integers
from treerules.util.jit import in_threads
from treerules.util.progress import progress

_PRIOR_ROWS = 10.0
_CACHED_NODES = 20_000
_LEAST_RISK_GAIN = 4.0  # in nats for each leaf; the best of a few splits gains that much by chance
_RISK_TOLERANCE = 0.02  # the share of the best held-out fall in log loss that is given up for a smaller tree
_BUDGET_USED, _MOST_BUDGET_SPLITS = 0.6, 8


class _Sequence(NamedTuple):
    """A tree's weakest-link sequence. Each part has a value per node."""

    alphas: Floats
    ceilings: Floats
    losses: Floats
    """On the held-out rows."""

    def splits(self, alpha: float, margin: Floats | float = 0.0) -> Flags:
        return np.minimum(self.alphas, self.ceilings) > alpha + margin


class _Trial(NamedTuple):
    tree: NodeArrays
    share: float
    """Of the weight, that the tree was grown on."""
    sequences: list[_Sequence]
    """By the criterion's loss; then, for classes, by entropy."""
    unseen: Floats | None
    """With two classes, each node's held-out weight of both."""

    def leaves(self, splits: list[Flags], wanted: Requirements) -> Flags:
        leaves = np.zeros(len(self.tree.nodes), bool)
        find_leaves(self.tree.nodes, splits[0], splits[1] if splits[1:] else leaves.copy(), leaves)
        if wanted.positive is not None and wanted.flag_at_most is not None:
            _split_for_budget(self.tree, leaves, wanted.positive, wanted.flag_at_most)
        return leaves


def cross_validated(
    grower: Grower, grow: Callable[[Floats, bool], NodeArrays], count: int | None, seed: int
) -> tuple[NodeArrays, HeldOut | None]:
    """The pruned tree, and how the folds' trees did when pruned alike. `grow` takes weights and `trial`."""
    data, training, classes = grower.data, grower.data.training, grower.settings.classes
    copies = training.copies
    # Counting the copies in again could undo a monotone order.
    once = copies.found and not training.copies_are_weights and not training.wanted.monotone
    weights = copies.counted_once(data.weights) if once else data.weights
    totals = np.bincount(copies.original, weights)
    unit = float(totals @ (totals / totals.sum()))  # the weight that is one row's worth of evidence
    # Small tables need many folds to steady the choice; large ones need few.
    cells = data.rows * len(data.values)
    held = folds(training, count or (10 if cells <= 500_000 else 5 if cells <= 2_000_000 else 3), seed)
    assert len(data.entries)  # sorted here, before the threads need them

    with progress("Growing and cross-validating", len(held) + 1) as advance:

        def run(held_out: Integers) -> _Trial:
            seen = weights.copy()
            seen[held_out] = 0
            tree, share = grow(seen, len(held_out) > 0), seen.sum() / weights.sum()
            advance(1)
            rows = _grouped(tree, data.encode(held_out)._replace(weights=weights[held_out]))
            if not classes:
                errors = tree.evaluate(grower.settings.criterion, rows)[0]
                return _Trial(tree, share, [_Sequence(*alpha_ranges(tree), errors)], None)
            unseen = tree.tally(rows)[1]
            sequences = [_by_labels(tree, unseen), _by_risks(tree, unseen, unit)]
            if len(held_out) and classes > 2:  # with many classes, the counts are most of the memory
                tree = tree._replace(counts=np.empty(0))
            return _Trial(tree, share, sequences, unseen if classes == 2 else None)

        whole, *trials = in_threads(run, [np.empty(0, np.intp), *held])
    tree, held_out = _pruned(whole, trials, grower, unit, weights.sum())
    if once:
        tree = tree.recounted(data.encoded, grower.settings.criterion, grower.tie_order)
    return tree, held_out


def validated_on_counts(
    grower: Grower, tree: NodeArrays, seen: Floats, unseen: Floats
) -> tuple[NodeArrays, HeldOut | None]:
    """Pruning by rows that the tree was not grown on. Each node's class counts are given in two parts."""

    def trial(counts: Floats, held_out: Floats) -> _Trial:
        counted = tree._replace(nodes=tree.nodes.copy(), counts=counts)
        counted.nodes["rows"] = counted.nodes["weight"] = counts.sum(axis=1)
        counted.nodes["loss"] = counted.nodes["weight"] - counts.max(axis=1)
        counted.label(grower.tie_order)
        sequences = [_by_labels(counted, held_out), _by_risks(counted, held_out, 1.0)]
        share = counts[0].sum() / (seen[0] + unseen[0]).sum()
        return _Trial(counted, share, sequences, held_out if counts.shape[1] == 2 else None)

    return _pruned(trial(seen + unseen, 0 * unseen), [trial(seen, unseen)], grower, 1.0, unseen[0].sum())


def _pruned(
    whole: _Trial, trials: list[_Trial], grower: Grower, unit: float, weight: float
) -> tuple[NodeArrays, HeldOut | None]:
    """The whole tree, cut at the alphas that do best in the trials. `weight` is all that they held out."""
    aims = [(0.0, 0.0), (_LEAST_RISK_GAIN * unit, _RISK_TOLERANCE)][: len(whole.sequences)]
    alphas, typical = zip(
        *(_chosen(whole, trials, index, *aim) for index, aim in enumerate(aims)), strict=True
    )
    noise = 1e-3 * whole.tree.nodes["loss"]
    splits = [
        each.splits(alpha, TIE * (alpha + noise)) for each, alpha in zip(whole.sequences, alphas, strict=True)
    ]
    tree = whole.tree.cut(whole.leaves(splits, grower.data.training.wanted))
    return tree, _held_out(trials, typical, grower, weight) if trials else None


def _grouped(tree: NodeArrays, rows: EncodedRows) -> EncodedRows:
    """The rows sorted by the subtree they enter, so that each part of a large tree stays in the cache."""
    if len(tree.nodes) < _CACHED_NODES:
        return rows
    top = tree.cut(tree.nodes["rows"] < _CACHED_NODES)
    subtrees = top.evaluate(GINI, rows, np.arange(len(top.nodes), dtype=np.float64)[:, None])[1]
    return rows.take(subtrees[:, 0].argsort())


def _by_labels(tree: NodeArrays, unseen: Floats) -> _Sequence:
    right = unseen[np.arange(len(unseen)), tree.nodes["value"].astype(np.intp)]
    return _Sequence(*alpha_ranges(tree), unseen @ np.ones(unseen.shape[1]) - right)


def _by_risks(tree: NodeArrays, unseen: Floats, unit: float) -> _Sequence:
    """Ordered by entropy, since Gini impurity thinks little of any split among low risks."""
    entropies, log_losses = scores = np.zeros((2, len(unseen)))
    score_risks(tree, unseen, _LEAST_RISK_GAIN * unit, _PRIOR_ROWS * unit, np.empty_like(unseen), scores)
    top = tree.cut(entropies <= _LEAST_RISK_GAIN * unit)
    top.nodes["loss"] = entropies
    return _Sequence(*alpha_ranges(top), log_losses)


def _chosen(
    whole: _Trial, trials: list[_Trial], index: int, least: float, tolerance: float
) -> tuple[float, float]:
    """The lowest and a typical alpha of the smallest tree in a sequence that does about best."""
    alphas, ceilings, _ = whole.sequences[index]
    steps = np.unique(np.append(least, alphas[(alphas > least) & (alphas < ceilings)]))
    typical = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.finfo(float).max)
    changes = np.zeros(len(typical) + 1)
    for trial in trials:
        alphas, ceilings, losses = trial.sequences[index]
        used = np.flatnonzero((losses > 0) & (alphas < ceilings))
        for limits, sign in ((alphas, 1), (ceilings, -1)):
            starts = np.searchsorted(typical * trial.share, limits[used])
            changes += sign * np.bincount(starts, losses[used], len(changes))
    totals = np.cumsum(changes)[:-1]
    enough = totals.min() + tolerance * (totals[-1] - totals.min()) + TIE * totals.max()
    step = np.flatnonzero(totals <= enough)[-1]
    return steps[step], typical[step]


def _split_for_budget(tree: NodeArrays, leaves: Flags, positive: int, budget: float) -> None:
    """While much of a budget of alerts goes unused, split the riskiest leaf that is too large to flag.

    A tree of one leaf stays so: it has found no risk to rank.
    """
    nodes, weights = tree.nodes, tree.nodes["weight"]
    for _ in range(0 if leaves[0] else _MOST_BUDGET_SPLITS):
        ranked = np.flatnonzero(leaves & (weights > 0))
        ranked = ranked[np.argsort(-tree.counts[ranked, positive] / weights[ranked], kind="stable")]
        fitting = np.count_nonzero(weights[ranked[:-1]].cumsum() <= budget * weights[0])
        first, branches = nodes[["first_child", "branches"]][ranked[fitting]]
        if not branches or weights[ranked[:fitting]].sum() >= _BUDGET_USED * budget * weights[0]:
            return
        leaves[ranked[fitting]], leaves[first : first + branches] = False, True


def _held_out(trials: list[_Trial], alphas: tuple[float, ...], grower: Grower, weight: float) -> HeldOut:
    wanted, loss, baseline, rankings = grower.data.training.wanted, 0.0, 0.0, []
    for trial in trials:
        pairs = zip(trial.sequences, alphas, strict=True)
        leaves = trial.leaves([sequence.splits(alpha * trial.share) for sequence, alpha in pairs], wanted)
        errors = trial.sequences[0].losses
        loss, baseline = loss + errors[leaves].sum(), baseline + errors[0]
        if trial.unseen is not None:
            counts = trial.tree.counts[leaves]
            rankings.append(Ranking(counts / counts.sum(axis=1, keepdims=True), trial.unseen[leaves]))
    if grower.settings.classes:
        scores = {"accuracy": 1 - loss / weight, "baseline": 1 - baseline / weight}
    elif grower.settings.criterion == ABSOLUTE:
        scores = {"mae": loss / weight, "baseline": baseline / weight}
    else:
        scores = {"r2": 1 - loss / baseline, "baseline": 0.0} if baseline else {}
    return HeldOut("Held-out", scores, rankings)
