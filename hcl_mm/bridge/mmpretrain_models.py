"""The encoder and the head of a model that MMPretrain has to build."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from hcl_mm.checkpoint import StoredModel
from hcl_mm.encoders.encoder import PictureReader
from hcl_mm.encoders.resizing import Resize
from hcl_mm.engine.config import is_type
from hcl_mm.engine.lora import lora_models, reveal_base_weights
from hcl_mm.engine.running import our_errors
from hcl_mm.errors import HclError
from hcl_mm.io.images import read_image, swap_red_and_blue
from hcl_mm.models import HierarchicalClsHead
from hcl_mm.models.binding import find_head
from hcl_mm.models.loss import build_module
from hcl_mm.samples.item import Item, as_items
from hcl_mm.type_aliases import ConfigData
from hcl_mm.video.clips import is_clip, read_keyframes, shrink

_MOST_VIEWS = 32  # a forward pass
_CHANNELS_LAST = ('ResNet', 'NamedBackbone')  # that layout is faster, but VGG and others fail on it


def build_parts(stored: StoredModel, state: dict[str, Tensor]) -> tuple[PictureReader | None, nn.Module | None]:
    """A checkpoint's encoder and head. A model of rows has no encoder, and an image classifier is all encoder."""
    assert stored.inference is not None
    config = stored.inference['model']
    if is_type(config, 'FeatureClassifier'):
        return None, RowsHead(_build(config, stored, state))
    if is_type(config, 'LightFineTune'):
        model = _build(config, stored, state)
        model.encoder.repin()
        return model.encoder, FineTunedHead(model)
    if not stored.inference['pipeline']:
        raise HclError(f'{stored.source}: was trained with no validation or test pipeline, so it cannot load images.')
    if is_type(config, 'MultiViewClassifier'):
        inherited = {key: config[key] for key in ('data_preprocessor',) if key in config}
        config = inherited | config['classifier']
    return PipelineEncoder(_build(config, stored, state), stored.inference['pipeline'], stored.activation), None


class RowsHead(nn.Module):
    """A ``FeatureClassifier`` as a head."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    @property
    def centre(self) -> Tensor:
        """What it subtracts from a row."""
        return self.model.data_preprocessor.centre

    def forward(self, rows: Tensor) -> Tensor:
        """The ``(N, classes)`` probabilities."""
        return self.model.scores(self.model(**self.model.data_preprocessor({'inputs': rows})))


class FineTunedHead(nn.Module):
    """The head that a ``LightFineTune`` was trained with."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    @property
    def centre(self) -> Tensor:
        """It subtracts nothing from the encoder's features."""
        return torch.zeros(sum(self.model.encoder.widths))

    def forward(self, features: Tensor) -> Tensor:
        """The ``(N, classes)`` probabilities."""
        return self.model.scores(self.model.head((self.model.head_inputs(features),)))


