"""What there is to predict on, count or pick from: it needs no labels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame
from PIL import Image
from scipy import sparse

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.features.rows import ROW_SUFFIXES, read_feature_rows
from hcl_mm.formats.sources import applicable
from hcl_mm.io.images import array_as_rgb, swap_red_and_blue
from hcl_mm.io.paths import locate, suffix_of
from hcl_mm.io.table_files import is_frame, read_table
from hcl_mm.io.text import text_encoding
from hcl_mm.samples.detected import with_detections
from hcl_mm.samples.item import Item
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.sources import INPUT_COLUMNS, input_column, item_of, read_one, table_of
from hcl_mm.samples.table import SampleTable
from hcl_mm.samples.unused import NO_BOX

# Folders, files, tables that list them, DataFrames, PIL images or arrays: one of them, or any iterable.
Inputs = Any
_LISTING_SUFFIXES = ('.csv', '.tsv', '.xlsx', '.parquet', '.json', '.jsonl', '.xml', '.yaml', '.yml')


@dataclass(frozen=True)
class InputReader:
    """Makes tables of unlabelled inputs. One that has no file is named by its position.

    Attributes:
        reading: What the user has settled.
        takes_pictures: Whether images and clips are expected.
        width: How many features a row has, where rows are expected.
        feature_names: Their names.
        frames: Take each folder, or array of images, for the frames of one clip.
        bgr: Whether image arrays are BGR.
    """

    reading: Reading = Reading()
    takes_pictures: bool = True
    width: int | None = None
    feature_names: Sequence[str] | None = None
    frames: bool = False
    bgr: bool = False

    def table(self, inputs: Inputs) -> SampleTable:
        """All the inputs, which must be of one kind."""
        tables = list(self.tables(inputs))
        if len(tables) != 1:
            problem = 'Some inputs are pictures, and some feature rows' if tables else 'There are no inputs'
            raise HclError(f'{problem}. Give photos or clips, or else rows.')
        return tables[0]

    def tables(self, inputs: Inputs, step: int | None = None) -> Iterator[SampleTable]:
        """A table for each run of pictures or of rows. With ``step``, only so many inputs are read at a time."""
        parts = self._parts(inputs)
        while some := list(islice(parts, step)):
            for _, run in groupby(some, lambda table: table.items is None):
                first, *others = run
                table = first.followed_by(*others)
                yield self._with_boxes(replace(table, source='The inputs') if others else table)

    def _with_boxes(self, table: SampleTable) -> SampleTable:
        if table.items is None:
            return table
        if self.reading.boxes:
            return with_detections([table], self.reading)[0]
        reasons = table.reasons or [None] * len(table)
        if self.reading.crops and any(item.box is None and not reason for item, reason in zip(table.items, reasons)):
            raise self.reading.no_boxes_error(table.source)
        return table

    def _parts(self, inputs: Inputs) -> Iterator[SampleTable]:
        is_one = isinstance(inputs, str | os.PathLike | Image.Image) or is_frame(inputs) or _is_numbers(inputs)
        position = 0
        for source in [inputs] if is_one or not isinstance(inputs, Iterable) else inputs:
            with text_encoding(self.reading.encoding):
                table = self._read(source, position)
            position += len(table)
            yield table

    def _read(self, source: Any, position: int) -> SampleTable:
        if is_frame(source):
            return self._read_frame(source)
        if isinstance(source, str | os.PathLike):
            return self._read_path(source)
        if not _is_numbers(source):
            return _pictures([item_of(source, f'Input {position}')], position)
        values = source.numpy(force=True) if hasattr(source, 'detach') else source
        is_image = not sparse.issparse(values) and (values.ndim > 2 or self.takes_pictures and values.dtype == np.uint8)
        if self.width is not None and not is_image or sparse.issparse(values):
            rows = sparse.csr_array(values) if sparse.issparse(values) else np.atleast_2d(values)
            ids = list(map(str, range(position, position + rows.shape[0])))
            return SampleTable.unlabelled('The input', ids, features=rows.astype(np.float32))
        images = [array_as_rgb(image, f'Input {position}') for image in (values if values.ndim == 4 else [values])]
        if self.bgr:
            images = list(map(swap_red_and_blue, images))
        if self.frames and images:
            return _pictures([Item(np.stack(images))], position)
        return _pictures([Item(Image.fromarray(image)) for image in images], position)

    def _read_frame(self, frame: DataFrame) -> SampleTable:
        layout = self.reading.layout
        if self.takes_pictures and (input_column(frame, layout) or self.width is None or frame.shape[1] < self.width):
            return self._read_listing(frame)
        if self.feature_names:
            return table_of(read_feature_rows(frame, self.feature_names), frame)
        try:
            rows = frame.to_numpy(np.float32)
        except (TypeError, ValueError):
            hint = "Give only the features, or call the column of the files 'input'."
            raise HclError(f'The DataFrame has the columns {listing(frame.columns)}. {hint}') from None
        ids = list(map(str, range(len(rows))))
        return SampleTable.unlabelled('The input', ids, features=rows, columns=frame.iloc[:, :0])

    def _read_path(self, source: str | os.PathLike) -> SampleTable:
        path = locate(os.fspath(source))
        if path.is_dir() and not self.frames:
            return self._read_listing(path)
        if path.is_file() and self._holds_rows(path):
            return table_of(read_feature_rows(path, self.feature_names))
        if suffix_of(path) in _LISTING_SUFFIXES:
            return self._read_listing(path)
        item = item_of(source, str(source), self.reading.files)
        return SampleTable.unlabelled(str(path), [str(path)], items=[item])

    def _holds_rows(self, path: Path) -> bool:
        """A table with a column for each feature holds rows, whatever else it lists."""
        if suffix_of(path) not in ROW_SUFFIXES:
            return False
        if not self.takes_pictures or suffix_of(path) not in _LISTING_SUFFIXES:
            return True
        return self.width is not None and len(read_table(path).with_header(INPUT_COLUMNS).header) >= self.width

    def _read_listing(self, source: Path | DataFrame) -> SampleTable:
        reading = self.reading
        layout = reading.layout
        if layout.file_column is None or reading.is_remembered('file_column'):
            layout = applicable(layout, source) if layout.settled() else layout
        crops = None if reading.boxes else reading.crops
        annotations, table = read_one(source, layout, files=reading.files, crops=crops, needs_labels=False)
        if annotations.boxes is not None:
            table = table.with_reason([box is None for box in annotations.boxes], NO_BOX)
        if annotations.format == 'folder' and isinstance(source, Path):
            return replace(table, ids=[os.path.join(source, name) for name in table.ids], columns=None)
        return table


def _pictures(items: list[Item], position: int) -> SampleTable:
    return SampleTable.unlabelled('The images', list(map(str, range(position, position + len(items)))), items=items)


def _is_numbers(values: Any) -> bool:
    if hasattr(values, 'detach') or sparse.issparse(values):
        return True
    return isinstance(values, np.ndarray) and values.dtype.kind in 'fiub'
