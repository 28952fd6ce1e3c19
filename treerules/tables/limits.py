"""Sizes past which a table is refused. docs/tables.md lists them for users."""

MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 32 << 20
MAX_WORKBOOK_BYTES = 2 << 30  # unpacked; a workbook cannot be streamed
MAX_CELLS = 2_000_000_000  # held in memory at once
MAX_UNDECIDED_BYTES = 64 << 20  # of a stream, held back until a later row shows how to read them
