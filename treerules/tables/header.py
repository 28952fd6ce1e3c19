"""What can be known of a table before its rows are read."""

import os
from typing import Any

from treerules.util.files import STANDARD_STREAM
from treerules.util.table_file import TableFile


def is_stream(data: Any) -> bool:
    """Whether it is a pipe, which can be read only once."""
    path = data.path if isinstance(data, TableFile) else data
    if not isinstance(path, str | os.PathLike):
        return False
    path = os.path.expanduser(path)
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return path == STANDARD_STREAM or is_special


def file_header(form: TableFile) -> list[str]:
    from pyarrow.parquet import read_schema

    from treerules.tables.delimited import Delimited
    from treerules.tables.sources import opened

    with opened(form) as source:
        if source.parquet:
            return read_schema(source.content()).names
        return list(Delimited(source.content(), source.form, source.title).layout.header)
