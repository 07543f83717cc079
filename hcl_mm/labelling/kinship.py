"""How far a label lies from each class, in three steps."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from hcl_mm.decision.operating import ancestry_of, coherent_scores
from hcl_mm.hierarchy import LabelSpace


class Kinship:
    """A class's *family* is the lowest node that holds it and another class. Its *branch* is the top node above it.

    Attributes:
        classes_under: Sparse ``(C, classes)`` booleans: the classes that each node leaves possible as a label.
        tree_order: ``(classes,)`` ranks in which relatives are next to each other.
    """

    def __init__(self, space: LabelSpace) -> None:
        self.space = space
        tree = space.hierarchy
        classes = len(space.classes)
        root = len(tree)
        under = sparse.csr_array(tree.closure[:classes].T)
        self.classes_under = sparse.vstack([sparse.eye_array(classes, dtype=bool), under[classes:]], format='csr')
        sizes = np.append(under.sum(axis=1), classes)
        up = ancestry_of(space, torch.device('cpu')).up.numpy()
        families = np.arange(classes)
        for _ in range(tree.depth):
            families = np.where(sizes[families] > 1, families, up[families])
        branches = families
        for _ in range(tree.depth):
            branches = np.where(up[branches] == root, branches, up[branches])
        self._families = torch.from_numpy(families)
        self._branches = torch.from_numpy(branches)
        step_sizes = [sizes[families] - 1, sizes[branches] - sizes[families], classes - sizes[branches]]
        self._step_sizes = torch.from_numpy(np.stack(step_sizes)).clamp_min(1)
        self.tree_order = torch.tensor(sorted(range(classes), key=tree.path)).argsort()

    def possible(self, labels: Tensor) -> Tensor:
        """``(N, classes)`` booleans: each label's class, or all those under a coarse one."""
        return torch.from_numpy(self.classes_under[labels.numpy()].toarray())

    def family_sums(self, probs: Tensor) -> Tensor:
        """``(N, classes)``: the probability of each class's family."""
        return F.pad(coherent_scores(probs, self.space), (0, 1), value=1)[:, self._families]

    def steps(self, labels: Tensor) -> Tensor:
        """``(N, classes, 4)``: the chance of each label, given the true class and one of four ways to label it.

        The label is right, or drawn evenly from the class's family, the rest of its branch, or the other branches.
        """
        is_above = F.pad(torch.from_numpy(self.space.hierarchy.closure[labels.numpy()].toarray()), (0, 1), value=True)
        is_right = self.possible(labels)
        in_family = is_above[:, self._families] | is_right
        in_branch = is_above[:, self._branches] | is_right
        breadth = is_right.sum(1, keepdim=True)
        is_step = in_family & ~is_right, in_branch & ~in_family, ~in_branch
        wrong = [marks * (breadth / sizes) for marks, sizes in zip(is_step, self._step_sizes)]
        return torch.stack([is_right.float(), *wrong], 2)
