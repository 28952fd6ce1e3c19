"""Checks the arguments of public functions against their annotations, so that none does so itself."""

import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from inspect import signature
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

from treerules.util.errors import OptionError

F = TypeVar("F", bound=Callable[..., Any])

_LISTS = (Sequence, Iterable, list)
_WORDS: dict[Any, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    os.PathLike: "a path",
    Mapping: "a dict",
    **dict.fromkeys(_LISTS, "a list"),
}
_PLURALS = {bool: "booleans", int: "whole numbers", float: "numbers", str: "text", os.PathLike: "paths"}


class _Unfit(Exception):
    """A value is not of the kind tried."""


def checked(function: F) -> F:
    """Wrap a function so that it gets plain values of the annotated types, or raises an OptionError.

    None stands for the default, a lone value for a list of one, and NumPy's scalars for Python's.
    """
    parameters = signature(function).parameters
    positional = [name for name, part in parameters.items() if part.kind is part.POSITIONAL_OR_KEYWORD]

    def conformed(name: str, value: Any) -> Any:
        part = parameters.get(name)
        if part is None or part.annotation is part.empty or value is part.default:
            return value
        try:
            return _as_any_of(part.annotation, value)
        except _Unfit:
            if value is None and part.default is not part.empty:
                return part.default
        raise OptionError(f"{name} must be {_described(part.annotation)}, not {_shown(value)}.")

    @wraps(function, updated=())
    def call(*values: Any, **named: Any) -> Any:
        first = [*map(conformed, positional, values), *values[len(positional) :]]
        return function(*first, **{name: conformed(name, value) for name, value in named.items()})

    return cast(F, call)


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _as_any_of(annotation: Any, value: Any) -> Any:
    if annotation is Any:
        return value
    choices = _choices(annotation)
    # A value keeps its own kind where it may: 1.0 is a share and not a count.
    for lenient in (False, True):
        for choice in choices:
            with suppress(_Unfit, OverflowError):
                return _as(choice, value, lenient)
    raise _Unfit


def _as(annotation: Any, value: Any, lenient: bool) -> Any:
    kind, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (bool, int, float, str):
        return _as_scalar(kind, value, lenient)
    if kind is Mapping and hasattr(value, "items") and not isinstance(value, type):
        return {_as_any_of(inner[0], key): _as_any_of(inner[1], item) for key, item in value.items()}
    if kind in _LISTS:
        if _is_collection(value):
            return [_as_any_of(inner[0], item) for item in value]
        if lenient and value is not None:
            return [_as_any_of(inner[0], value)]
    elif kind is not Mapping and (kind is Any or not isinstance(kind, type) or isinstance(value, kind)):
        return value
    raise _Unfit


def _as_scalar(kind: type, value: Any, lenient: bool) -> Any:
    if getattr(value, "shape", None) == ():
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    is_whole = is_number and isinstance(value, Integral)
    if kind is str:
        if isinstance(value, str):
            return str.__str__(value)
        if lenient and is_whole and abs(value) < 2**63:  # a frame's columns may be numbered
            return str(value)
    elif kind is bool:
        if isinstance(value, bool) or (lenient and is_whole and value in (0, 1)):
            return bool(value)
    elif kind is int:
        if (is_whole or (lenient and is_number and float(value).is_integer())) and abs(value) < 2**64:
            return int(value)
    elif is_number and (lenient or not is_whole):
        return float(value)
    raise _Unfit


def _is_collection(value: Any) -> bool:
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes)
        and getattr(value, "shape", None) != ()
    )


def _described(annotation: Any) -> str:
    words = []
    for choice in _choices(annotation):
        kind = get_origin(choice) or choice
        if kind is not NoneType:
            items = _choices(get_args(choice)[-1]) if kind is Mapping or kind in _LISTS else ()
            plurals = [_PLURALS[each] for item in items if (each := get_origin(item) or item) in _PLURALS]
            word = _WORDS.get(kind) or f"a {kind.__name__}"
            words.append(f"{word} of {' or '.join(plurals)}" if plurals else word)
    return ", or ".join(words)


def _shown(value: Any) -> str:
    if isinstance(value, int) and abs(value) >= 2**64:
        return "one so large"
    # Nothing is shown cut short, since a password would then not be recognised and hidden.
    shown = reprlib.repr(value)
    return f"this {type(value).__name__}" if "..." in shown or "\n" in shown else shown
