"""A model's classes, read at each level of their hierarchy."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hcl_mm.hierarchy import LabelSpace


def level_groups(space: LabelSpace) -> list[sparse.csr_array]:
    """For each depth, ``(classes, groups)`` with 1 where a class belongs to a group.

    A group is a node of that depth with the classes at or below it, or else a class that lies higher up, alone. So
    every level has all the classes, and the deepest has a group a class. In a DAG a class may be in several.
    """
    num_classes = len(space.classes)
    depths = space.hierarchy.depths
    ancestry = space.hierarchy.closure[:num_classes].astype(np.int64)
    identity = sparse.eye(num_classes, dtype=np.int64, format='csr')
    return [
        sparse.csr_array(sparse.hstack([ancestry[:, depths == depth], identity[:, depths[:num_classes] < depth]]))
        for depth in range(1, space.hierarchy.depth + 1)
    ]


def mean_iou(confusion: np.ndarray, groups: sparse.csr_array) -> float:
    """The mean intersection over union, in percent, of the groups that are true or predicted somewhere.

    Args:
        confusion: ``(classes, classes)`` counts, by true and predicted class.
        groups: ``(classes, groups)``, one level of :func:`level_groups`.
    """
    by_true_group = groups.T @ confusion
    intersection = (by_true_group * groups.T.toarray()).sum(1)
    union = by_true_group.sum(1) + groups.T @ confusion.sum(0) - intersection
    return 100 * float(np.mean(intersection[union > 0] / union[union > 0]))


def mask_metrics(confusion: np.ndarray, space: LabelSpace, coarse: Sequence[int] = ()) -> dict[str, float]:
    """The mIoU at each level, and the mean distance of the mistakes. One that no pixel defines is left out.

    Args:
        confusion: ``(classes, classes)`` pixels, by true and predicted class.
        coarse: The classes that only say "one of those below". Their pixels do not count at deeper levels, nor as
            mistakes.
    """
    tree = space.hierarchy
    count = len(space.classes)
    is_exact = ~np.isin(np.arange(count), coarse)
    metrics = {}
    for depth, groups in enumerate(level_groups(space), 1):
        counted = confusion * (is_exact | (tree.depths[:count] >= depth))[:, None]
        if counted.any():
            metrics[f'level{depth}_miou'] = mean_iou(counted, groups)
    true, predicted = np.nonzero(confusion * is_exact[:, None] * ~np.eye(count, dtype=bool))
    if len(true):
        shared = tree.closure[true].multiply(tree.closure[predicted])
        nearness = shared.multiply((tree.depth - tree.heights)[None]).max(axis=1).toarray().ravel()
        metrics['severity'] = float(np.average(tree.depth - nearness, weights=confusion[true, predicted]))
    return metrics
