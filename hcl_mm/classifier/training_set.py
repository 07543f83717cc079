"""The samples that a fit learns from. Test data is set aside before anything is chosen."""

import os
from dataclasses import dataclass, replace

import numpy as np

from hcl_mm.classifier.hold_out import divided
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.recipe import Recipe
from hcl_mm.samples import Item, SampleTable
from hcl_mm.samples.checks import (
    check_groups,
    readable,
    with_missing_files,
    with_unreadable_files,
    without_rival_copies,
)
from hcl_mm.samples.classes import check_trainable, settle_splits
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.inputs import InputReader, Inputs
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.provenance import Provenance
from hcl_mm.samples.unused import NO_LABEL, Unused
from hcl_mm.samples.visits import with_visits

_MOST_UNLABELLED = 10_000


@dataclass(frozen=True)
class TrainingSet:
    """The data of a fit.

    Attributes:
        table: The training and then the validation samples, over the classes of ``space``, and :func:`divided`.
        space: The classes and the hierarchy.
        test: The test samples, with their labels as they are written.
        unlabelled: Photos to learn from without labels.
        unused: All that is left out.
        moved: How many validation samples became training samples, as they are of training scenes.
    """

    table: SampleTable
    space: LabelSpace
    test: SampleTable
    unlabelled: list[Item]
    unused: tuple[Unused, ...]
    moved: int


def training_set(
    everything: SampleTable,
    reader: DataReader,
    recipe: Recipe,
    *,
    unlabelled: Inputs = None,
    earlier: Provenance | None = None,
    every_leaf: bool = False,
) -> TrainingSet:
    """Check what ``reader`` read, settle its classes, and divide it."""
    usable = with_visits(readable(everything), recipe.per)
    check_groups(usable)
    test = usable.of_split('test')
    table, space = settle_splits(usable, reader, every_leaf)
    table = without_rival_copies(table)
    check_trainable(table, space)
    validation = int(table.is_in('val').sum())
    table = divided(table, recipe.by_looks, recipe.seed or 0, earlier)
    extra = _unlabelled(everything, usable, unlabelled, reader) if space.activation == 'softmax' else None
    items = [] if extra is None else _new_items(extra, table)
    unused = (*table.unused, *(() if extra is None else extra.unused))
    return TrainingSet(table, space, test, items, unused, validation - int(table.is_in('val').sum()))


def _unlabelled(everything: SampleTable, usable: SampleTable, inputs: Inputs, reader: DataReader) -> SampleTable | None:
    """The blank rows and the photos that were given, without those of held-out files and groups."""
    if everything.items is None:
        return None
    is_blank = np.array([reason == NO_LABEL for reason in everything.reasons or ()], bool)
    blank = everything.take(np.flatnonzero(is_blank & everything.is_in('train')) if len(is_blank) else [])
    held = usable.take(np.flatnonzero(~usable.is_in('train')))
    held_groups = set(held.groups or ()) - {None}
    blank = replace(blank, reasons=None).without(
        [group in held_groups for group in blank.groups or [None] * len(blank)], NO_LABEL
    )
    table = replace(with_unreadable_files(with_missing_files(blank)).used(), unused=())
    if inputs is not None:
        given = InputReader(replace(reader.reading, files=None)).table(inputs)
        table = table.followed_by(readable(replace(given, source='The unlabelled photos')))
    held_files = {os.path.realpath(item.file) for item in held.items or () if item.file}
    is_held = [item.file is not None and os.path.realpath(item.file) in held_files for item in table.items or ()]
    return table.take(np.flatnonzero(np.logical_not(is_held)))


def _new_items(unlabelled: SampleTable, labelled: SampleTable) -> list[Item]:
    """Each content once, in an order that depends on nothing else."""
    contents, rows = np.unique(content_ids(unlabelled), return_index=True)
    rows = rows[~np.isin(contents, content_ids(labelled))][:_MOST_UNLABELLED]
    return [(unlabelled.items or [])[row] for row in rows]
