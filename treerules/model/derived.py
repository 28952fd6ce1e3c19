"""Derived features: those that an expression computes from columns and from earlier features.

The result is missing if an operand is, except in `coalesce`, or if it is not a number, as with `inf - inf`.
Numbers are float64, in the written order, and a feature's kind rounds it only where it is compared.

| Operator | Result |
|---|---|
| `input` | The feature whose name is `detail` |
| `constant`, `instant` | `detail`: a float, text or a boolean; microseconds since 1970 |
| `add`, `subtract`, `multiply`, `negate`, `abs` | Arithmetic |
| `quotient` | Division, which is missing where the divisor is zero |
| `least`, `greatest` | Of two or more numbers, or instants |
| `coalesce` | The first operand that is not missing |
| `year`, `month`, `day`, `weekday`, `hour` | A part of an instant, in UTC. Monday is 1 and Sunday 7 |
| `date` | An instant without its time of day |
| `days` | The first instant less the second, in microseconds, and that divided by a day's |
| `less`, `equal` | A boolean. Text is compared exactly, and only by `equal` |
| `like` | Whether text matches the `Pattern` in `detail` |
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from treerules.model.expressions import Expression
from treerules.model.schema import Feature, Kind
from treerules.util.errors import RuleError

DATE_PARTS = ("year", "month", "day", "weekday", "hour")

_ORDERED = (Kind.NUMBER, Kind.TIMESTAMP)
_VALUES = (*_ORDERED, Kind.TEXT, Kind.BOOLEAN)
# The kinds that an operator takes, and the kind that it gives; None is that of its operands.
_SIGNATURES: dict[str, tuple[tuple[Kind, ...], Kind | None]] = {
    **dict.fromkeys(("add", "subtract", "multiply", "quotient", "negate", "abs"), ((Kind.NUMBER,), None)),
    **dict.fromkeys(("least", "greatest"), (_ORDERED, None)),
    **dict.fromkeys(DATE_PARTS, ((Kind.TIMESTAMP,), Kind.TRUNCATED)),
    "coalesce": (_VALUES, None),
    "date": ((Kind.TIMESTAMP,), Kind.DATE),
    "days": ((Kind.TIMESTAMP,), Kind.NUMBER),
    "less": (_ORDERED, Kind.BOOLEAN),
    "equal": (_VALUES, Kind.BOOLEAN),
    "like": ((Kind.TEXT,), Kind.BOOLEAN),
}
_CONSTANT_KINDS = {float: Kind.NUMBER, str: Kind.TEXT, bool: Kind.BOOLEAN}
NOUNS = {
    Kind.NUMBER: "numbers",
    Kind.TIMESTAMP: "dates",
    Kind.TEXT: "text",
    Kind.BOOLEAN: "booleans",
    Kind.ANY: "a feature of type any",
}


def kind_of(expression: Expression, schema: Mapping[str, Feature]) -> Kind:
    """The kind of its result. It is an error if an operand does not suit its operator."""
    if expression.operator == "input":
        if expression.detail not in schema:
            raise RuleError(f"An expression reads {expression.detail!r}, which is not a feature above it.")
        return schema[expression.detail].kind.family
    if expression.operator in ("constant", "instant"):
        is_instant = expression.operator == "instant"
        return Kind.TIMESTAMP if is_instant else _CONSTANT_KINDS[type(expression.detail)]
    takes, gives = _SIGNATURES[expression.operator]
    first, *others = (kind_of(operand, schema).family for operand in expression.operands)
    for kind in (first, *others):
        if kind not in takes:
            raise RuleError(f"This takes {' or '.join(NOUNS[own] for own in takes)}, not {NOUNS[kind]}.")
        if kind is not first:
            raise RuleError(f"This mixes {NOUNS[first]} with {NOUNS[kind]}.")
    return gives or first


def inputs_of(expression: Expression) -> Iterator[str]:
    """The names of the features that it reads itself, with repeats."""
    if expression.operator == "input":
        yield expression.detail
    for operand in expression.operands:
        yield from inputs_of(operand)


def with_inputs(names: Iterable[str], features: Sequence[Feature]) -> tuple[Feature, ...]:
    """The named features and all that they are computed from, in the order of `features`."""
    wanted = set(names)
    for feature in reversed(features):
        if feature.expression and feature.name in wanted:
            wanted.update(inputs_of(feature.expression))
    return tuple(feature for feature in features if feature.name in wanted)


def in_file_order(features: Sequence[Feature], tested: Iterable[str]) -> tuple[Feature, ...]:
    """The order in which a file reads back: columns, each `let`, then by name the inline features in use."""
    used = set(tested)
    inline = sorted((f for f in features if f.inline and f.name in used), key=lambda feature: feature.name)
    return (*sorted((f for f in features if not f.inline), key=lambda feature: feature.is_derived), *inline)


def check_derived(features: Sequence[Feature]) -> None:
    above: dict[str, Feature] = {}
    for feature in features:
        if feature.expression and feature.is_derived:
            kind = kind_of(feature.expression, above)
            if feature.kind.family is not kind.family or (feature.inline and feature.kind is not kind):
                raise RuleError(f"{feature.name!r} gives {NOUNS[kind.family]}, so it is no {feature.kind}.")
        if not feature.inline:
            above[feature.name] = feature
