"""What our metrics share: batches as tensors, labels matched by name, and each sample counted once."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from mmengine import dist
from mmengine.evaluator import BaseMetric
from torch import Tensor

from hcl_mm.datasets.describe import check_indices, parts_of, samples_of
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.functional import descendant_max
from hcl_mm.functional.partial import known_node_targets
from hcl_mm.hierarchy import HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.models.binding import Binding, output_names, resolve

_BLOCK = 1 << 20  # scores a pass, which bounds the memory whatever the batch size


class _Tensors(NamedTuple):
    scores: Tensor
    truth: Tensor
    indices: Tensor


class ScoredBatch(_Tensors):
    """``(N, outputs)`` scores, ``(N, C)`` booleans of the true nodes, and ``(N,)`` positions in the data set.

    Attributes:
        unknown: ``(N, C)`` booleans of the nodes that are neither true nor false; None if the data has none.
    """

    unknown: Tensor | None = None

    def rows(self, which: slice) -> 'ScoredBatch':
        """Some of the samples."""
        subset = ScoredBatch(*(values[which] for values in self))
        if self.unknown is not None:
            subset.unknown = self.unknown[which]
        return subset


class BatchMetric(BaseMetric):
    """A subclass implements :meth:`add`, :meth:`take_state` and :meth:`compute_metrics`.

    Args:
        hierarchy: Score on this taxonomy, where otherwise the run's is used.
        classes: The node of each output, in order, where the data set's names are missing or do not match.
        activation: The head's, where no hook tells it.
        prefix: Replaces the start of the keys.
        collect_device: As in MMEngine. The states are small or on the host, so it changes nothing.
    """

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        classes: ClassesLike | None = None,
        activation: str | None = None,
        prefix: str | None = None,
        collect_device: str = 'cpu',
    ) -> None:
        super().__init__(collect_device, prefix)
        self.hierarchy = hierarchy
        self.classes = classes
        self.activation = activation
        self.binding: Binding | None = None
        self._label_nodes = torch.zeros(0, dtype=torch.long)
        self._last: ScoredBatch | None = None
        self._seen = 0
        self._is_inferred_softmax = False
        self.is_repeat = False  # of an evaluation, with other weights: it leaves no table or file
        self.results: list = []

    @property
    def space(self) -> LabelSpace:
        """Where the outputs sit in the hierarchy."""
        assert self.binding is not None
        return self.binding.space

    @property
    def single_label(self) -> bool:
        """Whether just one class is true of a sample."""
        assert self.binding is not None
        data = samples_of(parts_of(self.binding.dataset)[0])
        return self.binding.activation == 'softmax' or bool(data and data.single_label)

    def add(self, batch: ScoredBatch) -> None:
        """Count some samples."""
        raise NotImplementedError

    def take_state(self) -> Any:
        """What this rank has counted, which is then forgotten. :meth:`compute_metrics` gets one from each rank."""
        raise NotImplementedError

    def bind(self, binding: Binding) -> None:
        """Learn the head's classes and the hierarchy."""
        if self.hierarchy is not None:
            binding = replace(binding, hierarchy=as_hierarchy(self.hierarchy))
        if self.classes is not None:
            binding = replace(binding, classes=output_names(self.classes, binding.classes, binding.hierarchy) or ())
        self.binding = binding
        self._label_nodes = torch.tensor(binding.label_nodes(binding.space))

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Take a record a sample, or one record that holds a whole batch.

        Args:
            data_samples: Records with ``pred_score``, and ``gt_score`` or ``gt_label``. The scores are ``(outputs,)``
                for a sample, and ``(N, outputs)`` for a whole batch.
        """
        first = data_samples[0]
        is_whole = first['pred_score'].dim() == 2
        if is_whole:
            scores = first['pred_score'].float()
        else:
            scores = torch.stack([sample['pred_score'] for sample in data_samples]).float()
        if self.binding is None:
            self.bind(self._binding_without_hook(scores))
        if scores.shape[1] != len(self.space.classes):
            raise HclError(
                f'The head has {scores.shape[1]} outputs for {len(self.space.classes)} classes. Fix num_classes.'
            )
        if self._is_inferred_softmax and not _sums_to_one(scores):
            raise HclError(
                f"{type(self).__name__} cannot tell whether the head is a 'sigmoid' or a 'softmax'. Say so with "
                'activation=.'
            )
        if is_whole:
            labels = first['gt_score']
            indices = first['sample_idx']
        else:
            labels = self._labels(data_samples)
            indices = torch.tensor([sample.get('sample_idx', -1) for sample in data_samples])
        rows = max(1, _BLOCK // len(self.space.hierarchy))
        for block in zip(scores.split(rows), labels.to(scores.device).split(rows), indices.split(rows)):
            # The sampler may pad a rank with one repeated sample, at its end. So the last block waits for the size.
            if self._last is not None:
                self.add(self._last)
            self._last = self._batch(*block)
        self._seen = self._seen + len(scores)

    def _batch(self, scores: Tensor, labels: Tensor, indices: Tensor) -> ScoredBatch:
        """With the labels as true nodes."""
        assert self.binding is not None
        tree = self.space.hierarchy
        label_nodes = self._label_nodes.to(scores.device)
        if labels.dim() != 2 and not self.binding.unknown:
            marks = torch.zeros(len(scores), len(tree), dtype=torch.bool, device=scores.device)
            marks.scatter_(1, label_nodes.index_select(0, labels)[:, None], True)
            return ScoredBatch(scores, descendant_max(marks, tree), indices)
        if labels.dim() != 2:
            labels = torch.nn.functional.one_hot(labels, len(label_nodes))
        unknown = None
        if self.binding.unknown:
            unknown = labels.isnan()
            labels = labels.nan_to_num()
        if labels.shape[1] != len(label_nodes) or not ((labels >= 0) & (labels <= 1)).all():
            raise HclError(f'gt_score must hold {len(label_nodes)} values from 0 to 1. Check the evaluation data.')
        marks = (labels >= 0.5).float()
        if unknown is not None:
            marks = marks.masked_fill(unknown, torch.nan)
        truth = scores.new_zeros(len(scores), len(tree)).index_add_(1, label_nodes, marks)
        if unknown is not None:
            nodes = LabelSpace(tree, tree.names, 'softmax' if self.single_label else 'sigmoid')
            truth = known_node_targets(truth, nodes)
        batch = ScoredBatch(scores, descendant_max(truth > 0, tree), indices)
        if unknown is not None:
            batch.unknown = truth.isnan()
        return batch

    def evaluate(self, size: int) -> dict[str, float]:
        """The metrics over the whole data set, the same on every rank.

        Args:
            size: The number of its samples, without the sampler's padding.
        """
        rank, ranks = dist.get_dist_info()
        seen = dist.all_gather_object(self._seen)
        padding = 0
        if sum(seen) != size:
            padding = self._seen - len(range(rank, size, ranks))
        if sum(seen) != size and set(seen) != {-(-size // ranks)}:
            raise HclError(
                f'The metric saw {sum(seen)} samples of {size}. Evaluate with DefaultSampler, and without drop_last.'
            )
        if self._last is not None and len(self._last.scores) > padding:
            self.add(self._last.rows(slice(len(self._last.scores) - padding)))
        self._last = None
        self._seen = 0
        state = self.take_state()
        states = dist.gather_object(state) if ranks > 1 else [state]
        results: list[dict[str, float] | None] = [None]
        if rank == 0:
            metric = copy.copy(self) if self.is_repeat else self
            results[0] = metric.compute_metrics(states)
        dist.broadcast_object_list(results)
        prefix = f'{self.prefix}/' if self.prefix else ''
        return {prefix + name: value for name, value in (results[0] or {}).items()}

    def _labels(self, samples: Sequence[dict]) -> Tensor:
        if 'gt_score' in samples[0]:
            return torch.stack([sample['gt_score'] for sample in samples])
        if 'gt_label' not in samples[0]:
            raise HclError('The evaluation data has no labels. Give it some, or use hcl-mm predict.')
        labels = torch.zeros(len(samples), len(self._label_nodes))
        for row, sample in zip(labels, samples):
            indices = sample['gt_label'].long().tolist()
            check_indices(indices, len(row), str(sample.get('img_path', 'A sample')))
            row[indices] = 1
        return labels

    def _binding_without_hook(self, scores: Tensor) -> Binding:
        """With no hook: from the arguments, and from what MMEngine tells of the data set."""
        binding = resolve([self], self.dataset_meta or {}, self.activation or 'sigmoid', scores.shape[1])
        if binding is None:
            raise HclError(f'{type(self).__name__} does not know the class names. Give classes= to it or the data set.')
        if self.activation is None and not binding.space.per_node:
            # One row that does not sum to 1 rules a softmax out. So each later batch is checked too.
            self._is_inferred_softmax = _sums_to_one(scores)
            return replace(binding, activation='softmax' if self._is_inferred_softmax else 'sigmoid')
        return binding


def _sums_to_one(scores: Tensor) -> bool:
    return bool((scores.sum(1) - 1).abs().max() < 0.01)
