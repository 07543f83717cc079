"""What to label next."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pandas import DataFrame

from hcl_mm.classifier.classifier import Classifier, as_classifier
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.planning import frozen_encoder
from hcl_mm.classifier.reading import read_inputs, reading_of
from hcl_mm.classifier.suggesting import UNLABELLED, suggest_at_random, suggest_by_coverage, suggest_with_model
from hcl_mm.errors import HclError
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.labelling.sampling import seed_of
from hcl_mm.recipe import Recipe
from hcl_mm.reports.answers import with_examples
from hcl_mm.reports.labelling import Purpose, Queue, queue_format, queue_of, tasks_of, write_queue
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import check_files, with_missing_files
from hcl_mm.samples.inputs import InputReader, Inputs
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.unused import UNUSABLE, tell_of_unused
from hcl_mm.samples.visits import column_of, with_visits
from hcl_mm.type_aliases import JsonObject, ReadingOptions


def suggest(
    photos: Inputs,
    count: int,
    out: str | Path | None = None,
    model: Classifier | str | Path | None = None,
    random: bool = False,
    *,
    hierarchy: HierarchyLike | None = None,
    backbone: str | None = None,
    size: int | None = None,
    weights: str | None = None,
    int8: bool | None = None,
    device: str | None = None,
    format: Literal['csv', 'html', 'label-studio'] | None = None,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
    seed: int = 0,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
    per: str | None = None,
    checked: str | Path | DataFrame | Sequence[str | Path | DataFrame] | None = None,
    examples: Data = None,
) -> DataFrame:
    """Pick the photos that are most worth labelling, and return them as a table, best first.

    The columns are ``input``, an empty ``label``, the box if there is one, ``reason``, your own columns, and the
    model's guesses. A random sample has the record of its draw, which ``count`` needs.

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
        int8: Without a model, whether that network runs in 8 bits; by default where that saves time.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
        format: ``'csv'``, ``'html'`` or ``'label-studio'``; by default it follows from the extension of ``out``.
        files: The folder with the images or clips that a table names; by default the table's folder.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        seed: Seeds the random sample, and the subsample that is taken of a large set of photos.
        crops: Whether each of the photos' own boxes is picked from, or each whole photo; by default as the model was
            fitted.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; by default the model's, or 0.2.
        per: The column that names the visits, ``scene`` for bursts, or ``none``; by default the model's. At most one
            photo of a visit is picked. A random sample is then of whole visits.
        checked: To top up a random sample: its labelled tables. What they have a label for is left out of the sample.
        examples: With a model: labelled data, of which the page shows the likest photos beside each guess.
    """
    kind = queue_format(out, format, count)
    if count < 1:
        raise HclError(f'The count must be at least 1, and not {count}.')
    if model is not None and (hierarchy or backbone or size or int8 is not None):
        raise HclError('A model has its own taxonomy and backbone. Drop --hierarchy, --backbone, --size and --int8.')
    if checked is not None and not random:
        raise HclError('--checked tops up a random sample. Add --random.')
    if examples is not None and (model is None or random or kind != 'html'):
        raise HclError(
            "--examples are shown in a page, beside a model's guesses. Give --model and -o FILE.html, without --random."
        )
    given = Recipe(crops=crops, min_detection=min_detection, per=per, files=files, reading=dict(reading or {}))
    trained = None if model is None else as_classifier(model, device).model
    taxonomy = DataReader(hierarchy, Reading(given.reading, files)).tree
    pool = _read_pool(photos, trained, given, boxes)
    if random:
        picked, suggestions = suggest_at_random(pool, count, *_earlier_draw(checked, seed, files))
    else:
        pool = pool.without([cell.casefold() == 'true' for cell in _cells(pool, 'unusable')], UNUSABLE)
        cells = _cells(pool, 'label')
        if trained is None:
            network = Recipe(backbone=backbone, size=size, weights=weights, int8=int8)
            encoder = frozen_encoder(pool.items or [], network, device)
            picked, suggestions = suggest_by_coverage(pool, count, encoder, np.array(cells) != '', seed)
        else:
            picked, suggestions = suggest_with_model(pool, count, trained, _nodes(cells, trained), seed)
    tasks = [
        task._replace(reason=reason, labels=[] if label == UNLABELLED else [label], guesses=guesses, cluster=cluster)
        for task, (reason, label, guesses, cluster) in zip(tasks_of(picked), suggestions)
    ]
    purpose: Purpose = 'sample' if random else 'label'
    if trained is None:
        queue = Queue(tasks, taxonomy, taxonomy.names if taxonomy else (), False, purpose)
    else:
        queue = queue_of(trained, with_examples(tasks, picked, trained, examples, boxes), purpose)
    table = _table_of(queue)
    write_queue(out, kind, table, queue, 'Label this random sample' if random else 'Label these photos')
    tell_of_unused(picked.unused, pool.source)
    return table


def _read_pool(photos: Inputs, model: Model | None, given: Recipe, boxes: str | Path | None) -> SampleTable:
    """The photos or boxes that can be picked."""
    if model is None:
        pool = with_visits(InputReader(reading_of(given, given, boxes)).table(photos), given.per)
    else:
        pool = read_inputs(model, photos, given, boxes)
    if pool.items is None:
        raise HclError(f'{pool.source}: holds feature rows, which cannot be labelled by eye. Give photos or clips.')
    pool = replace(with_missing_files(pool), splits=None)
    check_files(pool)
    if not len(pool := pool.used()):
        raise HclError(f'{pool.source}: has no photo or box to pick from. Check the inputs, and --min-detection.')
    return pool


def _cells(table: SampleTable, column: str) -> list[str]:
    return [cell or '' for cell in column_of(table, column) or [None] * len(table)]


def _nodes(labels: list[str], model: Model) -> np.ndarray:
    """A label that the model lacks is that of a new class, so its photo needs no other."""
    tree = model.space.hierarchy
    nodes = {label: tree.index(label) if tree.has(label) else 0 for label in set(labels) - {''}}
    return np.array([nodes.get(label, UNLABELLED) for label in labels], np.int64)


def _earlier_draw(checked: Inputs, seed: int, files: str | Path | None) -> tuple[int, set[str]]:
    """The seed of a sample that is to be topped up, and the tickets that have their label."""
    if checked is None:
        return seed, set()
    sample = InputReader(Reading(files=files)).table(checked)
    tickets = _cells(sample, 'ticket')
    if not any(tickets):
        raise HclError(f"{sample.source}: has no column 'ticket', so it is no random sample to top up. Drop --checked.")
    return seed_of(tickets, sample.source), {ticket for ticket, label in zip(tickets, _cells(sample, 'label')) if label}


def _table_of(queue: Queue) -> DataFrame:
    has_clusters = any(task.cluster for task in queue.tasks)
    rows = []
    for task in queue.tasks:
        row: JsonObject = {'input': task.file, 'label': None, **task.cells()}
        for number, (node, score) in enumerate(task.guesses, 1):
            row |= {f'guess_{number}': queue.names[node], f'score_{number}': round(score, 4)}
        if has_clusters:
            row['cluster'] = task.cluster
        rows.append(row)
    return DataFrame(rows, columns=None if rows else ['input', 'label', 'reason'])
