"""Filling in the sizes of an MMPretrain model from its data."""

import torch
from mmengine.config import Config
from mmpretrain.registry import MODELS

from hcl_mm.datasets.describe import about, build_dataset, samples_of
from hcl_mm.engine.config import classifier_of, is_type, losses_of
from hcl_mm.models.binding import resolve
from hcl_mm.models.loss import build_module
from hcl_mm.type_aliases import ConfigLike


def fill_auto(cfg: Config, loader: str) -> None:
    """Replace ``'auto'`` in the model's sizes by what the data or the backbone has.

    Args:
        cfg: The config, which is changed in place.
        loader: The key of the loader whose data is read, such as ``'train_dataloader'``.
    """
    model = classifier_of(cfg)
    backbone = model.get('backbone') or {}
    head = model.get('head') or {}
    head_class = MODELS.get(head['type']) if 'type' in head else None
    counts_nodes = hasattr(head_class, 'share') and not isinstance(head.get('num_nodes'), int)
    if 'auto' in (backbone.get('in_channels'), head.get('num_classes')) or counts_nodes:
        dataset = build_dataset(cfg[loader].dataset)
        parts = [head, *losses_of(head)]
        per_node = getattr(head_class, 'per_node', False)
        binding = resolve(parts, about(dataset), 'sigmoid', per_node=per_node)
        if head.get('num_classes') == 'auto':
            head['num_classes'] = len(binding.classes) if binding else 0
        if counts_nodes and binding:
            head['num_nodes'] = len(binding.space.hierarchy)
        if backbone.get('in_channels') == 'auto':
            data = samples_of(dataset)
            backbone['in_channels'] = 3 if data is None or data.features is None else data.features.shape[1]
    if head.get('in_channels') == 'auto':
        head['in_channels'] = feature_width(model)


@torch.no_grad()
def feature_width(model: ConfigLike) -> int:
    """The width of the features that a classifier's head gets, from one pass through an untrained backbone."""
    backbone = {key: value for key, value in model['backbone'].items() if key not in ('pretrained', 'init_cfg')}
    if is_type(backbone, 'MLP'):
        return [backbone['in_channels'], *backbone.get('hidden_channels', (800,))][-1]
    size = backbone.get('size') or backbone.get('img_size') or 224
    with torch.random.fork_rng(devices=[]):
        image_shape = (size, size) if isinstance(size, int) else size
        features = torch.zeros(1, backbone.get('in_channels', 3), *image_shape)
        for part in filter(None, (backbone, model.get('neck'))):
            module = build_module(part)
            module.eval()
            features = module(features)
    if not isinstance(features, torch.Tensor):
        features = features[-1]
    return features.shape[1]
