"""Readers that return plain data, and writers that never leave half a file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hcl_mm.formats.video import read_keyframes

__all__ = ['read_keyframes']


def __getattr__(name: str) -> Any:
    """Import PyAV and OpenCV only for those who read video."""
    if name != 'read_keyframes':
        raise AttributeError(f'module hcl_mm.formats has no attribute {name!r}')
    return import_module('hcl_mm.formats.video').read_keyframes
