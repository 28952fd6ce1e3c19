"""Opening a table's file, whose first bytes say what it is."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import pyarrow as pa

from treerules.tables.workbooks import sheet_as_csv
from treerules.util.errors import DataError, TreeRulesError
from treerules.util.files import display_name, open_input
from treerules.util.progress import progress
from treerules.util.table_file import TableFile

_PARQUET, _ZIP, _OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: io.BufferedReader(pa.CompressedInputStream(file, "zstd")),
}


class Source(NamedTuple):
    form: TableFile
    title: str
    parquet: bool
    content: Callable[[], IO[bytes]]
    """The bytes, from their start."""
    report: Callable[[float | None], None]
    """Show the share that has been read; by default, what the position in the file implies."""


@contextmanager
def opened(form: TableFile, twice: bool = False) -> Iterator[Source]:
    """With `twice`, the content can be read again even from a pipe."""
    title = display_name(form.path)
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(open_input(form.path))
            magic = file.peek(4)[:4]
            if not file.seekable() and (twice or magic in (_PARQUET, _ZIP, _OLD_EXCEL)):
                spool = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, spool)
                spool.seek(0)
                file = spool
            if magic in (_ZIP, _OLD_EXCEL) and (sheet := sheet_as_csv(file, title, form)):
                file, magic, form = io.BufferedReader(sheet), b"", form._replace(encoding="utf-8", sep=",")
            elif form.sheet is not None:
                raise DataError(f"{title} is no workbook, so it has no sheet {form.sheet!r}. Drop --sheet.")
            start, size, shown = 0, 0, 0.0
            if file.seekable():
                start = 0 if magic == _ZIP else file.tell()
                size = file.seek(0, os.SEEK_END)
            advance = stack.enter_context(progress(f"Reading {title}", 1.0 if size else None))

            def content() -> IO[bytes]:
                if size:
                    file.seek(start)
                for pattern, unpack in _UNPACKERS.items():
                    if re.match(pattern, file.peek(10)):
                        return unpack(file)
                return _only_member(file, title) if magic == _ZIP else file

            def report(share: float | None) -> None:
                nonlocal shown
                done = (file.tell() / size if size else 0) if share is None else share
                advance(max(done - shown, 0))
                shown = max(done, shown)

            yield Source(form, title, magic == _PARQUET, content, report)
    except TreeRulesError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {title}: {error.strerror or error}.") from None
    except UnicodeError as error:
        raise DataError(f"Cannot decode {title}: {error}. Save it as UTF-8, or give --encoding.") from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise DataError(f"{title} is damaged or cut short: {str(error)[:200]}") from None


def _only_member(file: IO[bytes], title: str) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(members) != 1:
        raise DataError(f"{title} holds {len(members)} files. Unpack it, and name the one that is the table.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or an unknown way of packing
        raise DataError(f"Cannot read {title}: {error}. Unpack it first.") from None
