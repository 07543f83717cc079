"""Taxonomies whose codes hold their parents': ``A01.378`` under ``A01``, or ``1112`` under ``111``."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.options import NONE, flag
from hcl_mm.formats.taxonomy.paths import path_column
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout, check_path_count
from hcl_mm.io import limits
from hcl_mm.io.tables import Table

_DOTTED = re.compile(r'[\w+-]+(\.[\w+-]+)*\.?')
_CODE = re.compile(r'[A-Z]{0,3}\d[\dA-Z.-]*|[A-Z]')
_LETTER = re.compile(r'[^\W\d]')


def from_codes(table: Table, layout: TaxonomyLayout, has_header: bool) -> Taxonomy | None:
    """The taxonomy, if a column holds such codes, and the others at most their names and numbers."""
    columns = range(min(len(table.columns), 40))
    for column in table.find([layout.id_column], '--id-column') if layout.id_column else columns:
        if len(table.distinct(column)) < len(table) or not all(map(_DOTTED.fullmatch, table.columns[column])):
            continue
        others = [c for c in columns if c != column]
        ids = [c for c in others if is_id(table.header[c])]
        name = next((c for c in others if c not in ids and _are_words(table.columns[c])), None)
        are_levels = name is not None and 2 * len(table.distinct(name)) <= len(table)
        whole = [table.columns[c] for c in others if all(table.columns[c])]
        are_levels |= any(all(map(str.startswith, table.columns[column], cells)) for cells in whole)
        are_edges = not has_header and any(table.distinct(a) & table.distinct(b) for a, b in combinations(columns, 2))
        if not layout.id_column and (are_levels or are_edges or path_column(table)):
            continue
        codes = [cell.rstrip('.') for cell in table.columns[column]]
        check_path_count(codes, '.', table.path)
        if (parents := _parents(codes, table, is_alone=name is None)) is None:
            continue
        if layout.name_column:
            name = None if layout.name_column == NONE else table.find([layout.name_column], '--name-column')[0]
        guess = next((code for code, parent in parents.items() if parent != code.rpartition('.')[0]), None)
        if guess and not layout.id_column:
            warn(
                f'{table.place(codes.index(guess))}: {quote(guess)} is put under {quote(parents[guess])}, as it starts '
                f'with that. If so, give {flag("id_column", table.name_of(column))}; if not, add a column of parents.'
            )
        taxonomy = Taxonomy.from_edges(((parent, code) for code, parent in parents.items()), str(table.path))
        taxonomy.reading = f'codes that start with their parents, from {quote(table.name_of(column))}'
        ends = {code: code.rpartition('.')[2] for code in parents}
        taxonomy.labels = {code: end for code, end in ends.items() if end != code and _LETTER.match(end)}
        if name is not None:
            taxonomy.labels |= {code: label for code, label in zip(codes, table.columns[name]) if label}
        for other in (column, *ids):
            for code, alias in zip(codes, table.columns[other]):
                taxonomy.add_aliases(code, [alias])
        return replace(taxonomy, layout=TaxonomyLayout(id_column=table.name_of(column) if guess else None))
    return None


def _are_words(cells: Sequence[str]) -> bool:
    return any(map(_LETTER.search, cells[:200]))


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
            parents[code] = above[-1] if above else parents[code]
            above.append(code)
    heads = [parent for parent in parents.values() if parent]
    starts = {head.partition('.')[0] for head in heads}
    are_paths = len(starts) < len(heads) and (
        is_alone and all(map(_LETTER.match, heads)) or any('.' in head for head in heads)
    )
    if 2 * (len(heads) if are_paths else sum(head in parents for head in heads)) < len(codes) or len(heads) < 2:
        return None
    for head in heads:
        while head and head not in parents:
            parents[head] = head.rpartition('.')[0]
            head = parents[head]
    return parents


def _are_counted(codes: list[str]) -> bool:
    """Whether these are running numbers, of which 10 starts with 1 by chance."""
    numbers = [int(match[1]) for code in codes if (match := re.fullmatch(r'[A-Z]*(\d{1,18})', code))]
    return len(numbers) == len(codes) and max(numbers) - min(numbers) < 2 * len(codes)