class PipelineEncoder(PictureReader):
    """An image classifier behind its test pipeline. Its features are what its head's last layer gets."""

    def __init__(self, classifier: Any, pipeline: list[ConfigData], activation: str) -> None:
        super().__init__()
        self.classifier = classifier
        self.activation = activation
        self._takes_channels_last = type(getattr(classifier, 'backbone', None)).__name__ in _CHANNELS_LAST
        steps = list(pipeline)
        self.is_bgr = 'Load' in steps[0]['type']  # a data set with no loader, as CIFAR, holds RGB
        self.loader = steps.pop(0) if self.is_bgr else {}
        self.is_for_clips = is_type(self.loader, 'LoadKeyframes')
        self.frames = self.loader.get('count', 10)
        self.value_range = self.loader.get('value_range')
        self.short_side = self.loader.get('short_side', 256 if self.is_for_clips else None)
        has_one_channel = len(getattr(classifier.data_preprocessor, 'mean', ())) == 1
        self.colour = self.loader.get('color_type', 'grayscale' if has_one_channel and not self.loader else 'color')
        self._steps = [dict(type='Shrink', short_side=self.short_side)] if self.short_side else []
        self._steps += [step for step in steps if not is_type(step, 'PackInputs')]
        self.resize = _as_resize(self._steps) if self.colour == 'color' else None
        if not any(is_type(step, 'EachFrame') for step in steps):
            ends = [at for at, step in enumerate(steps) if is_type(step, 'TenCrop', 'FlipViews', 'PackInputs')]
            end = min(ends, default=len(steps))
            steps = [dict(type='hcl_mm.EachFrame', transforms=steps[:end]), *steps[end:]]
        with DefaultScope.overwrite_default_scope('mmpretrain'), our_errors():
            self.pipeline = Compose(steps)

    @property
    def steps(self) -> list[ConfigData]:
        return self._steps

    @property
    def min_side(self) -> int | None:
        return None  # as in training

    def to(self, *arguments: Any, **keywords: Any) -> 'PipelineEncoder':
        """An MMEngine model tells its preprocessor only when it is moved itself."""
        self.classifier.to(*arguments, **keywords)
        return self

    @property
    def name(self) -> str:
        """For messages."""
        return type(getattr(self.classifier, 'backbone', self.classifier)).__name__

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Of its features and its probabilities together."""
        with torch.no_grad():
            views = self.prepare(np.zeros((1, 512, 512, 3), np.uint8), 'An example')
            return (self(views[None].to(self.device)).shape[1],)

    def read(self, item: Item | str) -> np.ndarray:
        """An item's ``(frames, H, W, 3)`` RGB bytes."""
        (item,) = as_items([item])
        file = item.file
        if file is None or item.box is not None:
            return item.load(None, self.value_range)
        if is_clip(file):
            fast = self.loader.get('fast', False)
            return swap_red_and_blue(read_keyframes(file, self.frames, fast=fast, short_side=self.short_side))
        image = read_image(file, self.min_side, self.value_range)  # names a bad file
        if self.loader and self.colour != 'color':
            image = self._swapped(np.atleast_3d(LoadImageFromFile(color_type=self.colour)({'img_path': file})['img']))
        return image[None]

    def prepare(self, frames: np.ndarray, name: str) -> Tensor:
        """A sample's views, as the test pipeline makes them."""
        frames = shrink(frames, self.short_side)
        if self.colour.startswith('gray') and frames.shape[-1] == 3:
            frames = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None] for frame in frames])
        return self._swapped(self.pipeline({'img_path': name, 'img': self._swapped(frames)})['inputs'])

    def forward(self, views: Tensor) -> Tensor:
        """The ``(N, D)`` features and then the ``(N, classes)`` probabilities, each the mean over a sample's views."""
        images = self._swapped(views).flatten(0, 1).permute(0, 3, 1, 2)
        if not self._takes_channels_last:
            images = images.contiguous()
        chunks = [images] if torch.compiler.is_exporting() else images.split(_MOST_VIEWS)
        features, probs = (torch.cat(parts) for parts in zip(*map(self._classify_images, chunks)))
        return torch.cat([features, probs], 1).unflatten(0, (-1, views.shape[1])).mean(1)

    def _classify_images(self, images: Tensor) -> tuple[Tensor, Tensor]:
        head = find_head(self.classifier)
        feature_maps = self.classifier.extract_feat(self.classifier.data_preprocessor({'inputs': images})['inputs'])
        # LeNet squeezes a batch of 1 away.
        if isinstance(feature_maps, tuple) and isinstance(feature_maps[-1], Tensor) and feature_maps[-1].dim() == 1:
            feature_maps = (feature_maps[-1][None],)
        features = head.pre_logits(feature_maps)
        if not isinstance(features, Tensor):  # as of a head with two branches
            features = torch.cat(list(features), 1)
        if features.dim() > 2:
            features = features.flatten(2).mean(2)
        if not torch.compiler.is_exporting():
            return features.float(), torch.stack([sample.pred_score for sample in head.predict(feature_maps)])
        logits = head(feature_maps)
        if not isinstance(logits, Tensor):
            logits = torch.stack(list(logits)).sum(0)
        if hasattr(head, 'scores'):
            return features, head.scores(logits)
        return features, logits.softmax(1) if self.activation == 'softmax' else logits.sigmoid()

    def _swapped(self, pixels: Any) -> Any:
        """From RGB to the pipeline's order of the colours, or back."""
        if not self.is_bgr or pixels.shape[-1] != 3:
            return pixels
        return pixels.flip(-1) if isinstance(pixels, Tensor) else swap_red_and_blue(pixels)


def _as_resize(steps: list[ConfigData]) -> Resize | None:
    """The steps as our own resize, if that is all they are. An export can then hold them."""
    return Resize(steps[0]['size']) if len(steps) == 1 and is_type(steps[0], 'SquareResize') else None


def _build(config: ConfigData, stored: StoredModel, state: dict[str, Tensor]) -> Any:
    with our_errors(), torch.random.fork_rng(devices=[]):
        model = build_module(config)
    reveal_base_weights(model)
    try:
        missing = model.load_state_dict(state, strict=False).missing_keys
    except RuntimeError:
        raise HclError(
            f'{stored.source}: was made for another head, backbone or set of classes. Use the config that it was '
            'trained with.'
        ) from None
    # A backbone may drop what it works out itself, as Swin V2 does its tables of positions.
    if missing := [name for name in missing if 'loss_module' not in name and name not in state]:
        hint = 'Use a whole checkpoint.'
        if lora_models(model):
            hint = "Add LoRA's base weights from its config with hcl-mm calibrate CONFIG CHECKPOINT."
        raise HclError(f'{stored.source}: lacks the weight {missing[0]}. {hint}')
    head = find_head(model)
    if isinstance(head, HierarchicalClsHead):
        head.nodes = stored.space.hierarchy
    model.eval()
    return model
