"""Readers of taxonomies, labels and feature rows, which return plain data."""

from importlib import import_module
from typing import Any

__all__ = ['read_keyframes']


def __getattr__(name: str) -> Any:
    """Import PyAV and OpenCV only for those who read video."""
    if name != 'read_keyframes':
        raise AttributeError(f'module hcl_mm.formats has no attribute {name!r}')
    return import_module('hcl_mm.video.clips').read_keyframes
