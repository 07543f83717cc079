"""Whole jobs as functions: what the ``hcl-mm`` command runs."""

from importlib import import_module
from typing import Any

_MODULES = {
    'Inferencer': 'apis.inferencer',
    'attach': 'apis.attaching',
    'audit': 'apis.auditing',
    'calibrate': 'apis.calibrating',
    'compare': 'apis.comparing',
    'count': 'apis.counting',
    'export': 'apis.exporting',
    'init_config': 'apis.initializing',
    'inspect': 'apis.inspecting',
    'leaderboard': 'apis.comparing',
    'predict': 'apis.predicting',
    'report': 'apis.reporting',
    'score': 'apis.scoring',
    'suggest': 'apis.labelling',
    'test': 'engine.running',
    'train': 'engine.running',
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that scoring needs no OpenMMLab."""
    if name not in _MODULES:
        raise AttributeError(f'module hcl_mm.apis has no attribute {name!r}')
    return getattr(import_module(f'hcl_mm.{_MODULES[name]}'), name)
