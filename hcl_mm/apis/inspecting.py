"""Showing how data is read, and what is wrong with it, before any training."""

import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import read_image
from hcl_mm.io.text import text_encoding
from hcl_mm.samples.sources import Source, find_sources
from hcl_mm.video.clips import check_clip

RARE = 10
_SUGGESTED = 100  # names that get their nearest ones looked up


@dataclass(frozen=True)
class Inspected:
    """What a data set holds. A mark is one label on one sample, before ancestors are added.

    Attributes:
        reading: How each file is read.
        kind: ``'images'``, ``'clips'`` or ``'features'``.
        samples: Of all the splits.
        classes: The distinct labels in use.
        nodes: Of the hierarchy; 0 without one.
        marks: Of all the samples.
        splits: The samples of each.
        unlabelled: Samples with no label.
        unknown: Marks that are neither true nor false.
        left_out: Samples of the file that are not used, as their label is unknown or their split is not used.
        groups: How many there are; 0 without any.
        counts: Each label's samples, the most frequent first.
        tail: The samples of the ``largest``, ``median`` and ``smallest`` class, and the ``rare`` classes under ten.
        depths: The marks at each depth of the hierarchy.
        untrained: Labels that only validation or testing has.
        unmatched: Each label that is no one node or listed class, with the nearest names.
        missing: The ids without exactly one file; None where there are no files to look for.
        unreadable: Why files cannot be read; None where they were not opened.
        duplicates: Each set of samples, as ``split: id``, that stand in several splits with the same content or id.
        shared_groups: Those that stand in several splits.
    """

    reading: list[str]
    kind: str
    samples: int
    classes: int
    nodes: int
    marks: int
    splits: dict[str, int]
    unlabelled: int
    unknown: int
    left_out: int
    groups: int
    counts: dict[str, int]
    tail: dict[str, float]
    depths: dict[int, int]
    untrained: list[str]
    unmatched: dict[str, list[str]]
    missing: list[str] | None
    unreadable: list[str] | None
    duplicates: list[list[str]]
    shared_groups: list[str]


def inspect(
    data: str | Path,
    val: str | Path | None = None,
    test: str | Path | None = None,
    hierarchy: str | Path | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    reading: Mapping[str, Any] | None = None,
    quick: bool = False,
) -> Inspected:
    """Read data as :func:`init_config` does, with its arguments, and count. ``quick`` opens no image or clip."""
    found = find_sources(dict(train=data, val=val, test=test), hierarchy, files, classes, reading, need_files=False)
    with text_encoding((reading or {}).get('encoding')):
        splits = {split: source.read() for split, source in found.splits.items()}
    tree = found.hierarchy or _own_hierarchy(splits.values())
    known = tree or (Hierarchy.flat(found.shared['classes']) if 'classes' in found.shared else None)
    by_split = {split: Counter(chain.from_iterable(own.labels)) for split, own in splits.items()}
    written = sum(by_split.values(), Counter[str]())
    node = {name: known.index(name) for name in written if known.has(name)} if known else {}
    spelling = {own: name for name, own in reversed(node.items())}  # a node's id and its name are one class
    counts, depths = Counter[str](), Counter[int]()
    for name, count in written.items():
        counts[spelling[node[name]] if name in node else name] += count
        depths.update({int(tree.depths[node[name]]): count} if tree and name in node else {})
    trained = {node.get(name, name) for name in by_split['train']}
    if tree:
        trained |= set(tree.closure[[node[name] for name in by_split['train'] if name in node]].indices.tolist())
    lost = [name for name, _ in written.most_common() if name not in node] if known else []
    paths = {split: _files(found.splits[split], own, files is not None) for split, own in splits.items()}
    present = [file for own in paths.values() for file in own or () if file]
    are_sought = any(own is not None for own in paths.values())
    sizes, groups = sorted(counts.values()) or [0], [set(own.groups or ()) for own in splits.values()]
    tables = {id(source.table): source.table for source in found.splits.values() if source.table}
    listed = sum(len(table.left_out) + len(table.samples.ids) for table in tables.values())
    return Inspected(
        reading=found.description,
        kind=found.kind,
        samples=sum(len(own.ids) for own in splits.values()),
        classes=len(counts),
        nodes=len(tree) if tree else 0,
        marks=written.total(),
        splits={split: len(own.ids) for split, own in splits.items()},
        unlabelled=sum(own.labels.count([]) for own in splits.values()),
        unknown=sum(sum(map(len, own.unknown or ())) for own in splits.values()),
        left_out=max(0, listed - sum(len(own.ids) for own in splits.values())),
        groups=len(set().union(*groups)),
        counts=dict(counts.most_common()),
        tail=dict(
            largest=sizes[-1], median=statistics.median(sizes), smallest=sizes[0], rare=sum(0 < n < RARE for n in sizes)
        ),
        depths=dict(sorted(depths.items())),
        untrained=[name for name in counts if node.get(name, name) not in trained],
        unmatched={name: known.nearest(name) if known and n < _SUGGESTED else [] for n, name in enumerate(lost)},
        missing=[name for s, own in paths.items() for name, file in zip(splits[s].ids, own or ()) if not file]
        if are_sought
        else None,
        unreadable=_unreadable(present, found.kind) if are_sought and not quick else None,
        duplicates=_duplicates(splits, paths, quick) if len(splits) > 1 else [],
        shared_groups=sorted(name for name, count in Counter(chain(*groups)).items() if count > 1),
    )


