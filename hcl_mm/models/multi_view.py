"""Scoring a sample by the mean over its views: crops, flips, or a clip's frames."""

from typing import Any

import torch
from mmengine.model import BaseModel
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.models.binding import find_head
from hcl_mm.models.head import with_predictions
from hcl_mm.models.loss import build_module
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData, StateDict


@MODELS.register_module()
class MultiViewClassifier(BaseModel):
    """Wraps any image classifier. It trains on one view, and predicts from the mean score of all a sample's views.

    The labels are decided after averaging. Its checkpoints and the wrapped classifier's are interchangeable.

    Args:
        classifier: The image classifier's config.
        max_views: The most views in one forward pass. The others wait as bytes on the host, which bounds the memory.
        data_preprocessor: For the classifier.
    """

    def __init__(
        self, classifier: ConfigData, max_views: int = 32, data_preprocessor: ConfigData | None = None
    ) -> None:
        super().__init__(_Unchanged())
        inherited = {} if data_preprocessor is None else {'data_preprocessor': data_preprocessor}
        self.classifier = build_module(inherited | dict(classifier))
        self.max_views = max_views
        self.register_state_dict_post_hook(_drop_prefix)
        self.register_load_state_dict_pre_hook(_add_prefix)

    def forward(self, inputs: Any, data_samples: list[DataSample] | None = None, mode: str = 'tensor') -> Any:
        """Run the classifier, and average over the views where a sample has several.

        Args:
            inputs: A batch of ``(3, H, W)`` images. For prediction, a sample may be ``(views, H, W, 3)``.
        """
        if inputs[0].dim() == 3:
            return self._classify(inputs, data_samples, mode)
        if mode != 'predict':
            raise HclError('Training takes one view a sample. Keep TenCrop and several frames for the test pipeline.')
        views = inputs.flatten(0, 1) if isinstance(inputs, Tensor) else torch.cat(list(inputs))
        scores = []
        for chunk in views.split(self.max_views):
            scores += [view.pred_score for view in self._classify(chunk.permute(0, 3, 1, 2), None, mode)]
        means = torch.stack(scores).float().unflatten(0, (len(inputs), -1)).mean(1)
        return with_predictions(find_head(self.classifier), means, data_samples)

    def _classify(self, inputs: Any, samples: list[DataSample] | None, mode: str) -> Any:
        data = self.classifier.data_preprocessor({'inputs': inputs, 'data_samples': samples}, mode == 'loss')
        return self.classifier(**data, mode=mode)


class _Unchanged(nn.Module):
    """Leaves the batch to the classifier's own preprocessor, which sees it a chunk at a time."""

    def forward(self, data: dict, training: bool = False) -> dict:
        return data


def _drop_prefix(module: nn.Module, state: StateDict, prefix: str, metadata: dict) -> None:
    for key in [key for key in state if key.startswith(f'{prefix}classifier.')]:
        state[prefix + key.removeprefix(f'{prefix}classifier.')] = state.pop(key)


def _add_prefix(module: nn.Module, state: StateDict, prefix: str, *_: Any) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        state[f'{prefix}classifier.{key.removeprefix(prefix)}'] = state.pop(key)
