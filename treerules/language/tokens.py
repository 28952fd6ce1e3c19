"""The values of single tokens, with errors that point at them."""

from enum import StrEnum
from typing import TypeVar

from lark import Token

from treerules.language import literals
from treerules.language.messages import TokenError, at
from treerules.util.errors import suggestion

W = TypeVar("W", bound=StrEnum)


def read_word(token: Token, words: type[W]) -> W:
    try:
        return words(token.lower())
    except ValueError:
        known = [str(word) for word in words]
        raise TokenError(token, f"Expected one of {', '.join(known)}.{suggestion(token, known)}") from None


def read_number(token: Token) -> float:
    with at(token):
        return literals.read_finite(token)


def read_text(token: Token | None) -> str | None:
    """Quoted text that may be absent."""
    if token is None:
        return None
    with at(token):
        return str(literals.read_value(token))


def read_class(token: Token, class_indices: dict[str, int]) -> int:
    with at(token):
        return literals.class_index(token, class_indices)
