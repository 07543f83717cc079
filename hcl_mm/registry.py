"""Registries of the scope ``hcl_mm``. MMEngine imports this module when a config has a type ``hcl_mm.Name``."""

from importlib import import_module
from typing import Any

from hcl_mm import compat
from hcl_mm.errors import HclError
from hcl_mm.io import weights
from hcl_mm.io.paths import PROJECTS

compat.require_stack()

from mmengine import registry as _root  # noqa: E402
from mmengine.runner import CheckpointLoader  # noqa: E402

__all__ = ['DATASETS', 'DATA_SAMPLERS', 'FUNCTIONS', 'HOOKS', 'METRICS', 'MODELS', 'TRANSFORMS', 'VISBACKENDS']


def adapter_of(project: str) -> Any:
    """The module of one of the ``PROJECTS``."""
    try:
        return import_module(f'hcl_mm.adapters.{project}')
    except (ImportError, AssertionError) as error:  # the projects assert which MMCV they want
        raise HclError(f'{project} cannot be imported ({error}). docs/attach.md lists versions that work.') from error


class _Registry(_root.Registry):
    """Finds ``hcl_mm.mmdet.Name`` and the like in their adapter, without importing MMPretrain."""

    def get(self, key: str) -> Any:
        project, _, name = key.removeprefix('hcl_mm.').partition('.')
        return getattr(adapter_of(project), name, None) if project in PROJECTS else super().get(key)


def _child(parent: Any, package: str) -> Any:
    return _Registry(parent.name, parent=parent, scope='hcl_mm', locations=[f'hcl_mm.{package}'])


DATASETS = _child(_root.DATASETS, 'datasets')
DATA_SAMPLERS = _child(_root.DATA_SAMPLERS, 'datasets')
TRANSFORMS = _child(_root.TRANSFORMS, 'datasets')
FUNCTIONS = _child(_root.FUNCTIONS, 'datasets')
MODELS = _child(_root.MODELS, 'models')
METRICS = _child(_root.METRICS, 'evaluation')
HOOKS = _child(_root.HOOKS, 'engine')
VISBACKENDS = _child(_root.VISBACKENDS, 'engine.tracking')

# For init_cfg=dict(type='Pretrained', checkpoint=...).
CheckpointLoader.register_scheme(
    list(weights.SCHEMES), lambda name, map_location: weights.read_weights(name), force=True
)
