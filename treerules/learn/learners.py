"""The learners, each a configuration of the one grower followed by one way of pruning."""

from dataclasses import replace

import numpy as np

from treerules.learn import pruning
from treerules.learn.cross_validation import cross_validated
from treerules.learn.decisions import Decisions
from treerules.learn.grower import Grower
from treerules.learn.held_out import HeldOut
from treerules.learn.node_arrays import NodeArrays
from treerules.learn.options import Options
from treerules.learn.presort import Presorted
from treerules.learn.remarks import remark_on_one_label, why_one_rule
from treerules.learn.requirements import with_cutoff
from treerules.learn.training import Training
from treerules.learn.validation import validation_rows
from treerules.model.cutoff import WEIGHTED_LABELS, with_threshold
from treerules.model.extract import extract
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.util.allocation import bulk_allocation
from treerules.util.errors import OptionError
from treerules.util.progress import log, progress

_NO_ROWS_OUT_OF_BAG = (
    "A forest sets its budget on the rows that its trees did not see, and there are none. "
    "Use bootstrap, or give a threshold."
)


@bulk_allocation()
def learn(training: Training, options: Options, exact: bool = False) -> tuple[RuleSet, float | None]:
    """The rules for resolved options, and their held-out or out-of-bag accuracy or R², if there is one.

    Regression values are rounded to the digits that mean something, unless they are to be `exact`.
    """
    is_forest, blend = options.algorithm == "forest", options.missing == "blend"
    factors, two_classes = training.class_factors, len(training.target.classes) == 2
    # Forests and cross-validated trees estimate risks best on unweighted classes. The cut-off then weighs.
    weighs_later = factors is not None and (is_forest or (two_classes and options.prune == "cv"))
    grower = make_grower(training.without_class_weights() if weighs_later else training, options)
    notes = training.notes
    class_weights: tuple[float, ...] = ()
    if factors is not None and not two_classes:
        if not (is_forest or blend):
            notes += (WEIGHTED_LABELS,)
        elif np.ptp(factors):
            class_weights = tuple(float(f"{factor:.6g}") for factor in factors)
    if is_forest:
        from treerules.learn.forest import grow_forest

        trees, held_out = grow_forest(grower, options, exact, class_weights)
        if held_out is None and training.wanted.flag_at_most is not None:
            raise OptionError(_NO_ROWS_OUT_OF_BAG)
        combine = Combine(str(options.combine))
    else:
        arrays, held_out = _pruned(grower, options)
        if factors is not None and not weighs_later:
            arrays = _with_own_counts(arrays, grower)
        arrays = arrays if exact else arrays.with_short_values(grower.settings)
        terse = options.algorithm != "id3"
        trees = [Decisions(arrays, grower.data, str(options.missing), blend, terse).tree()]
        combine = Combine.MEAN if blend else Combine.FIRST
    if not is_forest and len(trees[0]) == 1:
        notes += (why_one_rule(training, options),)
        log.info(notes[-1])
    rules = extract(
        trees,
        standalone=bool(options.standalone),
        target=training.target,
        features=training.features,
        combine=combine,
        ties=grower.tie_order,
        blend=blend,
        class_weights=class_weights,
        notes=notes,
    )
    rules = _with_threshold(rules, training, held_out if is_forest else None)
    score = None
    if held_out and held_out.scores:
        score = held_out.scores.get("accuracy", held_out.scores.get("r2"))
        if rules.threshold is not None:
            held_out = held_out.at_threshold(training.wanted.event, rules.threshold)
        rules = replace(rules, notes=(*notes, held_out.note(grower.data.training.weights is not None)))
        log.info(rules.notes[-1])
    if not is_forest:
        remark_on_one_label(rules)
    return rules, score


def _with_own_counts(weighted: NodeArrays, grower: Grower) -> NodeArrays:
    """With the counts of the rows, and the labels that the class weights chose."""
    rows = grower.data.encoded._replace(weights=grower.data.training.sample_weights)  # type: ignore[arg-type]
    own = weighted.recounted(rows, grower.settings.criterion, grower.tie_order)
    own.nodes["value"] = weighted.nodes["value"]
    return own


def _with_threshold(rules: RuleSet, training: Training, out_of_bag: HeldOut | None) -> RuleSet:
    """With the threshold that was given, or that the budget or else the class weights call for."""
    wanted, factors = training.wanted, training.class_factors
    if wanted.positive is None:
        return rules
    if wanted.flag_at_most is not None:
        if out_of_bag is not None:  # a forest knows its own rows by heart
            probabilities, weights = out_of_bag.rankings[0]
            return with_cutoff(rules, wanted, probabilities[:, wanted.positive], weights.sum(axis=1))
        probabilities = rules.predict_proba(training.table)
        return with_cutoff(rules, wanted, probabilities[:, wanted.positive], training.sample_weights)
    threshold = wanted.threshold
    if threshold is None and factors is not None and factors[0] != factors[1]:
        threshold = float(f"{wanted.threshold_for(factors):.6g}")
    return rules if threshold is None else with_threshold(rules, threshold, rules.classes[wanted.positive])


def make_grower(training: Training, options: Options) -> Grower:
    tie_order = options.tie_order(training)
    if options.criterion == "absolute_error":  # the kernel finds medians by position
        training = training.take(np.argsort(training.outcomes, kind="stable"))
    return Grower(Presorted(training), options.settings(training), tie_order, options.algorithm == "c45")


def _pruned(grower: Grower, options: Options) -> tuple[NodeArrays, HeldOut | None]:
    def limited(tree: NodeArrays) -> NodeArrays:
        return pruning.best_first(tree, options.max_leaves) if options.max_leaves else tree

    if grower.data.training.all_rows:
        from treerules.learn.all_rows import pruned_on_all_rows

        return pruned_on_all_rows(grower, limited(grower.grow()), options.seed)
    if options.prune == "cv":
        return cross_validated(
            grower,
            lambda weights, trial: limited(grower.grow(weights, parallel=False, trial=trial)),
            options.folds,
            options.seed,
        )
    with progress("Growing"):
        if options.prune in ("pre", "reduced_error"):
            rows, weights = validation_rows(grower.data, options)
            tree = limited(grower.grow(weights))
            prune = pruning.before_splitting if options.prune == "pre" else pruning.reduced_error
            return prune(tree, tree.evaluate(grower.settings.criterion, rows)[0]), None
        tree, order = grower.grow_with_order()
        tree = limited(tree)
        if options.prune == "alpha":
            tree = pruning.at_alpha(tree, options.alpha or 0.0)
        elif options.prune == "pessimistic":
            tree = pruning.pessimistic(tree, grower.settings.unit)
        elif options.prune == "error_based":
            raising = options.subtree_raising is not False and not grower.settings.monotone
            tree = pruning.error_based(tree, grower, order, options.confidence or 0.25, raising)
        return tree, None
