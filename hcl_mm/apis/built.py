"""The modules of a checkpoint that MMPretrain has to build."""

from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from hcl_mm.apis.running import our_errors
from hcl_mm.apis.trained import Pictures, Trained
from hcl_mm.datasets.features import as_tensor
from hcl_mm.engine.config import is_type
from hcl_mm.errors import HclError
from hcl_mm.io.images import read_image
from hcl_mm.models import HierarchicalClsHead
from hcl_mm.models.binding import find_head
from hcl_mm.models.loss import build_module
from hcl_mm.video.clips import is_clip, read_keyframes, shrink


class BuiltRows(nn.Module):
    """A ``FeatureClassifier``. ``forward`` takes ``(N, width)`` rows, and can be traced."""

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.model = _build(trained.settings['model'], trained)
        self.width = len(self.model.data_preprocessor.mean)

    def forward(self, rows: Tensor) -> Tensor:
        return self.model(**self.model.data_preprocessor({'inputs': rows}), mode='predict')[0]['pred_score']

    def check(self, rows: Any, source: str) -> None:
        """Refuse rows that the model cannot take."""
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise HclError(
                f'{source}: has rows of {" x ".join(map(str, rows.shape[1:]))} features, and the model takes '
                f'{self.width}. Give the columns that it was trained on.'
            )
        self.model.data_preprocessor.check(rows, source)

    def predict(self, rows: Any) -> Tensor:
        """The probabilities of a dense or sparse array, or of a tensor."""
        return self(rows if isinstance(rows, Tensor) else as_tensor(rows))


class BuiltPictures(Pictures):
    """An image classifier behind its test pipeline."""

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        config, steps = trained.settings['model'], list(trained.settings['pipeline'] or [])
        if not steps:
            raise HclError(
                f'{trained.source}: was trained with no validation or test pipeline, so it cannot load images.'
            )
        if not is_type(config, 'MultiViewClassifier'):
            config = dict(type='hcl_mm.MultiViewClassifier', classifier=config)
        self.model, self.activation = _build(config, trained), trained.space.activation
        self.model.max_views = trained.batch_size
        self.is_bgr = 'Load' in steps[0]['type']  # a data set with no loader, as CIFAR, holds RGB
        self.loader = steps.pop(0) if self.is_bgr else {}
        self.is_for_clips, self.frames = is_type(self.loader, 'LoadKeyframes'), self.loader.get('count', 10)
        self.short_side = self.loader.get('short_side', 256 if self.is_for_clips else None)
        self.colour = self.loader.get('color_type', 'color')
        self.steps = [dict(type='Shrink', short_side=self.short_side)] if self.short_side else []
        self.steps += [step for step in steps if not is_type(step, 'PackInputs')]
        split = next((i for i, s in enumerate(steps) if is_type(s, 'TenCrop', 'FlipViews', 'PackInputs')), len(steps))
        if not any(is_type(step, 'EachFrame') for step in steps):
            steps = [dict(type='hcl_mm.EachFrame', transforms=steps[:split]), *steps[split:]]
        with DefaultScope.overwrite_default_scope('mmpretrain'), our_errors():
            self.pipeline = Compose(steps)

    def read(self, file: str) -> np.ndarray:
        if is_clip(file):
            return read_keyframes(file, self.frames, fast=self.loader.get('fast', False), short_side=self.short_side)
        image = read_image(file)[..., ::-1].copy()  # names a bad file
        if self.colour != 'color':
            image = np.atleast_3d(LoadImageFromFile(color_type=self.colour)({'img_path': file})['img'])
        return image[None]

    def prepare(self, frames: np.ndarray, name: str) -> Tensor:
        frames = shrink(frames, self.short_side)
        if self.colour.startswith('gray') and frames.shape[-1] == 3:
            frames = np.stack([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)[..., None] for frame in frames])
        frames = frames if self.is_bgr else np.ascontiguousarray(frames[..., ::-1])
        return self._swapped(self.pipeline({'img_path': name, 'img': frames})['inputs'])

    def predict(self, views: Tensor) -> Tensor:
        return torch.stack([sample.pred_score for sample in self.model.test_step({'inputs': self._swapped(views)})])

    def forward(self, views: Tensor) -> Tensor:
        classifier, images = self.model.classifier, self._swapped(views).flatten(0, 1).permute(0, 3, 1, 2)
        logits = classifier(classifier.data_preprocessor({'inputs': images})['inputs'], mode='tensor')
        logits = logits if isinstance(logits, Tensor) else torch.stack(list(logits)).sum(0)  # Conformer's two branches
        if hasattr(head := find_head(classifier), 'scores'):
            scores = head.scores(logits)
        else:
            scores = logits.softmax(1) if self.activation == 'softmax' else logits.sigmoid()
        return scores.unflatten(0, (-1, views.shape[1])).mean(1)

    def _swapped(self, views: Tensor) -> Tensor:
        """From the pipeline's order of the colours to RGB, or back."""
        return views.flip(-1) if self.is_bgr and views.shape[-1] == 3 else views


def _build(config: dict[str, Any], trained: Trained) -> Any:
    with our_errors():
        model = build_module(config)
    missing = model.load_state_dict(trained.state, strict=False).missing_keys
    if missing := [name for name in missing if 'loss_module' not in name]:
        raise HclError(f'{trained.source}: lacks the weight {missing[0]}. Use a whole checkpoint.')
    if isinstance(head := find_head(model), HierarchicalClsHead):
        head.nodes = trained.space.hierarchy
    model.to(trained.device).eval()
    return model
