"""Reading the declarations that follow the link: `calibrate` and `transform`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lark import Token

from treerules.language.messages import TokenError, at
from treerules.language.tokens import read_class, read_number, read_word
from treerules.model.stages import Calibrator, Isotonic, Operation, Sigmoid, TransformStep
from treerules.model.validation import check_curve, check_step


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
    written: Sequence[WrittenCalibrator], class_indices: dict[str, int], unnamed: int
) -> tuple[Calibrator, ...]:
    """In the order of the classes. A line without `for` is for the class `unnamed`."""
    curves: dict[int, Any] = {}
    for keyword, label, curve in written:
        index = unnamed if label is None else read_class(label, class_indices)
        if index in curves:
            raise TokenError(keyword, 'This class is calibrated twice. Name each once: `calibrate for "a"`.')
        curves[index] = curve
    return tuple(Calibrator(index, curves[index]) for index in sorted(curves))


def read_steps(pairs: Sequence[Sequence[Any]]) -> Iterator[TransformStep]:
    for word, number in pairs:
        step = TransformStep(read_word(word, Operation), number and read_number(number))
        with at(word):
            check_step(step)
        yield step
