"""MMSegmentation's decode heads."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from mmseg import evaluation
from mmseg.models.losses import CrossEntropyLoss, OhemCrossEntropy
from mmseg.models.losses.focal_loss import FocalLoss
from torch import Tensor, nn

from hcl_mm.adapters.base import HeadLoss, MatchedHeads, ProjectHook, ProjectMetric
from hcl_mm.adapters.mask_difficulty import DifficultyHook
from hcl_mm.adapters.patches import FrozenBackbone, SampleMask
from hcl_mm.errors import HclError, listing
from hcl_mm.functional.levels import mask_metrics
from hcl_mm.functional.pixels import NEVER, coarse_classes, leaves_below, merge_coarse
from hcl_mm.nn.steering import Steering
from hcl_mm.samples.table import INNER_LABELS
from hcl_mm.type_aliases import Keywords

__all__ = ['CurriculumHook', 'DifficultyHook', 'FrozenBackbone', 'HierarchicalMetric', 'IoUMetric', 'SampleMask']


class CurriculumHook(ProjectHook):
    """HCL on each pixel of the decode and auxiliary heads. It also takes the arguments of :class:`ProjectHook`.

    Args:
        inner_labels: What a pixel says whose class has other classes below it, as ``shoes`` has ``boots``.
            ``'unknown'``: that it is one of those, which it then trains. ``'skip'`` ignores such pixels in training.
            With either, the model never predicts that class. ``'class'``: that it is none of those.
    """

    SUPPORTED = 'a decode head with a channel a class, and CrossEntropyLoss, OhemCrossEntropy or FocalLoss'

    def __init__(self, *arguments: Any, inner_labels: str = 'class', **options: Any) -> None:
        super().__init__(*arguments, **options)
        if inner_labels not in INNER_LABELS:
            raise HclError(f'inner_labels={inner_labels!r} must be one of {listing(INNER_LABELS)}.')
        self.inner_labels = inner_labels
        self._silenced: list[tuple[Tensor, Tensor]] = []

    def heads_of(self, module: Any) -> list[HeadLoss]:
        """A head for each supported loss in the module's ``loss_decode``."""
        if not hasattr(module, 'loss_decode') or getattr(module, 'out_channels', 1) == 1:
            return []
        return [
            HeadLoss(module, loss, 'sigmoid' if getattr(loss, 'use_sigmoid', False) else 'softmax')
            for loss in module.loss_decode.modules()
            if isinstance(loss, CrossEntropyLoss | OhemCrossEntropy | FocalLoss)
        ]

    def fit(self, model: nn.Module, names: Sequence[str] | None, source: str = 'The config') -> MatchedHeads:
        """Also find the coarse classes."""
        matched = super().fit(model, names, source)
        coarse = () if self.inner_labels == 'class' else tuple(coarse_classes(matched.space).tolist())
        if coarse and self.inner_labels == 'unknown' and matched.space.activation != 'softmax':
            raise HclError(
                f'{source}: coarse masks, such as {listing([matched.space.classes[coarse[0]]])}, need a softmax loss. '
                'Use CrossEntropyLoss without use_sigmoid, or keep them as classes with --inner-labels class.'
            )
        return matched._replace(coarse=coarse)

    def start(self, matched: MatchedHeads) -> Steering:
        """Also have every loss of those heads read the coarse pixels, before it is steered."""
        steering = super().start(matched)
        if not matched.coarse:
            return steering
        heads: set[Any] = {head.module for head in matched.heads}
        for head in heads:
            bias = head.conv_seg.bias
            self._silenced.append((bias, torch.tensor(matched.coarse, device=bias.device)))
            read = partial(self._read_coarse, leaves_below(matched.space).to(bias.device), head.ignore_index)
            losses = head.loss_decode if isinstance(head.loss_decode, nn.ModuleList) else [head.loss_decode]
            self._handles += [loss.register_forward_pre_hook(read, prepend=True) for loss in losses]
        self._silence_coarse()
        return steering

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        super().after_train_iter(runner, batch_idx, data_batch, outputs)
        self._silence_coarse()

    @torch.no_grad()
    def _silence_coarse(self) -> None:
        """By their bias, which a checkpoint keeps. This is repeated, as weight decay would undo it."""
        for bias, coarse in self._silenced:
            bias.index_fill_(0, coarse, NEVER)

    def _read_coarse(self, below: Tensor, ignore_index: int, loss: nn.Module, arguments: tuple) -> tuple:
        logits, target, *rest = arguments
        if self.inner_labels == 'unknown':
            return merge_coarse(logits, target, below), target, *rest
        is_coarse = below.any(1)[target.clamp(0, len(below) - 1)]
        return logits, target.masked_fill(is_coarse, ignore_index), *rest

    def steer(self, loss: Steering, head: HeadLoss, logits: Tensor, target: Any, others: Keywords) -> Tensor:
        """Steer each pixel that is not ignored, and whose weight is not 0.

        Args:
            logits: ``(N, classes, H, W)``.
            target: ``(N, H, W)`` class indices.
        """
        counted = target != getattr(head.loss, 'ignore_label', head.module.ignore_index)
        if others.get('weight') is not None:
            counted = counted & (others['weight'] > 0)
        return loss.steer(logits, target, counted)


class HierarchicalMetric(ProjectMetric):
    """``hier/level1_miou``, ..., with each pixel's true and predicted class read at that level; and ``hier/severity``.

    A coarse pixel counts at the levels down to its label's.
    """

    def result_of(self, sample: dict) -> tuple[np.ndarray, np.ndarray]:
        """The cells of the image's confusion matrix that are not empty, and their counts."""
        count = len(self.matched.space.classes)
        predicted = sample['pred_sem_seg']['data'].flatten().long()
        true = sample['gt_sem_seg']['data'].flatten().long().to(predicted.device)
        counted = (true != self.matched.heads[0].module.ignore_index) & (true >= 0) & (true < count)
        counts = (true * count + predicted)[counted].bincount().cpu().numpy()
        return np.flatnonzero(counts), counts[counts > 0]

    def compute_metrics(self, results: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
        """Add up the confusion matrices, and score them."""
        count = len(self.matched.space.classes)
        cells, counts = map(np.concatenate, zip(*results))
        confusion = np.bincount(cells, counts, count * count).reshape(count, count)
        return mask_metrics(confusion, self.matched.space, self.matched.coarse)


class IoUMetric(evaluation.IoUMetric, ProjectMetric):
    """MMSegmentation's, without the coarse pixels, where it would count every right leaf as a mistake."""

    default_prefix = None

    def intersect_and_union(self, predicted: Tensor, true: Tensor, num_classes: int, ignore_index: int) -> Any:
        is_coarse = torch.isin(true, true.new_tensor(self.matched.coarse))
        return super().intersect_and_union(
            predicted, true.masked_fill(is_coarse, ignore_index), num_classes, ignore_index
        )
