"""Which labels are wrong."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pandas import DataFrame

from hcl_mm.classifier.auditing import audit_pool, likely_wrong
from hcl_mm.classifier.hold_out import divided
from hcl_mm.classifier.planning import frozen_encoder
from hcl_mm.encoders.embedder import features_of
from hcl_mm.errors import HclError
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.recipe import Recipe
from hcl_mm.reports.labelling import Queue, Task, queue_format, tasks_of, write_queue
from hcl_mm.reports.suspects import likely_wrong_text, suspect_task
from hcl_mm.samples.checks import readable
from hcl_mm.samples.classes import settle_classes
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.unused import tell_of_unused
from hcl_mm.type_aliases import ReadingOptions


def audit(
    data: Data,
    out: str | Path | None = None,
    hierarchy: HierarchyLike | None = None,
    *,
    backbone: str | None = None,
    size: int | None = None,
    weights: str | None = None,
    int8: bool | None = None,
    device: str | None = None,
    format: Literal['csv', 'html', 'label-studio'] | None = None,
    files: str | Path | None = None,
    classes: str | Path | None = None,
    reading: ReadingOptions | None = None,
    scenes: bool | None = None,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
) -> DataFrame:
    """Find the labels that are likeliest to be wrong, and return them as a table, likeliest first.

    The columns are ``input``, ``label``, ``suggestion``, ``score`` and ``reason``, with any boxes and columns of the
    data. With one label a sample, ``score`` is the chance that the label is wrong. The table's ``attrs`` hold
    ``likely_wrong``: how many of the first 10, 50 and so on are expected to be real; and a ``summary`` in words.

    Args:
        data: A folder of class folders, a label file or a DataFrame, or a list of them. All the splits are audited
            together.
        out: Also write a table (.csv), a page to correct the first 5,000 in (.html), or tasks for Label Studio (.json).
        hierarchy: The taxonomy or its file. Not needed if the data has one, as nested folders do.
        backbone: The pretrained network: a timm name, ``facebook/dinov2-small`` (the default), or an open_clip model's
            repository or folder.
        size: The side of the network's input in pixels. By default it is the images' own, but at least 112 and at most
            the backbone's.
        weights: Weights to load in place of the backbone's own: ``hf://owner/model`` or a file.
        int8: Whether to run the network in 8 bits, which is quicker on a processor; by default where it pays.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
        format: ``'csv'``, ``'html'`` or ``'label-studio'``; by default it follows from the extension of ``out``.
        files: The folder with the images or clips that a table names; by default the table's folder.
        classes: A file of class names in order, for labels that are ids or indices.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        scenes: Treat photos that look alike as one scene, which no hold-out splits. With False, only copies and named
            groups stay together.
        crops: Whether each of the data's own boxes is a sample, or each whole photo.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; 0.2 by default.
    """
    kind = queue_format(out, format)
    reader = DataReader(hierarchy, Reading(reading or {}, files, classes, None, crops, boxes, min_detection))
    samples, space = settle_classes(replace(readable(reader.read(data)), splits=None), reader)
    samples = divided(samples, scenes is not False)
    if samples.items is None:
        if kind != 'csv':
            raise HclError(f'{samples.source}: holds feature rows, which cannot be shown. Write a .csv file.')
        suspects = audit_pool(samples, space, lambda rows: as_tensor(samples.features[rows]), None)
    else:
        items = samples.items
        encoder = frozen_encoder(items, Recipe(backbone=backbone, size=size, weights=weights, int8=int8), device)
        suspects = audit_pool(
            samples,
            space,
            lambda rows: features_of(encoder, [items[row] for row in rows]),
            encoder.widths,
            encoder.streams,
        )
    tell_of_unused(samples.unused, samples.source)
    is_tags = space.activation == 'sigmoid'
    names = space.node_names
    doubted = samples.take([suspect.row for suspect in suspects])
    most_specific = doubted.most_specific()
    plain_tasks = tasks_of(doubted) or [Task(name, '') for name in doubted.ids]
    tasks = []
    rows = []
    for number, (task, suspect) in enumerate(zip(plain_tasks, suspects)):
        task = suspect_task(task, suspect, most_specific[[number]].indices.tolist(), is_tags)
        tasks.append(task)
        cells = {
            'input': task.file,
            'label': '|'.join(names[node] for node in task.labels) or None,
            'suggestion': names[suspect.suggestion] if suspect.suggestion >= 0 else None,
            'score': suspect.score,
        }
        rows.append(cells | {name: cell for name, cell in task.cells().items() if name not in cells})
    table = DataFrame(rows, columns=None if rows else ['input', 'label', 'suggestion', 'score', 'reason'])
    expected = likely_wrong(suspects)
    summary = likely_wrong_text(expected) if suspects else 'No label is contradicted.'
    table.attrs = {'likely_wrong': expected, 'summary': summary}
    queue = Queue(tasks, space.hierarchy, names, is_tags, 'suspects', notes=[summary], taxonomy=reader.tree)
    write_queue(out, kind, table, queue, 'Check these labels')
    return table
