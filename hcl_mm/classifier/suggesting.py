"""Choosing the photos to label next, with or without a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import joined, outputs_on
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.io.digests import file_digests
from hcl_mm.labelling.coverage import pick_by_coverage, sample_size, unit_features
from hcl_mm.labelling.discovery import find_clusters
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import as_numbers
from hcl_mm.samples.item import as_items
from hcl_mm.samples.unreadable import readable_rows

RANDOM_REASON = 'drawn at random'
UNLABELLED = -1
_GUESSES = 3
_SHOWN_A_CLUSTER = 3
_MOST_CLUSTERED = 3000
_BLOCK = 4096
_LEAST_DOUBT = 0.1  # a sure photo's weight, as the model may be sure and wrong
_HARD = 0.6  # a class's held-out score under which it is called hard


class Suggestion(NamedTuple):
    """A ``file`` to label, and why.

    Attributes:
        label: The node of its coarse label, or -1.
        guesses: The model's best classes with their probabilities.
        cluster: The number, from 1, of its cluster of unfamiliar photos; 0 if it is in none.
    """

    file: str
    reason: str
    label: int = UNLABELLED
    guesses: Sequence[tuple[int, float]] = ()
    cluster: int = 0


def suggest_at_random(files: list[str], count: int, seed: int) -> list[Suggestion]:
    """A random sample, in random order. It shows no guess, which could sway a check of the model."""
    rows = np.random.RandomState(seed).permutation(len(files))[:count]
    return [Suggestion(files[row], RANDOM_REASON) for row in _readable(files, rows)]


def suggest_by_coverage(
    files: list[str], count: int, encoder: Encoder, is_labelled: np.ndarray, seed: int
) -> list[Suggestion]:
    """The photos that cover a pool best."""
    rows = _sample(files, _without_copies(files, is_labelled), count, seed)
    labelled_rows = _sample(files, np.flatnonzero(is_labelled), count, seed)
    cache = EncoderCache(encoder)
    features = unit_features(_output_of(cache.features([files[row] for row in (*rows, *labelled_rows)]), encoder))
    picks = pick_by_coverage(features[: len(rows)], min(count, len(rows)), None, features[len(rows) :])
    return [Suggestion(files[rows[row]], _covers(share, len(files))) for row, share in zip(picks.rows, picks.shares)]


def suggest_with_model(files: list[str], count: int, model: Model, labels: np.ndarray, seed: int) -> list[Suggestion]:
    """A few of each cluster of unfamiliar photos, and then those that cover best what the model finds hard."""
    space = model.space
    labels = _with_known_labels(files, labels, model)
    is_done = (labels >= 0) & ((labels < len(space.classes)) | (space.activation == 'sigmoid'))
    rows = _sample(files, _without_copies(files, is_done), count, seed)
    if not len(rows):
        return []
    labelled_rows = _sample(files, np.flatnonzero(is_done), count, seed)
    outputs = _outputs(model, [files[row] for row in (*rows, *labelled_rows)])
    features = unit_features(outputs.features)
    labelled = features[len(rows) :]
    features = features[: len(rows)]
    probs = _within_labels(model.rule.temper(outputs.probs[: len(rows)]), labels[rows], model)
    is_unfamiliar = model.rule.flags(outputs.probs, outputs.familiarity)[: len(rows)]
    doubt = _doubt(probs, model.rule.exclusive).masked_fill(is_unfamiliar, 1)
    hardness = 1 - probs @ _class_scores(model) / probs.sum(1).clamp_min(1e-9)
    best = probs.topk(min(_GUESSES, probs.shape[1]))

    def suggestion(position: int, reason: str, cluster: int = 0) -> Suggestion:
        guesses = list(zip(best.indices[position].tolist(), best.values[position].tolist()))
        return Suggestion(files[rows[position]], reason, int(labels[rows[position]]), guesses, cluster)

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
        reasons = [_covers(share, len(files))]
        if is_unfamiliar[position]:
            reasons.append('it is unfamiliar')
        elif doubt[position] > 0.5:
            reasons.append('the model is unsure')
        if hardness[position] > 1 - _HARD:
            reasons.append('its likely class is hard for the model')
        if labels[rows[position]] >= 0:
            reasons.insert(0, f'it has only the coarse label {space.node_names[labels[rows[position]]]}')
        chosen[position] = suggestion(position, '; '.join(reasons))
    return list(chosen.values())


def _covers(share: Tensor, photos: int) -> str:
    return f'it stands for about {max(1, round(float(share) * photos)):,} of the photos'


def _without_copies(files: list[str], is_labelled: np.ndarray) -> np.ndarray:
    """The rows of the photos that need a label, each content once."""
    contents = as_numbers(file_digests(files))
    rows = np.sort(np.unique(contents, return_index=True)[1])
    return rows[~np.isin(contents[rows], contents[is_labelled])]


def _sample(files: list[str], rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    return _readable(files, np.sort(np.random.RandomState(seed).permutation(rows)[: sample_size(count)]))


def _readable(files: list[str], rows: np.ndarray) -> np.ndarray:
    """Only the photos that are looked at are opened, so a large pool costs no more."""
    return rows[readable_rows([files[row] for row in rows], 'The photos')]


def _output_of(features: Tensor, encoder: object) -> Tensor:
    """The network's own output, without its earlier depths."""
    return features[:, : encoder.widths[0]].clone() if isinstance(encoder, Encoder) else features


def _table(files: list[str]) -> SampleTable:
    return SampleTable.unlabelled('The photos', files, items=as_items(files))


def _outputs(model: Model, files: list[str]) -> Outputs:
    blocks = (outputs_on(model, _table(files[start : start + _BLOCK])) for start in range(0, len(files), _BLOCK))
    return joined([block._replace(features=_output_of(block.features, model.encoder)) for block in blocks])


def _with_known_labels(files: list[str], labels: np.ndarray, model: Model) -> np.ndarray:
    """A checkpoint knows only which photos it was trained on. They count as labelled with some class."""
    provenance = model.stored.provenance
    known = {}
    if provenance is not None:
        known = dict.fromkeys(provenance.trained.tolist(), 0)
        known |= dict(zip(provenance.contents.tolist(), provenance.labels.clip(0).tolist()))
    recorded = [known.get(content, UNLABELLED) for content in as_numbers(file_digests(files)).tolist()]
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
