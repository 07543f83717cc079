"""The hook that every hcl_mm run has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop

from hcl_mm import compat
from hcl_mm.checkpoint import StoredModel
from hcl_mm.datasets.describe import classes_of, samples_of
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.engine.binding import (
    bind_to,
    check_trained_classes,
    checked_for_training,
    for_dataset,
    model_of,
    stock_classes,
)
from hcl_mm.engine.config import as_list
from hcl_mm.engine.guard_hook import GuardHook
from hcl_mm.engine.leak_hook import LeakHook
from hcl_mm.engine.lora import missing_base_weights, reveal_base_weights
from hcl_mm.engine.progress import HeartbeatHook
from hcl_mm.engine.record_hook import RecordHook
from hcl_mm.engine.resuming import ResumingHook
from hcl_mm.engine.seeding import SeedingHook
from hcl_mm.engine.transfer import move_rows, row_sources
from hcl_mm.engine.weights_hook import WeightsHook
from hcl_mm.errors import HclError, listing, warn
from hcl_mm.evaluation.base import BatchMetric
from hcl_mm.hierarchy import Hierarchy
from hcl_mm.models import Binding, DifficultyWeightedLoss
from hcl_mm.models.binding import bind_all, check_same_hierarchy, find_head
from hcl_mm.models.features import FeaturePreprocessor
from hcl_mm.nn.loss import Loss
from hcl_mm.registry import HOOKS
from hcl_mm.type_aliases import Checkpoint

_BY_POSITION = ('Accuracy', 'SingleLabelMetric', 'MultiLabelMetric', 'AveragePrecision', 'ConfusionMatrix')


@HOOKS.register_module()
class BindingHook(Hook):
    """Gives the class names and the hierarchy to the head, the losses and the metrics.

    It refuses a checkpoint that was made for other classes. ``hcl-mm train`` and ``test`` add it, and so does
    ``CurriculumHook``.

    It brings the hooks that seed and guard the run, and fill its checkpoints. Any other hook
    may add to the binding before training, with a method ``complete(runner, binding)``.

    Attributes:
        binding: The run's, once it has started.
        stored: What the loaded checkpoint says of itself.
    """

    priority = 1  # before any hook that asks for the binding, and before EMA copies the model

    def __init__(self) -> None:
        self.binding: Binding | None = None
        self.stored: StoredModel | None = None
        self._is_training = False
        self._loss: Any = None
        self._drawn_nodes: Any = None
        self._stock_classes: tuple[str, ...] | None = None

    @classmethod
    def of(cls, runner: Any) -> 'BindingHook':
        """The runner's own, which is added and started if it has none."""
        hook = next((hook for hook in runner.hooks if isinstance(hook, BindingHook)), None)
        if hook is None:
            _add_hook(runner, hook := cls())
            hook.before_run(runner)
        return hook

    def before_run(self, runner: Any) -> None:
        """Bind for training, before the weights are initialised."""
        compat.allow_stock_checkpoints()
        reveal_base_weights(model_of(runner))
        for hook in (SeedingHook(), ResumingHook(), GuardHook(), RecordHook(self), LeakHook(), HeartbeatHook()):
            _add_hook(runner, hook)
        self._is_training = isinstance(runner._train_loop, BaseLoop) and runner.iter < runner.max_iters
        if not self._is_training:
            return
        model = model_of(runner)
        dataset = runner.train_dataloader.dataset
        _add_hook(runner, WeightsHook(model))
        evaluates = isinstance(runner._val_loop, BaseLoop)
        self.binding = bind_to(model, dataset, _metrics(runner.val_loop) if evaluates else _test_metrics(runner.cfg))
        if self.binding is not None:
            self.binding = checked_for_training(self.binding, model)
            if evaluates:
                self._bind_metrics(runner.val_loop)  # so that a mistake shows now, and not after an epoch
            _bind_head(model, self.binding)
        if isinstance(model.data_preprocessor, FeaturePreprocessor) and (data := samples_of(dataset)) is not None:
            model.data_preprocessor.fit(data.features)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Read what the checkpoint was trained on."""
        source = str(runner._load_from or 'The checkpoint')
        self.stored = StoredModel.of(checkpoint, source)
        self._stock_classes = stock_classes(checkpoint)
        weights = checkpoint.get('state_dict', checkpoint)
        base_weights = missing_base_weights(model_of(runner), weights, source)
        weights.update(base_weights)
        checkpoint.get('ema_state_dict', {}).update({f'module.{name}': value for name, value in base_weights.items()})
        if not self._is_training:
            self.binding = None
        elif self.binding is not None and runner._resume:
            self._check_classes(source, self.binding, 'To go on with other classes, start from it with load_from.')
            if self.stored is not None:
                check_same_hierarchy(self.stored, self.binding.hierarchy and self.binding.space.hierarchy)
        elif self.binding is not None:
            self._carry_over(runner, checkpoint, self.binding, source)

    def _carry_over(self, runner: Any, checkpoint: Checkpoint, binding: Binding, source: str) -> None:
        """For ``load_from``: give each class its own row of the head, and a new class its relatives'."""
        trained = self.stored.classes if self.stored else self._stock_classes
        if not trained or trained == binding.classes or len(set(trained)) < len(trained):
            return
        if not binding.scores_by_loss and classes_of(binding.dataset) == (
            self.stored.label_classes if self.stored else trained
        ):
            return  # the same data, whose classes the config renames
        old = self.stored and self.stored.hierarchy or Hierarchy.flat(trained)
        sources, new = row_sources(old, trained, binding.space)
        if len(new) < len(binding.classes):
            move_rows(checkpoint.get('state_dict', checkpoint), model_of(runner), sources)
            kept = f'{len(binding.classes) - len(new)} classes keep their weights, by name'
            warn(
                f'{source}: has other classes. {kept}'
                + (f'; {listing(new)} start from their relatives.' if new else '.')
            )
        elif len(trained) == len(binding.classes):  # with another number the head is not loaded, as in fine-tuning
            hint = "To train on other classes, load the backbone alone, with init_cfg and prefix='backbone'."
            self._check_classes(source, binding, hint)

    def before_train(self, runner: Any) -> None:
        """Bind the losses, now that any checkpoint has been read."""
        if self.binding is None:
            return
        self.binding = replace(self.binding, difficulty=self._difficulty(runner, self.binding))
        for hook in runner.hooks:
            self.binding = hook.complete(runner, self.binding) if hasattr(hook, 'complete') else self.binding
        bind_all(model_of(runner), self.binding)
        self._loss = getattr(find_head(model_of(runner)), 'loss_module', None)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        """At an epoch's start, bind a loss that another hook has put in, and say what it has replaced."""
        if batch_idx or self.binding is None:
            return
        loss = getattr(find_head(model_of(runner)), 'loss_module', None)
        if loss is self._loss or loss is None:
            return
        if any(getattr(part, 'curriculum', False) for part in loss.modules()):
            raise HclError(
                'A hook has switched to HCL, whose curriculum must run from the start. Make it the first loss.'
            )
        if ours := [type(part).__name__ for part in self._loss.modules() if isinstance(part, Loss)]:
            warn(
                f'A hook switches the loss: {type(loss).__name__} replaces {ours[0]} from epoch {runner.epoch + 1} on.'
            )
        bind_all(model_of(runner), replace(self.binding, curriculum=None))
        self._loss = loss

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        """A hook may now score other weights too, as EMA's does. The tables and files stay those of these metrics."""
        for metric in _metrics(runner.val_loop):
            metric.is_repeat = True

    def after_test_epoch(self, runner: Any, metrics: Any = None) -> None:
        for metric in _metrics(runner.test_loop):
            metric.is_repeat = True

    def after_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        """Once they are scored, give samples their true nodes, so that a picture names the right ones."""
        for sample in outputs if self._drawn_nodes is not None else ():
            sample.set_gt_label(self._drawn_nodes[sample.gt_label.cpu()])

    after_test_iter = after_val_iter

    def before_val(self, runner: Any) -> None:
        """Bind the metrics."""
        self._before_evaluation(runner, runner.val_loop)

    def before_test(self, runner: Any) -> None:
        """Bind the metrics."""
        self._before_evaluation(runner, runner.test_loop)

    def _before_evaluation(self, runner: Any, loop: Any) -> None:
        model = model_of(runner)
        dataset = loop.dataloader.dataset
        if self.binding is None:
            self.binding = bind_to(model, dataset, _metrics(loop), self.stored)
            if self.binding is None:
                return
            source = str(runner._load_from or 'The checkpoint')
            self._check_classes(source, self.binding, 'Test it on data with the classes that it was trained on.')
            trained_head = self.stored.head if self.stored else {}
            _bind_head(model, replace(self.binding, trained_head=trained_head))
        data = samples_of(dataset)
        if isinstance(model.data_preprocessor, FeaturePreprocessor) and data is not None:
            model.data_preprocessor.check(data.features, data.source)
            trained = self.stored and self.stored.inference and self.stored.inference['feature_names']
            if trained and data.feature_names and tuple(trained) != data.feature_names:
                raise HclError(
                    f'{data.source}: its features are not those that the model was trained on. Check the file.'
                )
        self._bind_metrics(loop)
        draws = any(type(hook).__name__ == 'VisualizationHook' and hook.enable for hook in runner.hooks)
        if draws and isinstance(dataset, FeatureDataset):
            raise HclError(
                'Feature rows cannot be drawn. Drop --show and --show-dir; hcl-mm predict --draw takes images.'
            )
        if draws and self.binding.scores_by_loss:
            self._drawn_nodes = torch.tensor(for_dataset(self.binding, dataset).label_nodes(self.binding.space))
            runner.visualizer.dataset_meta = {'classes': self.binding.classes}

    def _bind_metrics(self, loop: Any) -> None:
        assert self.binding is not None
        if getattr(loop.dataloader.dataset, 'skip_bad', False):
            raise HclError(
                'skip_bad is for training alone: evaluation never drops a clip. Remove it from this data set.'
            )
        binding = for_dataset(self.binding, loop.dataloader.dataset)
        stock = [type(m).__name__ for m in getattr(loop.evaluator, 'metrics', []) if type(m).__name__ in _BY_POSITION]
        is_whole = isinstance(loop.dataloader.dataset, FeatureDataset)
        if stock and (is_whole or binding.unknown or binding.label_classes not in (None, binding.classes)):
            raise HclError(
                f'{stock[0]} cannot score this head: it takes no feature rows, unknown labels or logits of nodes. Use '
                'hcl_mm.HierarchicalMetric, whose hier/leaf_hit@1 is the accuracy, or hcl_mm.RankingMetric.'
            )
        for metric in _metrics(loop):
            metric.is_repeat = False
            if metric.binding is None or metric.binding.classes != binding.classes or not self._is_training:
                metric.bind(binding)

    def _check_classes(self, source: str, binding: Binding, hint: str) -> None:
        check_trained_classes(source, binding, self.stored, self._stock_classes, hint)

    def _difficulty(self, runner: Any, binding: Binding) -> DifficultyWeights | None:
        """A resumed run's own, or those that the hook measures, or those in the file that a loss names."""
        if runner.iter and self.stored and self.stored.difficulty:
            return self.stored.difficulty
        hook = next((hook for hook in runner.hooks if hasattr(hook, 'measure_once')), None)
        files = {
            str(m.weights) for m in model_of(runner).modules() if isinstance(m, DifficultyWeightedLoss) and m.weights
        }
        if len(files) + (hook is not None) > 1:
            raise HclError(
                'The difficulty weights have two sources. Name one file, or keep DifficultyHook and name none.'
            )
        if hook is not None:
            return hook.measure_once(runner, binding)
        return DifficultyWeights.from_file(files.pop()) if files else None


def _bind_head(model: Any, binding: Binding) -> None:
    head = find_head(model)
    if hasattr(head, 'bind'):
        head.bind(binding)


def _add_hook(runner: Any, hook: Hook) -> None:
    if not any(type(other) is type(hook) for other in runner.hooks):
        runner._hooks = list(runner.hooks)  # the runner is going through its list
        runner.register_hook(hook)


def _metrics(loop: Any) -> list[BatchMetric]:
    return [metric for metric in getattr(loop.evaluator, 'metrics', []) if isinstance(metric, BatchMetric)]


def _test_metrics(cfg: Any) -> list:
    """With no validation, the configs of the test's metrics may be all that names the hierarchy."""
    evaluator = cfg.get('test_evaluator')
    return as_list(evaluator) if isinstance(evaluator, Mapping | list) else []
