"""What the adapters share. The model's config stays the stock one: a hook brings HCL, for as long as a run trains."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, TypedDict

from mmengine import dist
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook, LoggerHook
from mmengine.model import is_model_wrapper
from mmengine.runner import BaseLoop
from torch import Tensor, nn

from hcl_mm import compat
from hcl_mm.errors import HclError, listing
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional.curriculum import HANDOVER, RELEASE, START_BLEND, CurriculumState, check_schedule
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.hierarchy.outputs import output_names
from hcl_mm.io.stored import check_stamp, stamp
from hcl_mm.nn.steering import Steering
from hcl_mm.type_aliases import Keywords

STORED = 'hcl_mm_curriculum'
BACKGROUND = '(background)'
_PATIENCE = 50  # iterations in which some rank has to call a head's loss


class HeadLoss(NamedTuple):
    """A head, its loss, how the logits become scores, and whether a last one stands for the background."""

    module: nn.Module
    loss: nn.Module
    activation: str
    background: bool = False


class MatchedHeads(NamedTuple):
    """A model's heads, and where their classes sit in the hierarchy. ``coarse`` are the classes that are no answer."""

    heads: list[HeadLoss]
    space: LabelSpace
    coarse: tuple[int, ...] = ()


class ProjectMetric(BaseMetric):
    """A metric to which the hook gives the ``matched`` heads and the ``dataset`` before each evaluation."""

    default_prefix: str | None = 'hier'
    dataset: Any
    matched: MatchedHeads

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Keep a result a sample, so that MMEngine can drop the sampler's padding."""
        if not hasattr(self, 'matched'):
            raise HclError("HierarchicalMetric needs its project's CurriculumHook. Add that with hcl-mm attach.")
        self.results += map(self.result_of, data_samples)

    def result_of(self, sample: dict) -> Any:
        """What :meth:`compute_metrics` needs of a sample, on the host."""
        raise NotImplementedError


