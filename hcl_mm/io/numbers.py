"""Numbers as spreadsheets write them, with a decimal point or comma and with grouped thousands."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from math import nan

_GROUPED = re.compile(r'[-+]?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|(\.\d{3})+(,\d+)?)')
_SPACED_GROUP = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)")
_NUMBER = re.compile(r'[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?')
_WHOLE = re.compile(r'-?\d{1,30}(\.0*|(\.\d*)?[eE][-+]?\d\d?)?')
_EITHER = re.compile(r'[-+]?[1-9]\d{0,2}[.,]\d{3}')  # does not show by itself what its mark means


def _plain_digits(cell: str) -> str:
    """With the usual digits and minus, and without the spaces or apostrophes that group thousands."""
    cell = cell if cell.isascii() else unicodedata.normalize('NFKC', cell).replace('\u2212', '-')
    return _SPACED_GROUP.sub('', cell)


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number."""
    return _NUMBER.fullmatch(_plain_digits(cell)) is not None


def whole_number(cell: str) -> int | None:
    """The value of ``3``, ``3.0``, ``3,00`` or ``3e+00``; None for anything that is no whole number."""
    text = _plain_digits(cell).replace(',', '.')
    if not _WHOLE.fullmatch(text):
        return None
    return int(Decimal(text)) if Decimal(text) == int(Decimal(text)) else None


def parse_numbers(cells: Collection[str], usual_mark: str | None = None) -> dict[str, float]:
    """Each cell's value; NaN if it is no number, or if the others do not settle whether ``1,250`` is 1.25.

    Args:
        cells: All the numbers of one file.
        usual_mark: The decimal mark to assume where no cell shows one.
    """
    plain = {cell: _plain_digits(cell) for cell in cells}
    shown = {_decimal_mark(text) for text in plain.values() if not _EITHER.fullmatch(text)} - {None}
    agreed = None if len(shown) > 1 else next(iter(shown), usual_mark)

    def value(text: str) -> float:
        mark = _decimal_mark(text)
        if _EITHER.fullmatch(text):
            mark = agreed or ('.' if '.' in text else None)
        if mark and _GROUPED.fullmatch(text):
            text = text.replace(',' if mark == '.' else '.', '')
        if mark:
            text = text.replace(mark, '.')
        try:
            return float({'true': '1', 'false': '0'}.get(text.casefold(), text))
        except ValueError:
            return nan

    return {cell: value(text) for cell, text in plain.items()}


def _decimal_mark(text: str) -> str | None:
    if _GROUPED.fullmatch(text):
        return '.' if re.match(r'[-+]?\d+,', text) else ','
    return next((mark for mark in ',.' if mark in text), None)
