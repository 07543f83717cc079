"""Fitting again on grown data: what a new model must keep of an earlier one, and how the two compare."""

import warnings
from collections import Counter
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from hcl_mm.classifier.hold_out import can_score, scenes_in
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.predicting import outputs_on
from hcl_mm.classifier.regrouping import fresh_renames
from hcl_mm.classifier.solving import Solution
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.decision.blocks import by_blocks
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.encoder import RANDOM, weights_digest
from hcl_mm.errors import HclError, HclWarning, listing
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.io.digests import file_with_digest
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.repeats import with_repeats_apart
from hcl_mm.samples.trees import last_name, new_names_of

_LEAST_LOSS = 2  # samples


class WorseClass(TypedDict):
    """A class's ``name``, its held-out ``samples``, and how many the ``old`` and the ``new`` model got right."""

    name: str
    samples: int
    old: int
    new: int


class Succession(TypedDict):
    """How often the ``old`` and the ``new`` model's best class is right, in percent, on the same held-out ``samples``.

    ``worse`` has the classes that lost two samples or more, the worst first.
    """

    samples: int
    old: float
    new: float
    worse: list[WorseClass]


def recipe_after(previous: Model, given: Recipe) -> Recipe:
    """The earlier model's whole recipe, with what the user chose now."""
    if previous.recipe.preset is None:
        raise HclError(f'{previous.source}: was not made by fit, so it has no hold-out to keep. Drop --from.')
    recipe = given.over(previous.recipe)
    if given.hierarchy is None and recipe.hierarchy is not None:
        source = f'the taxonomy of {previous.source} (--hierarchy gives a newer one)'
        recipe = replace(recipe, hierarchy=Hierarchy.from_dict(recipe.hierarchy.to_dict(), source))
    if recipe.classes and not given.classes and not Path(recipe.classes).is_file():
        raise HclError(f'{previous.source}: read its labels with the file {recipe.classes}. Give that with --classes.')
    keeps_weights = not given.weights and recipe.backbone and recipe.backbone == previous.recipe.backbone
    if keeps_weights and not (holds_network(previous, recipe, given) and recipe.preset == 'fast'):
        return replace(recipe, weights=_earlier_weights(previous, recipe))
    return recipe


def holds_network(previous: Model, recipe: Recipe, given: Recipe) -> bool:
    """Whether an earlier model's encoder is the frozen network that a recipe asks for."""
    is_same = all(getattr(recipe, name) == getattr(previous.recipe, name) for name in ('backbone', 'size', 'int8'))
    has_others = previous.stored.is_fine_tuned or previous.recipe.preset == 'best'
    return is_same and previous.takes_pictures and not has_others and not given.weights


def with_todays_digests(previous: Model, table: SampleTable) -> Model:
    """An earlier model that still knows its rows, though their columns are in a new order or have new values."""
    provenance = previous.stored.provenance
    if provenance is None or table.feature_names == previous.stored.columns or not _can_read(previous, table):
        return previous
    labelled = table.take(np.flatnonzero(~table.is_in('test'))).in_use()
    with warnings.catch_warnings(action='ignore', category=HclWarning):
        as_before = labelled.with_features(previous.stored.columns)
    earlier, todays = (content_ids(with_repeats_apart(rows)) for rows in (as_before, labelled))
    renewed = dict(zip(earlier.tolist(), todays.tolist()))
    provenance = replace(
        provenance,
        trained=todays[np.isin(earlier, provenance.trained)],
        contents=np.array([renewed.get(digest, digest) for digest in provenance.contents.tolist()], np.int64),
    )
    model = copy(previous)
    model.stored = replace(previous.stored, provenance=provenance)
    return model


def _can_read(previous: Model, table: SampleTable) -> bool:
    """Whether the samples are of the earlier model's kind, and have all its features."""
    if table.features is None or not previous.takes_rows:
        return table.features is None and previous.takes_pictures
    try:
        return table.take([]).with_features(previous.stored.columns).features.shape[1] == len(previous.head.centre)
    except HclError:
        return False


def class_successors(previous: Model, space: LabelSpace, renames: Mapping[str, str]) -> np.ndarray:
    """Today's node for each class of an earlier model, after any renames or moves; -1 where there is none."""
    old = previous.space
    tree = space.hierarchy
    new_names = new_names_of(old.classes, fresh_renames(previous, renames), old.hierarchy, is_model=True)
    names = [new_names.get(name, name) for name in old.classes]
    nodes = np.array([tree.index(name) if tree.has(name) else -1 for name in names], np.int64)
    # A class that has moved is known by its last name, unless that is another old class's too.
    uses = Counter(last_name(name) for name in set(names))
    for position, name in enumerate(map(last_name, names)):
        if nodes[position] < 0 and uses[name] == 1 and tree.has(name):
            nodes[position] = tree.index(name)
    return nodes


