"""Taxonomies with a column a level, and the ids and other names that stand beside the levels."""

import re

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.annotations.shapes import ID_KEYS, MEDIA_FILE
from hcl_mm.formats.levels import RANKS, are_ranks, filled_levels, is_id, is_level, level_key, top_down
from hcl_mm.formats.options import column_names
from hcl_mm.formats.taxonomy.doubts import check_is_no_matrix
from hcl_mm.formats.taxonomy.records import OTHER_NAMES, without_synonyms
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout, check_node_count
from hcl_mm.io.tables import Table, header_key, header_words

_NO_LEVEL = {
    'description', 'definition', 'note', 'notes', 'comment', 'comments', 'url', 'link', 'count', 'path', 'color',
    'colour', 'status', 'authorship', 'split', 'rank',
}  # fmt: skip


def level_columns(table: Table, place: str) -> list[int]:
    """The levels among the columns of a table whose header names two or more."""
    columns = [c for c, name in enumerate(table.header) if name and not is_id(name)]
    levels = [c for c in columns if is_level(table.header[c])]
    others = [c for c in columns if c not in levels and table.distinct(c) and not _is_metadata(table, c)]
    for column in [c for c in levels if header_key(table.header[c]) in ('name', 'label')]:
        rest = [table.columns[c] for c in levels if c != column]
        if (
            len(rest) > 1
            and not all(map(all, rest))
            and all(own == next(filter(None, row[::-1]), '') for own, *row in zip(table.columns[column], *rest))
        ):
            levels.remove(column)  # it repeats each row's last level
    if len(levels) > len(others) and table.column(['taxonid', 'taxonrank', 'scientificname']) is None:
        levels, doubt = sorted(levels + others), 'read as a level too'
    else:
        doubt = 'not read as a level'
    if others and table.column(['taxonid']) is None:
        warn(f'{place}: {listing(map(table.name_of, others))} is {doubt}. Choose the levels with --rank-columns.')
    return top_down(table, levels)


def from_levels(table: Table, columns: list[int], has_header: bool = True, adds_species: bool = True) -> Taxonomy:
    """Each row is a path. Its ids and other names are aliases of its last node, or name it where no rank does."""
    table, synonyms = without_synonyms(table)
    headers = [table.header[column] for column in columns]
    ranks, keys = are_ranks(headers), list(map(level_key, headers))
    paths = list(zip(*(table.columns[column] for column in columns)))
    paths = _filled_down(paths, table, ranks)
    check_node_count(len(set(paths)) - 1, table.path)
    named = [c for key in OTHER_NAMES[::-1] if (c := table.column([key])) is not None and c not in columns]
    latin, rank = table.column(['canonicalname', 'scientificname']), table.column(['taxonrank', 'rank'])
    is_named_by_levels = latin is not None and len(set(paths)) >= len(table.distinct(latin))
    if not adds_species or is_named_by_levels and rank is None and keys[-1] not in RANKS:
        latin = None
    ids = [c for c, name in enumerate(table.header) if is_id(name) and c not in columns]
    ids = [
        c
        for c in ids
        if len(set(zip(table.columns[c], paths))) == len(table.distinct(c)) or len(table.distinct(c)) == len(table)
    ]
    taxonomy, nodes, added = Taxonomy(str(table.path)), {}, ''
    for row, cells in enumerate(paths):
        levels = filled_levels(cells, ranks)
        path, names = [cells[level] for level in levels], [headers[level] for level in levels]
        aliases, own = [table.columns[c][row] for c in (*ids, *named)], [keys[level] for level in levels]
        for level in range(1, len(path)) if ranks else ():
            if own[level].endswith(('species', 'epithet')) and re.fullmatch(r'[a-z-]+', path[level]):
                whole = f'{path[level - 1]} {path[level]}'  # an epithet means nothing without its genus
                aliases += [whole, path[level]] * (level == len(path) - 1)
                path[level] = whole if named or own[level] != 'species' else path[level]
        if latin is not None and latin not in columns and (name := table.columns[latin][row]) not in ('', *path[-1:]):
            stated = '' if rank is None else table.columns[rank][row].casefold()
            has_species = own[-1:] and own[-1].endswith(('species', 'epithet'))
            if stated not in own and (
                not has_species or stated not in ('', 'species') and 'infraspecificepithet' not in own
            ):
                path, names = [*path, name], [*names, stated or 'species']
                added = f'; below them {quote(table.name_of(latin))}, unless --name-column none'
        if not path and (name := next(filter(None, (table.columns[c][row] for c in named)), '')):
            path, names = [name], headers[:1]
        if node := taxonomy.add_path(path, table.place(row), names if has_header else ()):
            taxonomy.add_aliases(node, aliases)
            if table.delimiter == ';' and ids[:1] == [0]:  # a model's label may be the whole line
                taxonomy.add_aliases(node, [';'.join(column[row] for column in table.columns)])
            nodes[aliases[0] if ids else node] = node
    for others, target in synonyms:
        if target in nodes:
            taxonomy.add_aliases(nodes[target], others)
    taxonomy.reading = f'a column a level: {listing(map(table.name_of, columns))}{added}'
    if has_header and len(columns) < len(table.columns):
        taxonomy.layout = TaxonomyLayout(rank_columns=column_names(table, columns))
    return taxonomy


