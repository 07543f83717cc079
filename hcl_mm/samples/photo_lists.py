"""Photos that need no labels: folders, files and images, or a table with more columns about each."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.files import FileFinder, find_files, list_files
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.paths import existing_file, locate, suffix_of
from hcl_mm.io.table_files import read_table
from hcl_mm.io.tables import Table, header_key
from hcl_mm.samples.in_memory import INPUT_COLUMNS, is_frame, save_images
from hcl_mm.samples.unreadable import readable_rows
from hcl_mm.video.clips import VIDEO_SUFFIXES

MEDIA_SUFFIXES = frozenset({*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})
TABLE_SUFFIXES = ('.csv', '.tsv', '.xlsx', '.parquet')


@dataclass(frozen=True)
class PhotoList:
    """Images or clips, each once.

    Attributes:
        source: What messages call them.
        files: Absolute paths.
        columns: A table's cells by its header. Photos from a folder have ``folder``, their place in it.
    """

    source: str
    files: list[str]
    columns: dict[str, list[str]] = field(default_factory=dict)

    def column(self, name: str) -> list[str] | None:
        """The cells of a column, whatever its case; None if there is no such column.

        Args:
            name: Its header.
        """
        return next((cells for header, cells in self.columns.items() if header_key(header) == header_key(name)), None)

    def readable(self) -> 'PhotoList':
        """Those that can be read. The others are named, and too many of them are refused."""
        rows = readable_rows(self.files, self.source)
        columns = {header: [cells[row] for row in rows] for header, cells in self.columns.items()}
        return PhotoList(self.source, [self.files[row] for row in rows], columns)


def read_photos(
    photos: Any, scratch: Path, files: str | Path | None = None, file_column: str | None = None
) -> PhotoList:
    """The photos that a user gives.

    Args:
        photos: Folders, files, PIL images, image arrays, a table's file or a DataFrame: one, or a list.
        scratch: A folder in which images from memory are saved.
        files: The folder with a table's photos; by default the table's own.
        file_column: The column that names them; by default ``input``, ``file``, ``image`` or the like.
    """
    is_one = isinstance(photos, str | os.PathLike | Image.Image) or is_frame(photos)
    rows: dict[str, dict[str, str]] = {}
    sources = []
    for item in [photos] if is_one else photos:
        part = _read_one(item, scratch, files, file_column)
        sources.append(part.source)
        for position, file in enumerate(part.files):
            rows[os.path.abspath(file)] = {header: cells[position] for header, cells in part.columns.items()}
    if not rows:
        raise HclError('There are no photos. Give a folder, or some files.')
    headers = dict.fromkeys(header for row in rows.values() for header in row)
    columns = {header: [row.get(header, '') for row in rows.values()] for header in headers}
    return PhotoList(sources[0] if len(sources) == 1 else 'The photos', list(rows), columns)


def _read_one(item: Any, scratch: Path, files: str | Path | None, file_column: str | None) -> PhotoList:
    if is_frame(item):
        cells = item.astype(object).where(item.notna(), '')
        columns = {str(name): [str(cell).strip() for cell in column] for name, column in cells.items()}
        return _from_columns('The DataFrame', columns, files or Path.cwd(), file_column, None)
    if not isinstance(item, str | os.PathLike):
        return PhotoList('The image', save_images([item], scratch))
    path = locate(os.fspath(item))
    if path.is_dir():
        names = list_files(path, MEDIA_SUFFIXES)
        if not names:
            raise HclError(f'{path}: holds no image or clip. Check the folder.')
        folders = [os.path.dirname(name) or path.resolve().name for name in names]
        return PhotoList(str(path), [os.path.join(path, name) for name in names], {'folder': folders})
    if suffix_of(existing_file(path)) not in TABLE_SUFFIXES:
        return PhotoList(str(path), [str(path)], {'folder': [path.absolute().parent.name]})
    table = read_table(path).with_header([header_key(file_column)] if file_column else INPUT_COLUMNS)
    return read_photo_table(table, files, file_column)


def read_photo_table(table: Table, files: str | Path | None = None, file_column: str | None = None) -> PhotoList:
    """The photos that a table lists.

    Args:
        table: With its header.
        files: As for :func:`read_photos`.
        file_column: The same.
    """
    columns = dict(zip(table.header, map(list, table.columns)))
    return _from_columns(str(table.path), columns, files or Path(table.path).parent, file_column, list(table.lines))


def _from_columns(
    source: str, columns: dict[str, list[str]], folder: str | Path, file_column: str | None, lines: list[int] | None
) -> PhotoList:
    table = PhotoList(source, [], columns)
    names = next(filter(None, map(table.column, [file_column] if file_column else INPUT_COLUMNS)), None)
    if names is None:
        raise HclError(f'{source}: has the columns {listing(columns, 12)}. Name that of the photos with --file-column.')
    files = find_files(Annotations(source, names, [[]] * len(names), lines=lines), FileFinder(folder, MEDIA_SUFFIXES))
    return PhotoList(source, files, {'folder': [Path(file).parent.name for file in files]} | columns)
