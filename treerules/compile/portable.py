"""An exponential and a sum that give the same bits in every engine.

Where several scores decide a label together, no cut on one of them can stand in for the probability.
The probability is then made only of what IEEE 754 fixes: + - * /, comparisons and powers of two.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from treerules.model.expressions import Expression, Operand, call, named
from treerules.model.links import Overflow

RUNNING_TOTAL = "running"
_LONGEST_SUM = 100  # terms in one expression
_LARGEST_EXPONENT = 300.0  # past it, a share is 0 or 1 to 130 digits, and products would underflow
_LN2_HIGH = math.ldexp(round(math.ldexp(math.log(2), 32)), -32)  # short, so that its multiples are exact
_LN2_LOW = -4.2009150726810846e-11  # what ln 2 has beyond that
_SERIES = [1 / math.factorial(power) for power in range(14, 2, -1)]


class Portable(NamedTuple):
    """What a link takes its exponentials from, in place of an engine's own."""

    width: int

    def exp(self, z: Expression, in_divisor: bool = False) -> Expression:
        """It is the nearest float for all but a few inputs in a thousand, and else the next."""
        clipped = call("least", call("greatest", z, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
        # The tiny term keeps the squares below from underflowing, on which PostgreSQL raises.
        x = named("exponent", clipped + 1e-40)
        twos = named("twos", _rounded(x * (1 / math.log(2)), 0))
        reduced = x - twos * _LN2_HIGH
        coarse = named("coarse", _rounded(reduced, 20))
        fine = named("fine", reduced - coarse - twos * _LN2_LOW)
        head = 1 + coarse + coarse * coarse * 0.5  # exact, as `coarse` has only 20 bits
        series = reduce(
            lambda value, term: value * coarse + term, _SERIES[2:], coarse * _SERIES[0] + _SERIES[1]
        )
        tail = named("tail", coarse * coarse * coarse * series)
        return (head + (tail + (head + tail) * (fine + fine * fine * 0.5))) * call("power_of_two", twos)

    def log1p(self, x: Expression) -> Expression:
        """For x of 0 or more. The engine's own is only a first guess, cut to far fewer bits than it has."""
        guess = named("guess", _rounded(call("log1p", x), 20))
        rest = named("rest", (1 + x) / self.exp(guess) - 1)
        return guess + rest * (1 - rest * (0.5 - rest / 3))

    def shifted(self, z: Expression) -> Expression:
        return Overflow.SATURATES.shifted(z)

    def total(self, vector: Expression) -> Expression:
        return sum_in_order([element(vector, index) for index in range(self.width)])


def sum_in_order(terms: Sequence[Operand]) -> Expression:
    """A sum from left to right. A long one goes on from a running total, which keeps it shallow."""
    if len(terms) == 1 and isinstance(terms[0], Expression):
        return terms[0]
    total = call("add", *terms[:_LONGEST_SUM])
    for start in range(_LONGEST_SUM, len(terms), _LONGEST_SUM):
        total = call("add", named(RUNNING_TOTAL, total), *terms[start : start + _LONGEST_SUM])
    return total


def element(vector: Expression, index: int) -> Expression:
    return call("select", vector, detail=(index,))


def _rounded(value: Expression, bits: int) -> Expression:
    """To so many bits after the point. Beside a large enough number, a float has no room for more."""
    large = math.ldexp(1.5, 52 - bits)
    return value + large - large
