"""The hook that every hcl_mm run has."""

from dataclasses import replace
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import BaseLoop

from hcl_mm import compat
from hcl_mm.datasets.describe import classes_of, own_data
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.engine.binding import bind_to, checked_for_training, for_dataset, model_of
from hcl_mm.engine.checkpoint import StoredModel
from hcl_mm.engine.guard_hook import GuardHook
from hcl_mm.engine.record_hook import RecordHook
from hcl_mm.engine.seeding import SeedingHook
from hcl_mm.errors import HclError
from hcl_mm.evaluation.base import BatchMetric
from hcl_mm.models import Binding, DifficultyWeightedLoss
from hcl_mm.models.binding import bind_all, check_same_classes, find_head
from hcl_mm.models.features import FeaturePreprocessor
from hcl_mm.registry import HOOKS

_BY_POSITION = ('Accuracy', 'SingleLabelMetric', 'MultiLabelMetric', 'AveragePrecision', 'ConfusionMatrix')


@HOOKS.register_module()
class BindingHook(Hook):
    """Gives the class names and the hierarchy to the head, the losses and the metrics.

    It refuses a checkpoint that was made for other classes. ``hcl-mm train`` and ``test`` add it, and so does
    ``CurriculumHook``.

    It brings the hooks that seed each epoch, stop a run that has gone wrong, and fill the checkpoint. Any other hook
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
        for hook in (SeedingHook(), GuardHook(), RecordHook(self)):
            _add_hook(runner, hook)
        self._is_training = isinstance(runner._train_loop, BaseLoop) and runner.iter < runner.max_iters
        if not self._is_training:
            return
        model, dataset = model_of(runner), runner.train_dataloader.dataset
        evaluates = isinstance(runner._val_loop, BaseLoop)
        self.binding = bind_to(model, dataset, _metrics(runner.val_loop) if evaluates else [])
        if self.binding is not None:
            self.binding = checked_for_training(self.binding, model)
            if evaluates:
                self._bind_metrics(runner.val_loop)  # so that a mistake shows now, and not after an epoch
            getattr(find_head(model), 'bind', id)(self.binding)
        if isinstance(model.data_preprocessor, FeaturePreprocessor) and (data := own_data(dataset)) is not None:
            model.data_preprocessor.fit(data.features)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Read what the checkpoint was trained on."""
        source = str(runner._load_from or 'The checkpoint')
        self.stored = StoredModel.of(checkpoint, source)
        names = (checkpoint.get('meta', {}).get('dataset_meta') or {}).get('classes')
        self._stock_classes = None if names is None else tuple(map(str, names))
        if not self._is_training:
            self.binding = None
        elif self.binding is not None:
            trained = self.stored.classes if self.stored else self._stock_classes
            # With another number of classes the head is not loaded, which is how fine-tuning starts.
            if trained and (runner._resume or len(trained) == len(self.binding.classes)):
                cure = "To train on other classes, load the backbone alone, with init_cfg and prefix='backbone'."
                self._check_classes(source, self.binding, cure)

    def before_train(self, runner: Any) -> None:
        """Bind the losses, now that any checkpoint has been read."""
        if self.binding is None:
            return
        self.binding = replace(self.binding, difficulty=self._difficulty(runner, self.binding))
        for hook in runner.hooks:
            self.binding = hook.complete(runner, self.binding) if hasattr(hook, 'complete') else self.binding
        bind_all(model_of(runner), self.binding)

    def before_val(self, runner: Any) -> None:
        """Bind the metrics."""
        self._before_evaluation(runner, runner.val_loop)

    def before_test(self, runner: Any) -> None:
        """Bind the metrics."""
        self._before_evaluation(runner, runner.test_loop)

    def _before_evaluation(self, runner: Any, loop: Any) -> None:
        model, dataset = model_of(runner), loop.dataloader.dataset
        if self.binding is None:
            self.binding = bind_to(model, dataset, _metrics(loop), self.stored)
            if self.binding is None:
                return
            source = str(runner._load_from or 'The checkpoint')
            self._check_classes(source, self.binding, 'Test it on data with the classes that it was trained on.')
            trained_head = self.stored.head if self.stored else {}
            getattr(find_head(model), 'bind', id)(replace(self.binding, trained_head=trained_head))
        data = own_data(dataset)
        if isinstance(model.data_preprocessor, FeaturePreprocessor) and data is not None:
            model.data_preprocessor.check(data.features, data.source)
            trained = self.stored and self.stored.inference and self.stored.inference['feature_names']
            if trained and data.feature_names and tuple(trained) != data.feature_names:
                raise HclError(
                    f'{data.source}: its features are not those that the model was trained on. Check the file.'
                )
        self._bind_metrics(loop)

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
            if metric.binding is None or metric.binding.classes != binding.classes or not self._is_training:
                metric.bind(binding)

    def _check_classes(self, source: str, binding: Binding, cure: str) -> None:
        """A checkpoint passes if it has the outputs' names, or was trained on data with the same names."""
        names = classes_of(binding.dataset)
        if self.stored is not None:
            if binding.scores_by_loss or not names or names != self.stored.label_classes:
                check_same_classes(self.stored.classes, binding.classes, source, 'this run', cure)
        elif self._stock_classes and names and not binding.scores_by_loss:
            check_same_classes(self._stock_classes, names, source, 'this data', cure)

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


def _add_hook(runner: Any, hook: Hook) -> None:
    if not any(type(own) is type(hook) for own in runner.hooks):
        runner._hooks = list(runner.hooks)  # the runner is going through its list
        runner.register_hook(hook)


def _metrics(loop: Any) -> list[BatchMetric]:
    return [metric for metric in getattr(loop.evaluator, 'metrics', []) if isinstance(metric, BatchMetric)]
