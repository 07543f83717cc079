"""The hook that every hcl_mm run has."""

from dataclasses import replace
from typing import Any

import torch
from mmengine import dist
from mmengine.hooks import Hook, LoggerHook
from mmengine.runner import BaseLoop, IterBasedTrainLoop
from torch import Tensor

from hcl_mm.datasets.describe import classes_of, own_data
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.engine import checkpoint as stored_data
from hcl_mm.engine import seeding
from hcl_mm.engine.binding import for_dataset, model_of, resolve
from hcl_mm.engine.checkpoint import StoredModel
from hcl_mm.engine.difficulty_hook import DifficultyHook
from hcl_mm.errors import HclError
from hcl_mm.evaluation.base import BatchMetric
from hcl_mm.models import Binding, DifficultyWeightedLoss, HierarchicalClsHead, HierarchicalCurriculumLoss
from hcl_mm.models.binding import check_same_classes, find_head
from hcl_mm.models.features import FeaturePreprocessor
from hcl_mm.models.hcl import HOOK_LINE
from hcl_mm.models.loss import BAD_TARGETS, Loss, bind_inner
from hcl_mm.registry import HOOKS

_BY_POSITION = ('Accuracy', 'SingleLabelMetric', 'MultiLabelMetric', 'AveragePrecision', 'ConfusionMatrix')


