"""Logging a run to TensorBoard, Weights & Biases or MLflow, through MMEngine's own back ends."""

import os
from pathlib import Path
from typing import Any

from mmengine import visualization
from mmengine.config import Config

from hcl_mm import compat
from hcl_mm.engine.config import as_list, is_type
from hcl_mm.registry import VISBACKENDS
from hcl_mm.type_aliases import ConfigData


@VISBACKENDS.register_module()
class WandbVisBackend(visualization.WandbVisBackend):
    """MMEngine's, except that it does not upload every Python file under the current folder."""

    def add_config(self, config: Config, **kwargs: Any) -> None:
        self.experiment.config.update(config.to_dict(), allow_val_change=True)


@VISBACKENDS.register_module()
class MLflowVisBackend(visualization.MLflowVisBackend):
    """MMEngine's, with ``hit@1`` logged as ``hit_at_1``. MLflow refuses a name with that sign."""

    def add_scalars(self, scalar_dict: dict[str, float], *arguments: Any, **options: Any) -> None:
        renamed = {name.replace('@', '_at_'): value for name, value in scalar_dict.items()}
        super().add_scalars(renamed, *arguments, **options)


def add_logger(cfg: Config, name: str) -> None:
    """Add one of ``compat.LOGGERS`` to the config's visualizer. One that the config has already keeps its settings."""
    compat.require_logger(name)
    backend = _backend(name)
    visualizer = cfg.get('visualizer') or dict(type='Visualizer', vis_backends=[dict(type='LocalVisBackend')])
    backends = as_list(visualizer.get('vis_backends'))
    if not any(is_type(other, backend['type'].removeprefix('hcl_mm.')) for other in backends):
        cfg.visualizer = {**visualizer, 'vis_backends': [*backends, backend]}


def _backend(name: str) -> ConfigData:
    if name == 'tensorboard':
        return dict(type='TensorboardVisBackend')
    if name == 'wandb':
        return dict(type='hcl_mm.WandbVisBackend', init_kwargs=dict(project=os.environ.get('WANDB_PROJECT', 'hcl-mm')))
    # MMEngine ignores MLflow's own variables. The default is the file that "mlflow ui" opens.
    address = os.environ.get('MLFLOW_TRACKING_URI') or f'sqlite:///{Path("mlflow.db").absolute()}'
    experiment = os.environ.get('MLFLOW_EXPERIMENT_NAME', 'hcl-mm')
    return dict(type='hcl_mm.MLflowVisBackend', tracking_uri=address, exp_name=experiment)
