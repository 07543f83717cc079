"""A model's classes, read at each level of their hierarchy."""

import numpy as np
from scipy import sparse

from hcl_mm.hierarchy import LabelSpace


def level_groups(space: LabelSpace) -> list[sparse.csr_array]:
    """For each depth, ``(classes, groups)`` with 1 where a class belongs to a group.

    A group is a node of that depth with the classes at or below it, or else a class that lies higher up, alone. So
    every level has all the classes, and the deepest has a group a class. In a DAG a class may be in several.
    """
    count, depths = len(space.classes), space.hierarchy.depths
    under, alone = space.hierarchy.closure[:count].astype(np.int64), sparse.eye(count, dtype=np.int64, format='csr')
    return [
        sparse.csr_array(sparse.hstack([under[:, depths == depth], alone[:, depths[:count] < depth]]))
        for depth in range(1, space.hierarchy.depth + 1)
    ]


def mean_iou(confusion: np.ndarray, groups: sparse.csr_array) -> float:
    """From counts by true and predicted class: the mean, in percent, over the groups that occur as either."""
    true = groups.T @ confusion
    both = (true * groups.T.toarray()).sum(1)
    either = true.sum(1) + groups.T @ confusion.sum(0) - both
    return 100 * float(np.mean(both[either > 0] / either[either > 0]))
