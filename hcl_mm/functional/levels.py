"""A model's classes, read at each level of their hierarchy."""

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
