"""Error messages for rule files: the line, a caret, and what to do."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from lark import Token, UnexpectedInput, UnexpectedToken

from treerules.util.errors import RuleError

_SHOWN_AROUND_CARET = 70

_EXPECTED = {
    "NAME": "a column name",
    "QUOTED_NAME": "a column name",
    "NUMBER": "a number",
    "STRING": '"quoted text"',
    "BOOLEAN": "true or false",
    "OPERATOR": "a comparison (< <= > >= = !=)",
    "DATE": "a date",
    "WORD": "a word",
    "LPAR": "`(`",
    "RPAR": "`)`",
    "OPEN": "`{`",
    "RBRACE": "`}`",
    "COMMA": "`,`",
    "COLON": "`:`",
    "_ARROW": "`->`",
    "$END": "the end of the file",
}
_OPTIONAL = {
    "ID",
    "COMPARISON",
    "PLAIN_CONDITIONS",
    "OR_MISSING",
    "SIGN",
    "TIMES",
    "_BECAUSE",
    "_LOGIT",
    "EXACTLY",
    "WHOLE",
    "_ESCAPE",
    "SCORES",
    "SUPPORT",
    "TEXT_SET",
    "WRITTEN_TREE",
    "ADD",
    "_SHARE",
    "_READING",
    "_SCALE",
    "_MODELS",
    "_WEIGHT",
    "_FOR",
    "_OTHERWISE",
}
_DECLARATIONS = {
    "TREERULES",
    "TARGET",
    "FEATURE",
    "LET",
    "COMBINE",
    "SCORE",
    "THRESHOLD",
    "BASE",
    "LINK",
    "CALIBRATE",
    "TRANSFORM",
    "BOUNDARY",
    "CLASS_WEIGHT",
    "MODEL",
    "TIES",
    "NOTE",
    "MISSING",
    "TREE",
}

# What stands at the caret, the tokens that the parser wanted there, and the cure.
_HINTS = (
    (r"add\b", "STRING", "In a scorecard every rule says `add`, and in a list none does."),
    (r"else\b", "$END IF", "A scorecard has no `else`: its score starts at `base`."),
    (r"\Z", "ELSE", 'Every list ends in a default, such as: else "other"'),
    (r"\}", "ELSE", 'Every block ends in a default, such as: else "other"'),
    (r"(if|else)\b|\d+:", "$END", "The default comes last: move `else` below the other rules."),
    (r"if\b", "STRING", "Write `if` alone: a rule is tried only when those above it fail."),
    (r"[\"'“‘]", "STRING", "Close the quote on the same line."),
    (r"&", "_AND", "Write `and`."),
    (r"\|", "_AND", "Write `or`."),
    (r",\d", "_AND", "Write numbers with a decimal point and no thousands separator."),
    (r"(null|none|nan|na|missing)\b", "STRING", "Write `missing` for an answer, or test with `is missing`."),
    (r"[<>=]", "STRING", "The comparisons are < <= > >= = and !=."),
    (r"\w", "STRING", 'Text needs quotes, as in "yes"; numbers take no units.'),
    (r"\[", "OPEN", 'A set goes in braces, as in {"a", "b"}.'),
    (
        r"[\w.\-/(]",
        "OPERATOR",
        "A column name with spaces or symbols goes in backticks, as in `loan amount`.",
    ),
)


class TokenError(Exception):
    """A fault at an offset in the text, on its way to becoming a RuleError that shows the line."""

    def __init__(self, token: Token, problem: str) -> None:
        self.offset = token.start_pos or 0
        self.problem = problem


@contextmanager
def at(token: Token) -> Iterator[None]:
    """Point any RuleError raised inside at a token."""
    try:
        yield
    except RuleError as error:
        raise TokenError(token, str(error)) from None


def located(name: str, text: str, offset: int, problem: str) -> RuleError:
    from rich.cells import cell_len

    start = text.rfind("\n", 0, offset) + 1
    before = text[max(start, offset - _SHOWN_AROUND_CARET) : offset]
    after = text[offset : offset + _SHOWN_AROUND_CARET].split("\n")[0].rstrip()
    shown = "".join(character if character.isprintable() else " " for character in before + after)
    line = text.count("\n", 0, offset) + 1
    caret = " " * cell_len(shown[: len(before)]) + "^"
    return RuleError(f"{name}, line {line}, column {offset - start + 1}:\n  {shown}\n  {caret}\n{problem}")


def syntax_error(name: str, text: str, error: UnexpectedInput) -> RuleError:
    ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
    offset = len(text.rstrip()) if ended else error.pos_in_stream or 0
    wanted = set(error.interactive_parser.accepts())
    problem = f"Expected {_listed(wanted)}."
    for found, token, hint in _HINTS:
        if wanted.issuperset(token.split()) and re.match(
            found, "" if ended else text[offset : offset + 40], re.IGNORECASE
        ):
            problem += f" {hint}"
            break
    return located(name, text, offset, problem)


def _listed(tokens: Iterable[str]) -> str:
    wanted = set(tokens)
    wanted = (wanted - _OPTIONAL - (_DECLARATIONS if "IF" in wanted else set())) or wanted
    *others, last = sorted({_EXPECTED.get(token, f"`{token.strip('_').lower()}`") for token in wanted})
    return f"{', '.join(others)} or {last}" if others else last
