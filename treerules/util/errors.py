"""The errors a user can cause. Each message names the place and the cure."""

import re
from collections.abc import Iterable

# A password may hold any character, and pathlib leaves a URL only one of its slashes.
_PASSWORD = re.compile(r"(?i)(\w\w:/{1,2}[^\s:/]*:)(?:\S*|.*?)(?=@)|([?&;](?:password|pwd)=)[^&;\s]*")


def hide_passwords(text: str) -> str:
    """The text with *** for the password of each URL in it."""
    return _PASSWORD.sub(r"\1\2***", text)


class TreeRulesError(Exception):
    """Base of every error that treerules raises on purpose. Its message shows no URL's password."""

    def __init__(self, message: object = "") -> None:
        super().__init__(hide_passwords(str(message)))


class RuleError(TreeRulesError, ValueError):
    """A rule file or RuleSet is malformed."""


class DataError(TreeRulesError, ValueError):
    """A table cannot be read, or does not fit the rules."""


class OptionError(TreeRulesError, ValueError):
    """An option is unknown, out of range or contradicts another."""


class ConversionError(TreeRulesError, ValueError):
    """A foreign model cannot be converted exactly."""


class ExportError(TreeRulesError):
    """An export cannot be made exactly, or cannot be written."""


def suggestion(word: object, known: Iterable[object]) -> str:
    """A sentence, led by a space, that names the nearest known word; empty if none is near."""
    from difflib import get_close_matches

    spellings = {str(name).casefold(): name for name in known}
    nearest = get_close_matches(str(word).casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def choose(option: str, value: str, allowed: Iterable[str]) -> str:
    """Return `value` if it is one of the allowed words."""
    words = list(allowed)
    if value not in words:
        raise OptionError(f"{option} cannot be {value!r}: use {', '.join(words)}.{suggestion(value, words)}")
    return value
