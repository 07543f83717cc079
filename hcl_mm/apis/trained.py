"""A checkpoint as modules that give probabilities. A linear head on a frozen network loads no OpenMMLab."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hcl_mm import compat
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.encoders.cache import FeatureCache
from hcl_mm.errors import HclError, quote
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.io.images import read_image
from hcl_mm.io.stored import check_stamp
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.video.clips import is_clip, read_keyframes

_REGISTERED = re.compile(r'((hcl_mm|mmpretrain|mmcv|mmengine)\.|torchvision/)?[A-Z]\w*')


class Pictures(nn.Module):
    """A model of images and clips. ``forward`` takes ``(N, views, H, W, 3)`` RGB bytes, and can be traced.

    Attributes:
        frames: How many of a clip's frames it looks at.
        is_for_clips: Whether it was trained on clips.
        steps: What :meth:`prepare` does, as plain data.
    """

    frames: int
    is_for_clips: bool
    steps: list[dict[str, Any]]

    def read(self, file: str) -> np.ndarray:
        """An image or a clip as ``(frames, H, W, 3)`` BGR."""
        return read_keyframes(file, self.frames) if is_clip(file) else read_image(file)[None, ..., ::-1].copy()

    def prepare(self, frames: np.ndarray, name: str) -> Tensor:
        """One sample's BGR frames to its views."""
        raise NotImplementedError

    def predict(self, views: Tensor) -> Tensor:
        """The ``(N, classes)`` probabilities, exactly as in a test run."""
        return self(views)


class Trained:
    """What a checkpoint holds for predicting. It runs no text from the file.

    Attributes:
        space: The classes and the hierarchy.
        calibration: The record that ``hcl-mm calibrate`` stored, if any.
        calibrator: That, as a module; without a record it changes nothing.
        head: The head's config.
        takes_rows: Whether the model classifies feature rows.
        takes_pictures: Whether it takes images and clips, itself or through a frozen network.
    """

    def __init__(self, checkpoint: str | Path, device: str | None = None, batch_size: int = 32) -> None:
        try:
            content = read_checkpoint(checkpoint)
        except HclError:
            compat.require_stack()
            compat.allow_stock_checkpoints()  # only now, as it imports MMEngine
            content = read_checkpoint(checkpoint)
        record, self.source = content.get('meta', {}).get('hcl_mm'), str(checkpoint)
        if record is not None:
            check_stamp(record, 'checkpoint', checkpoint)
        if record is None or record['inference'] is None:
            raise HclError(
                f'{checkpoint}: holds no hcl_mm model to predict with. Make it one with hcl-mm calibrate CONFIG '
                'CHECKPOINT, or score it with hcl-mm test CONFIG CHECKPOINT.'
            )
        self.settings, self.state, self.batch_size = record['inference'], content['state_dict'], batch_size
        _check_types(self.settings, self.source)
        self.device, classes = _device(device), tuple(record['classes'])
        hierarchy = record['hierarchy'] and Hierarchy.from_dict(record['hierarchy'], self.source)
        self.space = LabelSpace(hierarchy or Hierarchy.flat(classes), classes, record['activation'])
        model = self.settings['model']
        self.head: dict[str, Any] = model.get('classifier', model).get('head') or {}
        self.calibration: dict[str, Any] | None = record.get('calibration')
        self.calibrator = calibrator_of(record, self.space)
        self.takes_rows = _kind(model) == 'FeatureClassifier'
        self.takes_pictures = not self.takes_rows or bool(self.settings['extractor'])

    @cached_property
    def rows(self) -> Any:
        """The module for feature rows."""
        if not self.takes_rows:
            raise HclError(f'{self.source}: takes images or clips, and not feature rows.')
        return self._built().BuiltRows(self)

    @cached_property
    def pictures(self) -> Pictures:
        """The module for images and clips."""
        extractor = self.settings['extractor']
        if not self.takes_pictures:
            raise HclError(f'{self.source}: takes feature rows, and not images. Give an ARFF, .npz or CSV file.')
        if not self.takes_rows:
            return self._built().BuiltPictures(self)
        if extractor['model'].endswith('.py'):
            raise HclError(
                f'{self.source}: its features come from a config, which is code. Run hcl-mm features -o first.'
            )
        cache = FeatureCache(**extractor | {'batch_size': self.batch_size})
        head = _Linear(self.state, self.space.activation) if self._is_linear() else self.rows
        return _Frozen(cache, head, 'frames' in extractor).to(self.device)

    def _is_linear(self) -> bool:
        """Whether the model is a linear layer and an activation, and no more."""
        backbone, head = self.settings['model'].get('backbone') or {}, self.head
        is_plain = _kind(head) == 'HierarchicalClsHead' and head['scoring'] == 'sigmoid' and not head['coherent']
        is_bare = _kind(backbone) == 'MLP' and not backbone.get('hidden_channels', True)
        return is_bare and (is_plain or _kind(head) == 'LinearClsHead') and self.state.keys() >= set(_Linear.WEIGHTS)

    @staticmethod
    def _built() -> Any:
        compat.require_stack()
        from hcl_mm.apis import built

        return built


