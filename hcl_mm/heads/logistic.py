"""Logistic regression by L-BFGS: a softmax for one label a sample, and sigmoids for tags."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.propagate import class_path_sum
from hcl_mm.heads.gaussian import Linear
from hcl_mm.hierarchy import Hierarchy

_STEPS = 30


def fit_softmax(
    features: Tensor,
    possible: Tensor,
    penalties: Sequence[float],
    offset: Tensor | None = None,
    hierarchy: Hierarchy | None = None,
) -> list[Linear]:
    """A softmax head for each penalty. A coarse label asks for the summed probability of its possible classes.

    Args:
        features: ``(N, D)``, dense or sparse.
        possible: ``(N, classes)`` booleans: each sample's class, or all those that it could be.
        penalties: On the squared weights, against the summed loss; the largest first.
        offset: ``(classes,)`` or ``(N, classes)``, added to the logits in training. The layer learns what it lacks.
        hierarchy: Whose first nodes are the classes. A class's weights are then the sum along its path.
    """
    classes = possible.shape[1]
    impossible = torch.zeros(possible.shape, device=possible.device).masked_fill(~possible, -1e4)

    def weight_of(parameters: Tensor) -> Tensor:
        return parameters if hierarchy is None else class_path_sum(parameters, hierarchy, classes)

    def loss_of(logits: Tensor) -> tuple[Tensor, Tensor]:
        logits = logits if offset is None else logits + offset
        log_probs = logits.log_softmax(1)
        log_shares = (logits + impossible).log_softmax(1)
        shares = log_shares.clamp_min(-60).exp() * possible
        loss = (shares * (log_shares - log_probs)).sum()
        return loss, log_probs.clamp_min(-60).exp() - shares

    rows = classes if hierarchy is None else len(hierarchy)
    bias = torch.zeros(classes, device=possible.device)
    return _solve_path(features, rows, bias, weight_of, loss_of, penalties)


def fit_sigmoids(features: Tensor, targets: Tensor, penalties: Sequence[float]) -> list[Linear]:
    """A sigmoid head for each penalty.

    Args:
        features: ``(N, D)``, dense or sparse.
        targets: ``(N, classes)`` 0/1, with NaN for unknown.
        penalties: As for :func:`fit_softmax`.
    """
    known = (~targets.isnan()).float()
    targets = targets.nan_to_num()

    def loss_of(logits: Tensor) -> tuple[Tensor, Tensor]:
        loss = F.binary_cross_entropy_with_logits(logits, targets, known, reduction='sum')
        return loss, (logits.sigmoid() - targets) * known

    bias = ((targets.sum(0) + 0.5) / (known.sum(0) + 1)).logit()
    return _solve_path(features, targets.shape[1], bias, lambda weight: weight, loss_of, penalties)


def _solve_path(
    features: Tensor,
    rows: int,
    first_bias: Tensor,
    weight_of: Callable[[Tensor], Tensor],
    loss_of: Callable[[Tensor], tuple[Tensor, Tensor]],
    penalties: Sequence[float],
) -> list[Linear]:
    """Each penalty starts from the solution of the last. ``loss_of`` gives the summed loss and its gradient."""
    parameters = torch.zeros(rows, features.shape[1], device=first_bias.device, requires_grad=True)
    shift = torch.zeros_like(first_bias, requires_grad=True)
    # The bias acts as a feature that is always this, which makes its curvature like the weights'.
    constant = 0.1
    transposed = features.t()

    def solve(penalty: float) -> Linear:
        optimiser = torch.optim.LBFGS(
            [parameters, shift], max_iter=_STEPS, history_size=6, line_search_fn='strong_wolfe'
        )

        def closure() -> Tensor:
            optimiser.zero_grad()
            weight = weight_of(parameters)
            with torch.no_grad():
                loss, gradient = loss_of(features @ weight.T + first_bias + constant * shift)
            size = penalty / 2 * (parameters.square().sum() + shift.square().sum())
            weight_gradient = (transposed @ gradient).T
            (size + (weight * weight_gradient).sum() + constant * shift @ gradient.sum(0)).backward()
            return loss + size.detach()

        optimiser.step(closure)
        return Linear(weight_of(parameters).detach().clone(), first_bias + constant * shift.detach())

    return [solve(penalty) for penalty in penalties]
