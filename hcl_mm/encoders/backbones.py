"""Pretrained networks by name: timm's, DINOv2 as its authors publish it, and open_clip's."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from hcl_mm.encoders import clip
from hcl_mm.errors import HclError
from hcl_mm.io.weights import check_fit, read_weights
from hcl_mm.type_aliases import JsonObject

_DINOV2 = {f'facebook/dinov2-{size}': f'vit_{size}_patch14_dinov2' for size in ('small', 'base', 'large')}
LEAST_SIZE = 112
_RESIZABLE = re.compile(r'vit_(?!relpos)|deit|eva|flexivit|aimv2|test_vit')  # timm resamples their positions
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
    """What a name stands for. It is plain data, from which the network can be built with no connection.

    Attributes:
        architecture: The model's name in timm, or its repository for an image and text model.
        weights: Where its pretrained weights are.
        size: The side of the images that it was made for.
        step: What another side must be a multiple of.
        mean: Of the RGB values from 0 to 1 that it was trained on.
        std: The same.
        is_sized: Whether it is built for one size, as a transformer is.
        interpolation: How its images were resized: ``'bilinear'`` or ``'bicubic'``.
        crops: Whether they were cut to a square, and not squeezed into one.
        projection: The width of the last layer of one of timm's CLIP models; else 0.
        clip_config: For an image and text model, open_clip's ``model_cfg``.
    """

    architecture: str
    weights: str
    size: int
    step: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_sized: bool
    interpolation: str = 'bilinear'
    crops: bool = False
    projection: int = 0
    clip_config: JsonObject | None = None

    @classmethod
    def named(cls, name: str) -> 'Backbone':
        """Look a network up.

        Args:
            name: A timm name such as ``resnet18.a1_in1k``; ``facebook/dinov2-small``; or the repository or folder of
                an open_clip model, such as ``timm/ViT-B-16-SigLIP2``.
        """
        import timm

        architecture = _DINOV2.get(name, name.removeprefix('timm/'))
        if not timm.is_model(architecture) and ('/' in name or Path(name).is_dir()):
            return cls._of_open_clip(name.removeprefix('hf-hub:'))
        try:
            config = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
        except RuntimeError:  # an unknown tag
            config = None
        if config is None:
            raise HclError(f'timm has no model {name!r}. Use a name such as resnet18.a1_in1k or facebook/dinov2-small.')
        repository = name if name in _DINOV2 else config.hf_hub_id or f'timm/{architecture}'
        patch = re.match(r'(?:vit|deit|eva|beit|flexivit|aimv2).*patch(\d+)', architecture)
        is_clip = '_clip' in architecture and 'ft_' not in (config.tag or '')
        return cls(
            architecture=architecture,
            weights=f'hf://{repository}',
            size=224 if name in _DINOV2 else config.input_size[-1],
            step=int(patch[1]) if patch else 32,
            mean=tuple(config.mean),
            std=tuple(config.std),
            is_sized=config.fixed_input_size,
            interpolation='bilinear' if config.interpolation == 'bilinear' else 'bicubic',
            projection=config.num_classes if is_clip else 0,
        )

    @classmethod
    def _of_open_clip(cls, name: str) -> 'Backbone':
        config = clip.read_config(name)
        preprocessing = config.get('preprocess_cfg', {})
        vision = config['model_cfg']['vision_cfg']
        return cls(
            architecture=name,
            weights=clip.weights_of(name),
            size=vision.get('image_size', 224),
            step=vision.get('patch_size', 16),
            mean=tuple(preprocessing.get('mean', clip.MEAN)),
            std=tuple(preprocessing.get('std', clip.STD)),
            is_sized=True,
            interpolation=preprocessing.get('interpolation', 'bicubic'),
            crops=preprocessing.get('resize_mode', 'shortest') == 'shortest',
            clip_config=config['model_cfg'],
        )

    @property
    def title(self) -> str:
        """Its name, for people."""
        repositories = {architecture: name for name, architecture in _DINOV2.items()}
        return repositories.get(self.architecture) or portable_name(self.architecture)

    @property
    def is_resizable(self) -> bool:
        """Whether its weights serve at other sizes than its own. Those of Swin and BEiT are tables for one size."""
        return not self.clip_config and (not self.is_sized or bool(_RESIZABLE.match(self.architecture)))

    def size_for(self, side: float, least: int = LEAST_SIZE) -> int:
        """The size for pictures of this short side: theirs, from ``least`` up to the network's own."""
        if not self.is_resizable:
            return self.size
        least = -(-least // self.step) * self.step
        size = int(min(max(side // self.step * self.step, least), self.size))
        return size if self.is_sized or size == self.size or self._runs_at(size) else self.size

    @torch.no_grad()
    def _runs_at(self, size: int) -> bool:
        """A few networks take only some sizes, and their configs do not say so."""
        with torch.random.fork_rng(devices=[]):
            network = self.build(size).eval()
        try:
            network(torch.zeros(1, 3, size, size))
        except (AssertionError, RuntimeError, ValueError):
            return False
        return True

    def check(self, size: int, weights: str | None) -> None:
        """Refuse a size that the network cannot take, and any weights that do not fill it."""
        if self.clip_config and size != self.size:
            raise HclError(f'{self.architecture} takes images of {self.size} pixels, and not {size}. Drop --size.')
        if self.is_sized and size != self.size and size % self.step:
            raise HclError(f'{self.architecture} takes sides that are multiples of {self.step}, and not {size}.')
        if weights is not None:
            load_pretrained(self.build(size), weights)

    def build(self, size: int, projects: bool = False) -> nn.Module:
        """The untrained network, which gives one vector an image.

        Args:
            size: The side of the images.
            projects: Keep the projection of one of timm's CLIP models. An open_clip model always keeps its own.
        """
        import timm

        self.check(size, None)
        if self.clip_config:
            return clip.build_image_tower(self.clip_config)
        if not timm.is_model(self.architecture):  # timm would take other text for an address
            raise HclError(f'timm has no model {self.architecture!r}. Upgrade timm.')
        options = {'img_size': size} if self.is_sized else {}
        return timm.create_model(self.architecture, num_classes=self.projection * projects, **options)


def portable_name(name: str) -> str:
    """A backbone's name without any path of this machine."""
    return Path(name).name if Path(name).is_dir() else name


def load_pretrained(network: nn.Module, weights: str) -> None:
    """Fill a network from ``hf://owner/model`` or a file, or say how little of it those weights fit."""
    state = read_weights(weights)
    if 'logit_scale' in state:  # an image and text model's
        state = {name.removeprefix('visual.'): value for name, value in state.items() if name.startswith('visual.')}
    if any(name.startswith('backbone.') for name in state):  # a whole classifier's
        state = {name.removeprefix('backbone.').removeprefix('network.'): value for name, value in state.items()}
    state = _from_transformers(state) if 'embeddings.cls_token' in state else state
    if 'pos_embed' in state and hasattr(network, 'pos_embed') and state['pos_embed'].shape[-1] == network.num_features:
        resize = getattr(sys.modules[type(network).__module__], 'checkpoint_filter_fn', None)
        state = resize(state, network) if resize else state
    check_fit(network, state, weights)
    network.load_state_dict(state, strict=False)


def _from_transformers(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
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
