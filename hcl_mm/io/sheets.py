"""The cells of xlsx files, as text."""

import re
import unicodedata
import warnings
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing
from hcl_mm.io import limits

SHEET_SUFFIXES = ('.xlsx', '.xlsm')


def sheet_rows(path: Path) -> list[list[str]]:
    """The rows of the one filled sheet.

    Args:
        path: The workbook.
    """
    import openpyxl

    limits.check_zip(path)
    sheets = {}
    try:
        with warnings.catch_warnings(action='ignore'), open(path, 'rb') as file:  # about styles, which are not read
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()]
                if sheet.sheet_state == 'visible' and any(map(any, rows)):
                    sheets[sheet.title] = rows
    except Exception as error:  # openpyxl has no error class of its own
        raise HclError(f'{path}: is not a readable xlsx file ({error}). Save it again, or as CSV.') from None
    if len(sheets) > 1:
        raise HclError(f'{path}: has several filled sheets, {listing(sheets)}. Keep one, or save it as CSV.')
    return next(iter(sheets.values()), [])


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ''
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return unicodedata.normalize('NFC', str(value))
    # A format such as 000 or 0.0 is how a sheet shows the names 007 and 1.0. It never rounds a value here.
    if shape := re.fullmatch(r'0+(?:\.(0+))?', cell.number_format or ''):
        shown = f'{value:0{len(shape[0])}.{len(shape[1] or "")}f}'
        if float(shown) == value:
            return shown
    return str(int(value)) if float(value).is_integer() else repr(value)
