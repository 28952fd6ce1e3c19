"""What the cells of a text table mean. The table reader and the exported Python script share these."""

import unicodedata

MISSING_WORDS = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-", "--", ".")
"""In lower case: missing among numbers and booleans, and among text only where the file shows it."""

TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0")
FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0")
"""In lower case, for a column that the rules say is boolean."""

_REFERENCE = r"([-+(\s\d.]*[-+(\s])?\$?[A-Za-z]{1,3}(\$?\d+\b|:\$?[A-Za-z]{1,3}\b)|R\d*C\d+\b|\w+\["
FORMULA = (
    rf"(?s)^\s*(=.*\w|[-+@]({_REFERENCE}|.*(\w\(|\||![A-Za-z$]|([^eE\W]|[A-Za-z][eE])\s*[+*/^&=]\s*\w)))"
)
"""Text that a spreadsheet would run, unlike `-1`, `+`, `-ve`, `@name` or `+44 20 7946`."""


def tidy(text: str) -> str:
    """Without spaces or invisible marks around it, and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip().strip("\0\ufeff\u200b").strip())
