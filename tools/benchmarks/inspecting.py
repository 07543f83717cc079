"""Inspecting synthetic tables of a million rows, beside only parsing them into a list of rows."""

import csv
import json
import random
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet
from timing import arguments, compare

from hcl_mm.apis.inspecting import inspect

ROWS = 1_000_000
NAMES = [f'class_{number}' for number in range(2000)]
LAYOUTS: dict[str, tuple[str, Callable[[list[str]], object]]] = {
    'One name a row, CSV': ('.csv', lambda names: names[0]),
    'Joined names, CSV': ('.csv', '|'.join),
    'Printed lists, CSV': ('.csv', str),
    'Lists, Parquet': ('.parquet', list),
    'Lists, JSON Lines': ('.jsonl', list),
}


def write(path: Path, cell: Callable[[list[str]], object]) -> None:
    """Each row has one to four names, so that most cells of several differ."""
    draw = random.Random(0)
    rows = ({'image': f'{row}.jpg', 'labels': cell(draw.sample(NAMES, draw.randint(1, 4)))} for row in range(ROWS))
    if path.suffix == '.parquet':
        parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
        return
    with path.open('w', newline='') as file:
        if path.suffix == '.jsonl':
            file.writelines(f'{json.dumps(row)}\n' for row in rows)
        else:
            file.write('image,labels\r\n')
            csv.DictWriter(file, ['image', 'labels']).writerows(rows)


def parse(path: Path) -> Sequence[Any]:
    """The peer."""
    if path.suffix == '.parquet':
        return parquet.read_table(path, use_threads=False).to_pylist()
    with path.open(newline='') as file:
        return list(map(json.loads, file) if path.suffix == '.jsonl' else csv.DictReader(file))


def checked(path: Path) -> None:
    """Ours, which must find every row and class."""
    report = inspect(path)
    assert (report.samples, report.classes) == (ROWS, len(NAMES))


def main() -> None:
    """Print a row a layout."""
    args = arguments(__doc__)
    warnings.simplefilter('ignore')
    with tempfile.TemporaryDirectory() as folder:
        for name, (suffix, cell) in LAYOUTS.items():
            if args.only in name:
                path = Path(folder, 'labels').with_suffix(suffix)
                write(path, cell)
                compare(name, partial(checked, path), partial(parse, path), args, repeats=3)


if __name__ == '__main__':
    main()
