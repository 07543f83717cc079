"""A linear layer that shares its weights along a hierarchy."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.functional.propagate import class_path_sum
from hcl_mm.hierarchy import LabelSpace


class SharingLinear(nn.Module):
    """A linear layer in which related classes share weights (Valmadre 2022).

    Each node has a weight vector, and a class's weights are the sum of those along its path. So a sample also trains
    its class's relatives, and weight decay pulls relatives together. The state dict is that of the equivalent
    ``nn.Linear``, so each can load the other's.

    Args:
        in_features: The width of the input.
        space: The classes and their hierarchy. If they are not known yet, give the pair (number of classes, number of
            nodes), and call :meth:`place` later.

    Example:
        >>> from hcl_mm import Hierarchy
        >>> tree = Hierarchy.from_paths(['animal/dog', 'animal/cat', 'vehicle/car'])
        >>> layer = SharingLinear(8, LabelSpace.fit(tree, ['dog', 'cat', 'car'], 'softmax'))
        >>> nn.Linear(8, 3).load_state_dict(layer.state_dict())
        <All keys matched successfully>
    """

    def __init__(self, in_features: int, space: LabelSpace | tuple[int, int]) -> None:
        super().__init__()
        self.space: LabelSpace | None = None
        if isinstance(space, tuple):
            classes, nodes = space
        else:
            classes = len(space.classes)
            nodes = len(space.hierarchy)
            self.space = space
        self.in_features = in_features
        self.out_features = classes
        # The shared rows start at 0, so that the layer starts as a plain one does.
        class_rows = torch.randn(classes, in_features) * 0.01
        self.node_weights = nn.Parameter(F.pad(class_rows, (0, 0, 0, nodes - classes)))
        self.bias = nn.Parameter(torch.zeros(classes))

    def place(self, space: LabelSpace) -> None:
        """Set the hierarchy. The layer's output does not change.

        Args:
            space: The classes and their hierarchy, of the sizes that the layer was made with.
        """
        if len(space.hierarchy) != len(self.node_weights):
            raise HclError(
                f'The head has room for {len(self.node_weights)} nodes, and its classes and their ancestors in '
                f'{space.hierarchy.source} are {len(space.hierarchy)}. Set num_nodes={len(space.hierarchy)}.'
            )
        weight = self.weight.detach().clone()
        self.space = space
        self._unfold(weight)

    @property
    def weight(self) -> Tensor:
        """``(classes, in_features)``: the weights of the plain layer."""
        if self.space is None:
            return self.node_weights[: self.out_features]
        return class_path_sum(self.node_weights, self.space.hierarchy, self.out_features)

    def forward(self, inputs: Tensor) -> Tensor:
        """The ``(N, classes)`` logits.

        Args:
            inputs: ``(N, in_features)``.
        """
        return F.linear(inputs, self.weight, self.bias)

    @torch.no_grad()
    def _unfold(self, weight: Tensor) -> None:
        """Change the classes' own rows so that their sums are ``weight``. Each pass settles one more level."""
        passes = 1 if self.space is None else self.space.hierarchy.depth
        for _ in range(passes):
            class_rows = self.node_weights[: self.out_features]
            class_rows.copy_(weight.to(class_rows) - (self.weight - class_rows))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[prefix + 'weight'] = self.weight.detach().clone(memory_format=torch.contiguous_format)
        destination[prefix + 'bias'] = self.bias if keep_vars else self.bias.detach()

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:  # type: ignore[override]
        weight = state.get(prefix + 'weight')
        missing, _, errors = rest[-3:]
        if weight is None:
            missing.append(prefix + 'weight')
        elif weight.shape != (self.out_features, self.in_features):
            errors.append(f'size mismatch for {prefix}weight: {tuple(weight.shape)} in the checkpoint')
        else:
            self._unfold(weight)
        others = {name: value for name, value in state.items() if name != prefix + 'weight'}
        super()._load_from_state_dict(others | {prefix + 'node_weights': self.node_weights.detach()}, prefix, *rest)
