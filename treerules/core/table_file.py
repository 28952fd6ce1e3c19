"""A table's path, with what its user has said about its form."""

from typing import NamedTuple

from treerules.core.files import FilePath


class TableFile(NamedTuple):
    """A table's path, with whatever about its form should not be detected."""

    path: FilePath
    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    verbatim: bool = False
    """Read text exactly as the file spells it, as a database would: only an empty cell is missing."""
