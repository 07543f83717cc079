"""What the experiments on predicting share: linear heads on frozen features, and the image sets."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.difficulty import FeatureCache
from hcl_mm.formats.annotations.files import read_class_folders
from hcl_mm.io.images import IMAGE_SUFFIXES

DECAYS = (1e-1, 1e-2, 1e-3)
Head = Callable[[Tensor], Tensor]


def fit_head(rows: Tensor, targets: Tensor, decay: float, steps: int = 40) -> Head:
    """Logistic regression on standardised rows: a softmax for ``(N,)`` indices, sigmoids for ``(N, C)`` 0/1."""
    is_single, mean, spread = targets.dim() == 1, rows.mean(0), rows.std(0).clamp_min(1e-6)
    rows, width = (rows - mean) / spread, int(targets.max()) + 1 if is_single else targets.shape[1]
    weight = torch.zeros(rows.shape[1], width, requires_grad=True)
    bias = (torch.zeros(width) if is_single else targets.mean(0).logit(1e-4)).requires_grad_()
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=steps, history_size=10, line_search_fn='strong_wolfe')

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = rows @ weight + bias
        fit = (
            F.cross_entropy(logits, targets)
            if is_single
            else F.binary_cross_entropy_with_logits(logits, targets) * width
        )
        (total := fit + decay / 2 * weight.square().sum()).backward()
        return total

    optimiser.step(loss)

    def head(new: Tensor) -> Tensor:
        logits = ((new - mean) / spread @ weight + bias).detach()
        return logits.softmax(1) if is_single else logits.sigmoid()

    return head


def best_decay(rows: Tensor, labels: Tensor) -> float:
    """By the accuracy on a random fifth of these training rows."""
    held = torch.rand(len(rows), generator=torch.Generator().manual_seed(0)) < 0.2
    right = [(fit_head(rows[~held], labels[~held], d)(rows[held]).argmax(1) == labels[held]).sum() for d in DECAYS]
    return DECAYS[int(np.argmax(right))]


def image_split(root: Path, split: str, cache: FeatureCache) -> tuple[Tensor, Tensor, tuple[str, ...]]:
    """A split's features, its labels, and the training classes. A class is known by its last folder's name."""
    classes = read_class_folders(root / 'train', IMAGE_SUFFIXES).classes or ()
    position = {name.rpartition('/')[2]: index for index, name in enumerate(classes)}
    samples = read_class_folders(root / split, IMAGE_SUFFIXES)
    labels = torch.tensor([position[own[0].rpartition('/')[2]] for own in samples.labels])
    return torch.from_numpy(np.concatenate(list(cache.read(samples.files or [])))), labels, classes
