"""Tokenising and parsing SQL that repeats itself, as the tests of an ensemble do.

sqlglot takes seconds over a megabyte. Most tests differ only in their numbers, so each shape is read once.
"""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from treerules.importers.sql.engines import engine_named
from treerules.util.allocation import bulk_allocation

_CUT = re.compile(r" [WT]HEN(?=\s)")
_NUMBER = re.compile(r"(?<![\w.])([0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)(?![\w.])")
_SIMPLY_QUOTED = re.compile(r"""'[^'\\]*'|"[^"\\]*"|`[^`\\]*`""")
_PLAIN_TEST = re.compile(r" WHEN (?!.*(?:SELECT|--))[\w\s.,:()<>=!+*-]* THEN", re.DOTALL)


class Lexer:
    """Cuts the text before each WHEN and THEN, and tokenises each shape of piece once."""

    def __init__(self, dialect: str, skips_tests: bool = False) -> None:
        """Plain tests may be skipped where only the outline of a fresh export is needed, to run it."""
        self._skips_tests = skips_tests
        self.dialect, self.sqlglot = dialect, engine_named(dialect, True).sqlglot
        self._tokenizer = self.sqlglot.tokenizer()
        self._by_text: dict[str, list[Token]] = {}
        self._by_shape: dict[Hashable, tuple[list[Token], list[int]]] = {}
        """The tokens of the first piece of each shape, and the indices of its numbers."""

    def tokens(self, sql: str) -> tuple[list[Token], list[int]]:
        """The tokens, which pieces share, and for each the offset that its positions count from."""
        tokens: list[Token] = []
        offsets: list[int] = []
        with bulk_allocation():
            for offset, piece in self._pieces(sql):
                tokens += piece
                offsets += [offset] * len(piece)
        return tokens, offsets

    def _pieces(self, sql: str) -> Iterator[tuple[int, list[Token]]]:
        start = 0
        for cut in _CUT.finditer(sql):
            text = sql[start : cut.end()]
            if text not in self._by_text:
                if (tokens := self._piece(text)) is None:
                    break
                self._by_text[text] = tokens
            yield start, self._by_text[text]
            start = cut.start()
        yield start, self._tokenizer.tokenize(sql[start:])

    def _piece(self, text: str) -> list[Token] | None:
        """All but the keyword that ends the text. None if that word lies in a quote or a comment."""
        if self._skips_tests:
            bare = _SIMPLY_QUOTED.sub("", text)
            if _PLAIN_TEST.fullmatch(bare) and bare.count("(") == bare.count(")"):
                return []
        parts = _NUMBER.split(text)
        numbers = parts[1::2]
        shape = *parts[::2], *map(len, numbers)
        if shape in self._by_shape:
            tokens, indices = self._by_shape[shape]
            tokens = tokens.copy()
            for index, number in zip(indices, numbers, strict=True):
                tokens[index] = Token(TokenType.NUMBER, number, 1, 1, tokens[index].start, tokens[index].end)
            return tokens
        try:
            tokens = self._tokenizer.tokenize(text)
        except TokenError:
            return None
        last = tokens.pop() if tokens else None
        if not last or last.token_type not in (TokenType.WHEN, TokenType.THEN) or last.end < len(text) - 1:
            return None
        indices = [index for index, token in enumerate(tokens) if token.token_type is TokenType.NUMBER]
        if [tokens[index].start for index in indices] == [found.start() for found in _NUMBER.finditer(text)]:
            self._by_shape[shape] = tokens, indices
        return tokens


class ConditionParser:
    def __init__(self, lexer: Lexer) -> None:
        self._parser = lexer.sqlglot.parser()
        self._by_shape: dict[Hashable, tuple[Any, list[exp.Literal]]] = {}

    def parse(self, tokens: Sequence[Token]) -> Any:
        """The node is valid until the next call, which may give it other numbers."""
        numbers = [token for token in tokens if token.token_type is TokenType.NUMBER]
        shape = tuple(t.token_type is TokenType.NUMBER or (t.token_type.value, t.text) for t in tokens)
        if shape in self._by_shape:
            known, literals = self._by_shape[shape]
            for literal, number in zip(literals, numbers, strict=True):
                literal.set("this", number.text)
            return known
        node: Any = self._parser.parse_into(exp.Condition, list(tokens), "")[0]
        by_start = {own.meta.get("start"): own for own in node.find_all(exp.Literal) if own.is_number}
        starts = [number.start for number in numbers]
        if len(starts) == len(by_start) and set(starts) == by_start.keys():  # each number is one literal
            self._by_shape[shape] = node, [by_start[start] for start in starts]
        return node
