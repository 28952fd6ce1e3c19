"""The output plan: how the leaves that a row reaches become its outputs. Back ends only print it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from treerules.compile.formulas import NumpyPrinter, uses
from treerules.compile.portable import Portable, element
from treerules.compile.stages import (
    ballot,
    normalised,
    on_curve,
    total_of,
    transformed,
    weighted_median,
    weighted_sum,
)
from treerules.model.expressions import Expression, Operand, call, input_named, named
from treerules.model.links import LARGEST_EXPONENT, LINKS, Exponentials, Overflow
from treerules.model.members import Pooling
from treerules.model.rules import Combine
from treerules.model.ruleset import RuleSet
from treerules.model.stages import Sigmoid
from treerules.util.floats import lowest_float

SUMS = input_named("sum")


class OutputPlan(NamedTuple):
    """`SUMS` starts at `base`, and each list in turn adds its leaf's scores. The expressions read it."""

    base: tuple[float, ...]
    offsets: tuple[int, ...]
    """For each list, the first of the sums that it adds to."""
    widths: tuple[int, ...]
    """For each list, how many scores a leaf has."""
    scores: Expression
    """What the link takes; of several models, their pooled outputs."""
    prediction: Expression | None
    """A number or a class; None where the label is the one written in the rule that fires."""
    probabilities: tuple[Expression, ...]
    """Their elements, in turn, are those of the classes. Empty if the model has none."""

    @property
    def width(self) -> int:
        return max(self.widths)


def output_plan(rules: RuleSet, overflow_raises: bool = False, labels: bool = True) -> OutputPlan:
    """Without `labels`, the prediction is not used, and the probabilities may take an engine's `exp`."""
    planner = _Planner(rules, overflow_raises)
    scores, prediction, probabilities = planner.outputs(rules, labels)
    return OutputPlan(
        tuple(planner.base),
        tuple(planner.offsets),
        tuple(planner.widths),
        scores,
        None if rules.combine is Combine.FIRST and rules.is_classifier else prediction,
        probabilities if rules.has_probabilities else (),
    )


class _Outputs(NamedTuple):
    scores: Expression
    prediction: Expression
    probabilities: tuple[Expression, ...] = ()


class _Planner:
    """Visits the innermost models in file order, and gives each its own stretch of the sums."""

    def __init__(self, whole: RuleSet, overflow_raises: bool) -> None:
        self.whole, self.overflow_raises = whole, overflow_raises
        self.base: list[float] = []
        self.offsets: list[int] = []
        self.widths: list[int] = []

    def outputs(self, rules: RuleSet, labels: bool, portable: bool = False) -> _Outputs:
        """`portable` says that the label of a model around this one depends on its probabilities."""
        classes = len(rules.classes)
        by_probability = bool(classes and rules.members) or len(rules.calibration) > 1
        portable |= by_probability and labels
        exponentials: Exponentials = Overflow.RAISES if self.overflow_raises else Overflow.SATURATES
        exponentials = Portable(classes) if portable else exponentials
        if rules.members:
            scores, deciding = self._pooled(rules, portable)
            linked = scores
        else:
            scores = self._scores(rules)
            linked = _linked(rules, scores, exponentials)
        if not classes:
            return _Outputs(scores, transformed(rules, linked, exponentials))
        probabilities = _probabilities(rules, linked, exponentials)
        if by_probability:
            shares = named("final", _vector(probabilities)) if rules.calibration else scores
            deciding = shares if rules.calibration or rules.threshold else deciding
            return _Outputs(scores, _winner_by_probability(rules, deciding), (shares,))
        is_cut = rules.combine is not Combine.FIRST and (rules.threshold is not None or rules.calibration)
        return _Outputs(scores, (_winner_by_cut if is_cut else _winner)(rules, scores), probabilities)

    def _scores(self, rules: RuleSet) -> Expression:
        first, count = len(self.base), rules.score_count
        self.base += rules.base or (0.0,) * count
        self.offsets += [first + offset for offset in rules.tree_class or (0,) * len(rules.lists)]
        self.widths += [1 if rules.tree_class else count] * len(rules.lists)
        sums = SUMS if rules is self.whole else call("select", SUMS, detail=range(first, first + count))
        return named("score", sums if rules.divisor == 1 else sums / rules.divisor)

    def _pooled(self, rules: RuleSet, portable: bool) -> tuple[Expression, Expression]:
        """The scores, and the values that pick the label. Those of a vote are undivided, to stay exact."""
        weights, votes = [member.weight for member in rules.members], rules.pooling is Pooling.VOTE
        parts = [self.outputs(model, votes, portable and not votes) for model in rules.models]
        values = [
            ballot(part.prediction) if votes else _vector(part.probabilities or (part.prediction,))
            for part in parts
        ]
        if rules.pooling is Pooling.MEDIAN:
            return (named("pooled", weighted_median(values, weights)),) * 2
        tally = named("tally", weighted_sum(values, weights)) if votes else weighted_sum(values, weights)
        scores = named("pooled", tally / total_of(weights))
        return scores, tally if votes else scores


