"""Features from the backbone of an MMPretrain config."""

import json
from typing import Any

import torch
from mmengine.config import Config
from mmpretrain.registry import MODELS
from torch import Tensor

from hcl_mm import compat
from hcl_mm.encoders.cache import FeatureCache
from hcl_mm.encoders.encoder import RANDOM, PictureReader
from hcl_mm.encoders.resizing import Resize
from hcl_mm.errors import HclError
from hcl_mm.io.paths import config_path
from hcl_mm.io.weights import check_fit, read_weights


def feature_cache(**settings: Any) -> FeatureCache:
    """The cache of a timm model, or of an MMPretrain config where ``model`` ends in ``.py``.

    Args:
        **settings: The arguments of :class:`FeatureCache`.
    """
    compat.allow_stock_checkpoints()
    if str(settings.get('model')).endswith('.py'):
        return _ConfigCache(**settings)
    return FeatureCache(**settings)


class _ConfigCache(FeatureCache):
    def __init__(self, model: str, weights: str | None = None, **settings: Any) -> None:
        if weights is None:
            raise HclError(f'{model}: an MMPretrain config needs its checkpoint. Give it as weights (--weights FILE).')
        compat.resolve_packages_without_pkg_resources()
        cfg = Config.fromfile(str(config_path(model)))
        self.config = {'type': 'ImageClassifier', 'backbone': cfg.model.backbone, 'neck': cfg.model.get('neck')}
        preprocessor = cfg.model.get('data_preprocessor') or cfg.get('data_preprocessor') or {}
        self.config['data_preprocessor'] = {
            key: preprocessor[key] for key in ('mean', 'std', 'to_rgb') if key in preprocessor
        }
        super().__init__(model, weights=weights, **settings)

    def identity(self) -> str:
        """The network itself, so that an edited config gets another cache."""
        return json.dumps(self.config, sort_keys=True, default=str)

    def build(self) -> PictureReader:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            classifier = MODELS.build({'_scope_': 'mmpretrain', **self.config})
        if self.weights != RANDOM:
            state = read_weights(self.weights)
            is_whole = any(name.startswith('backbone.') for name in state)
            part = classifier if is_whole else classifier.backbone
            check_fit(part, state, self.weights)
            part.load_state_dict(state, strict=False)
        encoder = _ConfigEncoder(classifier, self.resize, self.frames)
        encoder.value_range = self.value_range
        return encoder.eval()


class _ConfigEncoder(PictureReader):
    """One vector a sample: the last output, averaged over the views and over any positions that the neck leaves."""

    def __init__(self, classifier: Any, resize: Resize, frames: int) -> None:
        super().__init__()
        self.classifier = classifier
        self.resize = resize
        self.frames = frames

    def to(self, *arguments: Any, **keywords: Any) -> '_ConfigEncoder':
        """An MMEngine model tells its preprocessor only when it is moved itself."""
        self.classifier.to(*arguments, **keywords)
        return self

    def forward(self, views: Tensor) -> Tensor:
        bgr = views.flatten(0, 1).permute(0, 3, 1, 2).flip(1)
        features = self.classifier.extract_feat(self.classifier.data_preprocessor({'inputs': bgr})['inputs'])
        if not isinstance(features, Tensor):
            features = features[-1]
        if features.dim() == 4:
            features = features.mean((2, 3))
        elif features.dim() == 3:
            features = features.mean(1)
        return features.unflatten(0, (len(views), -1)).mean(1)
