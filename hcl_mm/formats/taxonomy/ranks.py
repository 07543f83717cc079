"""Taxonomies with a column a level, and the ids and other names that stand beside the levels."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.headers import (
    ID_KEYS,
    MEDIA_FILE,
    MISSING_RANKS,
    are_ranks,
    filled_levels,
    is_id,
    level_key,
    stated_levels,
)
from hcl_mm.formats.options import NONE, choice_error, column_names, flag
from hcl_mm.formats.taxonomy.records import OTHER_NAMES, without_synonyms
from hcl_mm.formats.taxonomy.taxonomy import UNSETTLED, Taxonomy, TaxonomyLayout
from hcl_mm.io.numbers import is_number
from hcl_mm.io.tables import Table, header_key, header_words

_METADATA_WORDS = {
    'description', 'definition', 'note', 'notes', 'comment', 'comments', 'url', 'link', 'count', 'path', 'color',
    'colour', 'status', 'split', 'remark', 'remarks',
}  # fmt: skip
_CLASS_TO_SPECIES = ('class', 'order', 'family', 'genus', 'species')
_CHECKLISTS = (  # a source, the header that identifies its table, and those of its levels
    ('eBird', 'speciescode', ('order1', 'family', 'sciname')),
    ('eBird', 'speciescode', ('order', 'family', 'sciname')),
    ('eBird', 'speciescode', ('order', 'family', 'scientificname')),
    ('eBird', 'speciescode', ('order', 'familysciname', 'scientificname')),
    ('Wildlife Insights', 'uniqueidentifier', _CLASS_TO_SPECIES),
    ('Wildlife Insights', 'commonnameenglish', _CLASS_TO_SPECIES),
)


def level_columns(table: Table) -> list[int]:
    """The columns that are headed as levels, from the top down. Another that could be a level too is refused."""
    levels = stated_levels(table, range(len(table.header)))
    keys = [level_key(table.header[column]) for column in levels]
    paths = list(zip(*(table.columns[column] for column in levels)))
    has_species = bool({'species', 'specificepithet'} & set(keys)) or table.column(['scientificname']) is not None
    others = []
    for column, (header, cells) in enumerate(zip(table.header, table.columns)):
        is_metadata = header_key(header) in ID_KEYS or _METADATA_WORDS & set(header_words(header)) or is_id(header)
        has_names = any(cell and not is_number(cell) and not MEDIA_FILE.fullmatch(cell) for cell in cells[:200])
        # An authority or a common name describes the last level, unless it tells that level's rows apart.
        describes = are_ranks(keys) or header_key(header) in OTHER_NAMES
        is_finer = not has_species and len(set(zip(paths, cells))) > len(set(paths))
        if has_names and not (column in levels or is_metadata) and (is_finer or not describes):
            others.append(column)
    if levels and others:
        choices = [flag('rank_columns', *column_names(table, choice)) for choice in (levels, levels + others[:1])]
        raise choice_error(table, f'it is not certain whether {quote(table.name_of(others[0]))} is a level', choices)
    return levels


def from_levels(table: Table, columns: list[int], layout: TaxonomyLayout, fills_down: bool = True) -> Taxonomy:
    """Each row is a path. Its ids and other names are aliases of its last node, or name it where no rank does.

    Args:
        table: With a header, or with numbers for one.
        columns: The levels, from the top down.
        layout: With ``rank_columns``, any blank level is skipped. ``name_column`` stands below the levels, as
            Darwin Core's scientific name does by default.
        fills_down: Whether the blanks that start a row may repeat the row above.
    """
    layout.allow(['names', 'rank_columns', 'name_column'], table.path, 'a column a level')
    table, synonyms = without_synonyms(table)
    headers = [table.header[column] for column in columns]
    ranks = are_ranks(headers)
    rows = list(zip(*(table.columns[column] for column in columns)))
    if fills_down:
        rows = _filled_down(rows, table, bool(layout.rank_columns))
    name_column = _name_column(table, columns, rows, layout)
    id_columns = [column for column in set(range(len(table.header))) - set(columns) if _is_key(table, column, rows)]
    keys = list(map(header_key, table.header))
    name_columns = [keys.index(key) for key in OTHER_NAMES if key in keys and keys.index(key) not in columns]
    stated_ranks = table.cells('taxonrank', 'rank')
    taxonomy = Taxonomy(str(table.path), reading=f'a column a level: {listing(map(table.name_of, columns))}')
    nodes: dict[str, str] = {}
    for row, cells in enumerate(rows):
        steps = {headers[level]: cells[level] for level in filled_levels(cells, ranks, bool(layout.rank_columns))}
        if '' in steps.values():
            raise HclError(f'{table.place(row)}: has an empty level. Fill it in, or skip it with --rank-columns.')
        ids = [table.columns[column][row] for column in id_columns]
        names = [name for column in name_columns if (name := table.columns[column][row]) not in MISSING_RANKS]
        epithets = _join_epithets(steps, renames=bool(name_columns)) if ranks else []
        if name_column is not None:
            _add_last_step(steps, table.columns[name_column][row], stated_ranks[row].casefold())
        if not steps and names:
            steps = {headers[0]: names[0]}
        level_names = () if headers[0].isdecimal() else list(steps)
        if node := taxonomy.add_path(list(steps.values()), table.place(row), level_names):
            taxonomy.add_aliases(node, [*ids, *names, *epithets])
            nodes |= dict.fromkeys(ids, node)
    for aliases, accepted_id in synonyms:
        if accepted_id in nodes:
            taxonomy.add_aliases(nodes[accepted_id], aliases)
    if name_column is not None:
        taxonomy.reading += f'; below them {quote(table.name_of(name_column))}, unless --name-column none'
    if len(columns) < len(table.columns):
        taxonomy.layout = TaxonomyLayout(rank_columns=column_names(table, columns))
    return taxonomy


def _name_column(table: Table, columns: list[int], rows: list[tuple[str, ...]], layout: TaxonomyLayout) -> int | None:
    if layout.name_column:
        return next(iter(layout.columns(table, 'name_column')), None)
    column = table.column(['canonicalname', 'scientificname'])
    if column is None or column in columns:
        return None
    is_finer = len(set(rows)) < len(table.distinct(column))
    return column if is_finer or are_ranks([table.header[level] for level in columns]) else None


def _join_epithets(steps: dict[str, str], renames: bool) -> list[str]:
    """An epithet means nothing without its genus. Gives the last step's two spellings, if it is one."""
    spellings: list[str] = []
    above = ''
    for header, name in steps.items():
        key = level_key(header)
        spellings = []
        if above and key.endswith(('species', 'epithet')) and re.fullmatch(r'[a-z-]+', name):
            spellings = [f'{above} {name}', name]
            if renames or key != 'species':
                steps[header] = spellings[0]
        above = steps[header]
    return spellings


