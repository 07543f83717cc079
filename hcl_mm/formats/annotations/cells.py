"""The labels within a cell."""

import ast
import re
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.options import NONE
from hcl_mm.io.numbers import whole_number

_SEPARATORS = '|;,'
_LIST = re.compile(
    r'(?:(?:np\.)?array\(|tensor\(|frozenset\(|list\()?(?:\[(.*)\]|\{(.*)\})(?:,\s*dtype=[^()]*)?\)?|'
    r'c?\((\s*(?:[\'"].*[\'"]|np\..*|[\d\s.]*,[\d\s.,]*)?,?\s*)\)|set\(\)|character\(0\)',
    re.DOTALL,
)
_PLAIN_ITEMS = re.compile(r""".(['"])[^'"\\]*(?:\1(?:, ?|\n? )\1[^'"\\]*)*\1,?.""")  # no quote or escape in a name
_NUMBERS = re.compile(r'[\d\s,.eE+-]*')
_BRACED = re.compile(r"""\{[^\W\d][^,'"]*\}""")  # a name, unless other cells are lists
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_KEY = re.compile(rf'\{{\s*(?:{_QUOTED})\s*:\s*(?P<list>\[[^\[\]{{}}]*\](?=\s*\}}$))?')  # starts a printed mapping
_ITEM = re.compile(rf"""\s*(?:np\.\w+\(|[ub](?=['"]))?({_QUOTED})\)?(?=[\s,]|$)|\s*np\.\w+\(([^)]*)\)|([^,]+)""")


def list_items(cell: str) -> list[str] | None:
    """The items of a printed list, tuple, set or NumPy array; None if the cell is no such thing."""
    if (plain := _PLAIN_ITEMS.fullmatch(cell)) and cell[0] + cell[-1] in ('[]', '()', '{}'):  # the quick way
        return _tidy(cell.split(plain[1])[1::2])
    match = _LIST.fullmatch(keyed['list'] or '' if (keyed := _KEY.match(cell)) else cell)  # as {"choices": [...]}
    if match is None:
        return None
    inner = match[match.lastindex] if match.lastindex else ''
    if _NUMBERS.fullmatch(inner):
        return [item.removesuffix('.') if item != '...' else item for item in inner.replace(',', ' ').split()]
    items = (
        _unquoted(text) if text else re.sub(r'^[‘’“”](.*)[‘’“”]$', r'\1', (number or bare).strip())
        for text, number, bare in _ITEM.findall(inner)
    )
    return list(filter(None, items))


def propose_separator(cells: Collection[str], source: str, known: Collection[str] = (), header: str = '') -> str:
    """What parts the labels in these distinct cells: the first of ``|;,`` in use, or else perhaps spaces."""
    others = [cell for cell in cells if cell not in known]
    plain = [cell for cell in others if cell[-1:] not in ')]}' or not _LIST.fullmatch(cell) or _BRACED.fullmatch(cell)]
    text = '\n'.join(plain)
    if found := [separator for separator in _SEPARATORS if separator in text]:
        if found[0] == ',' and (example := _comma_in_a_name(cells, plain, known)):
            warn(f'{source}: {quote(example)} is read as several labels. If it is one name, give --separator none.')
        return found[0]
    if len(plain) < len(others):
        return 'list'
    several = [cell.split() for cell in plain if ' ' in cell]
    if not several:
        return NONE
    words = Counter(word for cell in cells for word in set(cell.split()))
    if all(whole_number(word) is not None for word in words) or all(word in known for own in several for word in own):
        return 'space'
    if any(' ' in cell and cell in known for cell in cells):
        return NONE
    # Tags recombine, and change places. Of the words of names, many come once, and "black" keeps before "bear".
    recombine = len(words) < len(cells) and sum(count > 1 for count in words.values()) >= 0.7 * len(words)
    move = not {own[0] for own in several}.isdisjoint(word for own in several for word in own[1:])
    stand_alone = any(all(word in cells for word in own) for own in several)
    header, example = header.casefold(), quote(' '.join(min(several)))
    is_plural, are_joined = header.endswith('s') and not header.endswith(('class', 'species')), '_' in text
    are_tags = recombine and is_plural and (are_joined or max(map(len, several)) > 2)
    if (move or stand_alone) and (are_tags or header == 'tags'):
        warn(f'{source}: {example} is read as several labels. If it is one name, give --separator none.')
        return 'space'
    if recombine or stand_alone or header == 'tags' or is_plural and (move or are_joined):
        warn(f'{source}: {example} is read as one name. If it is several labels, give --separator space.')
    return NONE


