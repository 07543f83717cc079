"""The ensemble: a weighted mean of the probabilities of the best linear head, and the best of each other kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hcl_mm.heads.candidates import Choice, Family
from hcl_mm.heads.comparison import HeadComparison
from hcl_mm.heads.fitter import HeadFitter
from hcl_mm.heads.head import Linear
from hcl_mm.heads.layers import EnsembleLayer

_LEAST_WEIGHT = 0.08  # a member that would get less is not worth its time and size


@dataclass(frozen=True)
class Ensemble(Family):
    """Its one setting is the members' weights. It is made last, from the held-out predictions of all the others."""

    members: tuple[Choice, ...]
    prior_strength = 1.0

    @classmethod
    def of(cls, comparison: HeadComparison) -> 'Ensemble | None':
        """With the weights of the lowest Brier score; None if one head takes them all."""
        best_of_kind: dict[type, Choice] = {}
        for choice in comparison.ranking():
            is_linear = isinstance(comparison.fitters[0].layer(choice), Linear)
            best_of_kind.setdefault(Linear if is_linear else type(choice.family), choice)
        members = list(best_of_kind.values())
        if comparison.data.is_exclusive:
            members = [replace(member, prior_strength=1.0) for member in members]
        weights = best_weights(torch.stack([comparison.residuals(member).flatten() for member in members]))
        order = [number for number in np.argsort(-weights, kind='stable') if weights[number]]
        if len(order) < 2:
            return None
        columns = comparison.data.output_columns
        return cls(columns, (tuple(weights[order].tolist()),), tuple(members[number] for number in order))

    def describe(self, setting: Sequence[float]) -> str:
        parts = [f'{member.name} at {weight:.0%}' for member, weight in zip(self.members, setting)]
        return f'an ensemble of {", ".join(parts[:-1])} and {parts[-1]}'

    def fit(self, fitter: HeadFitter, settings: Sequence[Sequence[float]]) -> list[EnsembleLayer]:
        (weights,) = settings
        members = [fitter.stored_layer(member) for member in self.members]
        return [EnsembleLayer(members, weights, fitter.data.is_exclusive)]


def best_weights(residuals: Tensor) -> np.ndarray:
    """Weights that add up to 1, none of them small, for which the mean of ``(members, values)`` errors is least."""
    from scipy.optimize import nnls

    products = (residuals @ residuals.T).double().cpu().numpy()
    products = products / max(products.diagonal().min(), 1e-12) + 1e-6 * np.eye(len(products))
    kept = np.arange(len(products))
    while True:
        # Scaled to a sum of 1, the least squares solution with a row of ones is the best mean.
        factor = np.linalg.cholesky(products[np.ix_(kept, kept)]).T
        shares = nnls(np.r_[factor, np.ones((1, len(kept)))], np.r_[np.zeros(len(kept)), 1])[0]
        shares /= shares.sum()
        if shares.min() >= _LEAST_WEIGHT:
            return np.bincount(kept, shares, len(products))
        kept = np.delete(kept, shares.argmin())
