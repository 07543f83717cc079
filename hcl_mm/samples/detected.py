"""Giving a table's photos the boxes that a detector found in them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from pandas import DataFrame
from scipy import sparse

from hcl_mm.errors import HclError
from hcl_mm.formats.detections import Detections, read_detections
from hcl_mm.samples.reading import MIN_DETECTION, Reading
from hcl_mm.samples.table import DETECTION, SampleTable
from hcl_mm.samples.unused import NO_ANIMAL, NO_BOX, Unused

CONFIDENCE = 'detection_score'


def with_detections(tables: Sequence[SampleTable], reading: Reading) -> list[SampleTable]:
    """A row for each box, and one for each photo without any. Rows that are boxes already stay as they are."""
    assert reading.boxes is not None
    files = []
    image_ids = []
    for table in tables:
        if table.files is None:
            raise HclError(
                f"{table.source}: is not all image files, so a detector's file cannot name them. Drop --boxes."
            )
        files += table.files
        has_ids = table.columns is not None and 'id' in table.columns
        image_ids += list(map(str, table.columns['id'])) if table.columns is not None and has_ids else []
    least = MIN_DETECTION if reading.min_detection is None else reading.min_detection
    known_ids = image_ids if len(image_ids) == len(files) else None
    results = iter(read_detections(reading.boxes, files, least, known_ids))
    return [_expanded(table, [next(results) for _ in range(len(table))]) for table in tables]


def detector_label(table: SampleTable, row: int) -> tuple[str, float] | None:
    """The detector's name and confidence for a box that is not classified, such as a person's."""
    reason = (table.reasons or [None] * len(table))[row] or ''
    if not reason.startswith(NO_ANIMAL):
        return None
    has_score = table.columns is not None and CONFIDENCE in table.columns
    confidence = float(table.columns[CONFIDENCE].iloc[row]) if table.columns is not None and has_score else 1.0
    return reason.partition(': ')[2], confidence


def _expanded(table: SampleTable, results: list[Detections]) -> SampleTable:
    items = table.items or []
    is_whole = [item.box is None for item in items]
    boxes = [list(result.boxes) if whole and result.boxes else [None] for result, whole in zip(results, is_whole)]
    rows = np.repeat(np.arange(len(table)), list(map(len, boxes)))
    detections = list(chain.from_iterable(boxes))
    expanded = table.take(rows)
    reasons = []
    for row, detection, reason in zip(rows.tolist(), detections, expanded.reasons or [None] * len(rows)):
        if is_whole[row] and reason in (None, NO_BOX):
            if detection is None:
                is_there = os.path.exists(items[row].file or '')
                reason = (results[row].error or NO_BOX) if is_there else None  # a missing file gets its own error
            else:
                reason = None if detection.is_classified else f'{NO_ANIMAL}: {detection.category}'
        elif detection is not None and not detection.is_classified:
            reason = f'{NO_ANIMAL}: {detection.category}'
        reasons.append(reason)
    columns = DataFrame(index=rows) if expanded.columns is None else expanded.columns
    categories = [detection and detection.category for detection in detections]
    confidences = [detection.confidence if detection else np.nan for detection in detections]
    unused = [Unused(name, reason) for name, result in zip(table.ids, results) for reason in result.unused]
    expanded = replace(
        expanded,
        items=[replace(items[row], box=box.box) if box else items[row] for row, box in zip(rows, detections)],
        reasons=reasons,
        columns=columns.assign(**{DETECTION: categories, CONFIDENCE: confidences}),
        unused=(*table.unused, *unused),
    )
    return _with_open_labels(expanded, np.array(is_whole)[rows])


def _with_open_labels(table: SampleTable, is_detected: np.ndarray) -> SampleTable:
    """Of a photo with several labels, it is not known which one each box has."""
    is_open = is_detected & (np.diff(table.labels.indptr) > 1)
    if not is_open.any():
        return table
    labels = sparse.csr_array(table.labels.multiply(~is_open[:, None]) > 0)
    return replace(table, labels=labels, unknown=sparse.csr_array(table.marks() > labels))
