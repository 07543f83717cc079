"""Showing how data is read, and what is wrong with it, before any training."""

import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import read_image
from hcl_mm.io.progress import progress_bar
from hcl_mm.io.text import text_encoding
from hcl_mm.io.threads import default_workers, read_ahead
from hcl_mm.samples.sources import Source, Sources, find_sources
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import ReadingOptions
from hcl_mm.video.clips import check_clip

RARE = 10
_DECODED_SIDE = 64
_SUGGESTED = 100  # names that get their nearest ones looked up


@dataclass(frozen=True)
class Inspected:
    """What a data set holds. A mark is one label on one sample, before ancestors are added.

    Attributes:
        reading: How each file is read.
        kind: ``'images'``, ``'clips'`` or ``'features'``.
        samples: The number of samples in all the splits.
        classes: The number of distinct labels in use.
        nodes: The number of nodes in the hierarchy; 0 without one.
        marks: The number of marks on all the samples.
        splits: The number of samples in each split.
        unlabelled: Samples with no label.
        unknown: Marks that are neither true nor false.
        left_out: Samples of the file that are not used, as their label is unknown or their split is not used.
        groups: The number of groups; 0 without any.
        counts: Each label's samples, the most frequent first.
        tail: The samples of the ``largest``, ``median`` and ``smallest`` class, and the ``rare`` classes under ten.
        depths: The marks at each depth of the hierarchy.
        untrained: Labels that only validation or testing has.
        unmatched: Each label that matches no single node or listed class, with the nearest names.
        missing: The ids without exactly one file; None where there are no files to look for.
        unreadable: Why files cannot be read; None where they were not opened.
        value_range: The part of the range that 16-bit training images use, if it is not all of it.
        duplicates: The sets of samples that have the same content or id in several splits, each written as ``split:
            id``.
        shared_groups: The groups that are in several splits.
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
    value_range: tuple[int, int] | None
    duplicates: list[list[str]]
    shared_groups: list[str]


class _LabelFacts(TypedDict):
    """The fields of :class:`Inspected` that are about classes."""

    classes: int
    nodes: int
    marks: int
    counts: dict[str, int]
    tail: dict[str, float]
    depths: dict[int, int]
    untrained: list[str]
    unmatched: dict[str, list[str]]


def inspect(
    data: str | Path,
    val: str | Path | None = None,
    test: str | Path | None = None,
    hierarchy: str | Path | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    reading: ReadingOptions | None = None,
    quick: bool = False,
) -> Inspected:
    """Read data as ``fit`` and ``init`` do, and return its counts and its problems.

    Args:
        data: The training data, which may hold the other splits too.
        val: The validation data.
        test: The test data.
        hierarchy: The taxonomy or its file. Not needed if the data has one, as nested folders do.
        files: The folder with the images or clips that a table names; by default the table's folder.
        classes: A file of class names in order, for labels that are ids or indices.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        quick: Skip the checks that open images or clips.
    """
    sources = find_sources(dict(train=data, val=val, test=test), hierarchy, files, classes, reading, need_files=False)
    with text_encoding((reading or {}).get('encoding')):
        splits = {split: source.read() for split, source in sources.splits.items()}
    paths = {split: _files(sources.splits[split], samples, files is not None) for split, samples in splits.items()}
    missing = None
    unreadable = None
    value_range = None
    if any(paths.values()):
        missing = [name for split in splits for name, file in zip(splits[split].ids, paths[split]) if not file]
    if any(paths.values()) and not quick:
        unreadable = _unreadable(list(filter(None, chain(*paths.values()))), sources.kind)
        value_range = measure_value_range(paths['train'])
    sample_count = sum(len(samples.ids) for samples in splits.values())
    tables = {id(source.table): source.table for source in sources.splits.values() if source.table}
    listed_count = sum(len(table.left_out) + len(table.samples.ids) for table in tables.values())
    groups = [set(filter(None, samples.groups or ())) for samples in splits.values()]
    return Inspected(
        reading=sources.description,
        kind=sources.kind,
        samples=sample_count,
        splits={split: len(samples.ids) for split, samples in splits.items()},
        unlabelled=sum(samples.labels.count([]) for samples in splits.values()),
        unknown=sum(len(names) for samples in splits.values() for names in samples.unknown or ()),
        left_out=max(0, listed_count - sample_count),
        groups=len(set().union(*groups)),
        missing=missing,
        unreadable=unreadable,
        value_range=value_range,
        duplicates=_duplicates(splits, paths, quick) if len(splits) > 1 else [],
        shared_groups=sorted(_in_several(groups)),
        **_label_facts(splits, sources),
    )


def _label_facts(splits: dict[str, Annotations], sources: Sources) -> _LabelFacts:
    tree = sources.hierarchy or _implied_hierarchy(splits.values())
    known = tree
    if known is None and 'classes' in sources.shared:
        known = Hierarchy.flat(sources.shared['classes'])
    written = Counter(name for samples in splits.values() for labels in samples.labels for name in labels)
    nodes = {name: known.index(name) for name in written if known.has(name)} if known else {}
    spellings = {node: name for name, node in reversed(nodes.items())}  # a node's id and its name are one class
    counts = Counter[str]()
    depths = Counter[int]()
    for name, count in written.items():
        counts[spellings[nodes[name]] if name in nodes else name] += count
        if tree and name in nodes:
            depths[int(tree.depths[nodes[name]])] += count
    training_labels = set(chain.from_iterable(splits['train'].labels))
    trained = {nodes.get(name, name) for name in training_labels}
    if tree:
        trained.update(tree.closure[[nodes[name] for name in training_labels if name in nodes]].indices.tolist())
    unmatched: dict[str, list[str]] = {}
    for name, _ in written.most_common():
        if known and name not in nodes:
            unmatched[name] = known.nearest(name) if len(unmatched) < _SUGGESTED else []
    sizes = sorted(counts.values()) or [0]
    rare_count = sum(0 < size < RARE for size in sizes)
    return _LabelFacts(
        classes=len(counts),
        nodes=len(tree) if tree else 0,
        marks=written.total(),
        counts=dict(counts.most_common()),
        tail=dict(largest=sizes[-1], median=statistics.median(sizes), smallest=sizes[0], rare=rare_count),
        depths=dict(sorted(depths.items())),
        untrained=[name for name in counts if nodes.get(name, name) not in trained],
        unmatched=unmatched,
    )


def _implied_hierarchy(splits: Iterable[Annotations]) -> Hierarchy | None:
    """What the splits' folders, levels or headers imply together."""
    trees = [samples.taxonomy for samples in splits if samples.taxonomy]
    return Hierarchy.from_taxonomy(Taxonomy.joined(trees)) if trees else None


