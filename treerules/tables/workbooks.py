"""The table in a spreadsheet's file."""

import csv
import io
import zipfile
from typing import IO, Any

from treerules.tables.limits import MAX_WORKBOOK_BYTES
from treerules.util.errors import DataError
from treerules.util.progress import warn
from treerules.util.table_file import TableFile

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_FEWEST_ROWS_OF_A_TABLE = 10  # an earlier sheet with fewer is taken for notes


def sheet_as_csv(file: IO[bytes], title: str, form: TableFile) -> io.BytesIO | None:
    """A workbook's table as CSV, so that it is tidied like any text file. None for another archive."""
    if zipfile.is_zipfile(file):
        parts = zipfile.ZipFile(file).infolist()
        if not _WORKBOOK_PARTS & {part.filename for part in parts}:
            return None
        if sum(part.file_size for part in parts) > MAX_WORKBOOK_BYTES:
            raise DataError(
                f"{title} unpacks past the limit of {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV."
            )
    try:
        import python_calamine as calamine
    except ImportError:
        raise DataError(f"{title} is a workbook. To read those: pip install 'treerules[excel]'") from None
    file.seek(0)
    try:
        book = calamine.load_workbook(file)
        shown = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
        if form.sheet is not None:
            shown = [_named_sheet(str(form.sheet), book.sheet_names, shown, title)]
        sheet = None
        for candidate in (book.get_sheet_by_name(name, load_merged_cells=False) for name in shown):
            if sheet is None or candidate.width * candidate.height > sheet.width * sheet.height:
                sheet = candidate
            if sheet.width > 1 and sheet.height > _FEWEST_ROWS_OF_A_TABLE:
                break
        rows = [] if sheet is None else sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise DataError(f"{title} is damaged, locked or no workbook: {error}.") from None
    if sheet is not None and len(shown) > 1:
        warn(f"{title}: read the sheet {sheet.name!r}. --sheet chooses another.")
    text = io.StringIO()
    csv.writer(text).writerows([_as_typed(cell, form.decimal or ".") for cell in row] for row in rows)
    return io.BytesIO(text.getvalue().encode())


def _named_sheet(wanted: str, names: list[str], shown: list[str], title: str) -> str:
    """The sheet of that name in any case, as Excel matches it; or else of that number among the visible."""
    choices = {str(number): name for number, name in enumerate(shown, 1)}
    choices |= {name.casefold(): name for name in names}
    if wanted.casefold() not in choices:
        raise DataError(f"{title} has no sheet {wanted!r}. Choose one of {', '.join(map(repr, names))}.")
    return choices[wanted.casefold()]


def _as_typed(cell: Any, decimal: str) -> Any:
    """A workbook stores 7 as 7.0. Fractions are written with the decimal mark that the user gave."""
    if not isinstance(cell, float):
        return cell
    return int(cell) if cell.is_integer() and abs(cell) < 2**53 else repr(cell).replace(".", decimal)
