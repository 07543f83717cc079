"""Predicting from a checkpoint alone."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import LoadImageFromFile
from mmengine.dataset import Compose, default_collate
from mmengine.registry import DefaultScope
from torch import Tensor

from hcl_mm.datasets.features import as_tensor
from hcl_mm.difficulty import FeatureCache
from hcl_mm.engine.checkpoint import StoredModel
from hcl_mm.engine.config import is_type
from hcl_mm.errors import HclError, quote
from hcl_mm.formats.annotations.files import list_files
from hcl_mm.formats.features.rows import ROW_SUFFIXES, read_rows
from hcl_mm.functional.labels import Label, predicted_labels
from hcl_mm.hierarchy import Hierarchy, LabelSpace
from hcl_mm.io.images import IMAGE_SUFFIXES, read_image
from hcl_mm.io.paths import existing_file, locate
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.models import FeatureClassifier, HierarchicalClsHead
from hcl_mm.models.binding import find_head
from hcl_mm.models.loss import build_module
from hcl_mm.video.clips import VIDEO_SUFFIXES, read_keyframes

_REGISTERED = re.compile(r'((hcl_mm|mmpretrain|mmcv|mmengine)\.|torchvision/)?[A-Z]\w*')
_ROWS = 1024


class Inferencer:
    """A trained model with its classes, hierarchy and preprocessing. It runs no text from the checkpoint.

    Args:
        checkpoint: One that was trained with hcl_mm.
        device: A GPU by default, if there is one.
        batch_size: Images a forward pass.

    Attributes:
        space: The classes and the hierarchy.

    Example:
        ``for name, labels in Inferencer('epoch_10.pth')(['photos/']): print(name, labels[0].path)``
    """

    def __init__(self, checkpoint: str | Path, device: str | None = None, batch_size: int = 32) -> None:
        content = read_checkpoint(checkpoint)
        stored = StoredModel.of(content, str(checkpoint))
        if stored is None or stored.inference is None:
            raise HclError(
                f'{checkpoint}: holds no hcl_mm model to predict with. Train with hcl-mm train, or score it with its '
                'config: hcl-mm test CONFIG CHECKPOINT.'
            )
        self.source, self.settings, self.batch_size = str(checkpoint), stored.inference, batch_size
        _check_types(self.settings, self.source)
        self.space = LabelSpace(stored.hierarchy or Hierarchy.flat(stored.classes), stored.classes, stored.activation)
        config = self.settings['model']
        if not is_type(config, 'FeatureClassifier', 'MultiViewClassifier'):
            config = dict(type='hcl_mm.MultiViewClassifier', classifier=config)
        self.model = build_module(config)
        missing = self.model.load_state_dict(content['state_dict'], strict=False).missing_keys
        if missing := [name for name in missing if 'loss_module' not in name]:
            raise HclError(f'{checkpoint}: lacks the weight {missing[0]}. Use a whole checkpoint.')
        self.model.to(device or ('cuda' if torch.cuda.is_available() else 'cpu')).eval()
        self.head = find_head(self.model)
        if isinstance(self.head, HierarchicalClsHead):
            self.head.nodes = self.space.hierarchy

    def __call__(
        self,
        inputs: Sequence[str | Path] | str | Path | np.ndarray,
        decoder: str | None = None,
        thr: float | None = None,
        topk: int | None = None,
        confidence: float = 0.5,
        frames: bool = False,
    ) -> Iterator[tuple[str, list[Label]]]:
        """Each sample's name, with its predicted labels.

        Args:
            inputs: Images, clips, folders of them, or files of feature rows; or an array of feature rows.
            decoder: Give one label by this decoder. A softmax head's default is ``'best_leaf'``.
            thr: Give the most specific nodes that reach this score, which is a sigmoid head's default.
            topk: Give this many leaves.
            confidence: For the ``'back_off'`` decoder.
            frames: Take each folder for the frames of one clip.
        """
        if decoder is None and thr is None and topk is None:
            thr, topk = (self.head.thr, self.head.topk) if self.space.activation == 'sigmoid' else (None, None)
        for names, scores in self.scores(inputs, frames):
            yield from zip(names, predicted_labels(scores, self.space, decoder, thr, topk, confidence))

    def scores(self, inputs: Any, frames: bool = False) -> Iterator[tuple[list[str], Tensor]]:
        """Batches of names, with the head's ``(N, classes)`` probabilities."""
        if isinstance(inputs, np.ndarray):
            yield from self._score_rows(list(map(str, range(len(inputs)))), np.atleast_2d(inputs).astype(np.float32))
            return
        for given in [inputs] if isinstance(inputs, str | Path) else inputs:
            path = locate(given)
            if path.is_dir() and not frames:
                files = [os.path.join(path, name) for name in list_files(path, {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})]
                if not files:
                    raise HclError(f'{path}: holds no image or clip. Check the folder.')
            else:
                files = [str(path if path.is_dir() else existing_file(path))]
            if str(path).lower().removesuffix('.gz').endswith(ROW_SUFFIXES) and not path.is_dir():
                ids, rows = read_rows(path, self.settings['feature_names'])
                yield from self._score_rows(ids, rows, str(path))
            elif isinstance(self.model, FeatureClassifier):
                yield from self._score_rows(files, self._extracted(files), str(path))
            else:
                yield from self._score_files(files)

    def _score_rows(self, names: list[str], rows: Any, source: str = 'The input') -> Iterator[tuple[list[str], Tensor]]:
        if not isinstance(self.model, FeatureClassifier):
            raise HclError(f'{source}: holds feature rows, but {self.source} takes images or clips.')
        self.model.data_preprocessor.check(rows, source)
        for start in range(0, len(names), _ROWS):
            with torch.no_grad():
                scores = self.model.test_step({'inputs': as_tensor(rows[start : start + _ROWS])})[0]['pred_score']
            yield names[start : start + _ROWS], scores.cpu()

    def _extracted(self, files: list[str]) -> np.ndarray:
        if not self.settings['extractor']:
            raise HclError(f'{files[0]}: {self.source} takes feature rows. Give an ARFF, .npz or CSV file.')
        if self.settings['extractor']['model'].endswith('.py'):
            raise HclError(
                f'{self.source}: its features come from a config, which is code. Run hcl-mm features -o first.'
            )
        with tempfile.TemporaryDirectory() as folder:
            return np.concatenate(list(FeatureCache(**self.settings['extractor'], folder=folder).read(files)))

    def _score_files(self, files: list[str]) -> Iterator[tuple[list[str], Tensor]]:
        steps = list(self.settings['pipeline'] or [])
        if not steps:
            raise HclError(f'{self.source}: was trained with no validation or test pipeline, so it cannot load images.')
        loader = steps.pop(0) if 'Load' in steps[0]['type'] else None
        split = next(
            (i for i, step in enumerate(steps) if is_type(step, 'TenCrop', 'FlipViews', 'PackInputs')), len(steps)
        )
        each = (
            steps[:split]
            if any(is_type(s, 'EachFrame') for s in steps)
            else [dict(type='hcl_mm.EachFrame', transforms=steps[:split])]
        )
        with DefaultScope.overwrite_default_scope('mmpretrain'):
            pipeline = Compose([*each, *steps[split:]])
        for start in range(0, len(files), self.batch_size):
            names = files[start : start + self.batch_size]
            samples = [pipeline({'img_path': file, 'img': _load(file, loader)}) for file in names]
            alike = len({sample['inputs'].shape for sample in samples}) == 1
            with torch.no_grad():
                groups = [
                    self.model.test_step(default_collate(group)) for group in ([samples] if alike else zip(samples))
                ]
            yield names, torch.stack([sample.pred_score for group in groups for sample in group]).cpu()


