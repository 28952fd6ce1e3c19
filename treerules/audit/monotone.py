"""`check --monotone`: what is held to a direction, and the verdict in words."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.listing import leaf_outputs
from treerules.audit.monotone_ensembles import doubtful_trees, keeps_order
from treerules.language.display import approximate, cell
from treerules.language.literals import write_id, write_name, write_value
from treerules.logic.boxes import leaf_paths
from treerules.logic.cover import OutOfWork
from treerules.logic.monotone import Fall, FallSearch, NoRowsFound
from treerules.model.cutoff import event_index
from treerules.model.derived import inputs_of, with_inputs
from treerules.model.rules import Combine, RuleId
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Kind, Label
from treerules.model.scorecard import NO_RULE
from treerules.runtime.predict import Outputs
from treerules.tables.reading import read_for
from treerules.util.errors import OptionError, suggestion
from treerules.util.progress import log

_TREES_TRIED = 50
_ROUNDING = 1e-12


class Breach(NamedTuple):
    kind: str
    message: str
    rule: RuleId | None = None
    """The id of a rule that takes only one of the two rows."""
    rows: Fall | None = None
    tree: int = 0
    """The index of that rule's list."""


def breaches(rules: RuleSet, monotone: Mapping[str, int], positive: Label | None) -> Iterator[Breach]:
    """One for each column that is not proved to keep its direction."""
    _check_request(rules, monotone)
    if positive is not None and not rules.is_classifier:
        raise OptionError("These rules predict a number, so they have no positive class. Drop positive.")
    event = event_index(rules, positive) if rules.is_classifier else None
    if not rules.terms and (len(rules.lists) > 1 or rules.tree_class):
        for column, direction in monotone.items():
            yield from _in_ensemble(rules, event, column, direction)
        return
    subject, values = _measure(rules, event)
    flat = rules.terms or list(leaf_paths(rules.lists[0]))
    for column, direction in monotone.items():
        # A score for the other class moves against the event.
        sign = -direction if rules.terms and event not in (None, rules.score_class) else direction
        wrong_way = "falls" if sign > 0 else "rises"
        claim = f"{subject} never {wrong_way} as {write_name(column)} rises"
        search = FallSearch(flat, [sign * value for value in values], rules.schema, column)
        claim += ", among finite numbers" * search.space.assumes_finite
        try:
            fall = search.in_sum() if rules.terms else search.in_list()
        except OutOfWork:
            yield Breach("unproved", f"The rules are too many or too tangled to prove that {claim}.")
            continue
        except NoRowsFound:
            yield Breach("unproved", f"It is not proved that {claim}, nor were two rows found that break it.")
            continue
        if fall is None:
            log.info(f"Proved: {claim}.")
        else:
            yield _breach(rules, fall, column, f"{subject} {wrong_way}", values)


def _in_ensemble(rules: RuleSet, event: int | None, column: str, direction: int) -> Iterator[Breach]:
    """It is proved tree by tree. Where a tree goes the wrong way, its two rows are put to the whole model."""
    subject = "the prediction" if event is None else f"the probability of {write_value(rules.classes[event])}"
    wrong_way = "falls" if direction > 0 else "rises"
    claim = f"{subject} never {wrong_way} as {write_name(column)} rises"
    # An expression of the column may overflow, which the search leaves out.
    is_read = any(column in inputs_of(f.expression) for f in rules.needed_features if f.expression)
    claim += ", among finite numbers" * is_read
    doubt = (
        None if keeps_order(rules) else "a vote, calibration or transform may turn the trees' scores round"
    )
    for tree, fall in islice(doubtful_trees(rules, event, column, direction), _TREES_TRIED):
        doubt = f"tree {tree + 1:,} alone may go the wrong way"
        if fall:
            blank = dict.fromkeys(feature.name for feature in rules.columns)
            fall = Fall(blank | fall.low, blank | fall.high)
            outputs = _outputs(rules, fall)
            low, high = outputs.predictions() if event is None else outputs.probabilities()[:, event]
            if direction * (low - high) > _ROUNDING * abs(low):
                rule = outputs.rule_ids()[:, tree].tolist()[0]
                movement = f"{subject} {wrong_way} from {' to '.join(_apart([float(low), float(high)]))}"
                message = _message(fall, column, movement, f"tree {tree + 1:,}, rule {write_id(rule)}")
                yield Breach("monotone", message, rule, fall, tree)
                return
    if doubt:
        yield Breach(
            "unproved", f"It is not proved that {claim}: {doubt}. No two rows were found that break it."
        )
    else:
        log.info(f"Proved: {claim}.")


