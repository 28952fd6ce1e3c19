"""A file's bytes, unpacked and as UTF-8, in blocks of whole rows."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from treerules.core.errors import DataError, OptionError
from treerules.tables.limits import MAX_ROW_BYTES

BLOCK_BYTES = 8 << 20

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Each further candidate makes the detector wrong more often about these.
_LEGACY_ENCODINGS = ["cp1252", "gb18030", "cp932"]
_WIDE_ENCODINGS = ["utf_16_le", "utf_16_be"]
_DOUBLE_BYTE = re.compile(rb"[\x80-\xff]{2}|[\x81-\x9f]")  # no common Chinese or Japanese word lacks these
_LINES_FOR_DETECTION = 500
_ROOM_FOR_A_LINE = 1 << 16


def unpacked(file: Any) -> IO[bytes]:
    """The content of a gzip, bzip2, xz or Zstandard file; any other file as it is."""
    start = file.peek(10)
    if start.startswith(b"\x1f\x8b"):
        import gzip

        return gzip.open(file)  # type: ignore[return-value]
    if re.match(rb"BZh[1-9]1AY&SY", start):
        import bz2

        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.open(file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        import pyarrow as pa

        return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
    return file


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
            if first and self.encoding is None:
                self.encoding = self._wide_encoding(bytes(block[:4096]))
            if self.encoding is None and not block.isascii():
                self.encoding = self._narrow_encoding(bytes(block))
            if self.encoding is not None and not codecs.lookup(self.encoding).name.startswith("utf-8"):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)("surrogateescape")
                block = decoder.decode(block).encode("utf-8", "surrogateescape")
            yield block.removeprefix(codecs.BOM_UTF8) if first else block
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

    def _wide_encoding(self, block: bytes) -> str | None:
        marked = next((name for mark, name in _BYTE_ORDER_MARKS.items() if block.startswith(mark)), None)
        if marked is None and b"\0" in block[:16]:
            return self._detected(block, _WIDE_ENCODINGS)
        return marked

    def _narrow_encoding(self, block: bytes) -> str:
        lines = islice((line for line in block.splitlines() if not line.isascii()), _LINES_FOR_DETECTION)
        cells = (cell for line in lines for cell in re.split(rb'[,;\t"]', line) if not cell.isascii())
        # The detector is far surer of the telling cells alone, and of a long text than of a short one.
        sample = b" ".join(dict.fromkeys(cells)) + b" "
        text = sample.decode("utf-8", "ignore")
        broken, decoded = len(sample) - len(text.encode()), len(text) - len(text.encode("ascii", "ignore"))
        if 4 * broken <= decoded:  # a few broken bytes do not make UTF-8 something else
            return "utf-8"
        return self._detected(sample * 10, _LEGACY_ENCODINGS) if _DOUBLE_BYTE.search(sample) else "cp1252"

    def _detected(self, sample: bytes, candidates: list[str]) -> str:
        from charset_normalizer import from_bytes

        best = from_bytes(sample, threshold=1.0, cp_isolation=candidates, preemptive_behaviour=False).best()
        if best is None:
            raise DataError(
                f"{self.title} is not text in a known encoding. Save it as UTF-8, or give --encoding."
            )
        return best.encoding


def whole_rows(blocks: Iterator[bytes], sep: str) -> Iterator[bytes]:
    """The same bytes, cut between rows, so that each block can be parsed on its own core."""
    rest = b""
    for block in blocks:
        block = rest + block if rest else block
        end = _after_last_line(block, len(block))
        while (quote := _unclosed_quote(block, end, sep)) is not None:
            end = _after_last_line(block, quote + 1)
        rest = bytes(block[end:])
        if end:
            yield memoryview(block)[:end]  # type: ignore[misc]
        if len(rest) > MAX_ROW_BYTES:
            raise UnendingRowError(f"is past the limit of {MAX_ROW_BYTES >> 20} MiB. Is a quote left open?")
    if _unclosed_quote(rest, len(rest), sep) is not None:
        raise UnendingRowError('opens a quote (") that is never closed. Close it or remove it.')
    if rest:
        yield rest


class UnendingRowError(Exception):
    """What is wrong with the row after the last block. Only the parser knows its number."""


def _after_last_line(block: bytes, end: int) -> int:
    # A carriage return at the very end may be half of a line end.
    return block.rfind(b"\n", 0, end) + 1 or block.rfind(b"\r", 0, max(end - 1, 0)) + 1


def _unclosed_quote(block: bytes, end: int, sep: str) -> int | None:
    if b'"' not in block or block.count(b'"', 0, end) % 2 == 0:
        return None
    # A quote opens only at the start of a cell, so the one in `5" nail` is text.
    closed = rf'(?:[^"]++|(?<=[^{re.escape(sep)}\r\n])"|"(?:[^"]++|"")*+")*+'
    match = re.compile(closed.encode()).match(block, 0, end)
    return match.end() if match and match.end() < end else None
