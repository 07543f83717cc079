"""Workarounds for faults of the OpenMMLab stacks. Each is called where it is needed, and none on import."""

import importlib.metadata
import importlib.util
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError
from hcl_mm.io.paths import PROJECTS

INSTALL = 'Run: pip install "hcl-mm[mmlab]" (or "hcl-mm[onedl]" for the maintained fork).'
LOGGERS = ('tensorboard', 'wandb', 'mlflow')  # each is also the name of its package


def is_installed(package: str) -> bool:
    """Whether a package is there, without importing it."""
    return importlib.util.find_spec(package) is not None


def require_stack() -> None:
    """Stop with the hint if OpenMMLab is missing or cannot be imported. Another project may stand in for MMPretrain."""
    needed = ['mmengine', 'mmcv']
    if not any(map(is_installed, PROJECTS)):
        needed.append('mmpretrain')
    if missing := [name for name in needed if not is_installed(name)]:
        raise HclError(f'This needs {", ".join(missing)}. {INSTALL}')
    try:
        importlib.import_module('cv2')
    except ImportError as error:
        raise HclError(
            f'OpenCV cannot be imported ({error}). Without libGL, use its headless build: '
            'pip uninstall -y opencv-python && pip install --force-reinstall --no-deps opencv-python-headless'
        ) from None


def require_logger(name: str) -> None:
    """Stop with the hint unless this is one of :data:`LOGGERS`, and its package is installed."""
    if name not in LOGGERS:
        raise HclError(f'log_to={name!r} must be one of {", ".join(LOGGERS)}.')
    if not is_installed(name):
        raise HclError(f'Logging to {name} needs its package. Run: pip install {name}')


def import_models() -> None:
    """Import MMPretrain's models, and name the cause where its multimodal ones clash with transformers 5."""
    try:
        with warnings.catch_warnings():  # mmcv-lite warns of a compiled operator that no classifier uses
            warnings.filterwarnings('ignore', 'Fail to import ``MultiScaleDeformableAttention``')
            importlib.import_module('mmpretrain.models')
    except (ImportError, TypeError, AttributeError) as error:
        if _major_version('transformers') < 5:
            raise
        raise HclError(
            f"MMPretrain's multimodal models cannot be imported beside transformers 5 ({error}). "
            'Run: pip install "transformers<5". Or uninstall pycocotools, without which they are not loaded.'
        ) from error


def allow_stock_checkpoints() -> None:
    """Let torch's ``weights_only`` guard accept the log history and schedulers in MMEngine's checkpoints.

    They are pickled through ``getattr``, which would open the guard to anything. It is replaced, for unpickling alone,
    by a lookup of the few functions that MMEngine stores.
    """
    import numpy as np
    import torch
    from mmengine.logging import HistoryBuffer
    from mmengine.optim.scheduler import OneCycleParamScheduler

    stored = {
        HistoryBuffer: ('min', 'max', 'current', 'mean'),
        OneCycleParamScheduler: ('_annealing_cos', '_annealing_linear'),
    }

    def stored_function(owner: Any, name: str) -> Callable:
        if not isinstance(owner, type) or name not in stored.get(owner, ()):
            raise HclError(f'The checkpoint asks for the attribute {name!r}, which could run code. Do not use it.')
        return getattr(owner, name)

    allowed = torch.serialization.get_safe_globals()
    if HistoryBuffer in allowed and any(isinstance(x, tuple) and x[1] == 'builtins.getattr' for x in allowed):
        return
    makers = {'_reconstruct': np.zeros(1).__reduce__()[0], 'scalar': np.float64(0).__reduce__()[0]}
    torch.serialization.add_safe_globals(
        [
            *stored,
            np.ndarray,
            np.dtype,
            *(type(np.dtype(kind)) for kind in ('f8', 'f4', 'i8', 'i4', 'u1', '?')),
            *((make, f'numpy.{core}.multiarray.{name}') for name, make in makers.items() for core in ('core', '_core')),  # type: ignore[list-item]
            (stored_function, 'builtins.getattr'),
        ]
    )


def resolve_packages_without_pkg_resources() -> None:
    """Make ``_base_ = 'mmpretrain::...'`` work where setuptools no longer ships ``pkg_resources``."""
    from mmengine.config import config, utils

    try:
        config.is_installed('mmengine')
    except ImportError:

        def get_installed_path(package: str) -> str:
            spec = importlib.util.find_spec(package)
            if spec is None or spec.origin is None:
                raise HclError(f'The config inherits from the package {package}, which is not installed. Install it.')
            return str(Path(spec.origin).parent)

        config.is_installed = utils.is_installed = is_installed
        config.get_installed_path = get_installed_path


def restart_workers(loader: Any) -> None:
    """Persistent workers keep a random state that no checkpoint holds. Have the next epoch start fresh ones."""
    if getattr(loader, '_iterator', None) is not None:
        loader._iterator._shutdown_workers()
        loader._iterator = None


def _major_version(package: str) -> int:
    try:
        return int(importlib.metadata.version(package).split('.')[0])
    except importlib.metadata.PackageNotFoundError:
        return 0
