"""Tagging by likeness to stored examples: kernel ridge regression, fitted in closed form."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.errors import HclError

_ROWS = 1024  # a pass
_KNEE = 0.02  # the score below which the odds no longer fall as its logarithm does
_CALIBRATION_CELLS = 1 << 18
_IMPUTATIONS = 10


class ExemplarClassifier(nn.Module):
    """Scores a sample by its similarity to stored training samples, ``exp(sharpness * (cos - 1))``.

    This suits a tag with several different looks, which one row of a linear layer cannot represent. :meth:`fit` solves
    for each example's weight in each tag's score. Nothing is trained by gradient, so every run gives the same result.
    One increasing curve, fitted to the leave-one-out scores, turns the scores into logits.

    Args:
        in_features: The width of the features, which should come from a frozen, pretrained network.
        out_features: The number of tags.
        examples: The most samples that are stored. With more samples than this, a seeded subset is stored, and all of
            them are still fitted (Nystroem's method). Memory grows with the square of this number: 0.2 GB at 5,000, or
            1 GB if there are more samples than that.
        ridge: The ridge penalty. A larger one gives smoother scores.
        sharpness: How fast the similarity falls with the angle.
        borrowing: How much of the other tags' scores is added to a tag's own. Each is weighted by the cosine between
            the two tags' label columns.
        competition: A sample's scores are divided by their norm to this power. A sample that resembles few others can
            then still rank high for its best tags.

    Example:
        >>> model = ExemplarClassifier(2, 2, examples=4)
        >>> _ = model.fit(torch.tensor([[1, 0], [1, 0.1], [0, 1], [0.1, 1]]), torch.eye(2).repeat_interleave(2, 0))
        >>> (model(torch.tensor([[0.9, 0.2]])) > 0).tolist()
        [[True, False]]
    """

    examples: Tensor
    coefficients: Tensor
    curve: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        examples: int = 5000,
        ridge: float = 0.5,
        sharpness: float = 2.0,
        borrowing: float = 0.2,
        competition: float = 0.5,
    ) -> None:
        super().__init__()
        if not isinstance(examples, int) or examples < 2:
            raise HclError(f'examples={examples!r} must be a whole number from 2.')
        if not (ridge > 0 and sharpness > 0 and borrowing >= 0 and 0 <= competition < 1):
            raise HclError(
                'ridge and sharpness must be above 0, borrowing at least 0, and competition from 0 to under 1.'
            )
        self.ridge = ridge
        self.sharpness = sharpness
        self.borrowing = borrowing
        self.competition = competition
        self.register_buffer('examples', torch.zeros(examples, in_features))
        self.register_buffer('coefficients', torch.zeros(examples, out_features))
        self.register_buffer('curve', torch.zeros(3))

    def forward(self, features: Tensor) -> Tensor:
        """The ``(N, out_features)`` logits.

        Args:
            features: ``(N, in_features)``.
        """
        if not torch.is_autocast_enabled(features.device.type):
            return self._logits(features)
        with torch.autocast(features.device.type, enabled=False):  # the coefficients nearly cancel
            return self._logits(features.float())

    @torch.no_grad()
    def fit(self, features: Tensor, targets: Tensor) -> Tensor:
        """Store the examples and solve.

        Args:
            features: ``(N, in_features)``.
            targets: ``(N, out_features)`` from 0 to 1, with NaN for a label that is not known.

        Returns:
            The mean loss of a sample that the fit has not seen: its leave-one-out BCE, summed over the tags.
        """
        room, width = self.examples.shape
        num_tags = self.coefficients.shape[1]
        if features.shape[1:] != (width,) or targets.shape != (len(features), num_tags) or len(features) < 2:
            raise HclError(
                f'The features are {tuple(features.shape)} and the targets {tuple(targets.shape)}. Give at least two '
                f'samples, of {width} features and {num_tags} targets each.'
            )
        rows = F.normalize(features.to(self.examples))
        targets = targets.to(self.examples)
        if not rows.isfinite().all() or ((targets < 0) | (targets > 1)).any():
            raise HclError('A feature is not finite, or a target is outside 0 to 1. Check the training data.')
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0)).to(rows.device)
        rows = rows[order]
        targets = targets[order]
        num_examples = min(room, len(rows))
        num_calibrated = min(len(rows), max(64, _CALIBRATION_CELLS // num_tags))
        solver_class = _Whole if num_examples == len(rows) else _Chosen
        solver = solver_class(self._likeness, rows, num_examples, self.ridge)
        unknown = targets.isnan()
        known_targets = targets.nan_to_num()
        imputed_targets = known_targets
        coefficients = solver.solve(imputed_targets)
        if unknown.any():
            for _ in range(_IMPUTATIONS):  # a target that equals its score pulls on nothing
                imputed_targets = torch.where(unknown, solver.scores(coefficients, imputed_targets), known_targets)
                coefficients = solver.solve(imputed_targets)
        leverage = solver.leverage(num_calibrated)[:, None]
        fitted_scores = self._likeness(rows[:num_calibrated], rows[:num_examples]) @ coefficients
        left_out_scores = (fitted_scores - leverage * imputed_targets[:num_calibrated]) / (1 - leverage).clamp_min(1e-6)
        self.examples.zero_()[:num_examples] = rows[:num_examples]
        self.coefficients.zero_()[:num_examples] = self._borrowed(coefficients, known_targets)
        known = ~unknown[:num_calibrated]
        terms = _terms(self._compete(self._borrowed(left_out_scores, known_targets))[known])
        curve, loss = _fit_curve(torch.stack(terms, 1), known_targets[:num_calibrated][known])
        self.curve.copy_(curve)
        return loss * num_tags

    def _logits(self, features: Tensor) -> Tensor:
        scores = self._likeness(F.normalize(features), self.examples) @ self.coefficients
        straight, bent = _terms(self._compete(scores))
        return self.curve[0] * straight + self.curve[1] * bent + self.curve[2]

    def _likeness(self, rows: Tensor, examples: Tensor) -> Tensor:
        return (rows @ examples.T).sub_(1).mul_(self.sharpness).exp_()

    def _borrowed(self, scores: Tensor, labels: Tensor) -> Tensor:
        """``labels`` with unit columns, times itself, holds the cosines; the cheaper order of products is taken."""
        if not self.borrowing:
            return scores
        unit = F.normalize(labels, dim=0)
        others = torch.linalg.multi_dot([scores, unit.T, unit]) - scores * unit.square().sum(0)
        return scores + self.borrowing * others

    def _compete(self, scores: Tensor) -> Tensor:
        return scores * (scores.square().sum(1, keepdim=True) + 1e-12).pow(-self.competition / 2)


class _Whole:
    """Every sample is an example: the coefficients are ``(K + ridge)^-1 targets``."""

    def __init__(self, likeness: Any, rows: Tensor, count: int, ridge: float) -> None:
        matrix = likeness(rows, rows)
        self.ridge = ridge
        matrix.diagonal().add_(ridge)
        self.factor = _cholesky(matrix)

    def solve(self, targets: Tensor) -> Tensor:
        return torch.cholesky_solve(targets, self.factor)

    def scores(self, coefficients: Tensor, targets: Tensor) -> Tensor:
        return targets - self.ridge * coefficients

    def leverage(self, first: int) -> Tensor:
        """How much of each of the first samples' scores is its own target."""
        picks = torch.eye(len(self.factor), first, device=self.factor.device, dtype=self.factor.dtype)
        return 1 - self.ridge * torch.linalg.solve_triangular(self.factor, picks, upper=False).square().sum(0)


class _Chosen:
    """The first ``count`` samples are the examples. The normal equations square the condition, hence float64."""

    def __init__(self, likeness: Any, rows: Tensor, count: int, ridge: float) -> None:
        self.rows = rows
        self.block = lambda part: likeness(part, rows[:count])
        matrix = likeness(rows[:count].double(), rows[:count].double()).mul_(ridge)
        for part in rows.split(_ROWS):
            block = self.block(part).double()
            matrix.addmm_(block.T, block)
        matrix.diagonal().add_(1e-4)  # two examples may be the same
        self.factor = _cholesky(matrix)

    def solve(self, targets: Tensor) -> Tensor:
        parts = zip(self.rows.split(_ROWS), targets.split(_ROWS))
        right_side: Any = sum(self.block(rows).double().T @ block_targets.double() for rows, block_targets in parts)
        return torch.cholesky_solve(right_side, self.factor).to(targets)

    def scores(self, coefficients: Tensor, targets: Tensor) -> Tensor:
        return torch.cat([self.block(part) @ coefficients for part in self.rows.split(_ROWS)])

    def leverage(self, first: int) -> Tensor:
        blocks = (self.block(part).double().T for part in self.rows[:first].split(_ROWS))
        solved = (torch.linalg.solve_triangular(self.factor, block, upper=False) for block in blocks)
        return torch.cat([solution.square().sum(0) for solution in solved]).to(self.rows)


def _cholesky(matrix: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(matrix)
    if failed:
        raise HclError('The examples are too alike for so small a ridge. Raise ridge.')
    return factor


def _terms(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Two rising functions of the scores. A small score is about a probability, whose logit is about its logarithm."""
    scaled = scores.abs() / _KNEE
    return scores, scores.sign() * (scaled + (scaled.square() + 1).sqrt()).log()


def _fit_curve(terms: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Two positive slopes and a bias by logistic regression, and its loss. Platt's soft targets keep them finite."""
    positives = truth.sum()
    targets = torch.lerp(1 / (len(truth) - positives + 2), (positives + 1) / (positives + 2), truth)
    parameters = torch.tensor([1.0, 0.0, -4.0], device=terms.device, dtype=terms.dtype, requires_grad=True)
    optimiser = torch.optim.LBFGS([parameters], max_iter=30, tolerance_change=1e-8, line_search_fn='strong_wolfe')

    def curve() -> Tensor:
        return torch.cat([F.softplus(parameters[:2]) + 0.01, parameters[2:]])

    def loss(targets: Tensor = targets) -> Tensor:
        return F.binary_cross_entropy_with_logits(terms @ curve()[:2] + curve()[2], targets)

    def step() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    optimiser.step(step)
    return curve().detach(), loss(truth).detach()