class ProjectHook(Hook):
    """Steers the gradient of each head's own loss by HCL, with one curriculum that the first iteration starts.

    Args:
        hierarchy: The taxonomy, or its file.
        classes: The node of each class, in order, where the data set's names are missing or do not match.
        share: Set the threshold so that the first step selects this share of the nodes; 0.4 by default.
        release: The share of the run by which a rising floor has brought in all nodes. None is the paper's.
        handover: The shares of the run between which HCL blends into the heads' own loss. ``(0, 0)`` switches HCL off,
            and None keeps it to the end.
        start_blend: That loss's weight before the handover, if there is one.
        constraint: False leaves out the maximum over ancestors.
    """

    priority = 'ABOVE_NORMAL'  # before the logger and the checkpoint
    SUPPORTED: str  # for the message where a model has no such head
    REFUSED: ClassVar[dict[str, str]] = {}  # heads that have such a loss but do not use it so, each with the reason

    def __init__(
        self,
        hierarchy: HierarchyLike,
        classes: ClassesLike | None = None,
        share: float | None = None,
        release: float | None = RELEASE,
        handover: tuple[float, float] | None = HANDOVER,
        start_blend: float = START_BLEND,
        constraint: bool = True,
    ) -> None:
        check_schedule(share, None, release, handover, start_blend)
        self.hierarchy = hierarchy
        self.classes = classes
        self.options: Keywords = dict(
            share=share, release=release, handover=handover, start_blend=start_blend, constraint=constraint
        )
        self.loss: Steering | None = None
        self._stored: SteeringRecord | None = None

    def heads_of(self, module: Any) -> list[HeadLoss]:
        """A :class:`HeadLoss` for each loss of this module that HCL can steer."""
        raise NotImplementedError

    def steer(self, loss: Steering, head: HeadLoss, logits: Tensor, target: Any, others: Keywords) -> Tensor:
        """The logits for a call of the head's loss: the same values, with a steered gradient.

        Args:
            logits: The first argument of that call.
            target: Its second argument.
            others: All the arguments of that call, by name.
        """
        return loss.steer(logits, target)

    def check_classes(self, module_classes: Iterable[type], source: str) -> None:
        """Refuse a model that has one of the ``REFUSED`` heads."""
        for name in (base.__name__ for module_class in module_classes for base in module_class.__mro__):
            if name in self.REFUSED:
                raise HclError(f'{source}: HCL cannot steer its {name}, {self.REFUSED[name]}. Choose another head.')

    def fit(self, model: nn.Module, names: Sequence[str] | None, source: str = 'The config') -> MatchedHeads:
        """Find the heads, and match their classes to the hierarchy.

        Args:
            names: The data set's class names, if it has any.
        """
        self.check_classes(map(type, model.modules()), source)
        heads = [head for module in model.modules() for head in self.heads_of(module)]
        if not heads:
            raise HclError(f'{source}: its model has no head that HCL can steer. Use {self.SUPPORTED}.')
        tree = as_hierarchy(self.hierarchy)
        classes = output_names(self.classes, names, tree)
        if classes is None:
            raise HclError(f'{source}: its data has no class names. List them in order with classes= (--classes FILE).')
        fitting = [head for head in heads if head.module.num_classes == len(classes)]
        if not fitting:
            raise HclError(
                f'{source}: the head has num_classes={heads[0].module.num_classes}, for {len(classes)} classes. '
                'Make them agree.'
            )
        if len({(head.activation, head.background) for head in fitting}) > 1:
            kinds = listing(f'{type(head.module).__name__} ({head.activation})' for head in fitting)
            raise HclError(f'{source}: its heads {kinds} score in different ways. Give them one kind of loss.')
        return MatchedHeads(fitting, LabelSpace.fit(tree, classes, fitting[0].activation, f'the classes of {source}'))

    def start(self, matched: MatchedHeads) -> Steering:
        """Build the loss, and hook it in before each head's own."""
        tree = as_hierarchy(self.hierarchy)
        classes = matched.space.classes
        if matched.heads[0].background:  # at the top of the tree, beside the user's own top nodes
            tree = Hierarchy((*tree.names, BACKGROUND), (*tree.parents, ()), (*tree.labels, BACKGROUND), tree.source)
            classes = (*classes, BACKGROUND)
        self.loss = Steering(tree, classes, matched.space.activation, **self.options)
        assert self.loss.space is not None
        self._nodes = self.loss.space.node_names
        self._heads = {head.loss: head for head in matched.heads}
        self._is_called = False
        self._iterations = 0
        self._handles = [
            head_loss.register_forward_pre_hook(self._before_loss, with_kwargs=True) for head_loss in self._heads
        ]
        return self.loss

    def before_run(self, runner: Any) -> None:
        """Let the run's checkpoints load, which the stock code cannot under torch's guard."""
        compat.allow_stock_checkpoints()

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        self._stored = checkpoint.get('meta', {}).get(STORED)

    def before_train(self, runner: Any) -> None:
        """Start, with a resumed run's curriculum."""
        loss = self.start(self.match_to(runner, runner.train_dataloader.dataset))
        state: CurriculumState = loss.get_extra_state()
        if runner.iter and self._stored:
            state = read_curriculum(self._stored, self._nodes, str(runner._load_from))
        loss.set_extra_state({**state, 'progress': runner.iter / runner.max_iters})
        self._interval = next((hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)), 50)
        if isinstance(runner._val_loop, BaseLoop):  # so that a mistake shows now, and not after an epoch
            self.before_val(runner)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        """Log the selection, and make the next from the losses since the last optimiser step."""
        assert self.loss is not None
        self._iterations += 1
        if self._iterations == _PATIENCE or self._iterations == runner.max_iters:
            self._check_called()
        if self.every_n_inner_iters(batch_idx, self._interval) or self.is_last_train_iter(runner):
            runner.message_hub.update_scalar('train/curriculum/selected', self.loss.selected.float().mean().item())
            runner.message_hub.update_scalar('train/curriculum/blend', self.loss.blend)
        if getattr(runner.optim_wrapper, 'should_update', lambda: True)():
            self.loss.step(min(1, (runner.iter + 1) / runner.max_iters))

    def after_train(self, runner: Any) -> None:
        for handle in self._handles:
            handle.remove()

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if self.loss is not None:
            state = self.loss.curriculum.state_dict()
            checkpoint['meta'][STORED] = stamp('curriculum') | {'nodes': list(self._nodes)} | state

    def before_val(self, runner: Any) -> None:
        self._bind_metrics(runner, runner.val_loop)

    def before_test(self, runner: Any) -> None:
        self._bind_metrics(runner, runner.test_loop)

    def _check_called(self) -> None:
        """A head may skip its loss on a rank whose images hold no object, as YOLOX's does, but not always."""
        if not any(dist.all_gather_object(self._is_called)):
            raise HclError(
                f"The model's head has not called its loss in {self._iterations} iterations, so HCL cannot steer it. "
                f'Check that the training data has labels, and use {self.SUPPORTED}.'
            )

    def match_to(self, runner: Any, dataset: Any) -> MatchedHeads:
        """:meth:`fit` of a runner's model to one of its data sets."""
        model = runner.model.module if is_model_wrapper(runner.model) else runner.model
        return self.fit(model, getattr(dataset, 'metainfo', {}).get('classes'), runner.cfg.filename or 'The config')

    def _bind_metrics(self, runner: Any, loop: Any) -> None:
        for metric in loop.evaluator.metrics:
            if isinstance(metric, ProjectMetric):
                metric.dataset = loop.dataloader.dataset
                metric.matched = self.match_to(runner, metric.dataset)

    def _before_loss(self, module: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        assert self.loss is not None
        call = inspect.signature(module.forward).bind(*args, **kwargs)
        logits, target, *rest = call.args
        self._is_called = True
        steered = self.steer(self.loss, self._heads[module], logits, target, call.arguments)
        return (steered, target, *rest), call.kwargs


class SteeringRecord(TypedDict):
    """The curriculum as another project's checkpoint holds it. ``selected`` is in the order of ``nodes``."""

    format: str
    version: int
    nodes: list[str]
    threshold: float | None
    selected: list[bool]


def read_curriculum(record: SteeringRecord, nodes: Sequence[str], source: str) -> CurriculumState:
    """The threshold and the selection that a checkpoint holds, in the order of ``nodes``."""
    check_stamp(record, 'curriculum', source)
    selected = dict(zip(record['nodes'], record['selected']))
    if different := sorted(selected.keys() ^ set(nodes)):
        raise HclError(
            f'{source}: was trained on another hierarchy; they differ at {listing(different)}. Resume with the '
            'taxonomy that it was trained with, or start anew from it with load_from.'
        )
    return {'threshold': record['threshold'], 'selected': [selected[name] for name in nodes]}
