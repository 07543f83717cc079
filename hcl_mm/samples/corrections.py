"""Several sources that speak of the same photos: a later one corrects an earlier one."""

import os
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotated import split_named
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.samples.item import Item
from hcl_mm.samples.table import SampleTable
from hcl_mm.samples.trees import last_name
from hcl_mm.samples.unused import MERGED, NO_LABEL, UNUSABLE

if TYPE_CHECKING:
    from hcl_mm.samples.loading import Given


def corrected(sources: Sequence['Given']) -> SampleTable:
    """One row stays for each item.

    It has the label of the last source that gives one, and keeps its split. Only validation or test data that lists a
    training file takes that file over.
    """
    tables = [source.table for source in sources]
    table = tables[0].followed_by(*tables[1:])
    names = [source.table.source for source in sources if source.split == sources[0].split]
    table = replace(table, source=' + '.join(names))
    if table.items is None:
        return table
    numbers = np.repeat(np.arange(len(tables)), list(map(len, tables))).tolist()
    reasons = list(table.reasons or [None] * len(table))
    groups = list(table.groups or [None] * len(table))
    label_rows = np.arange(len(table))
    kept_rows: dict[Hashable, int] = {}
    for row, item in enumerate(table.items):
        kept = kept_rows.setdefault(key := _identity(item, len(tables) > 1), row)
        if kept == row:
            continue
        split = sources[numbers[row]].split
        if numbers[kept] == numbers[row]:
            if (table.labels[[kept]] != table.labels[[row]]).nnz == 0:
                reasons[row] = reasons[row] or 'is listed twice'
        elif split not in ('train', sources[numbers[kept]].split):
            if reasons[row] in (None, NO_LABEL):
                reasons[kept] = reasons[kept] or f'is listed under --{split} too'
                kept_rows[key] = row
        else:
            if reasons[row] in (None, UNUSABLE) and reasons[kept] in (None, NO_LABEL, UNUSABLE):
                label_rows[kept] = row
                reasons[kept] = reasons[row]
            groups[kept] = groups[row] or groups[kept]
            reasons[row] = MERGED
    unknown = None if table.unknown is None else table.unknown[label_rows]
    places = table.places and [table.places[row] for row in label_rows]
    return replace(
        table,
        labels=table.labels[label_rows],
        unknown=unknown,
        places=places,
        reasons=reasons,
        groups=groups if table.groups else None,
    )


def with_moved_files(sources: Sequence['Given'], renames: Mapping[str, str]) -> list[SampleTable]:
    """Each source's table, where a missing file is found again if its class folder has moved within the same top."""
    folders = [source for source in sources if source.annotations.format == 'folder' and source.annotations.folder]
    if not folders or len(folders) == len(sources):
        return [source.table for source in sources]
    new_names = {last_name(old): last_name(new) for old, new in renames.items()}
    tops = [Path(source.annotations.folder or '').resolve() for source in folders]

    def signs_of(file: str) -> list[Hashable]:
        path = Path(file).resolve()
        places = [(top, path.relative_to(top).parts) for top in tops if path.is_relative_to(top)]
        name = new_names.get(path.parent.name, path.parent.name)
        return [(top, split_named(parts[0]), name, path.name) for top, parts in places]

    candidates: dict[Hashable, set[str]] = defaultdict(set)

    def moved(item: Item) -> Item:
        if item.file is None or os.path.exists(item.file):
            return item
        if not candidates:
            for file in (file for source in folders for file in source.table.files or ()):
                for sign in signs_of(file):
                    candidates[sign].add(file)
        matches = {file for sign in signs_of(item.file) for file in candidates.get(sign, ())}
        return replace(item, source=matches.pop()) if len(matches) == 1 else item

    tables = [source.table for source in sources]
    return [replace(table, items=table.items and list(map(moved, table.items))) for table in tables]


def with_moved_classes(
    table: SampleTable, sources: Sequence['Given'], tree: Hierarchy | None, earlier_classes: Sequence[str]
) -> SampleTable:
    """Tables of corrections may name a class by the path that it had before it moved to another parent.

    The path is taken for the class of the same last name if an earlier model had that path, or if the table only
    corrects photos. Otherwise it could be a new class too, so the user has to say which.
    """
    later = [source for source in sources[1:] if source.split == 'train' and source.annotations.format != 'folder']
    if tree is None and sources[0].annotations.format == 'folder':
        tree = Hierarchy.from_paths(sources[0].table.classes)
    if tree is None or not later:
        return table
    moves = {}
    for source in later:
        for name in source.table.in_use().classes:
            if '/' not in name or tree.has(name) or not tree.has(last_name(name)):
                continue
            node = tree.names[tree.index(last_name(name))]
            if name in earlier_classes and node in earlier_classes:
                continue
            if name not in earlier_classes and not _only_corrects(source.table, sources[0].table):
                if earlier_classes or tree.has(name.rpartition('/')[0]) and 'unusable' in source.annotations.columns:
                    continue
                raise HclError(
                    f'{source.table.source}: {quote(name)} may be the class {quote(node)} before it moved, or another '
                    'one. If it has moved, give the earlier model with --from, or both names with --rename. If not, '
                    'give it a name of its own.'
                )
            moves[name] = node
    return table.renamed(moves)


def _only_corrects(table: SampleTable, earlier: SampleTable) -> bool:
    photos = {_identity(item.photo, True) for item in earlier.items or ()}
    return all(_identity(item.photo, True) in photos for item in table.items or ())


def _identity(item: Item, follows_links: bool) -> Hashable:
    if item.file is None:
        return id(item.source), item.box
    return os.path.realpath(item.file) if follows_links else item.file, item.box
