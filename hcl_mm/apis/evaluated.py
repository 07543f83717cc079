"""A checkpoint's scores on one split of a config, for calibrating and reporting."""

import copy
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from hcl_mm import compat
from hcl_mm.apis.running import build_runner, run_test
from hcl_mm.datasets.fingerprints import ON_PURPOSE
from hcl_mm.engine.binding import model_of
from hcl_mm.engine.checkpoint import StoredModel, record_of
from hcl_mm.engine.config import innermost
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.models.binding import find_head

SPLITS = ('train', 'val', 'test')


@dataclass(frozen=True)
class Evaluated:
    """What :func:`evaluate` found.

    Attributes:
        content: The checkpoint.
        record: Its ``hcl_mm`` entry, made to say how the model was run here. It has a calibration only if that fits.
        space: The classes and the hierarchy.
        outputs: The head's ``(N, classes)`` probabilities.
        truth: ``(N, C)`` closed booleans; or floats, with NaN where a label is unknown.
        ids: The samples' names.
        dataset: The split.
        leaked: How many of the samples the model was trained on.
    """

    content: dict[str, Any]
    record: dict[str, Any]
    space: LabelSpace
    outputs: Tensor
    truth: Tensor
    ids: list[str]
    dataset: Any
    leaked: int


def evaluate(
    cfg: Config, checkpoint: str | Path, split: str, hierarchy: HierarchyLike | None, classes: ClassesLike | None
) -> Evaluated:
    """Run a split through the test pipeline, as predicting will. The config's work folder is left alone."""
    if split not in SPLITS or not cfg.get(f'{split}_dataloader'):
        raise HclError(f'{cfg.filename or "The config"}: has no {split}_dataloader. Add one, or choose with --split.')
    compat.allow_stock_checkpoints()
    content = read_checkpoint(checkpoint)
    stored = StoredModel.of(content, str(checkpoint))
    before = content['meta']['hcl_mm'] if stored else {}
    tree = as_hierarchy(hierarchy) if hierarchy else stored.hierarchy if stored and before.get('calibration') else None
    is_per_node = stored is not None and 'coherent' in stored.head
    if is_per_node and stored and tree and (stored.hierarchy is None or tree.differences(stored.hierarchy)):
        raise HclError(f'{checkpoint}: has an output a node, so it cannot take another taxonomy. Drop --hierarchy.')
    cfg = _as_test(cfg, split)
    cfg.test_evaluator = [dict(type='hcl_mm.DumpScores', hierarchy=tree and tree.to_dict(), classes=classes)]
    with tempfile.TemporaryDirectory() as folder:
        cfg.merge_from_dict(dict(work_dir=folder, load_from=str(checkpoint), resume=False, launcher='none'))
        runner = build_runner(cfg, 'test_dataloader')
        leaked = int(run_test(runner).get('leak/samples', 0))
    (dump,) = runner.test_loop.evaluator.metrics
    record = before | {
        name: value
        for name, value in record_of(dump.binding, find_head(model_of(runner)), runner.cfg).items()
        if value is not None or name not in before or name == 'inference'
    }
    if stored and (stored.classes, stored.hierarchy) != (
        dump.space.classes,
        record['hierarchy'] and dump.space.hierarchy,
    ):
        record.pop('calibration', None)
    scores, truth = torch.from_numpy(dump.scores.values), torch.from_numpy(dump.truth)
    return Evaluated(content, record, dump.space, scores, truth, dump.scores.ids, dump.binding.dataset, leaked)


def same_data(cfg: Config, one: str, other: str) -> bool:
    """Whether two splits are the same data set, whatever their pipelines."""

    def bare(config: Any) -> Any:
        if not isinstance(config, Mapping):
            return config
        return {key: bare(value) for key, value in config.items() if key not in ('pipeline', 'test_mode')}

    first, second = (bare((cfg.get(f'{split}_dataloader') or {}).get('dataset')) for split in (one, other))
    return first is not None and first == second


def chosen_on(checkpoint: str | Path, content: Mapping[str, Any]) -> str | None:
    """The split whose score picked this checkpoint among others, if one did. It may have been renamed since."""
    meta, hub = content.get('meta', {}), content.get('message_hub', {}).get('runtime_info', {})
    own = rf'best_.*_(epoch_{meta.get("epoch")}|iter_{meta.get("iter")})\.pth'
    bests = [Path(str(value)).name for name, value in hub.items() if name.startswith('best_ckpt')]
    # An epoch's regular checkpoint names the best too, but it alone holds the optimiser.
    is_renamed = 'optimizer' not in content and any(re.fullmatch(own, name) for name in bests)
    is_best = is_renamed or Path(checkpoint).name.startswith('best_')
    return meta.get('hcl_mm', {}).get('chosen_on') or ('val' if is_best else None)


def _as_test(cfg: Config, split: str) -> Config:
    cfg = copy.deepcopy(cfg)
    dataset = copy.deepcopy(cfg[f'{split}_dataloader'].dataset)
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader') or cfg[f'{split}_dataloader']
    if split == 'train':
        dataset = innermost(dataset) if 'datasets' not in dataset else dataset  # without repeats
        dataset.pop('skip_bad', None)
        cfg[ON_PURPOSE] = True
    if pipeline := innermost(loader.dataset).get('pipeline'):
        for part in dataset.get('datasets') or [dataset]:
            innermost(part)['pipeline'] = pipeline
    kept = {name: value for name, value in loader.items() if name not in ('drop_last', 'batch_sampler')}
    cfg.test_dataloader = kept | dict(dataset=dataset, sampler=dict(type='DefaultSampler', shuffle=False))
    cfg.test_cfg = cfg.get('test_cfg') or {}
    cfg.log_level = cfg.get('log_level') if cfg.get('log_level') in ('DEBUG', 'ERROR') else 'WARNING'
    return cfg
