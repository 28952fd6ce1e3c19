"""The parts of the output plan that follow the link: calibration, transforms and the pooling of models.

They add these operators to those of `model/expressions.py`:

| Operator | Result |
|---|---|
| `vector` | The elements of all its operands, in turn |
| `numbers` | The vector of constants in `detail` |
| `if_above` | The third operand where the first is above the second, else the fourth |
| `interpolate` | Its operand's height on the `Segments` in `detail` |
| `power_of_two` | Two to the power of a whole number |
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from treerules.compile.portable import Portable, element, sum_in_order
from treerules.model.expressions import Expression, Operand, call, named
from treerules.model.links import LINKS, Exponentials, Link
from treerules.model.ruleset import RuleSet
from treerules.model.stages import Isotonic, Operation, Sigmoid


class Segments(NamedTuple):
    """From each knot to the next, the height is `slope * (value - knot) + height`. The ends are level."""

    knots: tuple[float, ...]
    slopes: tuple[float, ...]
    heights: tuple[float, ...]


def on_curve(curve: Sigmoid | Isotonic, value: Expression, exponentials: Exponentials) -> Expression:
    if isinstance(curve, Sigmoid):
        value = _logit(value, curve.logit_margin, exponentials) if curve.logit_margin else value
        return LINKS[Link.LOGISTIC].formula(value * curve.slope + curve.intercept, exponentials)
    points = pairwise(zip(curve.values, curve.probabilities, strict=True))
    slopes = (*((y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in points), 0.0)
    segments = Segments(curve.values, slopes, curve.probabilities)
    return call("interpolate", named("uncalibrated", value), detail=segments)


def _logit(probability: Expression, margin: float, exponentials: Exponentials) -> Expression:
    kept = named("kept", call("least", call("greatest", probability, margin), 1 - margin))
    excess = named("excess", call("abs", kept - (1 - kept)) / call("least", kept, 1 - kept))
    size = exponentials.log1p(excess) if isinstance(exponentials, Portable) else call("log1p", excess)
    return size * _if_above(kept, 0.5, 1, -1)


def normalised(shares: Sequence[Expression]) -> Expression:
    """Divided by their total; equal if that is zero."""
    vector = named("share", call("vector", *shares))
    total = named("share_total", Portable(len(shares)).total(vector))
    return _if_above(total, 0, vector / total, 1 / len(shares))


def transformed(rules: RuleSet, value: Expression, exponentials: Exponentials) -> Expression:
    for operation, number in rules.transform:
        if number is not None:
            value = call(str(operation), value, number)
        elif operation is Operation.EXP:
            value = exponentials.exp(value)
        else:
            value = named("root", value)
            value *= value
    return value


def weighted_sum(values: Sequence[Expression], weights: Sequence[float]) -> Expression:
    terms = [value if weight == 1 else value * weight for value, weight in zip(values, weights, strict=True)]
    return sum_in_order(terms)


def weighted_median(values: Sequence[Expression], weights: Sequence[float]) -> Expression:
    vector = named("value", call("vector", *values))
    below = [_if_above(element(vector, index), vector, 0, weight) for index, weight in enumerate(weights)]
    highest = named("highest", call("largest", vector))
    return _smallest(
        named("candidate", _if_above(total_of(weights) / 2, sum_in_order(below), highest, vector))
    )


def ballot(winner: Expression) -> Expression:
    """1 for the class that an `exceeds` or a `first_highest` picks, and 0 for each other."""
    order = winner.detail
    if winner.operator == "exceeds":
        second = named("vote", _if_above(winner.operands[0], winner.operands[1], 1, 0))
        return call("vector", *(1 - second, second)[:: 1 if order[1] else -1])
    scores, ranks = winner.operands[0], call("numbers", detail=tuple(map(float, range(len(order)))))
    best = named("best", call("largest", scores))
    first = named("vote", _smallest(_if_above(best, scores, len(order), ranks)))
    own_ranks = call("numbers", detail=tuple(float(order.index(index)) for index in range(len(order))))
    return _if_above(call("abs", first - own_ranks), 0, 0, 1)


def _if_above(value: Operand, limit: Operand, above: Operand, otherwise: Operand) -> Expression:
    return call("if_above", value, limit, above, otherwise)


def _smallest(vector: Expression) -> Expression:
    return -call("largest", -vector)


def total_of(weights: Sequence[float]) -> float:
    """Added from left to right. From Python 3.12, `sum` rounds otherwise."""
    return list(accumulate(weights))[-1]
