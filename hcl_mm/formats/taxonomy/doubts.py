"""Signs that a reading which a file's shape allows is not the one that it means."""

import re
from itertools import chain, combinations

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.levels import is_id
from hcl_mm.formats.options import flag
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.tables import Table

REWRITE = 'Write the classes as parent,child rows, or as paths such as animal/dog.'
RELATION = re.compile(
    r'(?i)(\w+:)?(is.?a|(is.?)?(sub.?class|kind|type|part|parent|child).?of|has.?\w+|broader|narrower)'
)
NUMBER = re.compile(r'-?\d+(\.\d+)?')
_LANGUAGES = {
    'DOT': r'(?i)(strict\s+)?(di)?graph\b[^{]*\{',
    'GML': r'graph\s*\[$',
    'NEXUS': r'(?i)#nexus$',
    'PlantUML': r'@start[a-z]+',
    'XML or HTML': r'(?i)<(\?xml|!doctype|html)',
}


def check_is_no_source(table: Table) -> None:
    """Refuse a language whose indented lines would pass for an outline."""
    lines = table.columns[0]
    kind = next((name for name, start in _LANGUAGES.items() if re.match(start, lines[0])), None)
    if kind:
        raise HclError(f'{table.place(0)}: starts {kind}, which is not read as a taxonomy. {REWRITE}')
    if lines[-1] in ('}', ']') and any(line.endswith(('{', '[')) and line[-2:-1] in ' ' for line in lines[:20]):
        raise HclError(f'{table.path}: holds blocks in brackets. If it is JSON, end its name in .json. Else: {REWRITE}')


def check_is_no_matrix(table: Table) -> None:
    """Refuse names beside columns of 0 and 1, below a header of one row or two."""
    marks = table.columns[1:]
    if len(table) > 2 and len(marks) > 2 and all({*cells[1:]} <= {'0', '1'} for cells in marks):
        raise HclError(f'{table.path}: marks its groups with 0 and 1, which is not read as a taxonomy. {REWRITE}')


def check_has_no_bars(table: Table) -> None:
    """Refuse a dump whose cells are parted by a tab and a bar, where no column of parents was found."""
    if any(table.distinct(column) == {'|'} for column in range(len(table.columns))):
        raise HclError(
            f'{table.path}: is a dump with bars between its cells, and has no column of parents. Give one that has, '
            "such as NCBI's nodes.dmp, or a CSV file with a header such as family,genus,species."
        )


def check_has_no_links(table: Table, has_header: bool) -> None:
    """Refuse edges beside a relation, a weight or names, which would pass for levels or for lists of children."""
    columns = [c for c, cells in enumerate(table.columns[:40]) if all(cells)]
    if len(table) < 3 or not has_header and not len(columns) == len(table.columns) > 2:
        return
    for pair in combinations(columns, 2):
        parent, child = sorted(pair, key=lambda column: len(table.distinct(column)))
        nodes, parents = table.distinct(child), table.distinct(parent)
        others = [table.distinct(c) for c in columns if c > pair[0] and c not in pair]
        others = [own for own in others if own.isdisjoint(nodes) and own.isdisjoint(parents)]
        is_triple = len(table.columns) == 3 and any(all(map(RELATION.fullmatch, own)) for own in others)
        is_beside = has_header or any(2 * len(own) <= len(table) or all(map(NUMBER.fullmatch, own)) for own in others)
        are_linked = 4 * len(nodes & parents) >= len(parents) and len(parents) < len(nodes)
        are_apart = not any(map(str.__eq__, table.columns[child], table.columns[parent]))
        if are_apart and (is_triple or is_beside and are_linked):
            raise HclError(
                f'{table.place(0)}: seems to put {quote(table.columns[child][0])} under '
                f'{quote(table.columns[parent][0])}. If so, give {link_flags(table, child, parent)}. If the columns '
                'are levels, give --rank-columns.'
            )


def check_are_levels(table: Table) -> None:
    """Refuse columns of which two differ in every row, as a class's code and its name do."""
    unique = [name for c, name in enumerate(table.header) if name and len(table.distinct(c)) == len(table)]
    if len(table.columns) > 2:  # ids may stand beside levels
        has_ids = all(re.fullmatch(r'\S*\d\S*', cell) for cell in table.columns[0])
        unique = [name for name in unique if not is_id(name) and not (has_ids and name == table.header[0])]
    if len(table) > 2 and len(unique) > 1:
        raise HclError(
            f'{table.path}: {listing(unique)} seem to name the same classes. Give the levels, from the top down, with '
            '--rank-columns; or add a column of parents.'
        )


def link_flags(table: Table, child: int, parent: int) -> str:
    """The flags that read two columns as edges."""
    return f'{flag("id_column", table.name_of(child))} {flag("parent_column", table.name_of(parent))}'


def warn_if_upside_down(taxonomy: Taxonomy, hint: str) -> Taxonomy:
    """A taxonomy widens downwards, so one with more tops than leaves may have its edges reversed."""
    inner = set(chain.from_iterable(taxonomy.parents.values()))
    tops = sum(not taxonomy.parents[node] for node in inner)
    leaves = [node for node, parents in taxonomy.parents.items() if parents and node not in inner]
    if tops > max(len(leaves), 2):
        warn(f'{taxonomy.source}: may be upside down, as {tops} top nodes end in only {listing(leaves, 3)}. {hint}')
    return taxonomy
