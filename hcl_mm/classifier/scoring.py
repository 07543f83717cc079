"""A model on labelled samples: which of them may be scored, and the metrics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from hcl_mm.classifier.model import Model
from hcl_mm.classifier.pooling import Pooled, pool_visits
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.reading import Boxes, read_labelled
from hcl_mm.classifier.regrouping import Regrouped, renamed_model
from hcl_mm.decision.blocks import Rows, SpooledRows
from hcl_mm.decision.evaluation import all_metrics, node_rows
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.classes import over_model
from hcl_mm.samples.loading import Data
from hcl_mm.samples.provenance import TRAINED
from hcl_mm.samples.repeats import check_not_mixed


class Scored(NamedTuple):
    """Samples that are ready to be scored.

    Attributes:
        model: It also has the classes that only the samples have, which it never answers.
        table: Over that model's nodes. Its ``unused`` has all that is left out.
        seen: How many samples the model has seen, or their groups or scenes.
        is_unseen: Whether those are left out. If not, the score says nothing about new samples.
    """

    model: Model
    table: SampleTable
    seen: int
    is_unseen: bool


def read_to_score(model: Model, data: Data, split: str, given: Recipe, boxes: Boxes, everything: bool) -> Scored:
    """Labelled data as ``evaluate`` and ``report`` take it. New renames apply to the labels and to the model."""
    model = renamed_model(model, given.rename)
    model, table = for_model(model, *read_labelled(model, data, split, given, boxes))
    return to_score(model, table, given.over(model.recipe).by_looks, everything)


def for_model(model: Model, table: SampleTable, inner_labels: str) -> tuple[Model, SampleTable]:
    """Labels as they are written, over a model's nodes. The model gains the classes that it lacks, as wrong answers."""
    table, space = over_model(table, model.space, model.rule.exclusive, inner_labels, model.recipe.hierarchy)
    if strangers := space.classes[len(model.space.classes) :]:
        warn(f"The model's training data has no sample of {listing(strangers)}, so those count as wrong.")
        return Regrouped(model, space, range(len(model.space.classes))), table
    return model, table


def unseen_part(
    model: Model, table: SampleTable, by_looks: bool = True, everything: bool = False
) -> tuple[SampleTable, int]:
    """The samples that are new to a model, which may be none, and how many are not.

    Seen samples that cannot be picked out are refused, unless ``everything`` is to be scored anyway.
    """
    provenance = model.stored.provenance
    if provenance is None:
        return table, 0
    unseen = replace(table, reasons=provenance.why_seen(table, by_looks)).used()
    if len(unseen) == len(table) and not everything:
        check_not_mixed(table, provenance.trained)
    return unseen, len(table) - len(unseen)


def to_score(model: Model, table: SampleTable, by_looks: bool = True, everything: bool = False) -> Scored:
    """The unseen part. With ``everything``, or where the samples are the very training data, it is all of them."""
    unseen, seen = unseen_part(model, table, by_looks, everything)
    is_training_data = all(entry.reason == TRAINED for entry in unseen.unused[len(table.unused) :]) and not len(unseen)
    if everything or is_training_data:
        return Scored(model, table, seen, not seen)
    if not len(unseen):
        raise HclError(
            f'{table.source}: all its samples are of scenes or groups that the model was trained on, so any score '
            'would be too high. Give samples of other scenes, or --score-training-data for a published split.'
        )
    return Scored(model, unseen, seen, True)


def evaluate(scored: Scored, ignore: Sequence[str] | None = None) -> dict[str, float]:
    """The documented metrics, with ``leak/samples`` and ``leak/percent`` if the model has seen some samples."""
    model, table, seen, is_unseen = scored
    pooled = predict_samples(model, table)
    metrics = metrics_of(model, pooled.probs, pooled.table, ignore)
    if not is_unseen:
        share = 'all of it' if seen == len(table) else f'{seen:,} of its samples, or their scenes or groups'
        warn(f'{table.source}: the model was trained on {share}, so these scores say nothing about new samples.')
    if seen:
        metrics |= {'leak/samples': seen, 'leak/percent': 100 * seen / (len(table) + seen * is_unseen)}
    return metrics


def predict_samples(model: Model, table: SampleTable) -> Pooled:
    """The head's probabilities and the familiarity of each sample, or of each visit if the table has visits."""
    probs = SpooledRows(len(model.space.classes))
    familiarity = []
    for outputs in Predictor(model, cache=True).outputs(table):
        probs.append(outputs.probs)
        familiarity += [] if outputs.familiarity is None else [outputs.familiarity]
    return pool_visits(table, probs, torch.cat(familiarity) if familiarity else None, model.rule.exclusive)


def metrics_of(model: Model, probs: Rows, table: SampleTable, ignore: Sequence[str] | None = None) -> dict[str, float]:
    """The documented metrics of the head's ``(N, classes)`` probabilities. A model remembers what to ``ignore``."""
    truth, unknown = node_rows(table, model.space)
    ignored = (model.recipe.ignore or ()) if ignore is None else ignore
    return all_metrics(probs, truth, unknown, model.space, is_single_label(model, table), model.stored.counts, ignored)


def is_single_label(model: Model, table: SampleTable | None = None) -> bool:
    """A softmax says so. For a config's other heads, the samples say so if each has one most specific label."""
    if model.rule.exclusive or table is None or model.stored.solved_head or model.stored.inference is None:
        return model.rule.exclusive
    return bool((np.diff(table.most_specific().indptr) == 1).all())
