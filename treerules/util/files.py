"""Reading and writing whole files, with errors that name them."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from treerules.util.errors import DataError, ExportError, hide_passwords
from treerules.util.limits import MAX_FILE_BYTES

FilePath = str | os.PathLike[str]
STANDARD_STREAM = "-"

_drafts: set[Path] = set()


def display_name(path: FilePath) -> str:
    return "standard input" if os.fspath(path) == STANDARD_STREAM else hide_passwords(os.fspath(path))


def open_input(path: FilePath) -> BinaryIO:
    """A file to read; `-` is standard input. Every failure is an OSError."""
    if os.fspath(path) != STANDARD_STREAM:
        return open(_usable(path), "rb")
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    except (AttributeError, ValueError):
        raise OSError(errno.EBADF, "it is closed") from None


def read_bytes(path: FilePath) -> bytes:
    """A rule file or model file; `-` is standard input."""
    try:
        with open_input(path) as file:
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
        if sys.stdout is None:
            raise ExportError("Cannot write standard output: it is closed.")
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with _opened_for_output(_usable(path)) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ExportError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from None


def discard_drafts() -> None:
    """Remove the unfinished files, for a process that must end without unwinding."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()


def _usable(path: FilePath) -> str:
    """The path as text, with `~` expanded; an OSError if no file can have that name."""
    name = os.fsdecode(path)
    with suppress(UnicodeError):
        if name and b"\0" not in os.fsencode(name):
            return os.path.expanduser(name)
    raise OSError(errno.EINVAL, "no file can have this name")


def _opened_for_output(path: str) -> AbstractContextManager[BinaryIO]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        status = None
    if status and (descriptor := _descriptor(path)) is not None:
        return open(descriptor, "wb", closefd=False)  # opened afresh, it would forget `>>`
    if status and not stat.S_ISREG(status.st_mode):  # a pipe or a device cannot be swapped
        return open(path, "wb")
    return _drafted(Path(os.path.realpath(path)), status)


def _descriptor(path: str) -> int | None:
    """The open file that a name such as /dev/stdout stands for. The path must hold no loop of links."""
    while True:
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            return None
        path = os.path.join(folder, os.readlink(path))


@contextmanager
def _drafted(final: Path, old: os.stat_result | None) -> Iterator[BinaryIO]:
    draft = final.parent / f".{final.name[:50]}.{os.urandom(4).hex()}.part"
    _drafts.add(draft)
    try:
        # Nobody else may open the draft before it has the old file's permissions.
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
            if old:
                _copy_access(final, old, draft)
            yield file
        draft.replace(final)
    finally:
        with suppress(OSError):
            draft.unlink()
        _drafts.discard(draft)


def _copy_access(final: Path, old: os.stat_result, draft: Path) -> None:
    """The old file's owner, group, mode and access lists, as far as this user may give them."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(PermissionError):  # some file systems keep no permissions
        shutil.copystat(final, draft)
        os.utime(draft)
        if draft.stat().st_gid != old.st_gid:  # another group gets no more than everyone had
            draft.chmod(old.st_mode & 0o707 | (old.st_mode & 0o7) << 3)


def write(path: FilePath | None, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode("utf-8") if isinstance(content, str) else content)
