"""The output plan: how the leaves that a row reaches become its outputs. Back ends only print it."""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from treerules.compile.formulas import NumpyPrinter
from treerules.model.expressions import Expression, Operand, call, input_named, named
from treerules.model.links import LARGEST_EXPONENT, LINKS, Overflow
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet

SUMS = input_named("sum")
_FLOAT_RANKS = 0x7E00_0000_0000_0000  # as far as 8e298, which every engine can read


class OutputPlan(NamedTuple):
    """`SUMS` starts at `base`, and each list in turn adds its leaf's scores. The expressions read it."""

    base: tuple[float, ...]
    offsets: tuple[int, ...]
    """For each list, the first of the sums that it adds to."""
    width: int
    """How many scores a leaf has."""
    scores: Expression
    """What the link takes, and what decides the label."""
    prediction: Expression | None
    """A number or a class; None where the label is the one written in the rule that fires."""
    probabilities: tuple[Expression, ...]
    """Their elements, in turn, are those of the classes. Empty if the model has none."""


def output_plan(rules: RuleSet, overflow_raises: bool = False) -> OutputPlan:
    base = rules.base or (0.0,) * rules.score_count
    offsets = rules.tree_class or (0,) * len(rules.lists)
    width = 1 if rules.tree_class else rules.score_count
    scores = named("score", SUMS if rules.divisor == 1 else SUMS / rules.divisor)
    z, formula = scores if rules.scale == 1 else scores * rules.scale, LINKS[rules.link].formula
    linked = formula(z, Overflow.SATURATES)
    if overflow_raises and linked.uses("exp"):
        # Half the range, since a softmax divides one power by another.
        small = _largest_score(rules, base, offsets, width) * rules.scale <= LARGEST_EXPONENT / 2
        linked = formula(z, Overflow.IMPOSSIBLE if small else Overflow.RAISES)
    if not rules.is_classifier:
        return OutputPlan(base, offsets, width, scores, linked, ())
    probabilities: tuple[Expression, ...] = (linked,)
    if len(base) < len(rules.classes):
        own = named("probability", linked)
        probabilities = (1 - own, own) if rules.score_class else (own, 1 - own)
    winner = None
    if rules.combine is not Combine.FIRST:
        winner = _winner(rules, scores) if rules.threshold is None else _winner_by_threshold(rules, scores)
    return OutputPlan(base, offsets, width, scores, winner, probabilities if rules.has_probabilities else ())


def _winner(rules: RuleSet, scores: Expression) -> Expression:
    """The highest score wins, and of equal ones the first in tie order. A lone score competes with zero."""
    order = rules.tie_order
    if len(order) != 2:
        return call(
            "first_highest", call("select", scores, detail=order) if rules.ties else scores, detail=order
        )
    rivals: list[Operand] = [0.0, scores] if rules.score_class else [scores, 0.0]
    if rules.score_count == 2:
        rivals = [call("select", scores, detail=(index,)) for index in (0, 1)]
    return call("exceeds", rivals[order[1]], rivals[order[0]], detail=order)


def _winner_by_threshold(rules: RuleSet, scores: Expression) -> Expression:
    """The cut is made on the score, so that no label hangs on how an engine rounds `exp`."""
    import numpy as np

    positive = rules.classes.index(rules.positive)  # type: ignore[arg-type]
    linked = LINKS[rules.link].formula(SUMS * rules.scale, Overflow.SATURATES)
    rises = rules.score_count == 2 or positive == rules.score_class
    functions: dict[str, Any] = {"np": np}
    exec(_numpy_function("probability", [linked if rises else 1 - linked]), functions)
    if rules.score_count == 2:
        own, other = (call("select", scores, detail=(index,)) for index in (positive, 1 - positive))
        scores = own - other if linked.uses("total") else own  # a softmax reads only the difference

    def passes(rank: int) -> bool:
        score = _ranked_float(rank if rises else -rank)
        return bool(functions["probability"](np.array([[score, 0.0]]))[0, 0] >= rules.threshold)

    if passes(0):
        first = -bisect_left(range(1, _FLOAT_RANKS), True, key=lambda rank: not passes(-rank))
    else:
        first = bisect_left(range(_FLOAT_RANKS), True, key=passes)
    cut = _ranked_float(first if rises else -first)
    return call("exceeds", *((cut, scores) if rises else (scores, cut)), detail=(positive, 1 - positive))


def _ranked_float(rank: int) -> float:
    """The float that is so many steps from zero."""
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)


def _largest_score(rules: RuleSet, base: tuple[float, ...], offsets: tuple[int, ...], width: int) -> float:
    sums = list(map(abs, base))
    for block, offset in zip(rules.lists, offsets, strict=True):
        largest = max(abs(score) for leaf in block.leaves() for score in rules.scores_of(leaf))
        for index in range(offset, offset + width):
            sums[index] += largest
    return max(sums)


def numpy_functions(plan: OutputPlan, prefix: str = "") -> Iterator[str]:
    """The source of a function from the sums to each output that the plan has, as rows by values."""
    outputs = {
        "scores": (plan.scores,),
        "prediction": (plan.prediction,) if plan.prediction else (),
        "probabilities": plan.probabilities,
    }
    return (_numpy_function(prefix + name, parts) for name, parts in outputs.items() if parts)


def _numpy_function(name: str, expressions: Sequence[Expression]) -> str:
    printer = NumpyPrinter({SUMS.detail: ["sums"]})
    values = [code for (code,) in printer.print(expressions)]
    result = values[0] if len(values) == 1 else f"np.concatenate([{', '.join(values)}], axis=1)"
    quiet = '@np.errstate(over="ignore")\n' * any(expression.uses("exp") for expression in expressions)
    return "\n    ".join([f"{quiet}def {name}(sums):", *printer.lines, f"return {result}"])


def probability_names(rules: RuleSet) -> list[str]:
    return [f"probability_{str(c).lower() if isinstance(c, bool) else c}" for c in rules.classes]


def rule_names(rules: RuleSet) -> list[str]:
    numbers = [term.id for term in rules.terms] or range(1, len(rules.lists) + 1)
    return ["rule"] if len(rules.lists) == 1 else [f"rule_{number}" for number in numbers]


def output_names(rules: RuleSet, probabilities: bool, rule: bool) -> list[str]:
    """The names of the output columns, which SQL, `predict` and `verify` share."""
    return [
        "prediction",
        *(probability_names(rules) if probabilities else ()),
        *(rule_names(rules) if rule else ()),
    ]
