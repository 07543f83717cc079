"""The methods that ``hcl-mm compare`` tries on a config: the flat baseline, and those that suit its data."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mmengine.config import Config

from hcl_mm.bridge.recipes import DIFFICULTY_FACTORS
from hcl_mm.engine.config import as_list, classifier_of, is_type, losses_of, plain
from hcl_mm.functional.balance import is_skewed
from hcl_mm.leaderboard.jobs import Datasets
from hcl_mm.leaderboard.spec import Grid, Method
from hcl_mm.models import Binding
from hcl_mm.samples import SampleTable
from hcl_mm.type_aliases import ConfigData, ConfigLike, Overrides

BASELINE = 'flat'
HCL = dict(type='hcl_mm.HierarchicalCurriculumLoss')
CURRICULUM = dict(type='hcl_mm.CurriculumHook')
_WRAPPERS = ('LogitAdjustedLoss', 'DifficultyWeightedLoss', 'ClassBalancedLoss')
_OVER_TREES = ('HierarchicalCrossEntropyLoss', 'SoftLabelLoss', 'ConditionalSoftmaxLoss', 'MaxConstraintLoss')
_STOCK_HEADS = {'SharingClsHead': 'LinearClsHead', 'SharingMultiLabelClsHead': 'MultiLabelLinearClsHead'}


@dataclass(frozen=True)
class Setup:
    """A config with our methods taken out of it, for candidates to put theirs in.

    Attributes:
        cfg: The config as it was given.
        binding: Of its head to its training data.
        data: That data, with the labels as it gives them.
        head_key: Where the head is in the config.
        head: The plain head, with its plain ``loss``.
        hooks: The custom hooks that belong to no method.
        grid: The values that every method tries.
        datasets: Holds those of its data sets that have been built.
    """

    cfg: Config
    binding: Binding
    data: SampleTable
    head_key: str
    head: ConfigData
    hooks: list[ConfigData]
    grid: Grid
    datasets: Datasets = field(default_factory=Datasets)

    @classmethod
    def of(cls, cfg: Config, binding: Binding, data: SampleTable) -> 'Setup':
        """From a config whose sizes are filled in."""
        head = plain(classifier_of(cfg).head)
        if stock_type := _STOCK_HEADS.get(str(head['type']).rpartition('.')[2]):
            head = {key: value for key, value in head.items() if key not in ('num_nodes', 'hierarchy')}
            head['type'] = stock_type
        head['loss'] = _plain_loss(head.get('loss'), binding)
        hooks = [
            hook for hook in as_list(cfg.get('custom_hooks')) if not is_type(hook, 'CurriculumHook', 'DifficultyHook')
        ]
        key = 'model.classifier.head' if 'classifier' in cfg.model else 'model.head'
        return cls(cfg, binding, data, key, head, plain(hooks), _grid(cfg))

    @property
    def has_tree(self) -> bool:
        """Whether any class has a parent."""
        return self.binding.space.hierarchy.depth > 1

    @property
    def is_skewed(self) -> bool:
        """Whether the classes' sizes differ much."""
        return is_skewed(self.data.counts())

    def method(self, loss: Any = None, head: Any = None, hooks: Any = (), options: Any = None) -> Method:
        """A row of the leaderboard: the plain setup, with these changes.

        Args:
            loss: The config of another loss.
            head: Changes to the head's config.
            hooks: The configs of more hooks.
            options: Other changes to the config, by dotted key.
        """
        head_config = self.head | dict(head or {}) | {'loss': loss or self.head['loss']}
        changes = {self.head_key: head_config, 'custom_hooks': [*self.hooks, *hooks]}
        return Method(changes | dict(options or {}), self.grid)

    def as_given(self) -> Method:
        """The config's own method."""
        hooks = [hook for hook in plain(as_list(self.cfg.get('custom_hooks'))) if hook not in self.hooks]
        return Method(
            {self.head_key: plain(classifier_of(self.cfg).head), 'custom_hooks': [*self.hooks, *hooks]}, self.grid
        )

    def named(self) -> ConfigData:
        """The ``hierarchy`` and ``classes`` that the config gives its head or a loss, and which a method replaces."""
        head = classifier_of(self.cfg).head
        parts = [*reversed(losses_of(head)), head]
        return {key: plain(part[key]) for part in parts for key in ('hierarchy', 'classes') if part.get(key)}


