"""Visits: the frames, and the boxes in them, that get one answer together."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from pandas import DataFrame
from scipy import sparse

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.options import NONE
from hcl_mm.io.tables import header_key
from hcl_mm.samples.item import keys_of
from hcl_mm.samples.scenes import find_scenes, find_visits
from hcl_mm.samples.sources import cells_of
from hcl_mm.samples.table import SampleTable

SCENE = 'scene'
PHOTO = 'photo'


def column_of(table: SampleTable, name: str) -> list[str | None] | None:
    """The cells of one of the user's columns, whatever its case. Files also have ``folder``, which they are in."""
    headers = [] if table.columns is None else list(table.columns)
    matches = [header for header in headers if header_key(str(header)) == header_key(name)]
    if table.columns is not None and matches:
        return cells_of(table.columns[name if name in matches else matches[0]])
    if header_key(name) == 'folder' and table.files is not None:
        return _folders(table.files)
    return None


def with_visits(table: SampleTable, per: str | None) -> SampleTable:
    """Each sample's visit, by a column or by the scenes. A blank cell makes its photo a visit of its own."""
    if per is None or per == NONE:
        return table
    names = column_of(table, per)
    if names is None and per == SCENE and table.items is not None:
        numbers = find_visits(table)
        first_rows = np.unique(numbers, return_index=True)[1]
        keys = keys_of([table.items[row].photo for row in first_rows])
        names = [f'{SCENE} {keys[number][:12]}' for number in numbers]  # the same whenever that photo is met again
    if names is None and per == PHOTO:
        columns = DataFrame(index=range(len(table))) if table.columns is None else table.columns
        return replace(table, visits=[None] * len(table), columns=columns)
    if names is None:
        columns = [] if table.columns is None else list(table.columns)
        choices = f'one of its columns, {listing(columns, 12)}; ' if columns else ''
        raise HclError(
            f'{table.source}: has no column {per!r} to tell its visits by. Give --per {choices}{SCENE} for bursts, or '
            f'{NONE} for an answer a photo.'
        )
    columns = DataFrame(index=range(len(table))) if table.columns is None else table.columns
    if not any(header_key(str(header)) == header_key(per) for header in columns.columns):
        columns = columns.assign(**{per: names})
    return replace(table, visits=names, columns=columns)


def visit_numbers(table: SampleTable) -> np.ndarray:
    """``(N,)`` from 0, in the order in which the visits first appear."""
    numbers: dict[object, int] = {}
    photos = range(len(table)) if table.items is None else [item.file or id(item.source) for item in table.items]
    keys = [name or (photo,) for name, photo in zip(table.visits or [None] * len(table), photos)]
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def with_scenes(table: SampleTable, by_looks: bool) -> SampleTable:
    """Each sample's scene. No visit is cut."""
    scenes = find_scenes(table, by_looks)
    if table.visits is not None:
        count = scenes.max() + 1
        visits = count + visit_numbers(table)
        links = sparse.coo_array((np.ones(len(table), bool), (scenes, visits)), shape=(visits.max() + 1,) * 2)
        _, joined = sparse.csgraph.connected_components(links, directed=False)
        scenes = np.unique(joined[scenes], return_inverse=True)[1]
    return replace(table, scenes=scenes)


def _folders(files: list[str]) -> list[str | None]:
    """Each file's folder, below the one that all of them are in."""
    folders = [os.path.dirname(os.path.abspath(file)) for file in files]
    top = os.path.commonpath(set(folders))
    return [Path(top).name if folder == top else Path(folder).relative_to(top).as_posix() for folder in folders]
