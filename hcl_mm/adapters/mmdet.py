"""MMDetection's box heads and dense heads."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from faster_coco_eval import COCO, COCOeval_faster
from mmdet.models import CrossEntropyLoss, FocalLoss, QualityFocalLoss, RPNHead, SeesawLoss, VarifocalLoss
from scipy import sparse
from torch import Tensor
from torchvision.ops import batched_nms

from hcl_mm.adapters.base import HeadLoss, ProjectHook, ProjectMetric
from hcl_mm.functional.levels import level_groups
from hcl_mm.nn.steering import Steering
from hcl_mm.type_aliases import JsonObject, Keywords

_LOSSES = (CrossEntropyLoss, FocalLoss, QualityFocalLoss, VarifocalLoss, SeesawLoss)
_SAME_OBJECT = 0.5  # the IoU past which two boxes of one group are one answer


class CurriculumHook(ProjectHook):
    """HCL on each box or anchor of the heads that classify. It takes the arguments of :class:`ProjectHook`.

    A softmax box head's background is one more node at the top of the tree.
    """

    SUPPORTED = f'a head whose loss_cls takes logits, and is one of {", ".join(kind.__name__ for kind in _LOSSES)}'
    REFUSED = {
        'FreeAnchorRetinaHead': 'which computes a loss of its own over bags of anchors',
        'AutoAssignHead': 'which computes a loss of its own over weighted positions',
        'GroundingDINOHead': 'whose logits are of the words in a prompt',
        'ATSSVLFusionHead': 'whose logits are of the words in a prompt',
    }

    def heads_of(self, module: Any) -> list[HeadLoss]:
        """The module as a head, if its ``loss_cls`` is supported. A region proposal head is left alone."""
        loss = getattr(module, 'loss_cls', None)
        if not isinstance(loss, _LOSSES) or getattr(loss, 'activated', False) or isinstance(module, RPNHead):
            return []
        is_sigmoid = module.loss_cls.use_sigmoid
        has_background = not is_sigmoid and not isinstance(loss, SeesawLoss)
        activation = 'sigmoid' if is_sigmoid else 'softmax'
        return [HeadLoss(module, module.loss_cls, activation, has_background)]

    def steer(self, loss: Steering, head: HeadLoss, logits: Tensor, target: Any, others: Keywords) -> Tensor:
        """Steer each box or anchor whose weight is not 0.

        Args:
            logits: ``(..., outputs)``, a row for each box or anchor.
            target: Class indices, targets of the logits' shape, or a pair of ``(N,)`` labels and qualities.
        """
        if not logits.numel():
            return logits
        rows = logits.flatten(0, -2)
        weight = others.get('weight', others.get('label_weights'))
        counted = None
        if weight is not None:
            counted = weight.reshape(len(rows), -1).amax(1) > 0
        if isinstance(target, tuple):  # each box's label, and its quality
            labels = target[0]
            qualities = target[1]
            one_hot = labels[:, None] == torch.arange(rows.shape[1], device=rows.device)
            target = one_hot * qualities[:, None]
        target = target.reshape_as(rows) if target.shape == logits.shape else target.flatten()
        if isinstance(head.loss, SeesawLoss):  # the last two logits tell object from background
            return torch.cat([loss.steer(rows[:, :-2], target, counted), rows[:, -2:]], 1)
        return loss.steer(rows, target, counted).view_as(logits)


class _Boxes(NamedTuple):
    """``values`` are the scores of predicted boxes, and the crowd flags of true ones."""

    corners: np.ndarray
    labels: np.ndarray
    values: np.ndarray

    def into(self, groups: sparse.csr_array) -> '_Boxes':
        """A box for each group that its class is in."""
        rows, labels = groups[self.labels].nonzero() if len(self.labels) else (self.labels, self.labels)
        return _Boxes(self.corners[rows], labels, self.values[rows])

    def without_repeats(self, is_merged: np.ndarray) -> '_Boxes':
        """A detector may call one object both a dog and a cat, which is one animal."""
        kept = ~is_merged[self.labels]
        if not kept.all():
            corners, labels, scores = map(torch.from_numpy, self)
            kept[batched_nms(corners, scores, labels, _SAME_OBJECT).numpy()] = True
        return _Boxes(*(column[kept] for column in self))


class HierarchicalMetric(ProjectMetric):
    """``hier/level1_ap``, ``hier/level1_ap50``, ...: COCO's box AP with each box's class read at that level.

    It is COCO's whatever the data set's own protocol, so a box of a class that LVIS did not check in an image counts as
    false. Where a level merges classes, boxes that overlap by more than half are merged too.
    """

    def result_of(self, sample: dict) -> tuple:
        """The image's path, and its ``(K, 4)`` predicted boxes with their ``(K,)`` labels and scores."""
        boxes, labels, scores = (sample['pred_instances'][name].cpu() for name in ('bboxes', 'labels', 'scores'))
        return sample['img_path'], boxes.float().numpy(), labels.numpy(), scores.float().numpy()

    def compute_metrics(self, results: list[tuple]) -> dict[str, float]:
        """Compute the box AP at each level."""
        # From the data set, since a pipeline may have resized the true boxes, or not have loaded them.
        images = map(self.dataset.get_data_info, range(len(self.dataset)))
        truth = {image['img_path']: _true_boxes(image.get('instances', [])) for image in images}
        metrics = {}
        for depth, groups in enumerate(level_groups(self.matched.space), 1):
            true = (truth[path].into(groups) for path, *_ in results)
            is_merged = groups.sum(0) > 1
            predicted = (_Boxes(*boxes).into(groups).without_repeats(is_merged) for _, *boxes in results)
            if precisions := _precisions(true, predicted):
                metrics[f'level{depth}_ap'] = 100 * float(np.mean(precisions))
                metrics[f'level{depth}_ap50'] = 100 * float(np.mean(precisions, 0)[0])
        return metrics


