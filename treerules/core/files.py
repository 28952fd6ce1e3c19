"""Reading and writing whole files, with errors that name them."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from treerules.core.errors import DataError, ExportError
from treerules.core.limits import MAX_FILE_BYTES

FilePath = str | os.PathLike[str]
STANDARD_STREAM = "-"


def display_name(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == STANDARD_STREAM else os.fspath(path)


def read_bytes(path: FilePath) -> bytes:
    """A rule file or model file; `-` is standard input."""
    try:
        with open(sys.stdin.fileno() if path == STANDARD_STREAM else path, "rb", closefd=path != "-") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            content = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise DataError(f"Cannot read {display_name(path)}: {error.strerror}.") from None
    if too_large or len(content) > MAX_FILE_BYTES:
        raise DataError(f"{display_name(path)} is past the limit of {MAX_FILE_BYTES >> 20:,} MiB.")
    return content


def read_text(path: FilePath) -> str:
    try:
        return read_bytes(path).decode("utf-8")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{display_name(path)}, line {line}: this is not UTF-8 text. Save it as UTF-8."
        ) from None


@contextmanager
def replacing(path: FilePath | None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete. None and `-` are standard output."""
    if path is None or path == STANDARD_STREAM:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device cannot be swapped
            with open(path, "wb") as file:
                yield file
            return
        final = Path(path).resolve()
        draft = final.with_name(f".{final.name[:100]}.{os.urandom(4).hex()}.part")
        try:
            with draft.open("xb") as file:
                if final.exists():
                    shutil.copymode(final, draft)
                yield file
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ExportError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None


def write(path: FilePath | None, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode("utf-8") if isinstance(content, str) else content)
