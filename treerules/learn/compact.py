"""`compact` and `compact_curve`: a short list or a scorecard in place of a model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from treerules.learn.first_rules import RulesOrText, learn_below, opened
from treerules.learn.limits import Limits
from treerules.learn.preparing import is_in_database
from treerules.learn.problem import Problem, problem_for
from treerules.learn.rule_list.learner import short_list
from treerules.learn.rule_list.trials import Trials
from treerules.learn.training import tell
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Label
from treerules.util.errors import OptionError, choose
from treerules.util.progress import log

if TYPE_CHECKING:
    from treerules.learn.from_database import Sample

_CURVE_PENALTY = 0.25
_LONG_LIST = 128  # conditions
_LEAST_GAIN_OF_A_DOUBLING = 0.01


def compact(
    rules: RuleSet,
    data: Any,
    target: Any = None,
    *,
    algorithm: str = "list",
    max_rules: int | None = None,
    max_conditions: int | None = None,
    penalty: float | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    min_leaf: int | None = None,
    positive: Label | None = None,
    threshold: float | None = None,
    flag_at_most: float | None = None,
    monotone: Mapping[str, int] | None = None,
    first: RulesOrText | None = None,
    seed: int = 0,
    sample_rows: int | None = None,
) -> RuleSet:
    """One short first-match list in place of any model. It may change decisions.

    The list predicts `target`, a column of `data` or one value per row; without one, it imitates the model.
    It reads only columns that the model reads, and has no more conditions. A `penalty` above 1 gives a
    shorter list, and one below 1 a longer. Every rule takes at least `min_leaf` rows.
    `positive`, `threshold`, `flag_at_most`, `monotone`, `first` and `sample_rows` are as in `fit`.
    With `algorithm="scorecard"` the result is a short sum of rules, and not a list.
    The result's notes hold its scores on rows that the search did not see.
    """
    limits = Limits(max_rules, max_conditions, penalty, seed, min_leaf)
    choose("algorithm", algorithm, ("list", "scorecard"))
    given = None if first is None else opened(first)
    problem, sample = _problem(rules, data, target, class_weight, given, sample_rows, seed)
    problem = _requiring(problem, sample, positive, threshold, flag_at_most, monotone)
    tell(problem.training.notes)
    if algorithm == "scorecard":
        from treerules.learn.scorecard.assemble import distilled

        result = distilled(problem, limits)
    else:
        result = learn_below(
            problem.training, lambda rest: short_list(replace(problem, training=rest), limits)
        )
    result = sample.counted(result, problem.training, flag_at_most) if sample else result
    log.info(f"Compacted {rules.size} to {result.size}.")
    return result


def compact_curve(
    rules: RuleSet,
    data: Any,
    target: Any = None,
    *,
    sizes: Iterable[int] | None = None,
    max_rules: int | None = None,
    penalty: float | None = None,
    class_weight: str | Mapping[Any, float] | None = None,
    min_leaf: int | None = None,
    positive: Label | None = None,
    threshold: float | None = None,
    flag_at_most: float | None = None,
    monotone: Mapping[str, int] | None = None,
    seed: int = 0,
    sample_rows: int | None = None,
) -> pd.DataFrame:
    """Size against held-out scores: a row for each cap on conditions in `sizes`.

    By default the cap doubles, under a low penalty, until the list stops growing or a long one gains little.
    `compact` with a row's `max_conditions` and `penalty` gives that row's list.
    """
    limits = Limits(max_rules, None, _CURVE_PENALTY if penalty is None else penalty, seed, min_leaf)
    caps = [2**power for power in range(14)] if sizes is None else sizes
    ladder = [(cap, replace(limits, max_conditions=cap)) for cap in caps]  # checked before the long work
    problem, sample = _problem(rules, data, target, class_weight, None, sample_rows, seed)
    problem = _requiring(problem, sample, positive, threshold, flag_at_most, monotone)
    trials, rows = Trials(problem, seed), []
    for cap, capped in ladder:
        result, scores, _ = trials.run(capped, f"Searching for up to {cap:,} conditions")
        rows.append({"max_conditions": cap, "penalty": limits.penalty, **result.size._asdict(), **scores})
        if sizes is None and (result.size.conditions < 0.75 * cap - 1 or _has_levelled_off(rows)):
            break
    return pd.DataFrame(rows)


def _has_levelled_off(curve: list[dict[str, Any]]) -> bool:
    """A list that imitates an ensemble never stops growing, and each doubling takes twice as long."""
    score = next((name for name in ("accuracy", "r2", "agreement") if name in curve[-1]), None)
    if score is None or curve[-1]["max_conditions"] < _LONG_LIST:
        return False
    return curve[-1][score] - curve[-2][score] < _LEAST_GAIN_OF_A_DOUBLING


def _problem(
    rules: RuleSet,
    data: Any,
    target: Any,
    class_weight: Any,
    first: RuleSet | None,
    rows: int | None,
    seed: int,
) -> tuple[Problem, "Sample | None"]:
    if not is_in_database(data, rows):
        return problem_for(rules, data, target, class_weight, first), None
    from treerules.learn.from_database import sample_for_compact

    sample = sample_for_compact(data, rules, target, first, rows, seed)
    return problem_for(rules, sample.data, target, class_weight, first, sample.weights), sample


def _requiring(
    problem: Problem,
    sample: "Sample | None",
    positive: Label | None,
    threshold: float | None,
    flag_at_most: float | None,
    monotone: Mapping[str, int] | None,
) -> Problem:
    assert problem.original is not None
    unread = problem.original.schema.keys() - replace(problem.training, first=None).real_table.columns.keys()
    directions = {name: sign for name, sign in (monotone or {}).items() if name not in unread}
    budget = sample.budget(flag_at_most) if sample else flag_at_most
    named = problem.changed(table=replace(problem.training.table, name="the model"))  # for its errors
    required = named.training.requiring(positive, threshold, budget, directions)
    features = tuple(feature for feature in problem.features if feature.name in required.table.columns)
    # The model itself still reads what the list may not.
    problem = replace(problem, training=replace(required, table=problem.training.table), features=features)
    if problem.wanted.has_cutoff and problem.imitates:
        raise OptionError(
            "threshold and flag_at_most need the true classes, to know each rule's risk. Give target."
        )
    return problem
