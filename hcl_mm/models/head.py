"""A head with one logit a node."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from mmpretrain.models import MultiLabelClsHead
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from hcl_mm.datasets.describe import samples_of
from hcl_mm.errors import HclError
from hcl_mm.functional import descendant_max, node_scores
from hcl_mm.functional.baselines import sibling_log_softmax
from hcl_mm.functional.nodes import leaf_space
from hcl_mm.functional.partial import known_node_targets
from hcl_mm.functional.plan import plan_for
from hcl_mm.functional.propagate import path_sum, subtree_sum
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, LabelSpace
from hcl_mm.models.binding import Binding
from hcl_mm.models.elementwise import BCELoss
from hcl_mm.models.loss import build_module
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData


@MODELS.register_module()
class HierarchicalClsHead(MultiLabelClsHead):
    """A linear head with one logit a node. It matches the data's labels to nodes by name, and adds their ancestors.

    Args:
        num_classes: The number of nodes; of classes, where there is no hierarchy.
        in_channels: The width of the features.
        loss: BCE by default.
        hierarchy: The taxonomy, unless the data set or the loss has it.
        coherent: Raise each score to its descendants' maximum, so that no child is above its parent. By default only
            ``MaxConstraintLoss`` does.
        prior_bias: Start each bias at its class's frequency in the training data.
        thr: The score from which a node is a predicted label.
        scoring: ``'sigmoid'``, ``'softmax'`` over the leaves, or ``'conditional'``. By default, what the loss trains.
        init_cfg: MMEngine's config for initialising the weights.
    """

    activation = 'sigmoid'
    per_node = True

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        loss: ConfigData | None = None,
        hierarchy: HierarchyLike | None = None,
        coherent: bool | None = None,
        prior_bias: bool = False,
        thr: float = 0.5,
        scoring: str | None = None,
        init_cfg: ConfigData | None = None,
    ) -> None:
        if not isinstance(num_classes, int) or not isinstance(in_channels, int):
            raise HclError("Only hcl-mm train and test fill in 'auto'. Give num_classes and in_channels as numbers.")
        super().__init__(BCELoss() if loss is None else build_module(loss), thr=thr, init_cfg=init_cfg)
        self.num_classes = num_classes
        self.hierarchy = hierarchy
        self.prior_bias = prior_bias
        self.scoring = scoring or self._loss_option('scoring', 'sigmoid')
        if self.scoring not in ('sigmoid', 'softmax', 'conditional'):
            raise HclError(f"scoring={scoring!r} must be 'sigmoid', 'softmax' or 'conditional'.")
        self.coherent = self._loss_option('coherent', False) if coherent is None else coherent
        self._explicit_options = {'scoring': scoring, 'coherent': coherent}
        self.fc = nn.Linear(in_channels, num_classes)
        self.nodes: Hierarchy | None = None
        self._prior: Tensor | None = None
        self._partial: LabelSpace | None = None
        self._label_nodes: Tensor | None = None
        self._has_closed_targets = False
        self._single_label = False

    def bind(self, binding: Binding) -> Binding | None:
        """Learn the hierarchy, and which node each of the training labels is. The loss gets closed targets."""
        self.nodes = binding.space.hierarchy
        if binding.trained_head is not None:  # score as that head did, unless the config says how
            for name, value in self._explicit_options.items():
                if value is None and name in binding.trained_head:
                    setattr(self, name, binding.trained_head[name])
            return None
        nodes = binding.label_nodes(binding.space)
        data = samples_of(binding.dataset)
        is_identity = nodes == list(range(self.num_classes))
        self._label_nodes = None if is_identity else torch.tensor(nodes)
        has_ancestors = data is not None and getattr(binding.dataset, 'multi_label', True)
        self._has_closed_targets = (
            is_identity and has_ancestors and data is not None and data.hierarchy == binding.hierarchy
        )
        first = binding.dataset.get_data_info(0) if hasattr(binding.dataset, 'get_data_info') else {}
        has_index = 'gt_score' not in first and isinstance(first.get('gt_label'), Integral)
        self._single_label = data.single_label if data else has_index
        self._partial = None
        if binding.unknown and not self._has_closed_targets:
            self._partial = LabelSpace(self.nodes, self.nodes.names, 'softmax' if self._single_label else 'sigmoid')
        if self.prior_bias and self.scoring == 'sigmoid':
            counts = binding.data.counts()
            negatives = len(binding.data) - counts
            if binding.data.unknown is not None:
                negatives = negatives - binding.data.unknown.sum(axis=0)
            self._prior = torch.from_numpy(np.log((counts + 0.5) / (negatives + 0.5)))
        return replace(binding, closed=data is not None)

    def inference_options(self) -> ConfigData:
        """How it makes its scores, which otherwise the loss says."""
        return {'scoring': self.scoring, 'coherent': self.coherent}

    def init_weights(self) -> None:
        """Initialise as the config says, and then set the prior bias."""
        was_initialised = self.is_init
        super().init_weights()
        if self._prior is not None and not was_initialised:
            self.fc.bias.data.copy_(self._prior)

    def forward(self, feats: tuple[Tensor, ...]) -> Tensor:
        """``(N, C)`` logits from the last of the features.

        Args:
            feats: The backbone's outputs, of which the last is ``(N, in_channels)``.
        """
        return self.fc(feats[-1])

    def loss(self, feats: tuple[Tensor, ...], data_samples: list[DataSample] | Tensor, **kwargs: Any) -> dict:
        """The loss on the targets, with their ancestors added.

        Args:
            data_samples: The batch's data samples, ``(N, classes)`` targets, or ``(N,)`` class indices.
        """
        logits = self(feats)
        nodes = self._nodes()
        width = self.num_classes if self._label_nodes is None else len(self._label_nodes)
        targets = data_samples if isinstance(data_samples, Tensor) else _targets(data_samples, width)
        if targets.dim() != 2:
            targets = nn.functional.one_hot(targets, width).float()
        if self._label_nodes is not None:
            self._label_nodes = self._label_nodes.to(targets.device)
            targets = targets.new_zeros(logits.shape).index_add_(1, self._label_nodes, targets)
        if self._partial is not None:
            targets = known_node_targets(targets, self._partial)
        elif self._single_label:  # Mixup's parts add up in the ancestors that they share
            targets = subtree_sum(targets, nodes).clamp_max(1).contiguous()
        elif not self._has_closed_targets:
            targets = descendant_max(targets, nodes)
        return {'loss': self.loss_module(logits, targets, avg_factor=len(logits), **kwargs)}

    def scores(self, logits: Tensor) -> Tensor:
        """``(N, C)`` probabilities."""
        logits = logits.float()
        nodes = self._nodes()
        if self.scoring == 'softmax':
            space, order = leaf_space(nodes, logits.device)
            leaf_probs = logits.index_select(1, plan_for(nodes, logits).leaves).softmax(1)
            summed = node_scores(leaf_probs, space)
            return torch.empty_like(logits).index_copy_(1, order, summed)
        if self.scoring == 'conditional':
            return path_sum(sibling_log_softmax(logits, nodes), nodes).exp().contiguous()
        probs = logits.sigmoid()
        if self.coherent:
            return descendant_max(probs, nodes)
        return probs

    def _get_predictions(self, cls_score: Tensor, data_samples: list[DataSample] | None) -> list[DataSample]:
        return with_predictions(self, self.scores(cls_score), data_samples)

    def _loss_option(self, name: str, default: Any) -> Any:
        """What the loss asks of the head, also from inside a wrapper."""
        return next((getattr(loss, name) for loss in self.loss_module.modules() if hasattr(loss, name)), default)

    def _nodes(self) -> Hierarchy:
        if self.nodes is None:
            raise HclError("The head does not know its nodes. Add custom_hooks = [dict(type='hcl_mm.BindingHook')].")
        return self.nodes


def with_predictions(head: nn.Module, scores: Tensor, samples: list[DataSample] | None) -> list[DataSample]:
    """Put the scores on the samples, with the labels that the head's own rule decides from them.

    Args:
        head: A multi-label head decides by its ``thr`` or ``topk``. Any other takes the best class.
        scores: ``(N, C)`` probabilities.
        samples: The samples to fill; None makes new ones.
    """
    samples = samples or [DataSample() for _ in scores]
    thr = None
    topk = 1
    if isinstance(head, MultiLabelClsHead):
        thr = head.thr
        topk = head.topk
    for sample, score in zip(samples, scores):
        predicted = score.topk(topk).indices if thr is None else torch.where(score >= thr)[0]
        sample.set_pred_score(score).set_pred_label(predicted)
    return samples


def _targets(samples: list[DataSample], width: int) -> Tensor:
    if 'gt_score' in samples[0]:
        return torch.stack([sample.gt_score for sample in samples]).float()
    labels = [sample.gt_label for sample in samples]
    columns = torch.cat(labels).long()
    label_counts = torch.tensor(list(map(len, labels)))
    rows = torch.arange(len(labels)).repeat_interleave(label_counts).to(columns.device)
    targets = torch.zeros(len(labels), width, device=columns.device)
    return targets.index_put_((rows, columns), columns.new_ones(()).float())
