"""Pretrained networks by name: timm's, and DINOv2 as its authors publish it."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.io.weights import check_fit, read_weights

_DINOV2 = {f'facebook/dinov2-{size}': f'vit_{size}_patch14_dinov2' for size in ('small', 'base', 'large')}
_DINOV2_NAMES = {
    'embeddings.position_embeddings': 'pos_embed',
    'embeddings.patch_embeddings.projection': 'patch_embed.proj',
    'embeddings.': '',
    'encoder.layer': 'blocks',
    'attention.attention': 'attn',
    'attention.output.dense': 'attn.proj',
    r'layer_scale(\d).lambda1': r'ls\1.gamma',
    '^layernorm': 'norm',
}


@dataclass(frozen=True)
class Backbone:
    """What a name stands for.

    Attributes:
        architecture: The model's name in timm.
        weights: Where its pretrained weights are.
        size: The side of the images that it was made for.
        step: What a side must be a multiple of.
        mean: Of the RGB values from 0 to 1 that it was trained on.
        std: The same.
        is_sized: Whether it is built for one size, as a transformer is.
    """

    architecture: str
    weights: str
    size: int
    step: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_sized: bool

    @classmethod
    def named(cls, name: str) -> 'Backbone':
        """From a timm name such as ``resnet18.a1_in1k``, or from ``facebook/dinov2-small``."""
        import timm

        architecture = _DINOV2.get(name, name.removeprefix('timm/'))
        try:
            about = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
        except RuntimeError:  # an unknown tag
            about = None
        if about is None:
            raise HclError(f'timm has no model {name!r}. Use a name such as resnet18.a1_in1k or facebook/dinov2-small.')
        repository, patch = name if name in _DINOV2 else about.hf_hub_id, re.search(r'patch(\d+)', architecture)
        size = 224 if name in _DINOV2 else about.input_size[-1]
        step = int(patch[1]) if patch and architecture.startswith(('vit', 'deit', 'eva', 'beit')) else 32
        weights = f'hf://{repository or "timm/" + architecture}'
        return cls(architecture, weights, size, step, about.mean, about.std, about.fixed_input_size)

    def check(self, size: int, weights: str | None) -> None:
        """Refuse a size that the network cannot take, and weights that do not fill it."""
        if self.is_sized and size % self.step:
            raise HclError(f'{self.architecture} takes sides that are multiples of {self.step}, and not {size}.')
        if weights is not None:
            load_pretrained(self.build(size), weights)

    def build(self, size: int) -> nn.Module:
        """The untrained network, which gives one vector for an image of this side."""
        import timm

        self.check(size, None)
        return timm.create_model(self.architecture, num_classes=0, **{'img_size': size} if self.is_sized else {})


def load_pretrained(network: nn.Module, weights: str) -> None:
    """Fill a timm network from ``hf://owner/model`` or a file, or say how little of it fits."""
    state = read_weights(weights)
    if any(name.startswith('backbone.') for name in state):  # a whole classifier's
        state = {name.removeprefix('backbone.').removeprefix('network.'): value for name, value in state.items()}
    state = _from_transformers(state) if 'embeddings.cls_token' in state else state
    if 'pos_embed' in state and hasattr(network, 'pos_embed') and state['pos_embed'].shape[-1] == network.num_features:
        resize = getattr(sys.modules[type(network).__module__], 'checkpoint_filter_fn', None)
        state = resize(state, network) if resize else state
    check_fit(network, state, weights)
    network.load_state_dict(state, strict=False)


def _from_transformers(state: Mapping[str, Tensor]) -> dict[str, Any]:
    """DINOv2's weights under timm's names, with query, key and value as one layer."""
    renamed = {}
    for name, value in state.items():
        for old, new in _DINOV2_NAMES.items():
            name = re.sub(old, new, name)
        renamed[name] = value
    renamed.pop('mask_token', None)
    for name in [name for name in renamed if '.query.' in name]:
        parts = [renamed.pop(name.replace('query', part)) for part in ('query', 'key', 'value')]
        renamed[name.replace('query', 'qkv')] = torch.cat(parts)
    return renamed
