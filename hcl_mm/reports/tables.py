"""Tables with a row for each node."""

from pathlib import Path

from pandas import DataFrame

from hcl_mm.decision.levels import node_levels
from hcl_mm.errors import HclError
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.atomic import write_csv


def node_table(space: LabelSpace) -> DataFrame:
    """Each node after its parent, indexed by its position. ``leaf`` marks the rows that no other row is a part of."""
    tree = space.hierarchy
    paths = list(map(tree.path, range(len(tree))))
    columns = {
        'label': space.node_names,
        'path': [' > '.join(path) for path in paths],
        'level': node_levels(tree),
        'leaf': tree.heights == 0,
    }
    return DataFrame(columns).iloc[sorted(range(len(tree)), key=paths.__getitem__)]


def is_page(out: str | Path | None) -> bool:
    """Whether a page is asked for. A name that is neither a page's nor a table's is refused."""
    suffix = '.csv' if out is None else Path(out).suffix.lower()
    if suffix not in ('.csv', '.html', '.htm'):
        raise HclError(f'{out}: must end in .csv for a table, or .html for a page.')
    return suffix != '.csv'


def write_table(path: str | Path, table: DataFrame) -> None:
    """As CSV, in which a missing value is blank."""
    write_csv(path, [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()])
