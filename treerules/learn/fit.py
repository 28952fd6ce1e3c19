"""`fit`: from a table to rules."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from treerules.learn.first_rules import RulesOrText, learn_below, opened
from treerules.learn.limits import Limits
from treerules.learn.options import Options
from treerules.learn.preparing import WeightedRows, is_in_database, prepare
from treerules.learn.training import Training
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.tables.reading import chunks
from treerules.util.arguments import checked
from treerules.util.errors import OptionError, suggestion

# What scikit-learn calls our options.
_OTHER_NAMES = {
    "y": "target",
    "min_samples_leaf": "min_leaf",
    "min_samples_split": "min_split",
    "max_leaf_nodes": "max_leaves",
    "min_impurity_decrease": "min_gain",
    "ccp_alpha": "alpha",
    "n_estimators": "n_trees",
    "random_state": "seed",
}
_OPTIONS_OF_GROWTH = {"criterion", "max_depth", "max_leaves", "min_leaf", "min_split", "min_gain", "seed"}
_MIN_LEAF_OF_A_SAMPLE = 5  # smaller leaves seldom survive the pruning, and take much memory
_checked_options = checked(Options)


def fit(
    data: Any,
    target: Any = None,
    *,
    task: str | None = None,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    text: Sequence[str] = (),
    number: Sequence[str] = (),
    derive: Mapping[str, str] | None = None,
    cut_dates: Sequence[str] = (),
    sample_weight: Any = None,
    class_weight: str | Mapping[Any, float] | None = None,
    drop_incomplete: bool = False,
    positive: Label | None = None,
    threshold: float | None = None,
    flag_at_most: float | None = None,
    monotone: Mapping[str, int] | None = None,
    first: RulesOrText | None = None,
    compact: bool = False,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    penalty: float | None = None,
    sample_rows: int | None = None,
    **options: Any,
) -> RuleSet:
    """Learn rules from a table: by default a CART tree, pruned by cross-validation.

    `data` is a path, frame or array, and `target` a column's name or one value per row. `algorithm`
    is "cart", "id3", "c45", "forest" or "scorecard". `compact=True` gives one short first-match list.
    With two classes, `positive` is predicted from the probability `threshold`, or from the lowest one that
    flags at most the share `flag_at_most` of the rows. `monotone` gives 1 or -1 for some columns.
    `derive` adds named expressions, as in {"dti": "debt / income"}. Of a date the learner is offered the
    weekday, hour and month, and the date itself only if `cut_dates` names it.
    `first` is rules, as a RuleSet, text or a path, which stay on top; the rest is learnt from the rows left.
    From a table in a database, about `sample_rows` rows are learnt from, and the rules are counted on all.
    The other options are the fields of `treerules.learn.options.Options`; docs/learning.md explains each.
    """
    known = [part.name for part in fields(Options)]
    for name in options.keys() - known:
        hint = f" Use {_OTHER_NAMES[name]}." if name in _OTHER_NAMES else suggestion(name, known)
        raise OptionError(f"fit has no option {name!r}.{hint}")
    chosen = _checked_options(**{name: value for name, value in options.items() if value is not None})
    is_scorecard = chosen.algorithm.lower() == "scorecard"
    if is_scorecard:
        chosen.check_for_scorecard(compact)
    elif not compact and (max_rules, max_conditions, penalty) != (None, None, None):
        raise OptionError(
            "max_rules, max_conditions and penalty size a compact list. Add compact, or use max_leaves."
        )
    limits = Limits(max_rules, max_conditions, penalty, chosen.seed, chosen.min_leaf)
    given, sample, budget = None if first is None else opened(first), None, flag_at_most
    if is_in_database(data, sample_rows):
        from treerules.learn.from_database import columns_for_fit, sample_for_fit

        named = [*text, *number, *cut_dates, *(monotone or ()), *(given.schema if given else ())]
        columns = data.header if derive else columns_for_fit(data, features, ignore, named)
        ignore = [name for name in ignore if name in columns or name not in data.header]
        # Pruning on all rows counts each of them once, and looks at nothing but the counts.
        needs_more = any((compact, given, monotone, drop_incomplete, class_weight, sample_weight is not None))
        is_plain = not needs_more and set(chosen.given()) <= _OPTIONS_OF_GROWTH
        sample = sample_for_fit(
            data, target, sample_weight, task, columns, sample_rows, chosen.seed, is_plain
        )
        data = WeightedRows(sample.data, sample.weights)
        task, budget = sample.task, sample.budget(flag_at_most)
    training = prepare(
        data,
        target,
        task=task,
        features=features,
        ignore=ignore,
        text=text,
        number=number,
        derive=derive,
        cut_dates=cut_dates,
        sample_weight=sample_weight,
        class_weight=class_weight,
        drop_incomplete=drop_incomplete,
        first=given,
        ordered=[name for name, sign in (monotone or {}).items() if sign],
    ).requiring(positive, threshold, budget, monotone)
    if sample and sample.prunes_on_all:
        training = replace(training, all_rows=partial(chunks, sample.source))
        chosen = replace(chosen, min_leaf=chosen.min_leaf or _MIN_LEAF_OF_A_SAMPLE)
    states_event = (positive, threshold, flag_at_most) != (None, None, None)
    rules = _rules(training, chosen, compact, states_event, limits)
    return sample.counted(rules, training, flag_at_most, drop_incomplete) if sample else rules


def _rules(training: Training, chosen: Options, compact: bool, states_event: bool, limits: Limits) -> RuleSet:
    if chosen.algorithm.lower() == "scorecard":
        from treerules.learn.scorecard.assemble import scorecard

        return scorecard(training, limits)
    resolved = chosen.resolved(bool(training.target.classes), ranks_risk=states_event)
    if training.first and resolved.algorithm == "forest" and not compact:
        raise OptionError("first needs one list, and a forest is many. Add compact, or use algorithm cart.")
    if (training.first or training.stand_ins) and resolved.validation is not None:
        from treerules.learn.validation import validation_left

        resolved = replace(resolved, validation=validation_left(training, resolved.validation))
    if not compact:
        return learn_below(training, lambda rest: _learnt(rest, resolved))
    return learn_below(training, lambda rest: _compacted(rest, chosen, resolved, limits))


def _compacted(training: Training, chosen: Options, resolved: Options, limits: Limits) -> RuleSet:
    from treerules.learn.problem import Problem
    from treerules.learn.rule_list.learner import short_list

    if set(chosen.given()) - {"seed", "min_leaf"}:
        # As `compact` does to any model, the list keeps to that model's columns and is no longer.
        model = _learnt(training, resolved)
        used = [feature.name for feature in model.used_features or model.features]
        columns = {name: training.table.columns[name] for name in used}
        training = replace(training, table=replace(training.table, columns=columns))
        limits = limits.capped(model.size.conditions)
    return short_list(Problem(training, training.features), limits)


def _learnt(training: Training, options: Options) -> RuleSet:
    from treerules.learn.learners import learn

    return learn(training, options)[0]