@HOOKS.register_module()
class BindingHook(Hook):
    """Ties a run together. ``hcl-mm train`` and ``test`` add it, and ``CurriculumHook`` includes it.

    It gives the class names and the hierarchy to the head, the losses and the metrics; stores them in checkpoints, and
    refuses one made for other classes; reseeds each epoch, so that a resumed run equals an unbroken one; and stops a
    run whose loss is not finite or whose targets are out of range.
    """

    priority = 'HIGH'  # before EMA copies the model, and before the logger and the checkpoint hook

    def __init__(self) -> None:
        self.binding: Binding | None = None
        self.stored: StoredModel | None = None
        self._active = True
        self._is_training = False
        self._stock_classes: tuple[str, ...] | None = None
        self._faults = torch.zeros(2)  # the sum of the losses, and the count of batches with bad targets
        self._interval = 50

    def before_run(self, runner: Any) -> None:
        """Bind for training, before the weights are initialised."""
        hooks = [hook for hook in runner.hooks if isinstance(hook, BindingHook)]
        self._active = self is max(hooks, key=lambda hook: type(hook) is not BindingHook)
        self._is_training = isinstance(runner._train_loop, BaseLoop) and runner.iter < runner.max_iters
        if not (self._active and self._is_training):
            return
        model, dataset = model_of(runner), runner.train_dataloader.dataset
        evaluates = isinstance(runner._val_loop, BaseLoop)
        self.binding = resolve(model, dataset, _metrics(runner.val_loop) if evaluates else [])
        if self.binding is not None and evaluates:
            self._bind_metrics(runner.val_loop)  # so that a mistake shows now, and not after an epoch
        head, data = find_head(model), own_data(dataset)
        if isinstance(head, HierarchicalClsHead) and self.binding is not None:
            head.bind(self.binding)
        if isinstance(model.data_preprocessor, FeaturePreprocessor) and data is not None:
            model.data_preprocessor.fit(data.features)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Read what the checkpoint was trained on."""
        if not self._active:
            return
        source = str(runner._load_from or 'The checkpoint')
        self.stored = StoredModel.of(checkpoint, source)
        stored_data.restore_objects(checkpoint)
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
        if not self._active:
            return
        model = model_of(runner)
        self._faults = torch.zeros(2, device=next(model.parameters()).device)
        self._interval = next((hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)), self._interval)
        head = find_head(model)
        if self.binding is not None:
            self.binding = replace(self.binding, difficulty=self._difficulty(runner, self.binding))
            inner = head.loss_binding(self.binding) if isinstance(head, HierarchicalClsHead) else self.binding
            bind_inner(head.loss_module, inner)
        for module in model.modules():
            if isinstance(module, Loss):
                module.bad_targets = self._faults[1]
            if isinstance(module, HierarchicalCurriculumLoss) and module.curriculum and type(self) is BindingHook:
                raise HclError(f'HierarchicalCurriculumLoss needs its hook. Add {HOOK_LINE} to the config.')

    def before_train_epoch(self, runner: Any) -> None:
        """Reseed the process and the workers."""
        if not self._active or isinstance(runner.train_loop, IterBasedTrainLoop):
            return
        sampler = getattr(runner.train_dataloader, 'sampler', None)
        if runner._resume and hasattr(sampler, 'seed') and not runner._randomness_cfg.get('diff_rank_seed'):
            sampler.seed = runner.seed  # type: ignore[union-attr]  # it was built before the checkpoint's was read
        seeding.reseed(runner.seed, runner.epoch, runner.rank)
        seeding.reseed_workers(runner.train_dataloader, runner.seed, runner.epoch, runner.rank)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        """A loop by iterations may be resumed at any of them, so reseed each."""
        if self._active and isinstance(runner.train_loop, IterBasedTrainLoop):
            seeding.reseed(runner.seed, runner.iter, runner.rank)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        """Note the loss on the device. Only an iteration that is logged reads it."""
        if not self._active:
            return
        if outputs and isinstance(outputs.get('loss'), Tensor):
            self._faults[0] += outputs['loss'].detach()
        logs = (
            (batch_idx + 1) % self._interval == 0
            or batch_idx + 1 == len(runner.train_dataloader)
            or runner.iter + 1 == runner.max_iters
        )
        self.step(runner, logs)
        if logs:
            self._check_faults(runner)

    def step(self, runner: Any, logs: bool) -> None:
        """The iteration's one collective call, if it needs one."""
        if logs:
            self.share(None)

    def share(self, statistics: Tensor | None) -> Tensor | None:
        """Sum the fault flags, and ``statistics`` with them, over the ranks."""
        if dist.get_world_size() == 1:
            return statistics
        flags = torch.stack([self._faults[0] * 0, self._faults[1].clamp_max(1)])  # 0 unless the loss was not finite
        payload = flags if statistics is None else torch.cat([statistics, flags.to(statistics.dtype)])
        dist.all_reduce(payload)
        self._faults.copy_(payload[-2:])
        return None if statistics is None else payload[:-2]

    def before_val(self, runner: Any) -> None:
        """Bind the metrics. All ranks take the first's batch-norm statistics, which are what a checkpoint holds."""
        for buffer in model_of(runner).buffers() if self._active and runner.distributed else ():
            dist.broadcast(buffer)
        self._before_evaluation(runner, runner.val_loop)

    def before_test(self, runner: Any) -> None:
        """Bind the metrics."""
        self._before_evaluation(runner, runner.test_loop)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        """Store what predicting needs, unless the run has gone wrong."""
        if not self._active:
            return
        self._check_faults(runner)
        stored_data.strip_objects(checkpoint)
        if self.binding is not None:
            head = find_head(model_of(runner))
            checkpoint['meta']['hcl_mm'] = stored_data.record_of(self.binding, head, runner.cfg, self.state())

    def state(self) -> dict[str, Any] | None:
        """The curriculum's state, if there is one."""
        return None

    def _before_evaluation(self, runner: Any, loop: Any) -> None:
        if not self._active:
            return
        model, dataset = model_of(runner), loop.dataloader.dataset
        if self.binding is None:
            self.binding = resolve(model, dataset, _metrics(loop), self.stored)
            if self.binding is None:
                return
            source = str(runner._load_from or 'The checkpoint')
            self._check_classes(source, self.binding, 'Test it on data with the classes that it was trained on.')
            if isinstance(head := find_head(model), HierarchicalClsHead):
                head.restore(self.binding.space.hierarchy, self.stored.head if self.stored else {})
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
        if stock and binding.scores_by_loss and (is_whole or binding.label_classes != binding.classes):
            raise HclError(
                f"{stock[0]} cannot score this head, whose outputs are not the data's classes one by one. Use "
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
        hook = next((hook for hook in runner.hooks if isinstance(hook, DifficultyHook)), None)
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

    def _check_faults(self, runner: Any) -> None:
        loss, bad_targets = self._faults.tolist()
        if bad_targets:
            raise HclError(f'By iteration {runner.iter + 1}: {BAD_TARGETS}')
        if loss - loss != 0:
            raise HclError(
                f'The loss became NaN or infinite by iteration {runner.iter + 1}; no checkpoint holds that state. '
                'Lower the learning rate, and check the input for NaN.'
            )
        self._faults[0] = 0


def _metrics(loop: Any) -> list[BatchMetric]:
    return [metric for metric in getattr(loop.evaluator, 'metrics', []) if isinstance(metric, BatchMetric)]