def _files(source: Source, samples: Annotations, are_expected: bool) -> list[str]:
    """Each sample's file, which is empty if it has none. No files where a table stands apart from them."""
    finder = source.finder
    if finder is None:
        return samples.files or []
    some = samples.ids[:: max(1, len(samples.ids) // 1000)]
    if not are_expected and not any(map(finder.find, some)):
        return []
    return [matches[0] if len(matches) == 1 else '' for matches in map(finder.find, samples.ids)]


def _unreadable(files: Sequence[str], kind: str) -> list[str]:
    def problem_of(file: str) -> str | None:
        try:
            check_clip(file) if kind == 'clips' else read_image(file, _DECODED_SIDE)
        except HclError as error:
            return str(error)
        return None

    problems = []
    with progress_bar('Opening files', len(files), 'file') as bar:
        for problem in read_ahead(problem_of, files, default_workers(), 64):
            bar.update()
            if problem:
                problems.append(problem)
    return problems


def _duplicates(splits: dict[str, Annotations], paths: dict[str, list[str]], quick: bool) -> list[list[str]]:
    keys: dict[str, Sequence[Hashable]] = {}
    for split, samples in splits.items():
        if samples.features is not None:
            keys[split] = [hash(_row_bytes(samples.features, row)) for row in range(len(samples.ids))]
        else:
            keys[split] = paths[split] or samples.ids
    if not quick and all(paths.values()):
        # Only files of equal size in different splits are read.
        sizes = {file: os.path.getsize(file) for file in chain(*paths.values()) if os.access(file, os.R_OK)}
        shared_sizes = _in_several([sizes.get(file) for file in files] for files in paths.values())
        suspects = [file for file, size in sizes.items() if size in shared_sizes]
        digests = dict(zip(suspects, file_digests(suspects)))
        keys = {split: [digests.get(file, file) for file in files] for split, files in paths.items()}
    shared = _in_several(keys.values()) - {''}
    copies = defaultdict(list)
    for split, samples in splits.items():
        for name, key in zip(samples.ids, keys[split]):
            if key in shared:
                copies[key].append(f'{split}: {name}')
    return list(copies.values())


def _in_several(parts: Iterable[Iterable[Any]]) -> set[Any]:
    counts = Counter(chain.from_iterable(map(set, parts)))
    return {key for key, count in counts.items() if count > 1}


def _row_bytes(features: Any, row: int) -> bytes:
    if isinstance(features, np.ndarray):
        return features[row].tobytes()
    span = slice(*features.indptr[row : row + 2])
    return features.indices[span].astype(np.int64).tobytes() + features.data[span].tobytes()
