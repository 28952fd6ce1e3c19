"""The text cells of a file as categories and booleans."""

import unicodedata
from collections.abc import Sequence

from treerules.core.cell_conventions import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS, tidy

BOOLEANS = {
    **dict.fromkeys(MISSING_WORDS, float("nan")),
    **dict.fromkeys(TRUE_WORDS, 1.0),
    **dict.fromkeys(FALSE_WORDS, 0.0),
}


def likeness(text: str) -> str:
    """What spellings of one word have in common."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def is_true_or_false(texts: Sequence[str]) -> bool:
    words = {text.lower() for text in texts}.difference(MISSING_WORDS)
    return bool(words) and words <= {"true", "false"}


class Spellings:
    """Gives each cell the spelling that the rules have for it, though that be untidy."""

    def __init__(self, levels: Sequence[str], verbatim: bool) -> None:
        self.verbatim = verbatim
        self.exact = set(levels)
        self.tidied = {tidy(level): level for level in levels}
        self.alike = {likeness(word): level for word, level in self.tidied.items()}
        self.doubts: dict[str, str | None] = {}
        """Unseen categories that look like a known one, or (None) like a missing value."""

    def of(self, text: str) -> str | None:
        if self.verbatim or text in self.exact:
            return text or None
        word = tidy(text)
        if not word or word in self.tidied:
            return self.tidied[word] if word else None
        near = self.alike.get(likeness(word))
        if near is not None and word.lower() in ("true", "false"):  # spreadsheets respell these two
            return near
        if near is not None or (self.exact and word.lower() in MISSING_WORDS):
            self.doubts.setdefault(word, near)
        return word
