"""The hook that makes a checkpoint stand alone."""

from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from torch import Tensor

from hcl_mm.engine.binding import model_of
from hcl_mm.engine.records import restore_objects, stored_model_of, strip_objects
from hcl_mm.models.binding import find_head
from hcl_mm.nn import SharingLinear


class RecordHook(Hook):
    """Stores what predicting needs, and keeps the checkpoint plain data. ``binder`` is the run's ``BindingHook``."""

    priority = 'HIGH'

    def __init__(self, binder: Any) -> None:
        self.binder = binder
        self._unfolded: dict[str, Tensor] = {}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        restore_objects(checkpoint)
        self._unfolded = checkpoint.get('unfolded', {}) if runner._resume else {}

    def before_train(self, runner: Any) -> None:
        """A sharing layer's state dict holds its sums alone, so a resumed run takes the terms from beside it."""
        for name, weights in _sharing_weights(runner).items():
            if name in self._unfolded:
                weights.copy_(self._unfolded.pop(name))

    def before_val(self, runner: Any) -> None:
        """All ranks take the first's batch-norm statistics, which are what a checkpoint holds."""
        for buffer in model_of(runner).buffers() if runner.distributed else ():
            dist.broadcast(buffer)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        strip_objects(checkpoint)
        if 'optimizer' in checkpoint and (unfolded := _sharing_weights(runner)):
            checkpoint['unfolded'] = {name: weights.cpu() for name, weights in unfolded.items()}
        if self.binder.binding is not None:
            stored = stored_model_of(self.binder.binding, find_head(model_of(runner)), runner.cfg)
            checkpoint['meta']['hcl_mm'] = stored.to_record()


def _sharing_weights(runner: Any) -> dict[str, Tensor]:
    layers = model_of(runner).named_modules()
    return {name: layer.node_weights.data for name, layer in layers if isinstance(layer, SharingLinear)}
