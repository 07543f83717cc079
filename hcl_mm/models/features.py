"""Classifying rows of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.model import BaseDataPreprocessor, BaseModel, BaseModule
from scipy import sparse
from torch import Tensor, nn

from hcl_mm.errors import HclError
from hcl_mm.models.binding import activation_of
from hcl_mm.models.loss import build_module
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData

_ACTIVATIONS = {'relu': nn.ReLU, 'gelu': nn.GELU}
_NORMS = {None: nn.Identity, 'batch': nn.BatchNorm1d, 'layer': nn.LayerNorm}
_FIT_ROWS = 4096


class FeaturePreprocessor(BaseDataPreprocessor):
    """Fills missing values with the training mean, and standardises. Sparse rows are filled, and not scaled.

    Args:
        standardize: Scale dense features to mean 0 and variance 1.
    """

    mean: Tensor
    scale: Tensor
    centre: Tensor

    def __init__(self, in_channels: int, standardize: bool) -> None:
        super().__init__()
        self.standardize = standardize
        self.register_buffer('mean', torch.zeros(in_channels))
        self.register_buffer('scale', torch.ones(in_channels))
        self.register_buffer('centre', torch.zeros(in_channels))

    def fit(self, features: Any) -> None:
        """Measure the training rows. Loading a checkpoint afterwards brings back the scaling that it was trained on.

        Args:
            features: ``(N, in_channels)`` rows, as a dense or sparse array.
        """
        self._check_width(features.shape[1])
        if sparse.issparse(features):
            from sklearn.utils.sparsefuncs import mean_variance_axis  # its import takes longer than a small run

            mean, _ = mean_variance_axis(sparse.csr_array(features, dtype=np.float64), axis=0)
            self.mean.copy_(torch.from_numpy(np.nan_to_num(mean)))
            return
        blocks = [features[start : start + _FIT_ROWS] for start in range(0, len(features), _FIT_ROWS)]
        counts = np.maximum(1, sum((~np.isnan(block)).sum(0) for block in blocks))
        mean = sum(np.nansum(block, 0, np.float64) for block in blocks) / counts
        self.mean.copy_(torch.from_numpy(mean))
        if self.standardize:
            spread = np.sqrt(sum(np.nansum((block - mean) ** 2, 0) for block in blocks) / counts)
            is_constant = spread <= counts * np.abs(mean) * np.finfo(np.float64).eps  # within rounding
            self.centre.copy_(self.mean)
            self.scale.copy_(torch.from_numpy(np.where(is_constant, 1, spread)))

    def check(self, features: Any, source: str) -> None:
        """Refuse sparse rows for a model that was trained on centred ones."""
        if sparse.issparse(features) and self.centre.any():
            raise HclError(
                f'{source}: is sparse, but the model was trained on dense rows. Save this file as dense too.'
            )

    def forward(self, data: dict[str, Tensor], training: bool = False) -> dict[str, Tensor]:
        """Move a batch to the device, and fill and scale its ``inputs``.

        Args:
            data: A batch of tensors, whose ``inputs`` are ``(N, in_channels)``.
        """
        if not isinstance(data, dict) or not isinstance(data.get('inputs'), Tensor):
            raise HclError("Feature rows need collate_fn=dict(type='hcl_mm.tensor_batch') in each data loader.")
        data = {name: value.to(self.mean.device, non_blocking=True) for name, value in data.items()}
        rows = data['inputs']
        self._check_width(rows.shape[1])
        if rows.is_sparse:
            columns = rows._indices()[1]
            values = rows._values()
            values = torch.where(values.isnan(), self.mean[columns], values)
            filled = torch.sparse_coo_tensor(rows._indices(), values, rows.shape, check_invariants=False)
            return data | {'inputs': filled}
        if not (training and rows.is_cpu) or rows.sum().isnan():  # on the CPU, asking is far quicker than filling
            rows = torch.where(rows.isnan(), self.mean, rows)
        return data | {'inputs': (rows - self.centre) / self.scale}

    def _check_width(self, width: int) -> None:
        if width != len(self.mean):
            raise HclError(
                f'The data has {width} features, and the model has in_channels={len(self.mean)}. Make them agree.'
            )


class _FirstLayer(nn.Module):
    """A linear layer whose weight has a row an input, so that a sparse batch reads only the rows that it needs."""

    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        bound = in_channels**-0.5
        self.weight = nn.Parameter(torch.empty(in_channels, out_channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))

    def forward(self, rows: Tensor) -> Tensor:
        if not rows.is_sparse:
            return torch.addmm(self.bias, F.dropout(rows, self.dropout, self.training), self.weight)
        row_indices, columns = rows._indices()
        starts = torch.searchsorted(row_indices, torch.arange(len(rows), device=row_indices.device))
        values = F.dropout(rows._values(), self.dropout, self.training)
        return F.embedding_bag(columns, self.weight, starts, mode='sum', per_sample_weights=values) + self.bias


@MODELS.register_module()
class MLP(BaseModule):
    """A multi-layer perceptron over dense or sparse rows. The defaults are the HCL paper's network.

    Args:
        in_channels: The number of features.
        hidden_channels: The width of each hidden layer. With none, the head is a linear model.
        dropout: After each hidden layer.
        input_dropout: On the features.
        input_noise: The standard deviation of Gaussian noise that is added to dense features in training.
        norm: ``'batch'``, ``'layer'`` or None.
        activation: ``'relu'`` or ``'gelu'``.
        init_cfg: MMEngine's config for initialising the weights.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int] = (800,),
        dropout: float = 0.25,
        input_dropout: float = 0.0,
        input_noise: float = 0.0,
        norm: str | None = None,
        activation: str = 'relu',
        init_cfg: ConfigData | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if norm not in _NORMS or activation not in _ACTIVATIONS:
            raise HclError("The MLP's norm must be 'batch', 'layer' or None, and its activation 'relu' or 'gelu'.")
        if not isinstance(in_channels, int):
            raise HclError("Only hcl-mm train and test fill in 'auto'. Give in_channels as a number.")
        self.input_dropout = input_dropout
        self.input_noise = input_noise
        layers: list[nn.Module] = []
        for in_width, width in zip([in_channels, *hidden_channels], hidden_channels):
            linear = nn.Linear(in_width, width) if layers else _FirstLayer(in_width, width, input_dropout)
            layers += [linear, _NORMS[norm](width), _ACTIVATIONS[activation](), nn.Dropout(dropout)]
        self.layers = nn.Sequential(*layers)

    def forward(self, rows: Tensor) -> tuple[Tensor]:
        """Run the hidden layers.

        Args:
            rows: ``(N, in_channels)``, dense or sparse.

        Returns:
            A tuple of the last layer's ``(N, width)`` output.
        """
        if self.input_noise and self.training and not rows.is_sparse:
            rows = torch.add(rows, torch.randn_like(rows), alpha=self.input_noise)
        if self.layers:
            return (self.layers(rows),)
        return (F.dropout(rows.to_dense(), self.input_dropout, self.training),)


