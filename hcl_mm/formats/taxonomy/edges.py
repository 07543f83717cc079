"""Taxonomies without a header: two columns of edges, Darknet's tree, and a parent with its children on each line."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain

from hcl_mm.errors import HclError
from hcl_mm.formats.options import choice_error
from hcl_mm.formats.taxonomy.headers import stands_apart
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.tables import Table, filled


def from_darknet(table: Table) -> Taxonomy | None:
    """The taxonomy, if each row is a name and its parent's line, counted from 0.

    Args:
        table: Two columns.
    """
    labels, links = table.columns
    if (
        '-1' not in links
        or all(map(str.isdecimal, labels))
        or not all(re.fullmatch(r'-1|\d{1,9}', link) for link in links)
    ):
        return None
    counts = Counter(labels)
    names = [label if counts[label] == 1 else f'{label} ({row})' for row, label in enumerate(labels)]
    edges = [('', name) for name in names]
    for row, line in enumerate(map(int, links)):
        if line >= len(names):
            raise HclError(f'{table.place(row)}: there is no line {line} for its parent. They count from 0.')
        edges.append(('\0' if line < 0 else names[line], names[row]))  # no name has this character
    taxonomy = Taxonomy.from_edges(edges, str(table.path))
    return replace(taxonomy, labels=dict(zip(names, labels)), reading="names with their parents' lines")


def from_edge_list(table: Table, is_first_row_certain: bool) -> Taxonomy:
    """A parent and a child in each row. A taxonomy widens downwards, so one that narrows is refused.

    Args:
        table: Two columns, with a header or with numbers for one.
        is_first_row_certain: Otherwise it is refused if no other row is linked to it.
    """
    parents = table.distinct(0)
    children = table.distinct(1)
    is_child_first = len(children) < len(parents) == len(table)
    if is_child_first or len(parents - children) > max(len(children - parents), 2):
        choices = ['--id-column 1 --parent-column 2 if so', '--id-column 2 --parent-column 1 if not']
        raise choice_error(table, 'seems to list the child first', choices)
    if not is_first_row_certain and stands_apart(table):
        raise HclError(f'{table.place(0)}: may be a header or an edge. Start the file with the header parent,child.')
    return Taxonomy.from_edges(zip(*table.columns), str(table.path))


def from_child_lists(table: Table) -> Taxonomy | None:
    """The taxonomy, if each row is a parent and its children.

    Then each parent has one row, few children repeat, and the other rows' parents stand in any column, not just one.

    Args:
        table: Without a header.
    """
    parents = table.distinct(0)
    children = Counter(filter(None, chain(*table.columns[1:])))
    is_ragged = len(set(map(filled, table.rows))) > 1
    linked = [not parents.isdisjoint(cells) for cells in table.columns[1:]]
    has_column_of_names = not is_ragged and not all(linked)
    has_holes = any('' in row[: filled(row)] for row in table.rows)
    are_shared = 4 * len(children) < 3 * children.total()
    if len(parents) < len(table) or not any(linked) or has_column_of_names or has_holes or are_shared:
        return None
    edges = ((row[0], child) for row in table.rows for child in row[1:] if child)
    return replace(Taxonomy.from_edges(edges, str(table.path)), reading='a parent and its children on each line')