def _true_boxes(instances: list[dict]) -> _Boxes:
    corners = np.array([instance['bbox'] for instance in instances], float).reshape(-1, 4)
    labels = np.array([instance['bbox_label'] for instance in instances], int)
    crowd_flags = np.array([instance['ignore_flag'] for instance in instances], int)
    return _Boxes(corners, labels, crowd_flags)


def _precisions(true: Iterable[_Boxes], predicted: Iterable[_Boxes]) -> list[np.ndarray]:
    """COCO's AP at each IoU threshold, for each group that has a true box. Both arguments go image by image.

    COCO's evaluators go through every pair of an image and a category, which is 24 million for LVIS. So each group is
    scored apart, on the images in which it is true or predicted.
    """
    predicted_by_group = _by_group(predicted)
    precisions = []
    for group, true_rows in _by_group(true).items():
        if true_rows[:, -1].all():  # crowds alone
            continue
        predicted_rows = predicted_by_group.pop(group, true_rows[:0])
        images = np.union1d(true_rows[:, 0], predicted_rows[:, 0]).astype(int).tolist()
        scoring = COCOeval_faster(
            _as_coco(true_rows, images, 'iscrowd'),
            _as_coco(predicted_rows, images, 'score'),
            'bbox',
            print_function=lambda *_: None,
        )
        scoring.params.areaRng = scoring.params.areaRng[:1]  # all sizes together
        scoring.params.maxDets = [100]
        scoring.evaluate()
        scoring.accumulate()
        precision = scoring.eval['precision']
        precisions.append(precision.reshape(len(precision), -1).mean(1))
    return precisions


def _by_group(by_image: Iterable[_Boxes]) -> dict[int, np.ndarray]:
    """For each group, a row a box: its image's number, its 4 corners, and its value."""
    labels = []
    tables = []
    for image, boxes in enumerate(by_image):
        labels.append(boxes.labels)
        tables.append(np.column_stack([np.full(len(boxes.labels), image), boxes.corners, boxes.values]))
    all_labels = np.concatenate(labels)
    order = all_labels.argsort(kind='stable')
    groups, starts = np.unique(all_labels[order], return_index=True)
    return dict(zip(groups.tolist(), np.split(np.concatenate(tables)[order], starts[1:])))


def _as_coco(rows: np.ndarray, images: list[int], value_key: str) -> COCO:
    boxes = []
    for number, (image, left, top, right, bottom, value) in enumerate(rows.tolist(), 1):
        box: JsonObject = {'id': number, 'image_id': int(image), 'category_id': 0, 'iscrowd': 0, 'area': 1}
        box['bbox'] = [left, top, right - left, bottom - top]
        box[value_key] = int(value) if value_key == 'iscrowd' else value
        boxes.append(box)
    return COCO({'images': [{'id': image} for image in images], 'categories': [{'id': 0}], 'annotations': boxes})
