"""The learners, each a configuration of the one grower followed by one way of pruning."""

import numpy as np

from treerules.learn import pruning
from treerules.learn.decisions import Decisions
from treerules.learn.grower import Grower
from treerules.learn.kernels.routes import EncodedRows
from treerules.learn.node_arrays import NodeArrays
from treerules.learn.options import Options
from treerules.learn.presort import Presorted
from treerules.learn.training import Training
from treerules.model.extract import extract
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.table import Floats
from treerules.tables.reading import read
from treerules.tables.targets import target_feature, true_outcomes
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import DataError, OptionError
from treerules.util.progress import log, progress
from treerules.util.table_file import TableFile


@bulk_allocation()
def learn(training: Training, options: Options, exact: bool = False) -> tuple[RuleSet, float | None]:
    """The rules for resolved options, and for a forest its out-of-bag score.

    Regression values are rounded to the digits that mean something, unless they are to be `exact`.
    """
    grower = make_grower(training, options)
    blend, notes, score = options.missing == "blend", training.notes, None
    if options.algorithm == "forest":
        from treerules.learn.forest import grow_forest

        trees, score = grow_forest(grower, options, exact)
        combine = Combine(str(options.combine))
        if score is not None:
            notes += (f"Out-of-bag {'accuracy' if training.target.classes else 'R²'}: {score:.4f}.",)
            log.info(notes[-1])
    else:
        arrays, terse = grow_pruned(grower, options), options.algorithm != "id3"
        arrays = arrays if exact else arrays.with_short_values(grower.settings)
        trees = [Decisions(arrays, grower.data, str(options.missing), blend, terse).tree()]
        combine = Combine.MEAN if blend else Combine.FIRST
    rules = extract(
        trees,
        standalone=bool(options.standalone),
        target=training.target,
        features=training.features,
        combine=combine,
        ties=grower.tie_order,
        blend=blend,
        notes=notes,
    )
    return rules, score


def make_grower(training: Training, options: Options) -> Grower:
    tie_order = options.tie_order(training)
    if options.criterion == "absolute_error":  # the kernel finds medians by position
        training = training.take(np.argsort(training.outcomes, kind="stable"))
    return Grower(Presorted(training), options.settings(training), tie_order, options.algorithm == "c45")


def grow_pruned(grower: Grower, options: Options) -> NodeArrays:
    def limited(tree: NodeArrays) -> NodeArrays:
        return pruning.best_first(tree, options.max_leaves) if options.max_leaves else tree

    if options.prune == "cv":
        return pruning.cross_validated(
            grower, lambda weights: limited(grower.grow(weights, parallel=False)), options.folds, options.seed
        )
    with progress("Growing"):
        if options.prune in ("pre", "reduced_error"):
            rows, weights = _validation(grower.data, options)
            tree = limited(grower.grow(weights))
            prune = pruning.before_splitting if options.prune == "pre" else pruning.reduced_error
            return prune(tree, tree.evaluate(grower.settings.criterion, rows)[0])
        tree, order = grower.grow_with_order()
        tree = limited(tree)
        if options.prune == "alpha":
            return pruning.at_alpha(tree, options.alpha or 0.0)
        if options.prune == "pessimistic":
            return pruning.pessimistic(tree, grower.settings.unit)
        if options.prune == "error_based":
            raising = options.subtree_raising is not False and not grower.settings.monotone
            return pruning.error_based(tree, grower, order, options.confidence or 0.25, raising)
        return tree


def _validation(data: Presorted, options: Options) -> tuple[EncodedRows, Floats | None]:
    """The rows to validate on, and the weights to grow with."""
    if options.holdout is not None:
        count = round(options.holdout * data.rows)
        if not 0 < count < data.rows:
            raise DataError(
                f"A holdout of {options.holdout} leaves no rows on one side. Change it, or use prune cv."
            )
        held_out = data.deal(options.seed)[((np.arange(count) + 0.5) * data.rows / count).astype(np.intp)]
        weights = data.weights.copy()
        weights[held_out] = 0
        return data.encode(np.sort(held_out)), weights
    training = data.training
    if isinstance(options.validation, tuple) and not isinstance(options.validation, TableFile):
        table = read(options.validation[0], training.features, names=list(training.table.columns))
        answers = read({"y": options.validation[1]}, [target_feature(training.target, "y")]).columns["y"]
        if len(answers.values) != table.rows:
            raise DataError(f"The validation pair has {table.rows} rows and {len(answers.values)} answers.")
    elif training.target.name is None:
        raise OptionError(
            "The target has no name, so give `validation` as a pair of a table and its answers."
        )
    else:
        table = read(options.validation, [*training.features, target_feature(training.target)])
        answers = table.columns[training.target.name]
    outcomes = np.array(true_outcomes(training.target, answers))
    known = np.flatnonzero(~np.isnan(outcomes))
    if not len(known):
        raise DataError(f"{table.name} has no row with an answer to validate on.")
    weights = np.ones(table.rows)
    if training.class_factors is not None:
        weights[known] = training.class_factors[outcomes[known].astype(np.intp)]
    return EncodedRows(data.matrix_of(table), outcomes, weights).take(known), None
