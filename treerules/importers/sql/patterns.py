"""LIKE, GLOB and the simplest regular expressions, as the rule language's `like`."""

import re

from treerules.importers.sql.forms import Atom, Constant, Junction, Term, Test, Unsupported
from treerules.language.expression_writer import write_pattern
from treerules.model.patterns import Pattern
from treerules.targets.sql import matching

NO_CLASSES = "Rules have no classes of characters, such as [0-9]."
_PLAIN_REGEX = re.compile(r"(\^)?((?:[^\\.^$*+?()\[\]{}|]|\\[^\w\s|])*)(\$)?")


def like(subject: Term | Constant, patterns: list[Pattern]) -> Test:
    if isinstance(subject, Constant):
        return Constant(any(re.fullmatch(pattern.regex(), str(subject.value)) for pattern in patterns))
    texts = [f"like {write_pattern(pattern)}" for pattern in patterns]
    tests = [Atom(f"{subject.text} {text}", f"{subject.text} not {text}", subject.text) for text in texts]
    return tests[0] if len(tests) == 1 else Junction("or", tests)


def has_letters(patterns: list[Pattern]) -> bool:
    texts = (pattern.spelt("", "", str) for pattern in patterns)
    return any(text.lower() != text.upper() for text in texts)


def from_glob(text: str) -> Pattern:
    if "[" in re.sub(r"(?s)\[[^^]\]", "", text):
        raise Unsupported(NO_CLASSES)
    return matching.from_glob(text)


def from_regex(text: str, may_be_whole: bool) -> list[Pattern]:
    """`may_be_whole` says that the engine might match the whole text, and not search in it."""
    patterns = []
    for option in text.split("|"):
        found = _PLAIN_REGEX.fullmatch(option)
        if not found or (may_be_whole and not (found[1] and found[3])):
            raise Unsupported("Of regular expressions, rules hold only plain text with ^, $ and |. Use LIKE.")
        letters = re.sub(r"\\?(.)", r"!\1", found[2], flags=re.DOTALL)
        patterns.append(Pattern.read(f"{'%' * (not found[1])}{letters}{'%' * (not found[3])}", "!"))
    return patterns
