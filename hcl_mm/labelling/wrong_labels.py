"""The chance that each label is wrong, from its odds under the tree.

A label is right, or has moved by one of the three steps of :class:`Kinship`. The data gives the rate of each step.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from hcl_mm.labelling.evidence import USUAL_WEIGHTS, Chunk, Evidence
from hcl_mm.labelling.kinship import Kinship

_PRIOR_LABELS = (20.0, 0.5, 0.25, 0.25)  # right, and moved by each step
_EM_ROUNDS = 100
_SEEMING_ERRORS = 0.1  # the share of a model's own mistakes that EM takes for labels moved within the family
_FITTED_SCORES = 1 << 20
_FITTED_CHUNKS = 4


class Verdicts(NamedTuple):
    """What some class probabilities say of ``N`` labels.

    Attributes:
        likelihoods: ``(N, 4)``: of the label if it is right, and if it moved by each step.
        flat_likelihoods: ``(N,)``: of the label if it moved to any class.
        suggestions: ``(N,)``: the likeliest class outside the label.
        is_contradicted: ``(N,)`` booleans: that class is likelier than the label.
    """

    likelihoods: Tensor
    flat_likelihoods: Tensor
    suggestions: Tensor
    is_contradicted: Tensor

    @classmethod
    def of(cls, probs: Tensor, labels: Tensor, kin: Kinship) -> 'Verdicts':
        """From ``(N, classes)`` probabilities that were made without these labels, which are nodes."""
        steps = kin.steps(labels)
        likelihoods = torch.bmm(probs[:, None], steps)[:, 0]
        outside = probs * (1 - steps[:, :, 0])
        best, suggestions = outside.max(1)
        flat = outside.sum(1) * steps[:, :, 0].mean(1)
        return cls(likelihoods, flat, suggestions, best > likelihoods[:, 0])

    @classmethod
    def joined(cls, parts: Sequence['Verdicts']) -> 'Verdicts':
        """One after another."""
        return cls(*map(torch.cat, zip(*parts)))

    def chances(self) -> Tensor:
        """``(N,)``: that each label is wrong; 0 unless it is contradicted.

        A model's own mistakes also go to relatives. So the tree counts only as far as errors within families stand out
        from those, and the rest of the odds is that of a move to any class.
        """
        likelihoods = self.likelihoods.double().clamp_min(1e-30)
        rates = step_rates(likelihoods)
        wrong_rate = rates[1:].sum()
        model_errors = (self.is_contradicted.sum() / max(1, len(likelihoods)) - wrong_rate).clamp_min(0)
        real_share = (1 - _SEEMING_ERRORS * model_errors / rates[1]).clamp_min(0.1)
        tree_weight = real_share * rates[1] / (real_share * rates[1] + rates[2:].sum())
        under_tree = likelihoods[:, 1:] @ rates[1:]
        flat = wrong_rate * self.flat_likelihoods.double().clamp_min(1e-30)
        wrong = under_tree**tree_weight * flat ** (1 - tree_weight)
        chances = wrong / (wrong + rates[0] * likelihoods[:, 0])
        return chances * (1 - tree_weight * (1 - real_share)) * self.is_contradicted


class WrongLabels(NamedTuple):
    """``(N,)`` each: the chance of a wrong label, the suggested class, and whether the whole burst is doubted."""

    chances: Tensor
    suggestions: Tensor
    is_burst: Tensor


def step_rates(likelihoods: Tensor) -> Tensor:
    """``(4,)``: the shares of the labels that are right and that moved by each step, by EM."""
    prior = likelihoods.new_tensor(_PRIOR_LABELS)
    rates = prior / prior.sum()
    for _ in range(_EM_ROUNDS):
        counts = rates * (likelihoods.T @ (likelihoods @ rates).reciprocal()) + prior
        rates = counts / counts.sum()
    return rates


def find_wrong_labels(chunks: Iterable[Chunk], kin: Kinship) -> WrongLabels:
    """A label is wrong if it is wrong on its own, or if its whole burst is. Each has its own weights and rates."""
    chunks = iter(chunks)
    first = [chunk for _, chunk in zip(range(_FITTED_CHUNKS), chunks)]
    sample_weights = _fit_weights([chunk.samples for chunk in first], kin)
    burst_weights = _fit_weights([chunk.bursts for chunk in first], kin)
    rows = []
    samples = []
    bursts = []
    burst_of = []
    burst_count = 0
    for chunk in chain(first, chunks):
        rows.append(chunk.rows)
        samples.append(_verdicts(chunk.samples, sample_weights, kin))
        known = chunk.bursts.is_known
        bursts.append(_verdicts(chunk.bursts.take(known), burst_weights, kin))
        places = (known.cumsum(0) - 1 + burst_count).masked_fill(~known, -1)
        burst_of.append(_last_is(-1, places)[chunk.burst_of])
        burst_count += int(known.sum())
    by_sample = Verdicts.joined(samples)
    by_burst = Verdicts.joined(bursts)
    burst = torch.cat(burst_of)
    sample_chances = by_sample.chances()
    burst_chances = _last_is(0, by_burst.chances())[burst]
    is_burst = burst_chances > sample_chances
    suggestions = torch.where(is_burst, _last_is(0, by_burst.suggestions)[burst], by_sample.suggestions)
    order = torch.cat(rows).argsort()
    return WrongLabels(sample_chances.maximum(burst_chances)[order], suggestions[order], is_burst[order])


def _last_is(value: int, values: Tensor) -> Tensor:
    """With one more entry, which the position -1 picks."""
    return torch.cat([values, values.new_tensor([value])])


def _verdicts(evidence: Evidence, weights: Tensor, kin: Kinship) -> Verdicts:
    return Verdicts.of((evidence.scores @ weights).softmax(1), evidence.labels, kin)


def _fit_weights(parts: Sequence[Evidence], kin: Kinship) -> Tensor:
    """The witnesses' weights under which the labels are likeliest, fitted together with the steps' rates."""
    stride = 1 + sum(part.scores[:, :, 0].numel() for part in parts) // _FITTED_SCORES
    parts = [part.take(part.is_known.nonzero()[::stride, 0]) for part in parts]
    scores, labels, _ = map(torch.cat, zip(*parts))
    steps = kin.steps(labels)
    usual = torch.tensor(USUAL_WEIGHTS)
    prior = torch.tensor(_PRIOR_LABELS)
    weights = usual.clone().requires_grad_()
    rate_logits = prior.log().requires_grad_()
    optimiser = torch.optim.LBFGS([weights, rate_logits], max_iter=20, line_search_fn='strong_wolfe')

    def loss() -> Tensor:
        optimiser.zero_grad()
        likelihoods = ((scores @ weights).softmax(1) * (steps @ rate_logits.softmax(0))).sum(1)
        log_prior = prior @ rate_logits.log_softmax(0) - ((weights - usual) / usual).square().sum()
        mean_loss = -(likelihoods.clamp_min(1e-30).log().sum() + log_prior) / (len(labels) + 1)
        mean_loss.backward()
        return mean_loss

    optimiser.step(loss)
    return weights.detach()
