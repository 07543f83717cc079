"""The hook that makes a checkpoint stand alone."""

from typing import Any

from mmengine import dist
from mmengine.hooks import Hook

from hcl_mm.engine import checkpoint as stored
from hcl_mm.engine.binding import model_of
from hcl_mm.models.binding import find_head


class RecordHook(Hook):
    """Stores what predicting needs, and keeps the checkpoint plain data. ``binder`` is the run's ``BindingHook``."""

    priority = 'HIGH'

    def __init__(self, binder: Any) -> None:
        self.binder = binder

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        stored.restore_objects(checkpoint)

    def before_val(self, runner: Any) -> None:
        """All ranks take the first's batch-norm statistics, which are what a checkpoint holds."""
        for buffer in model_of(runner).buffers() if runner.distributed else ():
            dist.broadcast(buffer)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        stored.strip_objects(checkpoint)
        if self.binder.binding is not None:
            checkpoint['meta']['hcl_mm'] = stored.record_of(
                self.binder.binding, find_head(model_of(runner)), runner.cfg
            )
