"""Features from the backbone of an MMPretrain config."""

import json
from typing import Any

from mmengine.config import Config
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hcl_mm import compat
from hcl_mm.difficulty import FeatureCache
from hcl_mm.errors import HclError
from hcl_mm.io.paths import config_path
from hcl_mm.io.weights import check_fit, read_weights


def feature_cache(**settings: Any) -> FeatureCache:
    """The cache of a timm model, or of an MMPretrain config where ``model`` ends in ``.py``."""
    compat.allow_stock_checkpoints()
    return (_ConfigCache if str(settings.get('model')).endswith('.py') else FeatureCache)(**settings)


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

    def build(self) -> nn.Module:
        return _Pooled(MODELS.build({'_scope_': 'mmpretrain', **self.config}))

    def load(self, network: Any) -> None:
        state = read_weights(self.weights)
        part = (
            network.classifier if any(name.startswith('backbone.') for name in state) else network.classifier.backbone
        )
        check_fit(part, state, self.weights)
        part.load_state_dict(state, strict=False)

    def embed(self, network: Any, rgb: Tensor) -> Tensor:
        return network(rgb)


class _Pooled(nn.Module):
    """One vector an image: the last output, averaged over any positions or tokens that the neck leaves."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, rgb: Tensor) -> Tensor:
        inputs = self.classifier.data_preprocessor({'inputs': rgb.flip(1)})['inputs']
        features = self.classifier.extract_feat(inputs)
        features = features if isinstance(features, Tensor) else features[-1]
        return features.mean((2, 3)) if features.dim() == 4 else features.mean(1) if features.dim() == 3 else features
