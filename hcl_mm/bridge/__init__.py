"""What a ``Classifier`` needs of OpenMMLab: the fine-tune, and the models that MMPretrain builds."""

from importlib import import_module
from typing import Any

from hcl_mm import compat

_MODULES = {
    'FineTune': 'bridge.fine_tuning',
    'allow_stock_checkpoints': 'compat',
    'build_parts': 'bridge.mmpretrain_models',
    'require_logger': 'compat',
}


def __getattr__(name: str) -> Any:
    """Import on first use, as each part takes seconds."""
    if name not in _MODULES:
        raise AttributeError(f'module hcl_mm.bridge has no attribute {name!r}')
    compat.require_stack()
    return getattr(import_module(f'hcl_mm.{_MODULES[name]}'), name)