def _filled_down(paths: list[tuple[str, ...]], table: Table, ranks: bool) -> list[tuple[str, ...]]:
    """Blanks at the start of a row repeat the row above, as under merged cells. One such row alone is a slip.

    Of biological ranks they are unknown instead, unless each top name is written only once.
    """
    rows = [row for row, cells in enumerate(paths) if row and not cells[0] and any(cells)]
    tops = [cells[0] for cells in paths if cells[0]]
    is_merged = bool(paths and paths[0][0]) and len(set(tops)) == len(tops)
    if len(rows) < 2 or ranks and not is_merged:
        if ranks and rows and (is_merged or len(rows) > len(tops) > 0):
            warn(
                f'{table.place(rows[0])}: the blanks that start a row are read as unknown ranks. If they repeat the '
                'row above, fill them in; if not, write NA.'
            )
        return paths
    hint = 'write NA' if ranks else 'fill them in'
    warn(f'{table.place(rows[0])}: the blanks that start {len(rows)} rows repeat the row above. If not, {hint}.')
    for row in rows:
        start = next(level for level, cell in enumerate(paths[row]) if cell)
        paths[row] = paths[row - 1][:start] + paths[row][start:]
    return paths


def check_cells_have_headers(table: Table) -> None:
    """Refuse a cell to the right of the header, which an unquoted comma has pushed there."""
    named = max((column for column, name in enumerate(table.header) if name), default=0) + 1
    for row, cells in enumerate(zip(*table.columns[named:])):
        if any(cells):
            check_is_no_matrix(table)
            raise HclError(f'{table.place(row)}: has more cells than the header. Quote a name that has a comma.')


def ranks_header(table: Table) -> tuple[str, ...] | None:
    """The header for lines of ``id;class;order;...;common name``, if these are such."""
    first, last, width = table.columns[0], table.columns[-1], len(table.columns)
    are_ids = len(table.distinct(0)) > 0.9 * len(table) and all(re.fullmatch(r'\S*\d\S*', cell) for cell in first)
    stops = width > 3 and '' in table.columns[-2]
    if not are_ids or not (stops and all(last) or table.delimiter == ';' and width == 7):
        return None
    ranks = ['kingdom', 'phylum', 'class', 'order', 'family', 'genus', 'species']
    levels = ranks[2 - width :] if 6 < width < 10 else [f'level{level}' for level in range(1, width - 1)]
    return ('id', *levels, 'common name')


def _is_metadata(table: Table, column: int) -> bool:
    key, words = header_key(table.header[column]), header_words(table.header[column])
    is_file = key in ID_KEYS or MEDIA_FILE.fullmatch(table.columns[column][0]) is not None
    return is_file or key in OTHER_NAMES or not _NO_LEVEL.isdisjoint(words)
