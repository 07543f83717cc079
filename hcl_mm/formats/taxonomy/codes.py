"""Taxonomies whose codes hold their parents': ``A01.378`` under ``A01``, or ``1112`` under ``111``."""

import re
from collections.abc import Sequence

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.options import NONE, flag
from hcl_mm.formats.taxonomy.taxonomy import UNSETTLED, Taxonomy, TaxonomyLayout
from hcl_mm.io import limits
from hcl_mm.io.tables import Table

_DOTTED = re.compile(r'[\w+-]+(\.[\w+-]+)*\.?')
_CODE = re.compile(r'[A-Z]{0,3}\d[\dA-Z.-]*|[A-Z]')
_LETTER = re.compile(r'[^\W\d]')


def from_codes(table: Table, layout: TaxonomyLayout = UNSETTLED) -> Taxonomy | None:
    """The taxonomy, if a column holds such codes.

    Args:
        table: With a header, or with numbers for one.
        layout: Its ``id_column`` names the codes, which by default stand in one of the first two columns.
    """
    candidates = table.find([layout.id_column], '--id-column') if layout.id_column else range(len(table.columns))[:2]
    for column in candidates:
        if len(table.distinct(column)) == len(table) and all(map(_DOTTED.fullmatch, table.columns[column])):
            name_column = _name_column(table, column, layout)
            codes = [cell.rstrip('.') for cell in table.columns[column]]
            if parents := _parents(codes, table, is_alone=len(table.columns) == 1):
                return _build(table, column, name_column, parents, layout)
    return None


def _name_column(table: Table, code_column: int, layout: TaxonomyLayout) -> int | None:
    if layout.name_column:
        return None if layout.name_column == NONE else table.find([layout.name_column], '--name-column')[0]
    others = (column for column, header in enumerate(table.header) if column != code_column and not is_id(header))
    return next((column for column in others if any(map(_LETTER.search, table.columns[column][:200]))), None)


def _build(
    table: Table, column: int, name_column: int | None, parents: dict[str, str], layout: TaxonomyLayout
) -> Taxonomy:
    codes = [cell.rstrip('.') for cell in table.columns[column]]
    taxonomy = Taxonomy.from_edges(((parent, code) for code, parent in parents.items()), str(table.path))
    taxonomy.reading = f'codes that start with their parents, from {quote(table.name_of(column))}'
    if undotted := next((code for code, parent in parents.items() if parent != code.rpartition('.')[0]), None):
        taxonomy.layout = TaxonomyLayout(id_column=table.name_of(column))
        if not layout.id_column:
            hint = f'If so, give {flag("id_column", table.name_of(column))}; if not, add a column of parents.'
            warn(f'{table.path}: {quote(undotted)} is put under {quote(parents[undotted])}, its start. {hint}')
    last_parts = {code: code.rpartition('.')[2] for code in parents if '.' in code}
    taxonomy.labels = {code: part for code, part in last_parts.items() if _LETTER.match(part)}
    if name_column is not None:
        taxonomy.labels |= {code: name for code, name in zip(codes, table.columns[name_column]) if name}
    for position, header in enumerate(table.header):
        if position == column or is_id(header):
            for code, alias in zip(codes, table.columns[position]):
                taxonomy.add_aliases(code, [alias])
    return taxonomy


def _parents(codes: list[str], table: Table, is_alone: bool) -> dict[str, str] | None:
    """Each code's parent, if enough have one. Dotted words need no rows for their parents; decimal numbers do."""
    if max(code.count('.') for code in codes) >= limits.MAX_DEPTH:
        raise HclError(f'{table.path}: is over {limits.MAX_DEPTH:,} levels deep, the limit. Shorten it.')
    parents = {code: code.rpartition('.')[0] for code in codes}
    if all(code.count('.') < 2 and _CODE.fullmatch(code) for code in codes) and not _are_counted(codes):
        # A child follows its parent, which tells 1.10 after 1.1 from 1.10 after 1.9.
        above: list[str] = []
        for code in codes:
            while above and not code.startswith(above[-1]):
                above.pop()
            if above:
                parents[code] = above[-1]
            above.append(code)
    heads = [parent for parent in parents.values() if parent]
    share_tops = len({head.partition('.')[0] for head in heads}) < len(heads)
    are_paths = share_tops and (is_alone and all(map(_LETTER.match, heads)) or any('.' in head for head in heads))
    linked = len(heads) if are_paths else sum(head in parents for head in heads)
    if 2 * linked < len(codes) or len(heads) < 2:
        return None
    for head in heads:
        while head and head not in parents:
            parents[head] = head.rpartition('.')[0]
            head = parents[head]
    return parents


def _are_counted(codes: Sequence[str]) -> bool:
    """Whether these are running numbers, of which 10 starts with 1 by chance."""
    numbers = [int(match[1]) for code in codes if (match := re.fullmatch(r'[A-Z]*(\d{1,18})', code))]
    return len(numbers) == len(codes) and max(numbers) - min(numbers) < 2 * len(codes)