def calibrator_of(record: Mapping[str, Any], space: LabelSpace) -> DecisionRule:
    """The calibrator of a checkpoint's ``hcl_mm`` entry; for one with no calibration, the head's own rule."""
    if record.get('calibration'):
        return DecisionRule.from_dict(record['calibration'], space)
    model = (record['inference'] or {}).get('model', {})
    head = model.get('classifier', model).get('head') or {}
    exclusive = space.activation == 'softmax' or head.get('scoring') in ('softmax', 'conditional')
    thr = 0.5 if head.get('thr') is None else float(head['thr'])
    thresholds = None if space.activation == 'softmax' else [thr] * len(space.hierarchy)
    return DecisionRule(space, thresholds=thresholds, exclusive=exclusive)


class _Linear(nn.Module):
    """A ``FeatureClassifier`` with no hidden layer, without the seconds that importing MMPretrain takes."""

    WEIGHTS = ('data_preprocessor.centre', 'data_preprocessor.scale', 'head.fc.weight', 'head.fc.bias')
    centre: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, state: Mapping[str, Tensor], activation: str) -> None:
        super().__init__()
        self.activation = activation
        for name in self.WEIGHTS:
            self.register_buffer(name.rpartition('.')[2], state[name].float())

    def forward(self, rows: Tensor) -> Tensor:
        logits = nn.functional.linear((rows - self.centre) / self.scale, self.weight, self.bias)
        return logits.softmax(1) if self.activation == 'softmax' else logits.sigmoid()


class _Frozen(Pictures):
    """A frozen network, the mean of its features over the views, and a head."""

    def __init__(self, cache: FeatureCache, head: Callable[[Tensor], Tensor], is_for_clips: bool) -> None:
        super().__init__()
        self.encoder, self.head = cache.encoder, head
        self.frames, self.is_for_clips = cache.frames, is_for_clips
        self.steps = self.encoder.steps

    def prepare(self, frames: np.ndarray, name: str) -> Tensor:
        return self.encoder.prepare(frames[..., ::-1].copy(), name)

    def forward(self, views: Tensor) -> Tensor:
        return self.head(self.encoder(views))


def _kind(config: Mapping[str, Any]) -> str:
    return str(config.get('type')).rpartition('.')[2]


def _device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or ('cuda' if torch.cuda.is_available() else 'cpu')).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition(os.linesep)[0].partition('. ')[0]
        raise HclError(f'The device {quote(name)} cannot be used ({quote(reason)}). Try cpu.') from None


def _check_types(config: Any, source: str) -> None:
    """MMEngine takes a dotted ``type`` for an import path, through which a checkpoint could call anything."""
    if isinstance(config, Mapping):
        for key in ('type', '_scope_'):
            allowed = _REGISTERED if key == 'type' else re.compile('hcl_mm|mmpretrain|mmcv|mmengine')
            if key in config and not allowed.fullmatch(str(config[key])):
                raise HclError(f'{source}: its model asks for {quote(config[key])}, which is not a registered name.')
    for item in config.values() if isinstance(config, Mapping) else config if isinstance(config, list | tuple) else ():
        _check_types(item, source)
