"""Logistic regression, a block of rows at a time: a softmax for one label a sample, and sigmoids for tags."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.functional.propagate import class_path_sum, subtree_sum
from hcl_mm.heads.head import Linear
from hcl_mm.heads.lbfgs import minimise
from hcl_mm.heads.scaling import position_blocks, take
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.io.progress import progress_bar

if TYPE_CHECKING:
    from hcl_mm.decision.blocks import Rows

_FEWEST_PASSES = 12
_MOST_PASSES = 30
_PRODUCTS = 1e11  # of a feature and a weight, in all the passes for one penalty
_BIAS_FEATURE = 0.1  # the bias is the weight of a feature that is always this, and has the same penalty
_CURVATURE = 0.5  # that a sample adds to the loss of its class, at a guess
_MOST_WHITENED = 1536  # features
_NO_CHANCE = -60.0  # a logit; the exponential of a lower one is slow

# From a block's number and its logits, which it may overwrite, to their summed loss and its gradient.
BlockLoss = Callable[[int, Tensor], tuple[Tensor, Tensor]]


def passes_for(rows: float, width: float, classes: float) -> int:
    """The most passes over the data for one penalty. The last ones change few answers, so large data gets fewer."""
    return int(min(max(_PRODUCTS / (rows * width * classes), _FEWEST_PASSES), _MOST_PASSES))


def fit_softmax(
    features: Tensor,
    possible: 'Rows',
    penalties: Sequence[float],
    offset: Callable[[Tensor], Tensor] | None = None,
    hierarchy: Hierarchy | None = None,
) -> list[Linear]:
    """A softmax head for each penalty. A coarse label asks for the summed probability of its possible classes.

    Args:
        features: ``(N, D)``, dense or sparse.
        possible: ``(N, classes)`` booleans: each sample's class, or all those that it could be.
        penalties: On the squared weights, against the summed loss; the largest first.
        offset: From some rows' positions to what is added to their logits in training. The layer learns what it lacks.
        hierarchy: Whose first nodes are the classes. A class's weights are then the sum along its path.
    """
    blocks = position_blocks(possible)
    marks = []
    counts = torch.zeros(possible.shape[1], dtype=torch.float64)
    for block in blocks:
        rows, classes = possible[block].nonzero(as_tuple=True)
        lengths = torch.bincount(rows, minlength=len(block))
        counts += torch.bincount(classes, 1 / lengths[rows], len(counts))
        marks.append([part.to(features.device) for part in (rows, classes, lengths)])

    def loss_of(number: int, logits: Tensor) -> tuple[Tensor, Tensor]:
        rows, classes, lengths = marks[number]
        if offset is not None:
            logits += offset(blocks[number])
        log_probs = logits.log_softmax(1)
        marked = log_probs[rows, classes]
        highest = torch.segment_reduce(marked, 'max', lengths=lengths, unsafe=True)
        masses = (marked - highest[rows]).exp()
        totals = torch.segment_reduce(masses, 'sum', lengths=lengths, unsafe=True)
        gradient = log_probs.clamp_min_(_NO_CHANCE).exp_()
        gradient[rows, classes] -= masses / totals[rows]
        return -(highest + totals.log()).sum(), gradient

    bias = torch.zeros(len(counts), device=features.device)
    return _solve_path(features, blocks, loss_of, bias, counts.to(bias), penalties, hierarchy)


def fit_sigmoids(features: Tensor, targets: 'Rows', penalties: Sequence[float]) -> list[Linear]:
    """A sigmoid head for each penalty.

    Args:
        features: ``(N, D)``, dense or sparse.
        targets: ``(N, classes)`` 0/1, with NaN for unknown.
        penalties: As for :func:`fit_softmax`.
    """
    blocks = position_blocks(targets)
    marks = []
    positives = torch.zeros(targets.shape[1])
    known = torch.zeros(targets.shape[1])
    for block in blocks:
        values = targets[block]
        positives += values.nansum(0)
        known += (~values.isnan()).sum(0)
        marks.append([cells.flatten().nonzero()[:, 0].to(features.device) for cells in (values > 0, values.isnan())])

    def loss_of(number: int, logits: Tensor) -> tuple[Tensor, Tensor]:
        true_cells, unknown_cells = marks[number]
        cells = logits.view(-1).index_fill_(0, unknown_cells, _NO_CHANCE)
        loss = F.softplus(cells).sum() - cells[true_cells].sum()
        cells.sigmoid_()[true_cells] -= 1
        cells[unknown_cells] = 0
        return loss, logits

    shares = ((positives + 0.5) / (known + 1)).to(features.device)
    return _solve_path(features, blocks, loss_of, shares.logit(), shares * features.shape[0], penalties)


def _solve_path(
    features: Tensor,
    blocks: Sequence[Tensor],
    loss_of: BlockLoss,
    first_bias: Tensor,
    counts: Tensor,
    penalties: Sequence[float],
    hierarchy: Hierarchy | None = None,
) -> list[Linear]:
    """Each penalty starts from the solution of the last. The parameters' last column is the bias."""
    samples, width = features.shape
    classes = len(counts)
    parts = [take(features, block) for block in blocks]
    passes = passes_for(samples, features._nnz() / samples + 1 if features.is_sparse else width, classes)

    def to_nodes(values: Tensor) -> Tensor:
        if hierarchy is None:
            return values
        return subtree_sum(F.pad(values.T, (0, len(hierarchy) - classes)), hierarchy).T.contiguous()

    def layer_of(parameters: Tensor) -> Linear:
        summed = parameters if hierarchy is None else class_path_sum(parameters, hierarchy, classes)
        return Linear(summed[:, :-1].contiguous(), first_bias + _BIAS_FEATURE * summed[:, -1])

    node_counts = to_nodes(counts[:, None])
    axes, variances = _principal_axes(features)
    curvatures = _CURVATURE * node_counts * (1 - node_counts / samples).clamp_min(0) * variances

    def solve(start: Tensor, penalty: float) -> Tensor:
        def loss_and_gradient(parameters: Tensor) -> tuple[float, Tensor]:
            layer = layer_of(parameters)
            loss = (penalty / 2 * parameters.square().sum()).double()
            weight_gradient = parameters.new_zeros(width, classes)
            bias_gradient = parameters.new_zeros(classes)
            for number, part in enumerate(parts):
                block_loss, gradient = loss_of(number, layer(part))
                loss += block_loss
                weight_gradient.addmm_(part.t(), gradient)
                bias_gradient += gradient.sum(0)
            bar.update()
            gradient = torch.cat([weight_gradient.T, _BIAS_FEATURE * bias_gradient[:, None]], 1)
            return float(loss), to_nodes(gradient) + penalty * parameters

        def precondition(gradient: Tensor) -> Tensor:
            if axes is None:
                return gradient / (curvatures + penalty)
            return (gradient @ axes / (curvatures + penalty)) @ axes.T

        return minimise(loss_and_gradient, start, precondition, passes)

    layers = []
    parameters = torch.zeros_like(curvatures)
    with progress_bar('Solving a head', passes * len(penalties), 'pass') as bar:
        for penalty in penalties:
            parameters = solve(parameters, penalty)
            layers.append(layer_of(parameters))
    return layers


def _principal_axes(features: Tensor) -> tuple[Tensor | None, Tensor]:
    """With the bias's feature: the axes, and the mean square along each. None stands for the features' own axes."""
    samples, width = features.shape
    if features.is_sparse or width > _MOST_WHITENED:
        squares = features.square().sum(0).to_dense() / samples
        return None, F.pad(squares, (0, 1), value=_BIAS_FEATURE**2)
    features = F.pad(features, (0, 1), value=_BIAS_FEATURE)
    variances, axes = torch.linalg.eigh((features.T @ features / samples).double())
    return axes.float(), variances.float().clamp_min(0)
