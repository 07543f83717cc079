"""A head that compares with stored examples."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.models.binding import Binding
from hcl_mm.models.head import HierarchicalClsHead
from hcl_mm.nn import ExemplarClassifier
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData

_ROWS = 4096


@MODELS.register_module()
class ExemplarHead(HierarchicalClsHead):
    """:class:`hcl_mm.nn.ExemplarClassifier` as the head of a ``FeatureClassifier`` with no hidden layer.

    It is fitted to the whole training set as training starts. The epochs change nothing, so one is enough, and the loss
    that they log is the leave-one-out BCE.

    Args:
        num_classes: The number of nodes; of classes, where there is no hierarchy.
        in_channels: The width of the features.
        hierarchy: The taxonomy, unless the data set has it.
        coherent: Raise each score to its descendants' maximum.
        thr: The score from which a node is a predicted label.
        examples: The most training samples that are stored.
        ridge: The penalty. More gives smoother scores.
        sharpness: How fast likeness falls with the angle.
        borrowing: How much a tag's score gains from those of the tags that occur with it.
        competition: A sample's scores are divided by this power of their length.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        examples: int = 5000,
        ridge: float = 0.5,
        sharpness: float = 2.0,
        borrowing: float = 0.2,
        competition: float = 0.5,
        hierarchy: HierarchyLike | None = None,
        coherent: bool | None = None,
        thr: float = 0.5,
    ) -> None:
        super().__init__(num_classes, in_channels, hierarchy=hierarchy, coherent=coherent, thr=thr)
        self.fc: Any = ExemplarClassifier(in_channels, num_classes, examples, ridge, sharpness, borrowing, competition)
        self.idle = nn.Parameter(torch.zeros(()))  # an optimiser needs a parameter, and a loss scaler a gradient
        self._loss: Tensor | None = None

    def fit(self, binding: Binding, prepare: Callable[[Tensor], Tensor]) -> None:
        """Solve for the training data.

        Args:
            prepare: Turns a block of the data's rows into this head's ``(N, in_channels)`` features.
        """
        data = binding.data
        blocks = (as_tensor(data.features[start : start + _ROWS]) for start in range(0, len(data), _ROWS))
        targets = torch.from_numpy(data.targets(np.arange(len(data))))
        self._loss = self.fc.fit(torch.cat([prepare(block) for block in blocks]), targets)

    def inference_options(self) -> ConfigData:
        """Its scores are always sigmoids."""
        return {'coherent': self.coherent}

    def loss(self, feats: tuple[Tensor, ...], data_samples: Any, **kwargs: Any) -> dict:
        """The leave-one-out loss of the fit, which is the same for every batch."""
        if self._loss is None:
            raise HclError(
                'ExemplarHead is fitted on rows of features, in an hcl_mm.FeatureClassifier with hcl_mm.BindingHook. '
                'For images or clips, start from hcl-mm init --frozen.'
            )
        return {'loss': self._loss + 0 * self.idle}
