"""An exported statement, turned into one that reads verify's rows and creates nothing."""

import re
from collections.abc import Callable, Iterator

from treerules.audit.verify.databases import ROW
from treerules.targets.sql.dialects import DIALECTS, Dialect
from treerules.targets.sql.names import quoted
from treerules.util.errors import DataError

_IGNORED = r"--[^\n]*|/\*.*?\*/|\{%.*?%\}|\{#.*?#\}"
_INPUTS = re.compile(r"\)ASTR_+INPUTS")
"""The end of a subquery that is the export's own first step, and not the user's source."""
_WORD = re.compile(r"\w+")


def stated_dialect(sql: str) -> str | None:
    """The engine that the first comment of an export names."""
    stated = re.search(r"^-- Written by treerules for ([\w ]+):", sql, re.MULTILINE)
    return next((name for name, facts in DIALECTS.items() if stated and facts.title == stated[1]), None)


class SqlFile:
    def __init__(self, sql: str, name: str, dialect: Dialect, expression: str) -> None:
        self.dialect, self.expression, self.row = dialect, expression, quoted(ROW, dialect)
        self.kept: list[str] = []
        """The columns that the statement passes through."""
        spans = [match.span() for match in _tokenizer(dialect)(sql) if not match["ignored"]]
        tokens = [sql[start:end] for start, end in spans]
        words = [token.upper() for token in tokens]
        while words[-1:] == [";"]:
            words.pop()
        if not words or ";" in words:
            raise DataError(f"{name} must hold one statement or expression, as `treerules export` writes it.")
        first = next((place for place, word in enumerate(words) if word in ("WITH", "SELECT")), None)
        self._after: str | None = None
        if first is None or words[0] == "(":
            self._before = sql[spans[0][0] : spans[len(words) - 1][1]]
            return
        if "FROM" not in words[first:]:
            raise DataError(f"{name} reads no table: its SELECT has no FROM.")
        source = words.index("FROM", first) + 1
        if words[source] == "(" and _INPUTS.fullmatch(
            "".join(words[_past_parenthesis(words, source) - 1 :][:3])
        ):
            source = words.index("FROM", source) + 1
        past_source = _past_relation(words, source)

        def text(start: int, end: int) -> str:
            """The tokens with what lies between them, and with the row's position added to each SELECT."""
            pieces, done = [], spans[start][0]
            for index in range(start, end):
                if words[index] == "SELECT" and words[index + 1] != "*" and words[index - 2] != "EXISTS":
                    added = "NULL" if words[index - 1] == "ALL" else self.row  # a fence has no rows
                    pieces.append(f"{sql[done : spans[index][1]]} {added},")
                    done = spans[index][1]
            return "".join(pieces) + sql[done : spans[end - 1][1]]

        self._before = text(first, source)
        self._after = text(past_source, len(words)) if past_source < len(words) else ""
        listed = first + 1
        while words[listed - 1] != "SELECT":
            listed = _past_parenthesis(words, listed) if words[listed] == "(" else listed + 1
        while words[listed + 1 : listed + 2] == [","]:
            self.kept.append(_unquoted(tokens[listed], dialect))
            listed += 2

    def reading(self, relation: str) -> str:
        if self._after is None:
            output = quoted(self.expression, self.dialect)
            return f"SELECT {self.row}, {self._before} AS {output} FROM {relation}"
        return f"{self._before} {relation}\n{self._after}"


def _tokenizer(dialect: Dialect) -> Callable[[str], Iterator[re.Match[str]]]:
    def enclosed(opening: str, closing: str, escapes: bool) -> str:
        opening, closing = re.escape(opening), re.escape(closing)
        inside = rf"[^{closing}\\]|\\." if escapes else f"[^{closing}]"
        return f"{opening}(?:{inside}|{closing}{closing})*+{closing}"

    patterns = [
        f"(?P<ignored>{_IGNORED})",
        r"\{\{.*?\}\}",
        "E" + enclosed("'", "'", True),
        enclosed("'", "'", dialect.text("\\") == r"'\\'"),
        enclosed(dialect.quotes[0], dialect.quotes[1], dialect.names_take_escapes),
        enclosed('"', '"', False),
        r"\w+|\S",
    ]
    return re.compile("|".join(patterns), re.DOTALL).finditer


def _past_relation(words: list[str], place: int) -> int:
    """A relation runs to the end of its SELECT, or to the clause that fences that SELECT off."""
    depth = 0
    while place < len(words) and (depth or words[place] not in (")", "LIMIT", "OFFSET", "UNION", "HAVING")):
        depth += {"(": 1, ")": -1}.get(words[place], 0)
        place += 1
    return place


def _past_parenthesis(words: list[str], opening: int) -> int:
    depth = 0
    for index in range(opening, len(words)):
        depth += {"(": 1, ")": -1}.get(words[index], 0)
        if not depth:
            return index + 1
    raise DataError("The SQL has a parenthesis that is never closed.")


def _unquoted(token: str, dialect: Dialect) -> str:
    if _WORD.fullmatch(token):
        return token
    if dialect.names_take_escapes:
        return re.sub(r"\\(.)", lambda escape: {"n": "\n", "r": "\r"}.get(escape[1], escape[1]), token[1:-1])
    return token[1:-1].replace(2 * token[-1], token[-1])
