"""Lines of text as rows of cells, where spaces or arrows part them."""

import re
from dataclasses import replace

from hcl_mm.errors import HclError
from hcl_mm.formats.taxonomy.taxonomy import REWRITE
from hcl_mm.io.tables import Table, table_of

_NUMBERED = re.compile(r'(\d+(?:\.\d+)*\.?)\s+([^>]+)')
_NETWORKX_EDGE = re.compile(r"(\S+) (\S+) \{('.*|\})")
_FLOWCHART = re.compile(r'(graph|flowchart) (TD|TB|BT|LR|RL)')
_OTHER_LANGUAGES = {
    'DOT': r'(?i)(strict\s+)?(di)?graph\b[^{]*\{',
    'GML': r'graph\s*\[$',
    'NEXUS': r'(?i)#nexus$',
    'a Markdown table': r'\|.*\|$',
    'XML or HTML': r'(?i)<(\?xml|!doctype|html)',
    'JSON in a file whose name does not end in .json': r'[\[{]\s*([{"]|$)',
}


def check_is_no_source(table: Table) -> None:
    """Refuse a language whose indented lines would pass for an outline.

    Args:
        table: The file's.
    """
    for language, start in _OTHER_LANGUAGES.items():
        if re.match(start, table.columns[0][0]):
            raise HclError(f'{table.place(0)}: starts {language}, which is not read as a taxonomy. {REWRITE}')


def as_edges(table: Table) -> Table | None:
    """The two ends of each line's arrow, or of each of NetworkX's edges; None if the lines are no such things.

    Args:
        table: The file's.
    """
    lines = table.columns[0]
    if len(table) > 1 and _FLOWCHART.fullmatch(lines[0]):
        for row, line in enumerate(lines[1:], 1):
            if not re.fullmatch(r'[\w .-]+-->[\w .-]+', line) or any(cells[row] for cells in table.columns[1:]):
                raise HclError(f'{table.place(row)}: of Mermaid, only lines such as "a --> b" are read. {REWRITE}')
        return table_of((line.split('-->') for line in lines[1:]), table.path, table.lines[1:])
    if all(map(_NETWORKX_EDGE.fullmatch, lines)):
        return table_of((line.split()[:2] for line in lines), table.path, table.lines)
    if len(table.columns) == 1 and 2 * sum('->' in line for line in lines) > len(lines):
        return table_of((re.split('--?>', line) for line in lines), table.path, table.lines)
    return None


def as_pairs(table: Table) -> Table | None:
    """One column as two, if each line is two words and no path, or is one of Darknet's.

    Args:
        table: The file's.
    """
    lines = table.columns[0]
    pattern = r'.+\s(-1|\d+)' if lines[0].endswith(' -1') else r'[^\s/>\\|]+\s+[^\s/>\\|]+'
    if len(table.columns) > 1 or not all(re.fullmatch(pattern, line) and '::' not in line for line in lines):
        return None
    return replace(table, columns=list(zip(*(line.rsplit(None, 1) for line in lines))))


def as_numbered_names(table: Table) -> Table | None:
    """The numbers and names of lines such as ``1.2 Sea lion``, in which a comma is a part of the name.

    Args:
        table: The file's.
    """
    is_text = len(table.columns) == 1 or table.delimiter == ',' and not all(table.columns[1])
    if not is_text or not all(map(_NUMBERED.fullmatch, table.columns[0])):
        return None
    lines = (', '.join(filter(None, row)) for row in zip(*table.columns))
    return table_of((line.split(None, 1) for line in lines), table.path, table.lines)
