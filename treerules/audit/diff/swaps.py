"""The swap set: how many rows move from each answer to each other, with their events and money."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treerules.audit.diff.result import Swap
from treerules.audit.metrics.outcomes import Outcome, outcome_of
from treerules.audit.metrics.question import Question
from treerules.audit.metrics.rule_metrics import event_metrics
from treerules.audit.metrics.summarise import sums_by_outcome
from treerules.model.ruleset import RuleSet
from treerules.model.schema import Feature, Kind, Label
from treerules.model.table import Floats, Integers
from treerules.util.errors import DataError, OptionError

STAYS, CHANGES, RISES, FALLS = range(4)
_NUMBERS = {RISES: "a higher number", FALLS: "a lower number"}


class Stakes(NamedTuple):
    """The columns that say what a swap is worth."""

    outcome: Outcome
    amount: Feature | None


class SwapCells(NamedTuple):
    """Rows that share their two answers and their truth.

    An answer is the index of a class, or 0 for any number. The code after the last is for `missing`.
    """

    old: Integers
    new: Integers
    moves: Integers
    truths: Integers
    rows: Floats
    amounts: Floats


def merged_cells(parts: Sequence[SwapCells]) -> SwapCells:
    """With one cell for each kind of row."""
    *codes, rows, amounts = map(np.concatenate, zip(*parts, strict=True))
    shape = tuple(int(own.max(initial=0)) + 1 for own in codes)
    kinds, at = np.unique(np.ravel_multi_index(tuple(codes), shape), return_inverse=True)
    old, new, moves, truths = np.unravel_index(kinds, shape)
    sums = (np.bincount(at, own).astype(float) for own in (rows, amounts))
    return SwapCells(old, new, moves, truths, *sums)


def stakes_of(
    old: RuleSet, new: RuleSet, target: str | None, positive: Label | None, amount: str | None
) -> Stakes:
    """Outcomes are read only on request. All that matters of them is whether they are the event."""
    money = Feature(amount, Kind.NUMBER) if amount else None
    if not target and positive is None:
        return Stakes(Outcome(old.target), money)
    name = target or old.target.name or new.target.name
    if name is None:
        raise OptionError("These rules do not name their target. Say which column it is with --target.")
    question = Question(old, outcome_of(old.target, name, positive), positive)
    event = question.outcome.event if question.event is None else old.classes[question.event]
    if event is None:
        raise OptionError(f"Say which value of {name!r} is the event with --positive.")
    return Stakes(Outcome(old.target, Feature(name, Kind.ANY), event), money)


def swap_set(old: RuleSet, new: RuleSet, stakes: Stakes, cells: SwapCells, title: str) -> tuple[Swap, ...]:
    """The moves with most rows first, and then the rows that keep their answers."""
    outcome = stakes.outcome
    shape = len(old.classes) + 2, len(new.classes) + 2, FALLS + 1
    keys = np.ravel_multi_index((cells.old, cells.new, cells.moves), shape)
    kinds = np.unique(keys)
    at = cells.truths * len(kinds) + np.searchsorted(kinds, keys)
    rows, amounts = (
        np.bincount(at, own, outcome.truth_count * len(kinds)).astype(float).reshape(outcome.truth_count, -1)
        for own in (cells.rows, cells.amounts)
    )
    sums = sums_by_outcome(rows, amounts, 1 if outcome.feature else None)
    if outcome.feature and len(kinds) and not rows[1].any():
        raise DataError(
            f"{title} has no row in which {outcome.feature.name!r} is {outcome.event!r}. "
            "Name the event with --positive, as the table spells it."
        )
    swaps = []
    for index, (was, now, move) in enumerate(np.column_stack(np.unravel_index(kinds, shape)).tolist()):
        own = {name: float(values[index]) for name, values in sums.items()}
        answers = _answer(old.classes, was, STAYS), _answer(new.classes, now, move)
        worth = event_metrics(bool(outcome.feature), bool(stakes.amount), own, float(rows[1].sum()))
        swaps.append(
            Swap(*answers, move != STAYS, int(own["rows"]), own["rows"] / float(rows.sum()), **worth)
        )
    return tuple(sorted(swaps, key=lambda swap: (not swap.moves, -swap.rows)))


def _answer(classes: Sequence[Label], code: int, move: int) -> Any:
    return [*(classes or [_NUMBERS.get(move, "a number")]), None][code]