def softmax_candidates(setup: Setup) -> dict[str, Method]:
    """For one label a sample. Where labels are coarse, the baseline has only the others, and as many steps."""
    loss = setup.head['loss']
    is_coarse = setup.binding.unknown
    methods = {BASELINE: setup.method(options=_without_coarse(setup) if is_coarse else {})}
    names = []
    if is_coarse:
        names.append('coarse labels')
        methods['coarse labels'] = setup.method()
    hcl: ConfigData = dict(HCL)
    if not is_type(loss, 'SoftmaxLoss'):
        hcl['head_loss'] = loss
    if setup.is_skewed:
        names.append('adjustment')
        loss = dict(type='hcl_mm.LogitAdjustedLoss', base_loss=loss)
        hcl = dict(type='hcl_mm.LogitAdjustedLoss', base_loss=hcl)
        methods[' + '.join(names)] = setup.method(loss)
    if setup.has_tree and is_type(setup.head, 'LinearClsHead'):
        sharing = dict(type='hcl_mm.SharingClsHead', num_nodes=len(setup.binding.space.hierarchy))
        methods[' + '.join([*names, 'sharing'])] = setup.method(loss, sharing)
    if setup.has_tree:
        methods[' + '.join([*names, 'HCL'])] = setup.method(hcl, hooks=[CURRICULUM])
    if is_type(setup.cfg.model, 'LightFineTune'):
        weighted = dict(type='hcl_mm.DifficultyWeightedLoss', base_loss=setup.head['loss'])
        if setup.is_skewed:
            weighted = dict(type='hcl_mm.LogitAdjustedLoss', base_loss=weighted)
        methods[' + '.join([*names, 'difficulty weights'])] = setup.method(weighted, hooks=[difficulty_hook(setup)])
    return methods


def difficulty_hook(setup: Setup) -> ConfigData:
    """The hook with the factors that cost nothing to measure. A light fine-tune has features for the visual one."""
    factors = DIFFICULTY_FACTORS if is_type(setup.cfg.model, 'LightFineTune') else ['frequency', 'cooccurrence']
    return dict(type='hcl_mm.DifficultyHook', factors=factors)


def dataset_key(cfg: Config, split: str, argument: str) -> str:
    """The dotted key of the data set inside a loader that has this argument; or else of the innermost."""
    key = f'{split}_dataloader.dataset'
    dataset = cfg[f'{split}_dataloader'].dataset
    while argument not in dataset and 'dataset' in dataset:
        key = f'{key}.dataset'
        dataset = dataset['dataset']
    return key


def _without_coarse(setup: Setup) -> Overrides:
    assert setup.data.unknown is not None
    known = int((np.diff(setup.data.unknown.indptr) == 0).sum())
    outermost = 'train_dataloader.dataset'
    return {
        f'{dataset_key(setup.cfg, "train", "inner_labels")}.inner_labels': 'skip',
        f'{outermost}.repeat': max(1, round(len(setup.data) / max(1, known))),
    }


def _plain_loss(loss: ConfigLike | None, binding: Binding) -> ConfigData:
    """The loss that a head had before ours were put around it."""
    while loss and is_type(loss, 'HierarchicalCurriculumLoss', *_WRAPPERS):
        is_leaf_hcl = is_type(loss, 'HierarchicalCurriculumLoss') and binding.activation == 'softmax'
        inner_loss = loss.get('head_loss')
        if not inner_loss and not is_leaf_hcl:
            inner_loss = loss.get('base_loss')
        loss = inner_loss
    if loss and not is_type(loss, *_OVER_TREES):
        return copy.deepcopy(dict(loss))
    if binding.activation == 'sigmoid':
        return dict(type='hcl_mm.BCELoss')
    return dict(type='hcl_mm.SoftmaxLoss' if binding.unknown else 'CrossEntropyLoss')


def _grid(cfg: Config) -> Grid:
    """A linear model is tuned by its decay, and a network by its learning rate."""
    optimizer = cfg.optim_wrapper.optimizer
    backbone = classifier_of(cfg).get('backbone') or {}
    if is_type(backbone, 'MLP') and not backbone.get('hidden_channels', True) and optimizer.get('weight_decay'):
        key = 'optim_wrapper.optimizer.weight_decay'
        value = optimizer.weight_decay
        factors = (1, 0.2, 3)
    else:
        key = 'optim_wrapper.optimizer.lr'
        value = optimizer.get('lr', 1e-3)
        factors = (1, 0.3, 3)
        schedulers = cfg.get('param_scheduler')
        for index, scheduler in enumerate(as_list(schedulers)):
            if isinstance(scheduler.get('eta_max'), float):  # one cycle sets the rate itself
                if isinstance(schedulers, Mapping):
                    key = 'param_scheduler.eta_max'
                else:
                    key = f'param_scheduler.{index}.eta_max'
                value = scheduler['eta_max']
    return {key: [float(f'{value * factor:.3g}') if factor != 1 else value for factor in factors]}
