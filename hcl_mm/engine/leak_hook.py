"""The hook that keeps training samples out of the scores."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop

from hcl_mm.checkpoint import StoredModel
from hcl_mm.datasets.describe import build_dataset
from hcl_mm.datasets.overlap import ON_PURPOSE, count_seen, identities_of, is_same_part, provenance_of
from hcl_mm.errors import HclError, warn
from hcl_mm.samples import SampleTable
from hcl_mm.samples.loading import SPLIT_NAMES
from hcl_mm.samples.provenance import Provenance

_MOST_SHARE = 0.05
_ALWAYS_ALLOWED = 2


class LeakHook(Hook):
    """Compares the splits by content before training, and before scoring with what the checkpoint was trained on.

    It refuses overlapping parts of one data set, and scored data of which over 5% are copies of training samples. A few
    copies, as published benchmarks have them, get a warning and the metrics ``leak/samples`` and ``leak/percent``.
    """

    priority = 'HIGH'

    def __init__(self) -> None:
        self._trained: Provenance | None = None
        self._scored: dict[str, SampleTable] = {}
        self._leaks: dict[str, dict[str, float]] = {}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        stored = StoredModel.of(checkpoint, 'The checkpoint')
        self._trained = None if stored is None else stored.provenance
        self._leaks = {}

    def before_train(self, runner: Any) -> None:
        now = provenance_of(identities_of(runner.train_dataloader.dataset))
        if self._trained is not None:  # the weights have seen those too
            now = replace(now, trained=np.union1d(now.trained, self._trained.trained))
            now = replace(now, groups=np.union1d(now.groups, self._trained.groups))
        self._trained = now
        if isinstance(runner._val_loop, BaseLoop):
            self._check(runner, 'val', identities_of(runner.val_dataloader.dataset))
        # The test data may be elsewhere, or slow to build. If it has a source of its own, testing checks it.
        if test := of_same_source(runner.cfg, 'test', 'train', 'val'):
            self._check(runner, 'test', test)
            if 'val' in self._scored:
                validated = provenance_of(self._scored['val'])
                count_seen(test, validated, 'test', 'validation', runner.cfg.get(ON_PURPOSE, False))

    def before_val(self, runner: Any) -> None:
        self._before_scoring(runner, 'val')

    def before_test(self, runner: Any) -> None:
        self._before_scoring(runner, 'test')

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        (metrics if metrics is not None else {}).update(self._leaks.get('val', {}))

    def after_test_epoch(self, runner: Any, metrics: Any = None) -> None:
        (metrics if metrics is not None else {}).update(self._leaks.get('test', {}))

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if self._trained is not None and 'hcl_mm' in checkpoint['meta']:
            checkpoint['meta']['hcl_mm']['provenance'] = self._trained.to_record()

    def _before_scoring(self, runner: Any, split: str) -> None:
        if self._trained is None and (training := of_same_source(runner.cfg, 'train', split)):
            self._trained = provenance_of(training)  # where the checkpoint is silent
        if self._trained is not None and split not in self._leaks:
            self._check(runner, split, identities_of(getattr(runner, f'{split}_dataloader').dataset))

    def _check(self, runner: Any, split: str, scored: SampleTable) -> None:
        assert self._trained is not None
        on_purpose = runner.cfg.get(ON_PURPOSE, False) or is_same_part(scored, self._trained)
        count = count_seen(scored, self._trained, SPLIT_NAMES[split], 'training', on_purpose)
        self._scored[split] = scored
        total = len(scored)
        if count > max(_MOST_SHARE * total, _ALWAYS_ALLOWED) and not on_purpose:
            raise HclError(
                f'{count} of the {total} {SPLIT_NAMES[split]} samples are copies of training samples, so the scores '
                'would be too high. Remove them from one side; hcl-mm inspect names shared files. If you mean to score '
                f'such samples, set {ON_PURPOSE} = True in the config.'
            )
        self._leaks[split] = {'leak/samples': count, 'leak/percent': 100 * count / total} if count else {}
        if count and runner.rank == 0:
            warn(
                f'{count} of the {total} {SPLIT_NAMES[split]} samples are in the training data too, by their content, '
                'so the scores flatter the model. They are counted as leak/samples; hcl-mm inspect names shared files.'
            )


def of_same_source(cfg: Any, split: str, *others: str) -> SampleTable | None:
    """A split's identities, if its config names the data of one of the others, and it can be built."""
    loader, *other_loaders = ((cfg.get(f'{name}_dataloader') or {}) for name in (split, *others))
    if not isinstance(loader, Mapping) or not any(_sources(loader) & _sources(other) for other in other_loaders):
        return None
    try:
        return identities_of(build_dataset(loader['dataset']))
    except (HclError, OSError, AssertionError):
        return None


def _sources(config: Any) -> set[str]:
    """For each data set inside a config, the files and folders that it reads."""
    if not isinstance(config, Mapping):
        return set()
    inner = [config.get('dataset'), *config.get('datasets', ())]
    files = config.get('ann_file') or ''
    keys = ['data_root', 'data_prefix', 'part']
    if not str(config.get('type')).startswith('hcl_mm.'):  # a stock split names a folder or a file, not a share
        keys += ['split', 'test_mode']
    where = [config.get(key) for key in keys]
    if any(inner):
        return set().union(*map(_sources, inner))
    if not files and not any(where):
        return set()
    return {f'{file} {where}' for file in (files if isinstance(files, list | tuple) else [files])}
