"""Labelled files as one JSON file, which reads back exactly. A fine-tune's config names its data in this way."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from scipy import sparse

from hcl_mm.hierarchy import Hierarchy
from hcl_mm.hierarchy.hierarchy import HierarchyRecord, index_rows
from hcl_mm.io.atomic import write_json
from hcl_mm.io.boxes import Box
from hcl_mm.io.stored import stamp
from hcl_mm.io.text import read_json
from hcl_mm.migrations import current
from hcl_mm.samples.item import Item
from hcl_mm.samples.table import SampleTable


class SampleListRecord(TypedDict):
    """The file's content, after its stamp. ``labels`` and ``unknown`` have each sample's class indices."""

    classes: Sequence[str]
    hierarchy: HierarchyRecord | None
    single_label: bool
    files: list[str]
    boxes: list[Box | None] | None
    labels: list[list[int]]
    unknown: list[list[int]] | None
    groups: Sequence[str | None] | None


def write_sample_list(path: Path, samples: SampleTable) -> None:
    """Write some samples' files, labels and groups."""
    record: SampleListRecord = {
        'classes': samples.classes,
        'hierarchy': samples.hierarchy.to_dict() if samples.hierarchy else None,
        'single_label': samples.single_label,
        'files': [str(Path(file).absolute()) for file in samples.files or ()],
        'boxes': [item.box for item in samples.items or ()] if samples.has_boxes else None,
        'labels': _as_lists(samples.labels),
        'unknown': None if samples.unknown is None else _as_lists(samples.unknown),
        'groups': samples.groups,
    }
    write_json(path, stamp('samples') | record)


def read_sample_list(path: str | Path) -> SampleTable:
    """The reverse of :func:`write_sample_list`."""
    record = current(read_json(path), 'samples', path)
    classes = tuple(record['classes'])
    files = record['files']
    return SampleTable(
        source=str(path),
        ids=files,
        classes=classes,
        labels=index_rows(record['labels'], len(classes)),
        hierarchy=record['hierarchy'] and Hierarchy.from_dict(record['hierarchy'], str(path)),
        items=[Item(file, box and Box(*box)) for file, box in zip(files, record.get('boxes') or [None] * len(files))],
        unknown=record['unknown'] and index_rows(record['unknown'], len(classes)),
        groups=record['groups'],
        single_label=record['single_label'],
    )


def _as_lists(marks: sparse.csr_array) -> list[list[int]]:
    return sparse.csr_array(marks > 0).tolil().rows.tolist()
