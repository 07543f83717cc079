"""Choosing the photos or boxes to label next, with or without a model."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pandas import DataFrame
from torch import Tensor

from hcl_mm.classifier.likeness import GUESSES, compact_outputs, final_features
from hcl_mm.classifier.model import Model
from hcl_mm.encoders.embedder import features_of
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.labelling.coverage import pick_by_coverage, sample_size, unit_features
from hcl_mm.labelling.discovery import find_clusters
from hcl_mm.labelling.sampling import RANDOM_REASON, draw_sample
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import check_files, with_unreadable_files
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.item import keys_of
from hcl_mm.samples.visits import visit_numbers

UNLABELLED = -1
_SHOWN_A_CLUSTER = 3
_MOST_CLUSTERED = 3000
_LEAST_DOUBT = 0.1  # a sure photo's weight, as the model may be sure and wrong
_HARD = 0.6  # a class's held-out score under which it is called hard


class Suggestion(NamedTuple):
    """Why an item is to be labelled.

    Attributes:
        label: The node of its coarse label, or -1.
        guesses: The model's best classes with their probabilities.
        cluster: The number, from 1, of its cluster of unfamiliar photos; 0 if it is in none.
    """

    reason: str
    label: int = UNLABELLED
    guesses: Sequence[tuple[int, float]] = ()
    cluster: int = 0


# The picked rows of a pool, best first, and a suggestion for each.
Picked = tuple[SampleTable, list[Suggestion]]


def sampling_units(pool: SampleTable) -> tuple[list[str], np.ndarray]:
    """What a random sample draws from, which is visits or else items: a key for each, and each row's unit."""
    keys = keys_of(pool.items or [])
    if pool.visits is None:
        return keys, np.arange(len(pool))
    units = visit_numbers(pool)
    order = np.lexsort((np.array(keys), units))
    return [keys[row] for row in order[np.unique(units[order], return_index=True)[1]]], units


def suggest_at_random(pool: SampleTable, count: int, seed: int, labelled: Collection[str] = ()) -> Picked:
    """A random sample in the order of its draw, whose record joins the columns. ``labelled`` has tickets to leave out.

    It has no guess, which could sway a check of the model.
    """
    keys, units = sampling_units(pool)
    draw = draw_sample(keys, count, seed, labelled)
    places = np.full(len(keys), -1)
    places[draw.rows] = np.arange(len(draw.rows))
    rows = np.flatnonzero(places[units] >= 0)
    rows = rows[np.argsort(places[units[rows]], kind='stable')]
    sample = pool.take(rows)
    record = {name: np.array(cells, object)[places[units[rows]]] for name, cells in draw.columns.items()}
    columns = DataFrame(index=rows) if sample.columns is None else sample.columns
    sample = _opened(replace(sample, columns=columns.assign(**record))).used()
    return sample, [Suggestion(RANDOM_REASON)] * len(sample)


def suggest_by_coverage(pool: SampleTable, count: int, encoder: Encoder, is_labelled: np.ndarray, seed: int) -> Picked:
    """The items that cover a pool best."""
    table, rows = _looked_at(pool, is_labelled, count, seed)
    candidates = int((~is_labelled[rows]).sum())
    if not candidates:
        return table.take([]), []
    features = unit_features(final_features(features_of(encoder, table.items or []), encoder))
    picks = pick_by_coverage(features[:candidates], min(count, candidates), None, features[candidates:])
    return table.take(picks.rows.tolist()), [Suggestion(_covers(share, pool)) for share in picks.shares]