def _check_request(rules: RuleSet, monotone: Mapping[str, int]) -> None:
    if rules.blend:
        raise OptionError(
            "monotone cannot be proved of a blended tree, whose answer for a missing value mixes its "
            "branches. Make a list of it with `treerules compact`, and check that."
        )
    if rules.terms and (rules.calibration or rules.transform):
        raise OptionError(
            "monotone is proved of a scorecard's score, which a calibration or a transform may turn round. "
            "Check the scorecard without that line."
        )
    for column, direction in monotone.items():
        if column not in rules.schema:
            raise OptionError(f"The rules have no column {column!r}.{suggestion(column, rules.schema)}")
        if rules.schema[column].is_derived:
            inputs = (own.name for own in with_inputs([column], rules.features) if not own.is_derived)
            raise OptionError(
                f"{column!r} is computed, so it cannot rise while every column stays. "
                f"Give a direction to a column that it reads: {', '.join(map(write_name, inputs))}."
            )
        if rules.schema[column].kind is Kind.TEXT:
            raise OptionError(f"Column {column!r} holds text, which has no order to be monotone in.")
        if direction not in (1, -1):
            raise OptionError("In monotone, a column has 1 for rising or -1 for falling.")


def _measure(rules: RuleSet, event: int | None) -> tuple[str, list[Any]]:
    """What must keep the direction, and each rule's value of it."""
    if rules.terms:
        owner = "" if event is None else f" of {write_value(rules.classes[rules.score_class])}"
        return f"the score{owner}", [term.outcome for term in rules.terms]
    outcomes = list(rules.lists[0].answers.outcomes)
    if event is not None and not rules.has_probabilities:
        label = rules.classes[event]
        return f"the answer {write_value(label)}", [float(outcome == label) for outcome in outcomes]
    if event is None and rules.combine is Combine.FIRST:
        return "the prediction", [math.nan if outcome is None else outcome for outcome in outcomes]
    leaves = leaf_outputs(rules)
    if event is None:
        return "the prediction", leaves.predictions().tolist()
    subject = f"the probability of {write_value(rules.classes[event])}"
    return subject, leaves.probabilities()[:, event].tolist()


def _breach(rules: RuleSet, fall: Fall, column: str, movement: str, values: list[float]) -> Breach:
    outputs = _outputs(rules, fall)
    leaves, ids = outputs.leaves(), [rule for block in rules.lists for rule in block.answers.ids]
    differing = np.flatnonzero(leaves[0] != leaves[1]).tolist()
    named = [
        ids[leaf] for tree in differing for leaf in leaves[:, tree] if not rules.terms or ids[leaf] != NO_RULE
    ]
    measured = outputs.scores()[:, 0].tolist() if rules.terms else [values[i] for i in leaves[:, 0]]
    before, after = _apart(measured)
    if rules.is_classifier and not rules.has_probabilities:
        movement, (before, after) = "the answer goes", map(write_value, outputs.predictions().tolist())
    where = f"rule{'s' * (len(named) > 1)} {', '.join(map(write_id, named))}"
    message = _message(fall, column, f"{movement} from {before} to {after}", where)
    return Breach("monotone", message, named[0], fall)


def _outputs(rules: RuleSet, fall: Fall) -> Outputs:
    return Outputs(rules, read_for(rules, {name: [fall.low[name], fall.high[name]] for name in fall.low}))


def _apart(numbers: list[float]) -> list[str]:
    """Short, unless that would make them look equal."""
    short = list(map(approximate, numbers))
    return short if len(set(short)) > 1 else list(map(repr, numbers))


def _message(fall: Fall, column: str, movement: str, where: str) -> str:
    others = ", ".join(
        f"{write_name(name)} is {cell(value)}" for name, value in fall.low.items() if name != column
    )
    return (
        f"As {write_name(column)} rises from {cell(fall.low[column])} to {cell(fall.high[column])}, "
        f"{movement} ({where}){f', where {others}' if others else ''}."
    )