class BatchClassifier(BaseModel):
    """A model whose batches are whole tensors, with no object a sample. A subclass implements :meth:`encode`."""

    head: Any

    def encode(self, inputs: Tensor, indices: Tensor | None) -> tuple[Tensor]:
        """What the head gets."""
        raise NotImplementedError

    def forward(
        self, inputs: Tensor, targets: Tensor | None = None, indices: Tensor | None = None, mode: str = 'tensor'
    ) -> Any:
        """Logits, the loss, or for ``mode='predict'`` a list of one record that holds the whole batch.

        Args:
            targets: ``(N, classes)`` targets, or ``(N,)`` class indices.
            mode: ``'tensor'``, ``'loss'`` or ``'predict'``.
        """
        features = self.encode(inputs, indices)
        if mode == 'loss' and hasattr(self.head, 'scores'):  # our own head takes a tensor of targets
            return self.head.loss(features, targets)
        logits = self.head(features)
        if mode == 'loss':
            return {'loss': self.head.loss_module(logits, targets, avg_factor=len(logits))}
        if mode == 'predict':
            return [{'pred_score': self.scores(logits), 'gt_score': targets, 'sample_idx': indices}]
        return logits

    def scores(self, logits: Tensor) -> Tensor:
        """The head's probabilities."""
        if hasattr(self.head, 'scores'):
            return self.head.scores(logits)
        if activation_of(self.head) == 'softmax':
            return logits.float().softmax(1)
        return logits.float().sigmoid()


@MODELS.register_module()
class FeatureClassifier(BatchClassifier):
    """A backbone and a head on batches of feature rows.

    Args:
        backbone: Such as ``hcl_mm.MLP``.
        head: ``hcl_mm.HierarchicalClsHead``; or a softmax head such as ``LinearClsHead``, on data with
            ``multi_label=False``.
        standardize: Scale dense features to mean 0 and variance 1 on the training split.
        init_cfg: MMEngine's config for initialising the weights.
    """

    def __init__(
        self, backbone: ConfigData, head: ConfigData, standardize: bool = True, init_cfg: ConfigData | None = None
    ) -> None:
        super().__init__(FeaturePreprocessor(backbone['in_channels'], standardize), init_cfg)
        self.backbone = build_module(backbone)
        self.head = build_module(head)
        if activation_of(self.head) is None:
            raise HclError('FeatureClassifier needs a head such as hcl_mm.HierarchicalClsHead or LinearClsHead.')

    @torch.no_grad()
    def bind(self, binding: Any) -> Any:
        """Fit a head that is solved for, and not trained, to the training rows."""
        if hasattr(self.head, 'fit'):
            if next(self.backbone.parameters(), None) is not None:
                raise HclError(f'{type(self.head).__name__} trains no layer. Give the MLP hidden_channels=[].')
            self.eval()
            self.head.fit(binding, lambda rows: self.backbone(self.data_preprocessor({'inputs': rows})['inputs'])[-1])
            self.train()
        return binding

    def encode(self, inputs: Tensor, indices: Tensor | None) -> tuple[Tensor]:
        """The backbone's output, which the head gets."""
        return self.backbone(inputs)
