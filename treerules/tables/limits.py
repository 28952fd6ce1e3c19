"""Sizes past which a table is refused. docs/tables.md lists them for users."""

from treerules.util.errors import DataError

MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 32 << 20
MAX_WORKBOOK_BYTES = 2 << 30  # unpacked; a workbook cannot be streamed
MAX_CELLS = 2_000_000_000  # held in memory at once
MAX_UNDECIDED_BYTES = 64 << 20  # of a stream, held back until a later row shows how to read them


def check_size(rows: int, columns: int, title: str) -> None:
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"{title} is past the limit of {MAX_CELLS:,} cells in memory. Use a sample of its rows."
        )