def suggest_with_model(pool: SampleTable, count: int, model: Model, labels: np.ndarray, seed: int) -> Picked:
    """A few of each cluster of unfamiliar items, and then those that cover best what the model finds hard.

    ``labels`` has each row's node, or -1. The model's own record of its labels fills in the latter.
    """
    space = model.space
    labels = _with_known_labels(pool, labels, model)
    is_done = (labels >= 0) & ((labels < len(space.classes)) | (space.activation == 'sigmoid'))
    table, rows = _looked_at(pool, is_done, count, seed)
    rows = rows[~is_done[rows]]
    if not len(rows):
        return table.take([]), []
    outputs = compact_outputs(model, table)
    features, labelled = unit_features(outputs.features).tensor_split([len(rows)])
    probs = _within_labels(model.rule.temper(outputs.probs[: len(rows)]), labels[rows], model)
    is_unfamiliar = model.rule.flags(outputs.probs, outputs.familiarity)[: len(rows)]
    doubt = _doubt(probs, model.rule.exclusive).masked_fill(is_unfamiliar, 1)
    hardness = 1 - probs @ _class_scores(model) / probs.sum(1).clamp_min(1e-9)
    best = probs.topk(min(GUESSES, probs.shape[1]))

    def suggestion(position: int, reason: str, cluster: int = 0) -> Suggestion:
        guesses = list(zip(best.indices[position].tolist(), best.values[position].tolist()))
        return Suggestion(reason, int(labels[rows[position]]), guesses, cluster)

    chosen: dict[int, Suggestion] = {}
    flagged = (is_unfamiliar & torch.from_numpy(labels[rows] < 0)).nonzero()[:_MOST_CLUSTERED, 0]
    if model.rule.flag is not None and len(flagged) > model.rule.flag.false_alarms * len(rows):
        clusters = find_clusters(features[flagged])[: max(1, count // (2 * _SHOWN_A_CLUSTER))]
        for number, cluster in enumerate(clusters, 1):
            reason = f'unfamiliar, and one of {len(cluster):,} such photos that look alike: it may be a new class'
            for position in flagged[cluster[:_SHOWN_A_CLUSTER]].tolist()[: count - len(chosen)]:
                chosen[position] = suggestion(position, reason, number)
    others = torch.tensor([position for position in range(len(rows)) if position not in chosen], dtype=torch.long)
    weights = (_LEAST_DOUBT + doubt) * (0.5 + hardness)
    covering = torch.cat([labelled, features[list(chosen)]])
    picks = pick_by_coverage(features[others], min(count - len(chosen), len(others)), weights[others], covering)
    for position, share in zip(others[picks.rows].tolist(), picks.shares):
        reasons = [_covers(share, pool)]
        if is_unfamiliar[position]:
            reasons.append('it is unfamiliar')
        elif doubt[position] > 0.5:
            reasons.append('the model is unsure')
        if hardness[position] > 1 - _HARD:
            reasons.append('its likely class is hard for the model')
        if labels[rows[position]] >= 0:
            reasons.insert(0, f'it has only the coarse label {space.node_names[labels[rows[position]]]}')
        chosen[position] = suggestion(position, '; '.join(reasons))
    return table.take(list(chosen)), list(chosen.values())


def _covers(share: Tensor, pool: SampleTable) -> str:
    return f'it stands for about {max(1, round(float(share) * len(pool))):,} of the photos'


def _looked_at(pool: SampleTable, is_labelled: np.ndarray, count: int, seed: int) -> tuple[SampleTable, np.ndarray]:
    """A readable sample of the candidates and then one of the labelled items, with their rows in the pool.

    Of exact copies one is a candidate, and so it is with the items of a visit.
    """
    contents = content_ids(pool)
    candidates = np.sort(np.unique(contents, return_index=True)[1])
    candidates = np.random.RandomState(seed).permutation(
        candidates[~np.isin(contents[candidates], contents[is_labelled])]
    )
    if pool.visits is not None:
        candidates = candidates[np.sort(np.unique(visit_numbers(pool)[candidates], return_index=True)[1])]
    labelled = np.random.RandomState(seed).permutation(np.flatnonzero(is_labelled))
    rows = np.concatenate([np.sort(part[: sample_size(count)]) for part in (candidates, labelled)])
    table = _opened(pool.take(rows))
    return table.used(), rows[np.array([not reason for reason in table.reasons or ()], bool)]


def _opened(table: SampleTable) -> SampleTable:
    """Only the photos that are looked at are opened, so a large pool costs no more."""
    table = with_unreadable_files(table)
    if len(table):
        check_files(replace(table, splits=None))
    return table


def _with_known_labels(pool: SampleTable, labels: np.ndarray, model: Model) -> np.ndarray:
    """A checkpoint knows only which photos it was trained on. They count as labelled with some class."""
    provenance = model.stored.provenance
    known = {}
    if provenance is not None:
        known = dict.fromkeys(provenance.trained.tolist(), 0)
        known |= dict(zip(provenance.contents.tolist(), provenance.labels.clip(0).tolist()))
    recorded = [known.get(content, UNLABELLED) for content in content_ids(pool).tolist()]
    return np.where(labels >= 0, labels, recorded)


def _within_labels(probs: Tensor, labels: np.ndarray, model: Model) -> Tensor:
    """A coarse label rules out the classes that are not under it."""
    rows = np.flatnonzero(labels >= 0)
    if len(rows):
        is_under = model.space.hierarchy.closure[: probs.shape[1]].T.tocsr()[labels[rows]].toarray()
        probs = probs.clone()
        probs[rows] = F.normalize(probs[rows].clamp_min(1e-20) * torch.from_numpy(is_under), p=1, eps=1e-30)
    return probs


def _doubt(probs: Tensor, exclusive: bool) -> Tensor:
    """From 0 to 1: how close the two best classes are, or how close a tag is to a half."""
    if not exclusive:
        return (4 * probs * (1 - probs)).amax(1)
    best = F.pad(probs, (0, 1)).topk(2).values
    return 1 - (best[:, 0] - best[:, 1])


def _class_scores(model: Model) -> Tensor:
    """From 0, hard, to 1: each class's held-out accuracy or AP, or else what its difficulty weights say."""
    stored = model.stored
    if stored.class_scores is not None:
        return stored.class_scores
    if stored.difficulty:
        scores = stored.difficulty.values('score', stored.classes) / len(stored.difficulty.settings['factors'])
        return torch.from_numpy(scores).float()
    return torch.ones(len(stored.classes))
