"""Whole jobs as functions: what the ``hcl-mm`` command runs."""

from importlib import import_module
from typing import Any

_MODULES = {
    'Inferencer': 'inferencer',
    'attach': 'attaching',
    'calibrate': 'calibrating',
    'export': 'exporting',
    'report': 'reporting',
    'inspect': 'inspecting',
    'init_config': 'initializing',
    'score': 'scoring',
    'test': 'running',
    'train': 'running',
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that scoring needs no OpenMMLab."""
    if name not in _MODULES:
        raise AttributeError(f'module hcl_mm.apis has no attribute {name!r}')
    return getattr(import_module(f'hcl_mm.apis.{_MODULES[name]}'), name)
