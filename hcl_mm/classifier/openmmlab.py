"""The one place where a ``Classifier`` reaches OpenMMLab: for a fine-tune, or a model that MMPretrain builds."""

from importlib.util import find_spec
from types import ModuleType


def has_openmmlab() -> bool:
    """Whether a fine-tune can run. It imports nothing."""
    return find_spec('mmpretrain') is not None and find_spec('mmengine') is not None


def load_bridge() -> ModuleType:
    """``hcl_mm.bridge``. Without OpenMMLab, the error says how to install it."""
    from hcl_mm import bridge

    return bridge
