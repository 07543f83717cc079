"""What to label next."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pandas import DataFrame

from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.planning import frozen_encoder
from hcl_mm.classifier.suggesting import UNLABELLED, suggest_at_random, suggest_by_coverage, suggest_with_model
from hcl_mm.errors import HclError
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.io.atomic import write_csv
from hcl_mm.recipe import Recipe
from hcl_mm.reports.labelling import MOST_PAGE_PHOTOS, Queue, Task, write_label_studio, write_labelling_page
from hcl_mm.samples.inputs import InputReader
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.visits import column_of
from hcl_mm.type_aliases import JsonObject, ReadingOptions

_SUFFIXES = {'csv': ('.csv',), 'html': ('.html', '.htm'), 'label-studio': ('.json',)}


def suggest(
    photos: Any,
    count: int,
    out: str | Path | None = None,
    model: Classifier | str | Path | None = None,
    random: bool = False,
    *,
    hierarchy: HierarchyLike | None = None,
    backbone: str | None = None,
    size: int | None = None,
    weights: str | None = None,
    device: str | None = None,
    format: Literal['csv', 'html', 'label-studio'] | None = None,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
    seed: int = 0,
) -> DataFrame:
    """Pick the photos that are most worth labelling, and return them as a table, best first.

    The columns are ``input``, an empty ``label``, ``reason``, and the model's guesses.

    Args:
        photos: Folders, files or images, or a table of photos. In a table, a blank ``label`` marks a photo to pick
            from. With a model, so does a coarse one.
        count: How many to pick.
        out: Also write a table (.csv), a page to label them in (.html), or tasks for Label Studio (.json).
        model: A classifier or its file. The picks then favour photos that it is unsure of, finds hard or finds
            unfamiliar, and come with its guesses. Photos that it was given a leaf label for are not picked.
        random: Draw a random sample instead, to label and pass to :func:`count` as ``checked``.
        hierarchy: Without a model, the classes that the page offers.
        backbone: Without a model, the network that compares the photos: a timm or open_clip name;
            ``facebook/dinov2-small`` by default.
        size: Without a model, the side of that network's input in pixels; by default it follows the photos' size.
        weights: Weights to load in place of the backbone's own: ``hf://owner/model`` or a file.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
        format: ``'csv'``, ``'html'`` or ``'label-studio'``; by default it follows from the extension of ``out``.
        files: The folder with the images or clips that a table names; by default the table's folder.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        seed: Seeds the random sample, and the subsample that is taken of a large set of photos.
    """
    kind = _checked_format(out, format, count)
    if count < 1:
        raise HclError(f'The count must be at least 1, and not {count}.')
    if model is not None and (hierarchy or backbone or size):
        raise HclError('A model has its own taxonomy and backbone. Drop --hierarchy, --backbone and --size.')
    reader = DataReader(hierarchy, Reading(reading or {}, files))
    pool = InputReader(reader.reading).table(photos).used()
    paths = [str(Path(file).absolute()) for file in pool.files or ()]
    cells = [cell or '' for cell in column_of(pool, 'label') or [''] * len(pool)]
    trained = None if model is None else as_classifier(model, device).model
    if random:
        suggestions = suggest_at_random(paths, count, seed)
    elif trained is None:
        encoder = frozen_encoder(pool.items or [], Recipe(backbone=backbone, size=size, weights=weights), device)
        suggestions = suggest_by_coverage(paths, count, encoder, np.array(cells) != '', seed)
    else:
        tree = trained.space.hierarchy
        # A label that the model lacks is that of a new class, so its photo needs no other.
        nodes = {cell: tree.index(cell) if tree.has(cell) else 0 for cell in set(cells) - {''}}
        labels = np.array([nodes.get(cell, UNLABELLED) for cell in cells])
        suggestions = suggest_with_model(paths, count, trained, labels, seed)
    tasks = [
        Task(pick.file, pick.reason, [] if pick.label == UNLABELLED else [pick.label], pick.guesses, pick.cluster)
        for pick in suggestions
    ]
    if trained is None:
        queue = Queue(tasks, reader.tree, reader.tree.names if reader.tree else (), False)
    else:
        queue = Queue(tasks, trained.space.hierarchy, trained.space.node_names, not trained.rule.exclusive)
    table = DataFrame(
        [_queue_row(task, queue) for task in tasks], columns=None if tasks else ['input', 'label', 'reason']
    )
    _write(out, kind, table, queue, 'Label these photos')
    return table


def _checked_format(out: str | Path | None, format: str | None, count: int) -> str:
    if out is None:
        return 'csv'
    suffix = Path(out).suffix.lower()
    format = format or next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)
    if suffix not in _SUFFIXES.get(format or '', ()):
        raise HclError(f'{out}: must end in .csv for a table, .html for a page, or .json for --format label-studio.')
    if format == 'html' and count > MOST_PAGE_PHOTOS:
        raise HclError(f'{out}: a page holds at most {MOST_PAGE_PHOTOS:,} photos. Ask for fewer, or write a .csv file.')
    return format or 'csv'


def _queue_row(task: Task, queue: Queue) -> JsonObject:
    row: JsonObject = {'input': task.file, 'label': None, 'reason': task.reason}
    for number, (node, score) in enumerate(task.guesses, 1):
        row |= {f'guess_{number}': queue.names[node], f'score_{number}': round(score, 4)}
    if any(other.cluster for other in queue.tasks[:1]):
        row['cluster'] = task.cluster
    return row


def _write(out: str | Path | None, format: str, table: DataFrame, queue: Queue, title: str) -> None:
    if out is None:
        return
    if format == 'html':
        write_labelling_page(out, queue, title)
    elif format == 'label-studio':
        write_label_studio(out, queue)
    else:
        write_csv(out, [list(table.columns), *table.astype(object).where(table.notna(), None).to_numpy().tolist()])