def check_keeps_classes(previous: Model, data: TrainingSet, successors: np.ndarray) -> None:
    """Refuse data that has no training sample of a class that the earlier model learned."""
    training = data.table.of_split('train')
    has_samples = training.over(data.space.hierarchy, range(len(training.classes))).labels.sum(axis=0) > 0
    counts = np.array(previous.stored.counts or [0] * len(successors))
    is_lost = (counts >= 1) & ~np.append(has_samples, False)[successors]
    provenance = previous.stored.provenance
    if provenance is not None and len(provenance.labels) and previous.rule.exclusive:
        is_lost &= np.isin(np.arange(len(counts)), provenance.labels)  # a share of coarse labels is no sample
    lost = [name for node, name in enumerate(previous.space.classes) if is_lost[node]]
    lost = [name for name in lost if not previous.space.hierarchy.children[previous.space.classes.index(name)]]
    if lost:
        raise HclError(
            f'{data.table.source}: has no training sample of {len(lost):,} classes of {previous.source}: '
            f'{listing(lost)}. {_missing_samples(previous, data):,} of its samples are not in this data. Give the '
            'earlier data too, or new names with --rename. To lose those classes, add --drop-classes.'
        )


def notes_on(previous: Model, data: TrainingSet, recipe: Recipe) -> list[str]:
    """What differs from the earlier fit, a sentence each."""
    notes = []
    if differences := recipe.differences(previous.recipe):
        notes.append(f'Unlike the earlier model: {"; ".join(differences)}.')
    if missing := _missing_samples(previous, data):
        notes.append(f"{missing:,} of the earlier model's labelled samples are not in this data.")
    if previous.stored.unlabelled and not data.unlabelled:
        count = previous.stored.unlabelled
        notes.append(f'The earlier model had {count:,} unlabelled photos, and this one has none. Give --unlabelled.')
    return notes


def compare_with(previous: Model, data: TrainingSet, solution: Solution, successors: np.ndarray) -> Succession | None:
    """Score two models by today's labels, on the samples that both have a held-out answer for; None if there are none.

    The earlier model's answers are those that it stored, and its predictions for new scenes.
    """
    provenance = previous.stored.provenance
    table = data.table
    rows = solution.held.numpy()
    old_answers = np.full(len(rows), -1)
    is_seen = np.zeros(len(table), bool)
    if provenance is not None:
        old_answers = provenance.look_up(provenance.answers, content_ids(table)[rows])
        is_seen = np.array([reason is not None for reason in provenance.why_seen(table)], bool)
    is_new = (old_answers < 0) & ~np.isin(scenes_in(table)[rows], scenes_in(table)[is_seen])
    if is_new.any() and _can_read(previous, table):
        old_answers[is_new] = outputs_on(previous, table.take(rows[is_new])).probs.argmax(1).numpy()
    is_compared = (old_answers >= 0) & can_score(table)[rows]
    if not is_compared.any():
        return None
    samples = table.take(rows[is_compared])
    nodes = samples.over(data.space.hierarchy, range(len(samples.classes)))
    truth = nodes.marks() if samples.single_label else nodes.labels
    positions = np.arange(len(samples))
    old_nodes = successors[old_answers[is_compared]]
    old_right = np.asarray(truth[positions, old_nodes.clip(0)]).ravel() & (old_nodes >= 0)
    new_answers = by_blocks(lambda probs: probs.argmax(1), solution.probs).numpy()[is_compared]
    new_right = np.asarray(truth[positions, new_answers]).ravel()
    counts = zip(
        *((kept.astype(np.int64) @ samples.labels).tolist() for kept in (positions >= 0, old_right, new_right))
    )
    worse = [
        WorseClass(name=name, samples=count, old=old, new=new)
        for name, (count, old, new) in zip(data.space.classes, counts)
        if old - new >= _LEAST_LOSS
    ]
    return Succession(
        samples=len(samples),
        old=100 * float(old_right.mean()),
        new=100 * float(new_right.mean()),
        worse=sorted(worse, key=lambda entry: entry['new'] - entry['old']),
    )


def _missing_samples(previous: Model, data: TrainingSet) -> int:
    provenance = previous.stored.provenance
    return 0 if provenance is None else int((~np.isin(provenance.contents, content_ids(data.table))).sum())


def _earlier_weights(previous: Model, recipe: Recipe) -> str | None:
    """The very weights that an earlier fit started from. A file is known by its content, wherever it is."""
    digest = previous.stored.weights_digest
    if digest in (None, RANDOM):
        return RANDOM if digest else recipe.weights
    weights = recipe.weights or Backbone.named(recipe.backbone or '').weights
    if (weights.startswith('hf://') or Path(weights).is_file()) and weights_digest(weights) == digest:
        return recipe.weights
    if file := file_with_digest(digest):
        return file
    raise HclError(
        f'{previous.source}: started from other weights than those that {weights} holds now, if it is there. Give them '
        'with --weights.'
    )
