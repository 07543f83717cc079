"""Classifiers for labels that form a hierarchy or a long tail, and a plugin for MMPretrain."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hcl_mm.errors import HclError, HclWarning

if TYPE_CHECKING:
    from hcl_mm.classifier.classifier import Classifier
    from hcl_mm.hierarchy import Hierarchy

__version__ = '0.4.0'
__all__ = ['Classifier', 'HclError', 'HclWarning', 'Hierarchy']


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``import hcl_mm`` loads neither torch nor OpenMMLab."""
    if name == 'Classifier':
        return import_module('hcl_mm.classifier.classifier').Classifier
    if name == 'Hierarchy':
        return import_module('hcl_mm.hierarchy').Hierarchy
    if name in ('formats', 'functional', 'nn', 'difficulty', 'apis'):
        return import_module(f'hcl_mm.{name}')
    raise AttributeError(f'module hcl_mm has no attribute {name!r}')
