"""Roboflow's exports: ``train``, ``valid`` and ``test``, each with its photos and one file of labels."""

from pathlib import Path

from hcl_mm.formats.annotated import split_named
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.io.table_files import read_table
from hcl_mm.io.tables import Table

CLASSES = '_classes.csv'
COCO = '_annotations.coco.json'
_UNLABELLED = 'Unlabeled'  # a column that is no class


def files_by_split(folder: Path, name: str) -> dict[str, Path]:
    """The files of one name in the splits' folders, by the start of their photos' paths. The top folder's is ''."""
    if (folder / name).is_file():
        return {'': folder / name}
    return {f'{file.parent.name}/': file for file in sorted(folder.glob(f'*/{name}')) if split_named(file.parent.name)}


def read_classes(folder: Path, files: dict[str, Path]) -> Opened:
    """One table of the splits' 0/1 tables. A class that a split's table lacks is 0 there."""
    tables = {start: read_table(file).with_header(row=0) for start, file in files.items()}
    classes = list(dict.fromkeys(name for table in tables.values() for name in table.header[1:] if name != _UNLABELLED))
    rows = []
    for start, table in tables.items():
        for file, *cells in table.rows:
            marks = dict(zip(table.header[1:], cells))
            marks = dict.fromkeys(classes, '') if marks.get(_UNLABELLED) == '1' else marks
            rows.append(
                [start + file, split_named(start.rstrip('/')) or '', *(marks.get(name, '0') for name in classes)]
            )
    header = ('filename', 'split folder', *classes)
    table = Table(folder, list(zip(*rows)), range(1, len(rows) + 1), header, unit='photo')
    layout = Layout(file_column='filename', class_columns=classes, split_column=None if '' in files else header[1])
    return Opened(table, layout, 'Roboflow')
