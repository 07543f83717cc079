"""MMSegmentation's decode heads."""

from typing import Any

import numpy as np
from mmseg.models.losses import CrossEntropyLoss, OhemCrossEntropy
from mmseg.models.losses.focal_loss import FocalLoss
from torch import Tensor

from hcl_mm.adapters.base import HeadLoss, ProjectHook, ProjectMetric
from hcl_mm.functional.levels import level_groups, mean_iou
from hcl_mm.nn.steering import Steering
from hcl_mm.type_aliases import Keywords


class CurriculumHook(ProjectHook):
    """HCL on each pixel of the decode and auxiliary heads. It takes the arguments of :class:`ProjectHook`."""

    SUPPORTED = 'a decode head with a channel a class, and CrossEntropyLoss, OhemCrossEntropy or FocalLoss'

    def heads_of(self, module: Any) -> list[HeadLoss]:
        """A head for each supported loss in the module's ``loss_decode``."""
        if not hasattr(module, 'loss_decode') or getattr(module, 'out_channels', 1) == 1:
            return []
        return [
            HeadLoss(module, loss, 'sigmoid' if getattr(loss, 'use_sigmoid', False) else 'softmax')
            for loss in module.loss_decode.modules()
            if isinstance(loss, CrossEntropyLoss | OhemCrossEntropy | FocalLoss)
        ]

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
    """``hier/level1_miou``, ...: mIoU with each pixel's true and predicted class read at that level."""

    def result_of(self, sample: dict) -> tuple[np.ndarray, np.ndarray]:
        """The cells of the image's confusion matrix that are not empty, and their counts."""
        count = len(self.matched.space.classes)
        predicted = sample['pred_sem_seg']['data'].flatten().long()
        true = sample['gt_sem_seg']['data'].flatten().long().to(predicted.device)
        counted = (true != self.matched.heads[0].module.ignore_index) & (true >= 0) & (true < count)
        counts = (true * count + predicted)[counted].bincount().cpu().numpy()
        return np.flatnonzero(counts), counts[counts > 0]

    def compute_metrics(self, results: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
        """Add up the confusion matrices, and compute the mIoU at each level."""
        count = len(self.matched.space.classes)
        cells, counts = map(np.concatenate, zip(*results))
        confusion = np.bincount(cells, counts, count * count).reshape(count, count)
        if not len(cells):
            return {}
        levels = enumerate(level_groups(self.matched.space), 1)
        return {f'level{depth}_miou': mean_iou(confusion, groups) for depth, groups in levels}
