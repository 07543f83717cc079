"""Telling from a column's cells what separates its labels, and the levels within a label."""

import re
import shlex
from collections import Counter
from collections.abc import Collection
from itertools import chain

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.annotations.cells import list_items
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.options import NONE
from hcl_mm.io.numbers import whole_number

_NAME_OR_LABELS = 'may be several labels. Give --separator {} or --separator none.'


def label_separator(cells: set[str], header: str, opened: Opened, known: Collection[str]) -> str:
    """What separates a cell's labels: Python's lists, the first of ``|;,`` in use, or else perhaps spaces."""
    source = str(opened.table.path)
    counts = {len(cell.split()) for cell in cells}
    are_columns = len(counts) == 1 and 1 not in counts and re.fullmatch(r'[\d ]+', ''.join(cells))
    if opened.is_list and len(opened.table) > 2 and are_columns:
        hint = 'If they are all labels, give --separator space. If they are columns, separate them by commas.'
        raise HclError(f'{source}: every line has {min(counts)} numbers. {hint}')
    new_cells = [cell for cell in cells if cell not in known]
    plain = [cell for cell in new_cells if cell[-1:] not in ')]}' or list_items(cell) is None]
    text = '\n'.join(plain)
    if separator := next((mark for mark in '|;,' if mark in text), None):
        several = [cell for cell in plain if separator in cell]
        parts = [part.strip() for cell in several for part in cell.split(separator) if part.strip()]
        are_labels = any(part in cells or part in known or part.isdecimal() for part in parts)
        if separator == ',' and ', ' in text and not are_labels and len(set(parts)) == len(parts):
            raise HclError(f'{source}: {quote(min(several))} {_NAME_OR_LABELS.format(",")}')
        return separator
    if len(plain) < len(new_cells):
        return 'list'
    for mark in '#+&':  # these are also found within names
        sets = [frozenset(map(str.strip, cell.split(mark))) for cell in plain if mark in cell.strip(mark)]
        are_reordered = len(set(sets)) < len(sets)
        stand_alone = any(all(part in cells or part in known for part in parts) for parts in sets)
        if mark == '#' and (are_reordered or stand_alone):  # as doccano joins labels
            return mark
        if are_reordered:
            example = min(cell for cell in plain if mark in cell)
            raise HclError(f'{source}: {quote(example)} {_NAME_OR_LABELS.format(shlex.quote(mark))}')
    return 'space' if _are_tags(cells, header.casefold(), source, known) else NONE


def _are_tags(cells: set[str], header: str, source: str, known: Collection[str]) -> bool:
    """Tags recombine and change places. Of the words of names, many come once, and "black" stays before "bear"."""
    phrases = [cell.split() for cell in cells if ' ' in cell]
    if not phrases or any(' ' in cell and cell in known for cell in cells):
        return False
    words = Counter(word for cell in cells for word in set(cell.split()))
    if None not in map(whole_number, words) or all(word in known for word in chain(*phrases)):
        return True
    recombine = len(words) < len(cells) and sum(count > 1 for count in words.values()) >= 0.7 * len(words)
    move = not {phrase[0] for phrase in phrases}.isdisjoint(word for phrase in phrases for word in phrase[1:])
    stand_alone = any(all(word in cells for word in phrase) for phrase in phrases)
    is_plural = header.endswith('s') and not header.endswith(('class', 'species'))
    example = quote(' '.join(min(phrases)))
    if header == 'tags' and (move or stand_alone) or is_plural and recombine and move:
        warn(f'{source}: {example} is read as several labels. If it is one name, give --separator none.')
        return True
    if header == 'tags' or is_plural and (move or stand_alone) or recombine and move:
        raise HclError(f'{source}: {example} {_NAME_OR_LABELS.format("space")}')
    return False


def path_separator(labels: Collection[str]) -> str:
    """The mark between levels, if most labels are paths and some share their top."""
    for mark in (' > ', '>', '::', '/', '\\'):
        paths = [label.split(mark) for label in labels if mark in label]
        tops = {label.partition(mark)[0] for label in labels}
        if paths and 2 * len(paths) >= len(labels) and all(map(all, paths)) and len(tops) < len(labels):
            return mark.strip()
    return NONE
