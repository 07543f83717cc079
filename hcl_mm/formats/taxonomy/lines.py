"""Lines of text as rows of cells, where spaces, bars or arrows part them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from hcl_mm.errors import HclError
from hcl_mm.formats.taxonomy.doubts import NUMBER, RELATION, REWRITE
from hcl_mm.io.tables import Table, table_of

_NUMBERED = re.compile(r'(\d+(?:\.\d+)*\.?)\s+([^>]+)')
_WITH_ATTRIBUTES = re.compile(r"(\S+) (\S+) \{('.*|\})")  # an edge as NetworkX writes it


def are_pairs(lines: Sequence[str]) -> bool:
    """Whether each line is two words, and no path. Before a number, the first may be an id with a slash."""
    return all(re.fullmatch(r'[^\s/>\\]+\s+[^\s/>\\]+', line) for line in lines) or (
        lines[0].endswith(' -1') and all(re.fullmatch(r'.+\s(-1|\d+)', line) for line in lines)
    )


def as_pairs(table: Table) -> Table:
    """One column as two, parted before each line's last word."""
    return replace(table, columns=list(zip(*(line.rsplit(None, 1) for line in table.columns[0]))))


def is_flowchart(table: Table) -> bool:
    """Whether it starts as a Mermaid chart does."""
    return len(table) > 1 and re.fullmatch(r'(graph|flowchart) (TD|TB|BT|LR|RL)', table.columns[0][0]) is not None


def as_cells(table: Table) -> Table | None:
    """One column as several, if most of its lines have bars or arrows and are no paths, or if all are edges."""
    lines = table.columns[0]
    if is_flowchart(table):
        return _flowchart(table.after(1))
    if all(map(_WITH_ATTRIBUTES.fullmatch, lines)):
        return table_of((line.split()[:2] for line in lines), table.path, table.lines)
    if len(table.columns) == 1 and _are_triples(lines):
        return table_of(map(str.split, lines), table.path, table.lines)
    for mark in ('|', '-->', '->', '=>', '→') if len(table.columns) == 1 else ():
        if 2 * sum(mark in line for line in lines) > len(lines) and not any(' > ' in line for line in lines):
            kept = [(line, n) for line, n in zip(lines, table.lines) if not re.fullmatch(r'[-|: ]+', line)]  # Markdown
            return table_of((line.split(mark) for line, _ in kept), table.path, [n for _, n in kept])
    return None


def numbered_names(table: Table) -> Table | None:
    """The numbers and names of lines such as ``1.2 Sea lion``."""
    if not all(map(_NUMBERED.fullmatch, table.columns[0])):
        return None
    lines = (f'{table.delimiter} '.join(filter(None, row)) for row in zip(*table.columns))
    is_text = len(table.columns) == 1 or table.delimiter == ',' and not all(table.columns[1])
    return table_of((line.split(None, 1) for line in lines), table.path, table.lines) if is_text else None


def _flowchart(table: Table) -> Table:
    """The arrows of a Mermaid chart, whose other syntax would end up in the names."""
    for row, line in enumerate(table.columns[0]):
        if not re.fullmatch(r'[\w .-]+-->[\w .-]+', line) or any(own[row] for own in table.columns[1:]):
            raise HclError(f'{table.place(row)}: of Mermaid, only lines such as "animal --> dog" are read. {REWRITE}')
    return table_of((line.split('-->') for line in table.columns[0]), table.path, table.lines)


def _are_triples(lines: Sequence[str]) -> bool:
    """Whether each line is an edge with a relation between its ends, or with a weight after them."""
    if len(lines) < 3 or not all(len(line.split()) == 3 for line in lines):
        return False
    firsts, seconds, thirds = map(set, zip(*map(str.split, lines)))
    return all(map(RELATION.fullmatch, seconds)) or all(map(NUMBER.fullmatch, thirds)) and bool(firsts & seconds)
