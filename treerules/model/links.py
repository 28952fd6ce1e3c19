"""Link functions, which turn `z = scale * score` into a prediction or probabilities.

A new link needs a name and an entry here, and nothing elsewhere. Labels never depend on the link.
"""

from collections.abc import Callable
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple, Protocol

from treerules.model.expressions import Expression, call, named

LARGEST_EXPONENT = 700.0


class Link(StrEnum):
    IDENTITY = "identity"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"
    EXP = "exp"
    SOFTPLUS = "softplus"
    SQUARE = "square"
    STEP = "step"


class Exponentials(Protocol):
    """How a formula computes exponentials: with an engine's own `exp`, or as `compile/portable.py` does."""

    def exp(self, z: Expression, in_divisor: bool = False) -> Expression:
        """In a divisor, any huge number will do in place of infinity."""

    def shifted(self, z: Expression) -> Expression:
        """A vector less one amount that keeps its exponentials finite."""

    def total(self, vector: Expression) -> Expression: ...


class Overflow(Enum):
    """An engine's own exponentials, by what its `exp` does past the range of a float."""

    SATURATES = auto()  # it gives infinity or zero, as IEEE 754 says
    RAISES = auto()  # as in several databases
    IMPOSSIBLE = auto()  # the model's scores are too small

    def exp(self, z: Expression, in_divisor: bool = False) -> Expression:
        if self is Overflow.RAISES:
            z = call("greatest", z, -LARGEST_EXPONENT)
            z = call("least", z, LARGEST_EXPONENT) if in_divisor else z
        return call("exp", z)

    def shifted(self, z: Expression) -> Expression:
        return z if self is Overflow.IMPOSSIBLE else z - named("top", call("largest", z))

    def total(self, vector: Expression) -> Expression:
        return call("total", vector)


class LinkFunction(NamedTuple):
    formula: Callable[[Expression, Exponentials], Expression]
    """What the evaluator and every export compute."""
    reference: Callable[[Any, Any], Any]
    """The same by another route, for the reference reader: a function of NumPy and of rows by scores."""
    takes: set[str]
    """Which of these it serves: a regression "value", a two-class "margin", a score for each of "classes"."""


def _softmax(z: Expression, overflow: Exponentials) -> Expression:
    powers = named("power", overflow.exp(overflow.shifted(z)))
    return powers / named("total", overflow.total(powers))


LINKS = {
    Link.IDENTITY: LinkFunction(lambda z, _: z, lambda np, z: z, {"value", "margin", "classes"}),
    Link.LOGISTIC: LinkFunction(
        lambda z, overflow: 1 / (1 + overflow.exp(-z, in_divisor=True)),
        lambda np, z: np.exp(-np.logaddexp(0, -z)),
        {"value", "margin", "classes"},
    ),
    Link.SOFTMAX: LinkFunction(
        _softmax, lambda np, z: np.exp(z - np.logaddexp.reduce(z, axis=1, keepdims=True)), {"classes"}
    ),
    Link.EXP: LinkFunction(lambda z, overflow: overflow.exp(z), lambda np, z: np.exp(z), {"value", "margin"}),
    Link.SOFTPLUS: LinkFunction(
        lambda z, overflow: call("greatest", z, 0) + call("log1p", overflow.exp(-call("abs", z))),
        lambda np, z: np.logaddexp(0, z),
        {"value"},
    ),
    Link.SQUARE: LinkFunction(
        lambda z, _: z * call("abs", z), lambda np, z: np.copysign(z * z, z), {"value"}
    ),
    Link.STEP: LinkFunction(
        lambda z, _: call("positive", z), lambda np, z: 1.0 * (z > 0), {"value", "margin"}
    ),
}