def _load(file: str, loader: Mapping[str, Any] | None) -> np.ndarray:
    """``(frames, H, W, 3)``, as the test data's loader gave them. A data set with no loader, as CIFAR, holds RGB."""
    options = loader or {}
    if os.path.isdir(file) or Path(file).suffix.lower() in VIDEO_SUFFIXES:
        short_side = options.get('short_side', 256 if is_type(options, 'LoadKeyframes') else None)
        frames = read_keyframes(file, options.get('count', 10), fast=options.get('fast', False), short_side=short_side)
    elif is_type(options, 'LoadImageFromFile') and options.get('color_type', 'color') != 'color':
        read_image(file)  # names a bad file
        frames = np.atleast_3d(LoadImageFromFile(color_type=options['color_type'])({'img_path': file})['img'])[None]
    else:
        frames = read_image(file)[None]
    return frames if loader else np.ascontiguousarray(frames[..., ::-1])


def _check_types(config: Any, source: str) -> None:
    """MMEngine takes a dotted ``type`` for an import path, through which a checkpoint could call anything."""
    if isinstance(config, Mapping):
        for key in ('type', '_scope_'):
            allowed = _REGISTERED if key == 'type' else re.compile('hcl_mm|mmpretrain|mmcv|mmengine')
            if key in config and not allowed.fullmatch(str(config[key])):
                raise HclError(f'{source}: its model asks for {quote(config[key])}, which is not a registered name.')
    for item in config.values() if isinstance(config, Mapping) else config if isinstance(config, list | tuple) else ():
        _check_types(item, source)
