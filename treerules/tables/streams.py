"""A file's bytes as UTF-8, in blocks of whole rows."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from treerules.tables.limits import MAX_ROW_BYTES
from treerules.util.errors import DataError, OptionError

BLOCK_BYTES = 8 << 20
QUOTED = r'"(?:[^"]++|"")*+"'

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("gb18030", "big5", "cp932", "cp949"),
)
_SAMPLE_BYTES = 1 << 20
_CELL_END = re.compile(rb'[,;\t\r\n"](?!\0)')
_ROOM_FOR_A_LINE = 1 << 16


class Transcoder:
    """Yields a file as UTF-8. Bytes that do not decode pass through, and fail only in a column in use."""

    def __init__(self, file: Any, encoding: str | None, title: str) -> None:
        self.file, self.title = file, title
        self.encoding = encoding
        """None for as long as the file has been ASCII."""
        try:
            b"\n\0\0\0".decode(encoding or "utf-8", "ignore")
        except (LookupError, ValueError):
            raise OptionError(
                f"There is no encoding {encoding!r}. Use a name such as cp1252 or gbk."
            ) from None

    def __iter__(self) -> Iterator[bytes]:
        decoder, first = None, True
        while block := self._next_lines():
            if self.encoding is None and not _is_ascii_text(block):
                self.encoding = self._detected(block)
            if self.encoding is not None and not codecs.lookup(self.encoding).name.startswith("utf-8"):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)("surrogateescape")
                block = decoder.decode(block).encode("utf-8", "surrogateescape")
            yield (
                block.removeprefix(codecs.BOM_UTF8) if first and block.startswith(codecs.BOM_UTF8) else block
            )
            first = False
        if decoder:
            yield decoder.decode(b"", True).encode("utf-8", "surrogateescape")

    def _next_lines(self) -> Any:
        """Filled in place and to the end of a line, so that most blocks are never copied."""
        block = bytearray(BLOCK_BYTES + _ROOM_FOR_A_LINE)
        with memoryview(block) as view:
            length = self.file.readinto(view[:BLOCK_BYTES])
        block[length:] = self.file.readline(BLOCK_BYTES) if length == BLOCK_BYTES else b""
        return block

    def _detected(self, block: bytes) -> str:
        import chardet

        # chardet gets the distinct cells that are not ASCII, since a table's digits and repeats mislead it.
        start = max(len(block) - len(block.lstrip(bytes(range(1, 128)))) - 64, 0)
        cells = dict.fromkeys(_CELL_END.split(bytes(block[start : start + _SAMPLE_BYTES])))
        sample = b" ".join(cell for cell in cells if not _is_ascii_text(cell))
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        if encoding is None:
            raise DataError(
                f"{self.title} is not text in a known encoding. Save it as UTF-8, or give --encoding."
            )
        return encoding


def _is_ascii_text(text: bytes) -> bool:
    return text.isascii() and b"\0" not in text[:2]


def whole_rows(blocks: Iterator[bytes], sep: str) -> Iterator[bytes]:
    """The rows in blocks that can each be parsed alone, with no space before an opening quote."""
    rest = b""
    for block in blocks:
        block = rest + block if rest else block
        # A carriage return at the very end may be half of a line end.
        rows, end = _complete_rows(block, block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1, sep)
        rest = bytes(block[end:])
        if end:
            yield rows
        if len(rest) > MAX_ROW_BYTES:
            raise UnendingRowError(f"is past the limit of {MAX_ROW_BYTES >> 20} MiB. Is a quote left open?")
    if rest:
        rows, end = _complete_rows(rest + b"\n", len(rest) + 1, sep)
        if end:
            yield rows
        if end <= len(rest):
            raise UnendingRowError('opens a quote (") that is never closed. Close it or remove it.')


class UnendingRowError(Exception):
    """What is wrong with the row after the last block. Only the parser knows its number."""


def _complete_rows(block: bytes, end: int, sep: str) -> tuple[bytes, int]:
    """The rows that end by the line end at `end`, and the offset of what is left."""
    if b'"' not in block or _quotes_pair_up(block, end, sep):
        return memoryview(block)[:end], end  # type: ignore[return-value]
    # A quote opens only at the start of a cell, so the one in `5" nail` is text. A quoted cell of several
    # lines must end with its closing quote, or two stray quotes would swallow the rows between them.
    padding, sep = "" if sep == " " else " *+", re.escape(sep)
    quoted = rf'{QUOTED}(?={padding}[{sep}\r\n])|"(?:[^"\r\n]++|"")*+"'
    cell = rf'(?:{padding}(?:{quoted})|(?!{padding}"))[^{sep}\r\n]*+'
    rows = re.compile(rf"(?:{cell}(?:{sep}{cell})*+(?:\r\n?|\n))*+".encode()).match(block, 0, end)
    complete = rows[0] if rows else b""
    if not padding or b' "' not in complete:
        return complete, len(complete)
    return re.sub(rf"(?<![^{sep}\r\n]) *+({QUOTED})".encode(), rb"\1", complete), len(complete)


def _quotes_pair_up(block: bytes, end: int, sep: str) -> bool:
    """Whether each quote in turn opens or closes a cell, as when a program wrote them."""
    characters = np.frombuffer(block, np.uint8, end)
    quotes = np.flatnonzero(characters == ord('"'))
    borders = np.zeros(256, bool)
    borders[list(f'{sep}\r\n"'.encode())] = True
    # Before a quote at the very start, index -1 finds the last line end, which serves as well.
    neighbours = (characters[quotes[::2] - 1], characters[quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and all(borders[side].all() for side in neighbours)
