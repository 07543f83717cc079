"""Registries of the scope ``hcl_mm``. MMEngine imports this module when a config has a type ``hcl_mm.Name``."""

from typing import Any

from hcl_mm import compat
from hcl_mm.io import weights

compat.require_stack()

from mmengine import registry as _root  # noqa: E402
from mmengine.runner import CheckpointLoader  # noqa: E402

__all__ = ['DATASETS', 'FUNCTIONS', 'HOOKS', 'METRICS', 'MODELS', 'TRANSFORMS']


def _child(parent: Any, package: str) -> Any:
    return _root.Registry(parent.name, parent=parent, scope='hcl_mm', locations=[f'hcl_mm.{package}'])


DATASETS = _child(_root.DATASETS, 'datasets')
TRANSFORMS = _child(_root.TRANSFORMS, 'datasets')
FUNCTIONS = _child(_root.FUNCTIONS, 'datasets')
MODELS = _child(_root.MODELS, 'models')
METRICS = _child(_root.METRICS, 'evaluation')
HOOKS = _child(_root.HOOKS, 'engine')

# For init_cfg=dict(type='Pretrained', checkpoint=...).
CheckpointLoader.register_scheme(
    list(weights.SCHEMES), lambda name, map_location: weights.read_weights(name), force=True
)
