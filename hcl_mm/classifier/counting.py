"""Counting the photos of each node, with the unfamiliar ones apart."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.classifier.model import Model
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.decision.operating import coherent_scores
from hcl_mm.errors import listing, warn
from hcl_mm.functional.propagate import descendant_max
from hcl_mm.labelling.counts import checked_counts, shifted_probs
from hcl_mm.samples import SampleTable

# EM trusts small probabilities more than a real model's deserve. This power leans it towards the best classes.
_SHARPNESS = 2.5


class Batch(NamedTuple):
    """Some photos' calibrated ``(N, classes)`` probabilities, and ``(N,)`` booleans of the unfamiliar ones."""

    probs: Tensor
    unfamiliar: Tensor


class Counts(NamedTuple):
    """``(C + 1,)`` each: a value for each node, and last for the unfamiliar photos. Without a check, no interval."""

    counts: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


def classify(model: Model, table: SampleTable) -> Batch:
    """What counting needs of some photos."""
    probs = []
    flags = []
    for outputs in Predictor(model, cache=True).outputs(table):
        probs.append(model.rule.temper(outputs.probs))
        flags.append(model.rule.flags(outputs.probs, outputs.familiarity))
    return Batch(torch.cat(probs), torch.cat(flags))


def count_batch(model: Model, batch: Batch, checked: dict[int, Tensor] | None = None) -> Counts:
    """The counts of one batch, under its own class shares."""
    space = model.space
    probs = torch.zeros_like(batch.probs)
    if not batch.unfamiliar.all():
        familiar = batch.probs[~batch.unfamiliar]
        if model.rule.exclusive:
            familiar = F.normalize(familiar**_SHARPNESS, p=1)
        probs[~batch.unfamiliar] = shifted_probs(familiar, _prior(model, familiar), model.rule.exclusive)
    expected = torch.cat([coherent_scores(probs, space), batch.unfamiliar[:, None]], 1)
    if checked is None:
        return Counts(expected.double().sum(0).numpy())
    # The strata come from the model alone. A flagged photo is often a false alarm, so it counts where it seems to be.
    if model.rule.exclusive:
        best = F.one_hot(torch.where(batch.unfamiliar[:, None], batch.probs, probs).argmax(1), len(space.hierarchy))
        predicted = descendant_max(best.float(), space.hierarchy) > 0
    else:
        predicted = expected[:, :-1] >= 0.5
    truth = torch.stack(list(checked.values())) if checked else expected[:0]
    rows = torch.tensor(list(checked), dtype=torch.long)
    return Counts(*checked_counts(expected, torch.cat([predicted, batch.unfamiliar[:, None]], 1), rows, truth))


def truth_of(model: Model, labels: list[str], source: str) -> list[Tensor]:
    """For each checked photo, ``(C + 1,)``: 1, 0, or NaN where its label does not tell. The last is for a new class."""
    tree = model.space.hierarchy
    nodes = dict(zip(model.space.classes, range(len(tree))))
    truths = {'': torch.full((len(tree) + 1,), torch.nan)}
    strangers: set[str] = set()
    for label in set(labels) - {''}:
        names = [label] if model.rule.exclusive else [name.strip() for name in label.split('|')]
        known = [
            nodes[name] if name in nodes else tree.index(name) for name in names if name in nodes or tree.has(name)
        ]
        strangers.update(name for name in names if name not in nodes and not tree.has(name))
        truth = torch.zeros(len(tree) + 1)
        coarse = [node for node in known if node >= len(model.space.classes)]
        truth[:-1][tree.closure[:, coarse].sum(axis=1) > 0] = torch.nan
        truth[tree.closure[known].indices] = 1
        truth[-1] = not known
        truths[label] = truth
    if strangers:
        warn(f'{source}: has {listing(sorted(strangers))}, which the model lacks. Those photos count as unfamiliar.')
    return [truths[label] for label in labels]


def _prior(model: Model, probs: Tensor) -> Tensor:
    """A checkpoint that was never calibrated has its training shares; for tags, nothing is shifted."""
    stored = model.stored
    if stored.prior is not None:
        return torch.tensor(stored.prior)
    if not model.rule.exclusive:
        return probs.mean(0)
    counts = torch.tensor(stored.counts or [0.0] * len(stored.classes)) + 1
    return counts / counts.sum()
