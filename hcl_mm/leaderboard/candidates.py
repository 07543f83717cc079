"""The methods that ``hcl-mm compare`` tries on a config: the flat baseline, and those that suit its data."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmengine.config import Config

from hcl_mm.engine.config import as_list, classifier_of, is_type, losses_of, plain
from hcl_mm.functional.balance import is_skewed
from hcl_mm.leaderboard.spec import Method, Options
from hcl_mm.models import Binding
from hcl_mm.samples import Samples

BASELINE = 'flat'
HCL, CURRICULUM = dict(type='hcl_mm.HierarchicalCurriculumLoss'), dict(type='hcl_mm.CurriculumHook')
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
    """

    cfg: Config
    binding: Binding
    data: Samples
    head_key: str
    head: dict[str, Any]
    hooks: list[dict[str, Any]]
    grid: Options

    @classmethod
    def of(cls, cfg: Config, binding: Binding, data: Samples) -> 'Setup':
        """From a config whose sizes are filled in."""
        head = plain(classifier_of(cfg).head)
        if stock := _STOCK_HEADS.get(str(head['type']).rpartition('.')[2]):
            head = {key: own for key, own in head.items() if key not in ('num_nodes', 'hierarchy')} | {'type': stock}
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
        """A row with another ``loss``, changes to the ``head``, more ``hooks`` and other ``options``."""
        own = self.head | dict(head or {}) | {'loss': loss or self.head['loss']}
        return Method({self.head_key: own, 'custom_hooks': [*self.hooks, *hooks]} | dict(options or {}), self.grid)

    def as_given(self) -> Method:
        """The config's own method."""
        hooks = [hook for hook in plain(as_list(self.cfg.get('custom_hooks'))) if hook not in self.hooks]
        return Method(
            {self.head_key: plain(classifier_of(self.cfg).head), 'custom_hooks': [*self.hooks, *hooks]}, self.grid
        )

    def named(self) -> dict[str, Any]:
        """The ``hierarchy`` and ``classes`` that the config gives its head or a loss, and which a method replaces."""
        head = classifier_of(self.cfg).head
        parts = [*reversed(losses_of(head)), head]
        return {key: plain(part[key]) for part in parts for key in ('hierarchy', 'classes') if part.get(key)}


def softmax_candidates(setup: Setup) -> dict[str, Method]:
    """For one label a sample. Where labels are coarse, the baseline has only the others, and as many steps."""
    loss, is_coarse = setup.head['loss'], setup.binding.unknown
    methods = {BASELINE: setup.method(options=_without_coarse(setup) if is_coarse else {})}
    names = ['coarse labels'] * is_coarse
    methods |= {' + '.join(names): setup.method()} if names else {}
    hcl = HCL | ({} if is_type(loss, 'SoftmaxLoss') else {'head_loss': loss})
    if setup.is_skewed:
        names.append('adjustment')
        loss, hcl = (dict(type='hcl_mm.LogitAdjustedLoss', base_loss=own) for own in (loss, hcl))
        methods[' + '.join(names)] = setup.method(loss)
    if setup.has_tree and is_type(setup.head, 'LinearClsHead'):
        sharing = dict(type='hcl_mm.SharingClsHead', num_nodes=len(setup.binding.space.hierarchy))
        methods[' + '.join([*names, 'sharing'])] = setup.method(loss, sharing)
    if setup.has_tree:
        methods[' + '.join([*names, 'HCL'])] = setup.method(hcl, hooks=[CURRICULUM])
    return methods


def dataset_key(cfg: Config, split: str, argument: str) -> str:
    """The dotted key of the data set inside a loader that has this argument; or else of the innermost."""
    key, dataset = f'{split}_dataloader.dataset', cfg[f'{split}_dataloader'].dataset
    while argument not in dataset and 'dataset' in dataset:
        key, dataset = f'{key}.dataset', dataset['dataset']
    return key


def _without_coarse(setup: Setup) -> Options:
    assert setup.data.unknown is not None
    known = int((np.diff(setup.data.unknown.indptr) == 0).sum())
    outermost = 'train_dataloader.dataset'
    return {
        f'{dataset_key(setup.cfg, "train", "inner_labels")}.inner_labels': 'skip',
        f'{outermost}.repeat': max(1, round(len(setup.data) / max(1, known))),
    }


def _plain_loss(loss: Mapping[str, Any] | None, binding: Binding) -> dict[str, Any]:
    """The loss that a head had before ours were put around it."""
    while loss and is_type(loss, 'HierarchicalCurriculumLoss', *_WRAPPERS):
        is_leaf_hcl = is_type(loss, 'HierarchicalCurriculumLoss') and binding.activation == 'softmax'
        loss = loss.get('head_loss') or (None if is_leaf_hcl else loss.get('base_loss'))
    if loss and not is_type(loss, *_OVER_TREES):
        return copy.deepcopy(dict(loss))
    if binding.activation == 'sigmoid':
        return dict(type='hcl_mm.BCELoss')
    return dict(type='hcl_mm.SoftmaxLoss' if binding.unknown else 'CrossEntropyLoss')


def _grid(cfg: Config) -> Options:
    """A linear model is tuned by its decay, and a network by its learning rate."""
    optimizer, backbone = cfg.optim_wrapper.optimizer, classifier_of(cfg).get('backbone') or {}
    if is_type(backbone, 'MLP') and not backbone.get('hidden_channels', True) and optimizer.get('weight_decay'):
        key, value, factors = 'optim_wrapper.optimizer.weight_decay', optimizer.weight_decay, (1, 0.2, 3)
    else:
        key, value, factors = 'optim_wrapper.optimizer.lr', optimizer.get('lr', 1e-3), (1, 0.3, 3)
        schedulers = cfg.get('param_scheduler')
        for index, scheduler in enumerate(as_list(schedulers)):
            if isinstance(scheduler.get('eta_max'), float):  # one cycle sets the rate itself
                key = (
                    'param_scheduler.eta_max' if isinstance(schedulers, Mapping) else f'param_scheduler.{index}.eta_max'
                )
                value = scheduler['eta_max']
    return {key: [float(f'{value * factor:.3g}') if factor != 1 else value for factor in factors]}