def _comma_in_a_name(cells: Collection[str], plain: Sequence[str], known: Collection[str]) -> str | None:
    """Such a cell, if no part of one stands alone, and either few cells have parts or no two share one."""
    several = [cell for cell in plain if ',' in cell]
    parts = [part.strip() for cell in several for part in cell.split(',')]
    are_labels = any(part in cells or part in known for part in parts) or all(map(str.isdecimal, parts))
    return None if are_labels or 2 * len(several) > len(cells) and len(set(parts)) < len(parts) else min(several)


def _holds_mapping(cell: str) -> bool:
    """Whether a cell is a printed mapping that gives no list of names, or a list of mappings."""
    if '{' not in cell:
        return False
    items = list_items(cell)
    return any(map(_KEY.match, [cell.lstrip('[')] if items is None else items))


def split_cells(cells: Iterable[str], separator: str, source: str, known: Collection[str] = ()) -> dict[str, list[str]]:
    """The names in each distinct cell. A known name stays whole; another separator serves if it gives known ones."""
    mark = None if separator in ('space', ' ') else '\0' if separator == 'list' else separator

    def names(cell: str) -> list[str]:
        if cell[-1:] in '}]' and cell not in known and _holds_mapping(cell):
            raise HclError(f'{source}: {quote(cell)} is a mapping, where labels are expected. List the true classes.')
        if cell in known or separator == NONE:
            return [cell] if cell else []
        is_list = cell[-1:] in ')]}' and (separator == 'list' or not _BRACED.fullmatch(cell))
        if is_list and (items := list_items(cell)) is not None:
            if '...' in items:
                raise HclError(f'{source}: {quote(cell)} was cut short when it was printed. Save it as a list.')
            return items
        parts = _tidy(cell.split(mark))
        if not known or all(part in known for part in parts):
            return parts
        finer = _tidy(re.split(f'[{_SEPARATORS}]', cell))
        return finer if all(part in known for part in finer) else parts

    parsed = {cell: names(cell) for cell in cells}
    rows = [own for own in parsed.values() if own]
    if rows and all(len(own) == len(rows[0]) > 2 and set(own) <= {'0', '1', '0.0', '1.0'} for own in rows):
        raise HclError(
            f'{source}: the labels are 0/1 rows such as {quote(max(parsed, key=len))}, where names or indices are '
            'expected. List the true classes, or give each class its own column.'
        )
    return {cell: own if len(set(own)) == len(own) else list(dict.fromkeys(own)) for cell, own in parsed.items()}


def split_label_cells(cells: Sequence[str], source: str, known: Collection[str] = ()) -> list[list[str]]:
    """Each cell's names, where no flag can say what parts them; so a space does only between known names."""
    distinct, known = set(cells), set(known)
    with warnings.catch_warnings(action='ignore'):
        separator = propose_separator(distinct, source, known)
    if separator == 'space' and not all(word in known or word.isdecimal() for c in distinct for word in c.split()):
        separator = NONE
    parsed = split_cells(distinct, separator, source, known)
    return [parsed[cell] for cell in cells]


def propose_path_separator(labels: Collection[str]) -> str:
    """The mark between levels, if most of these distinct labels are paths and some share their top."""
    for mark in (' > ', '>', '::', '/', '\\'):
        paths = [label.split(mark) for label in labels if mark in label]
        tops = [label.partition(mark)[0] for label in labels]
        if paths and 2 * len(paths) >= len(labels) and all(map(all, paths)) and len(set(tops)) < len(tops):
            return mark.strip()
    return NONE


def _tidy(parts: list[str]) -> list[str]:
    return list(map(sys.intern, filter(None, map(str.strip, parts))))  # a million cells share a few names


def _unquoted(text: str) -> str:
    if '\\' in text:
        with warnings.catch_warnings(action='ignore'), suppress(SyntaxError, ValueError):
            return ast.literal_eval(text).strip()
    return text[1:-1].strip()