def _vector(parts: Sequence[Expression]) -> Expression:
    return call("vector", *parts) if len(parts) > 1 else parts[0]


def _linked(rules: RuleSet, scores: Expression, exponentials: Exponentials) -> Expression:
    z, formula = scores if rules.scale == 1 else scores * rules.scale, LINKS[rules.link].formula
    linked = formula(z, exponentials)
    guarded = exponentials is Overflow.RAISES and linked.uses("exp")
    # Half the range, since a softmax divides one power by another.
    if guarded and _largest_score(rules) * rules.scale <= LARGEST_EXPONENT / 2:
        return formula(z, Overflow.IMPOSSIBLE)
    return linked


def _probabilities(rules: RuleSet, linked: Expression, exponentials: Exponentials) -> tuple[Expression, ...]:
    owner = rules.score_class
    if rules.calibration:
        linked = linked if linked.operator == "named" else named("linked", linked)
        shares = [
            on_curve(curve, element(linked, index) if rules.score_count > 1 else linked, exponentials)
            for index, curve in rules.calibration
        ]
        if len(shares) > 1:
            return (normalised(shares),)
        linked, owner = shares[0], rules.calibration[0].class_index
    elif rules.score_count == len(rules.classes):
        return (linked,)
    own = named("probability", linked)
    return (1 - own, own) if owner else (own, 1 - own)


def _winner(rules: RuleSet, scores: Expression) -> Expression:
    """The highest score wins, and of equal ones the first in tie order. A lone one must pass `boundary`."""
    order = rules.tie_order
    if rules.class_weights:
        products = [element(scores, index) * weight for index, weight in enumerate(rules.class_weights)]
        scores = named("weighted", _vector(products))
    if len(order) != 2:
        return call(
            "first_highest", call("select", scores, detail=order) if rules.ties else scores, detail=order
        )
    rivals: list[Operand] = [rules.boundary, scores] if rules.score_class else [scores, rules.boundary]
    if rules.score_count == 2:
        rivals = [element(scores, index) for index in (0, 1)]
    return call("exceeds", rivals[order[1]], rivals[order[0]], detail=order)


def _winner_by_probability(rules: RuleSet, shares: Expression) -> Expression:
    if rules.threshold is None:
        return _winner(rules, shares)
    positive = rules.target.index_of(rules.positive)
    return call("exceeds", rules.threshold, element(shares, positive), detail=(positive, 1 - positive))


def _winner_by_cut(rules: RuleSet, scores: Expression) -> Expression:
    """The cut is made on the score, so that no label depends on how an engine rounds `exp`."""
    import numpy as np

    positive = rules.tie_order[0] if rules.threshold is None else rules.target.index_of(rules.positive)
    owner, falls = positive if rules.score_count == 2 else rules.score_class, False
    if rules.calibration:
        ((owner, curve),) = rules.calibration
        falls = isinstance(curve, Sigmoid) and curve.slope < 0
    rises = (positive == owner) != falls
    linked = _linked(rules, SUMS, Overflow.SATURATES)
    functions: dict[str, Any] = {"np": np}
    exec(_numpy_function("probabilities", _probabilities(rules, linked, Overflow.SATURATES)), functions)
    unit = np.ones((1, 1))
    if rules.score_count == 2:
        own, other, unit = element(scores, owner), element(scores, 1 - owner), np.eye(2)[[owner]]
        scores = own - other if linked.uses("total") else own  # a softmax reads only the difference

    def passes(score: float) -> bool:
        (shares,) = functions["probabilities"](unit * (score if rises else -score))
        return bool(shares[positive] >= (rules.threshold or shares[1 - positive]))

    cut = lowest_float(passes) if rises else 0.0 - lowest_float(passes)
    return call("exceeds", *((cut, scores) if rises else (scores, cut)), detail=(positive, 1 - positive))


def _largest_score(rules: RuleSet) -> float:
    sums = list(map(abs, rules.base)) or [0.0] * rules.score_count
    for number, block in enumerate(rules.lists):
        largest = max(abs(score) for leaf in block.leaves() for score in rules.scores_of(leaf))
        for index in rules.tree_class[number : number + 1] or range(len(sums)):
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
    # `np.where` works out both of its sides, and so may divide by zero.
    ignored = "all" if uses(expressions, "if_above") else "over" if uses(expressions, "exp") else ""
    quiet = f'@np.errstate({ignored}="ignore")\n' * bool(ignored)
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