def _add_last_step(steps: dict[str, str], name: str, rank: str) -> None:
    """Put a row's own name below its levels, unless one of them is that taxon."""
    keys = [level_key(header).replace('infraspecificepithet', 'subspecies') for header in steps]
    has_species = bool(keys) and keys[-1].endswith(('species', 'epithet'))
    is_below_species = rank not in ('', 'species') and 'subspecies' not in keys
    if name and name not in list(steps.values())[-1:] and rank not in keys and (is_below_species or not has_species):
        steps[rank or 'species'] = name


def _filled_down(rows: list[tuple[str, ...]], table: Table, is_told: bool) -> list[tuple[str, ...]]:
    """Where each top name is written only once, blanks that start a row repeat the row above, as merged cells do."""
    blank_starts = [row for row, cells in enumerate(rows) if not cells[0] and any(cells)]
    tops = [cells[0] for cells in rows if cells[0]]
    if not blank_starts or not rows[0][0] or len(set(tops)) < len(tops) or is_told and len(blank_starts) == 1:
        return rows
    if len(blank_starts) == 1:
        raise HclError(f'{table.place(blank_starts[0])}: starts with a blank. Fill it in, or give --rank-columns.')
    warn(f'{table.place(blank_starts[0])}: the blanks that start {len(blank_starts)} rows repeat the row above.')
    for row in blank_starts:
        start = next(level for level, cell in enumerate(rows[row]) if cell)
        rows[row] = rows[row - 1][:start] + rows[row][start:]
    return rows


def _is_key(table: Table, column: int, rows: Sequence[tuple[str, ...]]) -> bool:
    """Whether a column holds ids of which each stands for one path."""
    header = table.header[column]
    if not is_id(header) and header_key(header) not in ('speciescode', 'uniqueidentifier'):
        return False
    return len({(key, cells) for key, cells in zip(table.columns[column], rows) if key}) == len(table.distinct(column))


def from_checklist(table: Table) -> Taxonomy | None:
    """The taxonomy, if a table has the columns of a list of species that a named source publishes."""
    keys = list(map(header_key, table.header))
    for source, signature, levels in _CHECKLISTS:
        if {signature, *levels} <= set(keys):
            columns = list(map(keys.index, levels))
            ranks = dict(zip(columns, ('order', 'family', 'species') if source == 'eBird' else levels))
            ranked = replace(table, header=tuple(ranks.get(column, name) for column, name in enumerate(table.header)))
            taxonomy = from_levels(ranked, columns, TaxonomyLayout(name_column=NONE), fills_down=False)
            reading = f'the taxonomy of {source}, by {", ".join(map(table.name_of, columns))}'
            return replace(taxonomy, reading=reading, layout=UNSETTLED)
    return None


def from_rank_lines(table: Table) -> Taxonomy | None:
    """The taxonomy, if each row is ``id;class;order;family;genus;species;common name``, as SpeciesNet's labels are."""
    if len(table.columns) != 7 or not all(re.fullmatch(r'\S*\d\S*', cell) for cell in table.columns[0]):
        return None
    if table.delimiter != ';' and not (all(table.columns[-1]) and '' in table.columns[-2]):
        return None
    whole_lines = list(map(';'.join, zip(*table.columns)))  # a model's label may be that
    table = replace(table, header=('id', *_CLASS_TO_SPECIES, 'common name')).with_column('line id', whole_lines)
    return replace(from_levels(table, [1, 2, 3, 4, 5], UNSETTLED, fills_down=False), layout=UNSETTLED)
