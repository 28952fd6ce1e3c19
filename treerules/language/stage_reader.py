"""Reading the declarations that follow the link: `calibrate` and `transform`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lark import Token

from treerules.language import literals
from treerules.language.messages import TokenError, at
from treerules.model.stages import Calibrator, Isotonic, Operation, Sigmoid, TransformStep
from treerules.model.validation import check_curve, check_step
from treerules.util.errors import suggestion


class WrittenCalibrator(NamedTuple):
    keyword: Token
    label: Token | None
    curve: Sigmoid | Isotonic


def read_curve(keyword: Token, tokens: Sequence[Token]) -> Sigmoid | Isotonic:
    numbers = list(map(read_number, tokens))
    curve = (
        Sigmoid(*numbers)
        if keyword.type == "SIGMOID"
        else Isotonic(tuple(numbers[::2]), tuple(numbers[1::2]))
    )
    with at(keyword):
        check_curve(curve)
    return curve


def calibration_of(
    written: Sequence[WrittenCalibrator], class_positions: Mapping[str, int], unnamed: int
) -> tuple[Calibrator, ...]:
    """In the order of the classes. A line without `for` is for the class `unnamed`."""
    curves: dict[int, Any] = {}
    for keyword, label, curve in written:
        with at(label or keyword):
            index = unnamed if label is None else literals.class_position(label, class_positions)
        if index in curves:
            raise TokenError(keyword, 'This class is calibrated twice. Name each once: `calibrate for "a"`.')
        curves[index] = curve
    return tuple(Calibrator(index, curves[index]) for index in sorted(curves))


def read_steps(pairs: Sequence[Sequence[Any]]) -> Iterator[TransformStep]:
    known = list(map(str, Operation))
    for word, number in pairs:
        if word.lower() not in known:
            raise TokenError(word, f"Expected one of {', '.join(known)}.{suggestion(word, known)}")
        step = TransformStep(Operation(word.lower()), number and read_number(number))
        with at(word):
            check_step(step)
        yield step


def read_number(token: Token) -> float:
    with at(token):
        return literals.read_finite(token)
