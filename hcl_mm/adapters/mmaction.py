"""MMAction2's recognisers."""

from typing import Any

import torch
import torch.nn.functional as F
from mmaction.models import BaseHead, BCELossWithLogits, CBFocalLoss, CrossEntropyLoss
from torch import Tensor

from hcl_mm.adapters.base import Head, ProjectHook, ProjectMetric
from hcl_mm.decision.metrics import MetricOptions, MetricSums
from hcl_mm.errors import HclError
from hcl_mm.functional.nodes import widen

_ACTIVATIONS = {CrossEntropyLoss: 'softmax', BCELossWithLogits: 'sigmoid', CBFocalLoss: 'sigmoid'}


class CurriculumHook(ProjectHook):
    """HCL on a recogniser's ``cls_head``. It takes the arguments of :class:`ProjectHook`."""

    SUPPORTED = 'a recogniser whose cls_head has CrossEntropyLoss, BCELossWithLogits or CBFocalLoss'

    def heads_of(self, module: Any) -> list[Head]:
        loss = module.loss_cls if isinstance(module, BaseHead) else None
        return [Head(module, module.loss_cls, own) for kind, own in _ACTIVATIONS.items() if isinstance(loss, kind)]


class HierarchicalMetric(ProjectMetric):
    """The ``hier/`` metrics of ``docs/metrics.md``, with the accuracy at each level."""

    def result_of(self, sample: dict) -> tuple[Tensor, Tensor]:
        head, count = self.fit.heads[0], len(self.fit.space.classes)
        scores, label = (  # MMAction2 1.2 renamed them
            sample[name] if name in sample else sample[f'{name}s']['item'] for name in ('pred_score', 'gt_label')
        )
        scores, label = scores.reshape(-1, count).float().mean(0).cpu(), label.cpu()
        if head.module.average_clips != 'prob':
            scores = scores.softmax(0) if head.activation == 'softmax' else scores.sigmoid()
        if len(label) == 1 and not 0 <= label < count:
            raise HclError(f'A video has the label {int(label)}, for {count} classes. Give the evaluation data labels.')
        return scores, (F.one_hot(label[0], count) if len(label) == 1 else label).bool()

    def compute_metrics(self, results: list[tuple[Tensor, Tensor]]) -> dict[str, float]:
        space, (scores, truth) = self.fit.space, map(torch.stack, zip(*results))
        sums = MetricSums(space.hierarchy, MetricOptions())
        sums.add_outputs(scores, widen(truth, space.hierarchy), space)
        return sums.result()
