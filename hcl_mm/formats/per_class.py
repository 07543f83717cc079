"""Tables of each class's AP and AUC."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.formats.classes import check_unique
from hcl_mm.io.atomic import write_csv
from hcl_mm.io.table_files import read_table

Records = list[dict[str, Any]]
_COLUMNS = ('name', 'positives', 'ap', 'auc')


def write_per_class(path: str | Path, records: Records) -> None:
    """Write CSV, with an empty cell for what is not defined."""
    write_csv(path, [_COLUMNS, *([record[key] for key in _COLUMNS] for record in records)])


def read_per_class(path: str | Path) -> Records:
    """Read a table with the columns ``name`` and ``ap``, and optionally ``auc``, in percent, and ``positives``."""
    table = read_table(path).with_header(['ap'])
    name = table.column(['name', 'class'])
    if name is None or table.column(['ap']) is None:
        raise HclError(f'{path}: needs the columns name and ap, as in the per_class.csv that training writes.')
    records: Records = [{'name': row[name], 'ap': None, 'auc': None} for row in table.rows]
    check_unique([record['name'] for record in records], str(path))
    for key in ('ap', 'auc', 'positives'):
        if (column := table.column([key])) is not None:
            for record, value in zip(records, table.numbers([column], 'Write a number.', [''])[:, 0].tolist()):
                record[key] = None if np.isnan(value) else value
    return records


def mean_per_class(runs: Sequence[Records]) -> Records:
    """The mean over runs, by name."""
    by_name: dict[str, Records] = {}
    for record in (record for run in runs for record in run):
        by_name.setdefault(record['name'], []).append(record)

    def mean(records: Records, key: str) -> float | None:
        values = [record[key] for record in records if record[key] is not None]
        return float(np.mean(values)) if values else None

    return [records[0] | {key: mean(records, key) for key in ('ap', 'auc')} for records in by_name.values()]
