"""Showing how data is read, and what is wrong with it, before any training."""

import os
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from hcl_mm.errors import HclError
from hcl_mm.formats.annotations.files import AmbiguousFile
from hcl_mm.hierarchy import Hierarchy, HierarchyLike
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import (
    check_files,
    check_groups,
    shared_groups,
    with_missing_files,
    with_unreadable_files,
    without_rival_copies,
)
from hcl_mm.samples.classes import check_trainable, settle_splits
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.loading import SPLIT_NAMES, Data, DataReader
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.trees import read_renames
from hcl_mm.samples.unused import MISSING, NO_LABEL, UNREADABLE, Unused
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.type_aliases import ReadingOptions

RARE = 10
_SUGGESTED = 100  # names that get their nearest ones looked up


@dataclass(frozen=True)
class Inspected:
    """What a data set holds. A mark is one label on one sample, before ancestors are added.

    Attributes:
        reading: How each file is read.
        kind: ``'images'``, ``'clips'`` or ``'features'``.
        samples: The number of samples in all the splits, without what is unused.
        classes: The number of distinct labels in use.
        nodes: The number of nodes in the hierarchy; 0 without one.
        marks: The number of marks on all the samples.
        splits: The number of samples in each split.
        unlabelled: Samples with no label.
        unknown: Marks that are neither true nor false.
        left_out: How many files and rows are unused.
        unused: Each of those, as its ``input`` and the ``reason``.
        groups: The number of groups; 0 without any.
        boxes: How many of the samples are boxes.
        has_boxes: Whether the data has boxes, be they the samples or not.
        counts: Each label's samples, the most frequent first.
        tail: The samples of the ``largest``, ``median`` and ``smallest`` class, and the ``rare`` classes under ten.
        depths: The marks at each depth of the hierarchy.
        untrained: Labels that only validation or testing has.
        unmatched: Each label that matches no single node or listed class, with the nearest names.
        missing: The ids without a file; None where there are no files to look for.
        unreadable: Why files cannot be read; None where they were not opened.
        value_range: The part of the range that 16-bit training images use, if it is not all of it.
        duplicates: The sets of samples that have the same content or id in several splits, each written as ``split:
            id``.
        shared_groups: The groups that are in several splits.
        refusal: Why ``fit`` would refuse the data; None if it would not, as far as was checked.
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
    unused: list[Unused]
    groups: int
    boxes: int
    has_boxes: bool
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
    refusal: str | None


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
    data: Data,
    val: Data = None,
    test: Data = None,
    hierarchy: HierarchyLike | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    reading: ReadingOptions | None = None,
    quick: bool = False,
    *,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
    rename: str | Path | None = None,
    inner_labels: Literal['unknown', 'class'] | None = None,
) -> Inspected:
    """Read data as ``fit`` does, and return its counts and its problems.

    Args:
        data: The training data, which may hold the other splits too. Of several sources, later ones correct the labels
            of earlier ones.
        val: The validation data.
        test: The test data.
        hierarchy: The taxonomy or its file. Not needed if the data has one, as nested folders do.
        files: The folder with the images or clips that a table names; by default the table's folder.
        classes: A file of class names in order, for labels that are ids or indices.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        quick: Skip the checks that open images or clips.
        crops: Whether each of the data's own boxes is a sample, or each whole photo.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; 0.2 by default.
        rename: A table of ``old,new`` class names.
        inner_labels: What a label at an inner node means: that any class below it may be true, or that none is.
    """
    renames = read_renames(rename or {})
    settings = Reading(reading or {}, files, classes, inner_labels, crops, boxes, min_detection, renames)
    try:
        reader = DataReader(hierarchy, settings)
        table = reader.read(data, val, test)
    except AmbiguousFile:  # a table that stands apart from its files may lie above unrelated ones
        if files:
            raise
        reader = DataReader(hierarchy, settings, finds_files=False)
        table = reader.read(data, val, test)
    has_files = table.items is not None and (files is not None or any(map(_is_there, table.items)))
    opens_files = has_files and not quick
    if has_files:
        table = with_missing_files(table)
    if opens_files:
        table = with_unreadable_files(table)
    samples, refusal = _as_fit_takes_it(table, reader, opens_files)
    reasons = table.reasons or [None] * len(table)
    problems = [reason.partition(': ')[2] for reason in reasons if reason and reason.startswith(UNREADABLE)]
    return Inspected(
        reading=reader.description,
        kind=reader.given[0].annotations.kind,
        samples=len(samples),
        splits={split: count for split in SPLIT_NAMES if (count := int(samples.is_in(split).sum()))},
        unlabelled=int((np.diff(samples.labels.indptr) == 0).sum()),
        unknown=0 if samples.unknown is None else int(samples.unknown.count_nonzero()),
        left_out=len(samples.unused),
        unused=list(samples.unused),
        groups=len(set(samples.groups or ()) - {None}),
        boxes=sum(item.box is not None for item in samples.items or ()),
        has_boxes=samples.has_boxes or any(source.annotations.has_boxes for source in reader.given),
        missing=[name for name, reason in zip(table.ids, reasons) if reason == MISSING] if has_files else None,
        unreadable=problems if opens_files else None,
        value_range=measure_value_range(samples.of_split('train').files or []) if opens_files else None,
        duplicates=_duplicates(samples, opens_files),
        shared_groups=sorted({name for names in shared_groups(samples).values() for name in names}),
        refusal=refusal,
        **_label_facts(samples, reader),
    )


def _is_there(item: object) -> bool:
    file = getattr(item, 'file', None)
    return file is None or os.path.exists(file)


def _as_fit_takes_it(table: SampleTable, reader: DataReader, opens_files: bool) -> tuple[SampleTable, str | None]:
    """The samples that a fit uses, unlabelled ones included, with their labels as written; and why it would stop."""
    samples = replace(
        table, reasons=table.reasons and [None if reason == NO_LABEL else reason for reason in table.reasons]
    )
    try:
        check_files(table)
        usable = table.used()
        check_groups(usable)
        settled, space = settle_splits(usable, reader)
        if opens_files:
            settled = without_rival_copies(settled)
        check_trainable(settled, space)
    except HclError as error:
        return samples.used(), str(error)
    dropped = dict(settled.unused[len(usable.unused) :])
    if dropped:
        reasons = samples.reasons or [None] * len(samples)
        is_test = samples.is_in('test')
        reasons = [
            reason or (None if is_test[row] else dropped.get(samples.name_of(row)))
            for row, reason in enumerate(reasons)
        ]
        samples = replace(samples, reasons=reasons)
    return samples.used(), None


def _label_facts(samples: SampleTable, reader: DataReader) -> _LabelFacts:
    tree = samples.hierarchy
    known = tree
    if known is None and reader.reading.classes and reader.stated_classes:
        known = Hierarchy.flat(reader.stated_classes)
    written = +Counter(dict(zip(samples.classes, samples.labels.sum(axis=0).tolist())))
    nodes = {name: known.index(name) for name in written if known.has(name)} if known else {}
    listed = set(known.labels if known else ())
    by_preference = sorted(nodes, key=lambda name: (written[name], name in listed))  # the best spelling comes last
    spellings = {nodes[name]: name for name in by_preference}
    counts = Counter[str]()
    depths = Counter[int]()
    for name, count in written.items():
        counts[spellings[nodes[name]] if name in nodes else name] += count
        if tree and name in nodes:
            depths[int(tree.depths[nodes[name]])] += count
    training_labels = samples.of_split('train').in_use().classes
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


def _duplicates(samples: SampleTable, opens_files: bool) -> list[list[str]]:
    splits = samples.splits or []
    if len(set(splits)) < 2:
        return []
    is_known = opens_files or samples.features is not None
    keys = content_ids(samples).tolist() if is_known else map(str, samples.items or samples.ids)
    copies = defaultdict(list)
    for row, key in enumerate(keys):
        copies[key].append(row)
    shared = [rows for rows in copies.values() if len({splits[row] for row in rows}) > 1]
    return [[f'{splits[row]}: {samples.ids[row]}' for row in rows] for rows in shared]