def _own_hierarchy(splits: Iterable[Annotations]) -> Hierarchy | None:
    """What the splits' folders, levels or headers imply together."""
    trees = [own.taxonomy for own in splits if own.taxonomy]
    return Hierarchy.from_taxonomy(Taxonomy.joined(trees)) if trees else None


def _files(source: Source, samples: Annotations, are_expected: bool) -> list[str] | None:
    """Each sample's file, which is empty if it has none. None where a table stands apart from its files."""
    finder = source.finder
    if finder is None:
        return samples.files
    some = samples.ids[:: max(1, len(samples.ids) // 1000)]
    if not are_expected and not (finder.paths and any(map(finder.find, some))):
        return None
    return [found[0] if len(found) == 1 else '' for found in map(finder.find, samples.ids)]


def _unreadable(files: Sequence[str], kind: str) -> list[str]:
    def problem(file: str) -> str | None:
        try:
            check_clip(file) if kind == 'clips' else read_image(file)
        except HclError as error:
            return str(error)
        return None

    problems: list[str] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in tqdm(range(0, len(files), 100), 'Opening files', unit_scale=100, disable=None, leave=False):
            problems += filter(None, pool.map(problem, files[start : start + 100]))
    return problems


def _duplicates(splits: dict[str, Annotations], paths: dict[str, list[str] | None], quick: bool) -> list[list[str]]:
    keys: dict[str, Sequence[Hashable]] = {}
    for split, samples in splits.items():
        if samples.features is not None:
            keys[split] = [hash(_row_bytes(samples.features, row)) for row in range(len(samples.ids))]
        else:
            keys[split] = paths[split] or samples.ids
    if not quick and all(paths.values()):
        # Only files of equal size in different splits are read.
        size = {file: os.path.getsize(file) for own in paths.values() for file in own or () if os.access(file, os.R_OK)}
        shared = _in_several([[size.get(file) for file in own or ()] for own in paths.values()])
        chosen = [file for file, own in size.items() if own in shared]
        digest = dict(zip(chosen, file_digests(chosen)))
        keys = {split: [digest.get(file, file) for file in own or ()] for split, own in paths.items()}
    shared, sets = _in_several(keys.values()) - {''}, defaultdict(list)
    for split, own in keys.items() if shared else ():
        for name, key in zip(splits[split].ids, own):
            if key in shared:
                sets[key].append(f'{split}: {name}')
    return list(sets.values())


def _in_several(parts: Iterable[Sequence[Hashable]]) -> set[Hashable]:
    seen, shared = set[Hashable](), set[Hashable]()
    for part in parts:
        shared.update(seen.intersection(part))
        seen.update(part)
    return shared


def _row_bytes(features: Any, row: int) -> bytes:
    if isinstance(features, np.ndarray):
        return features[row].tobytes()
    span = slice(*features.indptr[row : row + 2])
    return features.indices[span].astype(np.int64).tobytes() + features.data[span].tobytes()
