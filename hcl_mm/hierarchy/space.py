"""How a head's outputs sit in a hierarchy."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcl_mm.errors import HclError, listing
from hcl_mm.hierarchy.hierarchy import Hierarchy

ACTIVATIONS = ('sigmoid', 'softmax')


@dataclass(frozen=True)
class LabelSpace:
    """A head's classes, and the hierarchy cut to fit them: output ``i`` is node ``i``, and their ancestors follow.

    Attributes:
        hierarchy: The fitted hierarchy.
        classes: The outputs' names, as the user's data has them.
        activation: ``'sigmoid'`` or ``'softmax'``.
    """

    hierarchy: Hierarchy
    classes: tuple[str, ...]
    activation: str

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise HclError(f"activation={self.activation!r} is not known. Use 'sigmoid' or 'softmax'.")

    @classmethod
    def fit(
        cls, hierarchy: Hierarchy, classes: Sequence[str], activation: str = 'sigmoid', place: str = ''
    ) -> 'LabelSpace':
        """Match ``classes`` to nodes by name, and prune the hierarchy to them and their ancestors.

        An ancestor of every class tells nothing about a sample, so it is left out like the root.

        Args:
            hierarchy: The whole hierarchy.
            classes: The outputs' names, in order.
            activation: ``'sigmoid'`` or ``'softmax'``.
            place: Where the names came from, for errors.
        """
        if tuple(classes) == hierarchy.names:
            return cls(hierarchy, hierarchy.names, activation)
        hint = 'Correct the names, or list the nodes in the order of the outputs with classes= (--classes FILE).'
        nodes = hierarchy.indices(classes, place or 'the class names', hint)
        shared = {node for node, count in Counter(nodes).items() if count > 1}
        if shared:
            names = [name for name, node in zip(classes, nodes) if node in shared]
            raise HclError(f'{place or "the class names"}: {listing(names)} share a node of {hierarchy.source}. {hint}')
        covered = np.bincount(hierarchy.closure[nodes].indices, minlength=len(hierarchy))
        covered[nodes] = 0
        ancestors = np.flatnonzero((covered > 0) & (covered < len(nodes)))
        return cls(hierarchy.subset([*nodes, *ancestors]), tuple(classes), activation)

    @property
    def per_node(self) -> bool:
        """Whether the outputs are the nodes' own scores, so that nothing has to be added up."""
        return self.activation == 'sigmoid' and len(self.classes) == len(self.hierarchy)

    @property
    def node_names(self) -> tuple[str, ...]:
        """A name for each node; the outputs keep those that the user's data gave them."""
        return (*self.classes, *self.hierarchy.names[len(self.classes) :])

    def nodes_of(self, names: Sequence[str], place: str, hint: str = '') -> list[int]:
        """The node of each name, which may be one of :attr:`classes` or any name that the hierarchy knows.

        Args:
            names: What to look up.
            place: Where the names came from, for the error.
            hint: What the error tells the user to do, in place of the usual advice.
        """
        known = {name: node for node, name in enumerate(self.classes)}
        others = [name for name in names if name not in known]
        known.update(zip(others, self.hierarchy.indices(others, place, hint)))
        return [known[name] for name in names]
