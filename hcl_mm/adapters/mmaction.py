"""MMAction2's recognisers."""

from typing import Any

import torch
import torch.nn.functional as F
from mmaction.models import BaseHead, BCELossWithLogits, CBFocalLoss, CrossEntropyLoss
from torch import Tensor

from hcl_mm.adapters.base import HeadLoss, ProjectHook, ProjectMetric
from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.errors import HclError
from hcl_mm.functional.nodes import widen

_ACTIVATIONS = {CrossEntropyLoss: 'softmax', BCELossWithLogits: 'sigmoid', CBFocalLoss: 'sigmoid'}


class CurriculumHook(ProjectHook):
    """HCL on a recogniser's ``cls_head``. It takes the arguments of :class:`ProjectHook`."""

    SUPPORTED = 'a recogniser whose cls_head has CrossEntropyLoss, BCELossWithLogits or CBFocalLoss'

    def heads_of(self, module: Any) -> list[HeadLoss]:
        """The module as a head, if it is a ``cls_head`` with a supported loss."""
        loss = module.loss_cls if isinstance(module, BaseHead) else None
        return [
            HeadLoss(module, module.loss_cls, activation)
            for kind, activation in _ACTIVATIONS.items()
            if isinstance(loss, kind)
        ]


class HierarchicalMetric(ProjectMetric):
    """The ``hier/`` metrics of ``docs/metrics.md``, with the accuracy at each level."""

    def result_of(self, sample: dict) -> tuple[Tensor, Tensor]:
        """The video's ``(classes,)`` probabilities, and booleans of its true classes."""
        head = self.matched.heads[0]
        count = len(self.matched.space.classes)
        scores = _field(sample, 'pred_score').reshape(-1, count).float().mean(0).cpu()
        label = _field(sample, 'gt_label').cpu()
        if head.module.average_clips != 'prob':
            scores = scores.softmax(0) if head.activation == 'softmax' else scores.sigmoid()
        if len(label) == 1 and not 0 <= label < count:
            raise HclError(f'A video has the label {int(label)}, for {count} classes. Give the evaluation data labels.')
        if len(label) == 1:
            label = F.one_hot(label[0], count)
        return scores, label.bool()

    def compute_metrics(self, results: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
        """Score all the videos together."""
        space = self.matched.space
        scores, truth = map(torch.stack, zip(*results))
        sums = MetricSums(space.hierarchy, MetricOptions())
        sums.add_outputs(scores, widen(truth, space.hierarchy), space)
        return sums.result()


def _field(sample: dict, name: str) -> Tensor:
    """A tensor of the sample, also under the name that it had before MMAction2 1.2."""
    if name in sample:
        return sample[name]
    return sample[f'{name}s']['item']
