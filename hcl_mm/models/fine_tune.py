"""The light fine-tune: the last blocks of a pretrained network learn, starting from a fitted head."""

from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.logging import MessageHub
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from hcl_mm.datasets.fine_tune import LOADED_ENCODER
from hcl_mm.device import has_fast_bfloat16
from hcl_mm.encoders.backbones import load_pretrained
from hcl_mm.encoders.encoder import RANDOM, Encoder
from hcl_mm.errors import HclError
from hcl_mm.heads.logistic import fit_sigmoids
from hcl_mm.models.binding import Binding
from hcl_mm.models.features import BatchClassifier
from hcl_mm.models.loss import build_module
from hcl_mm.registry import MODELS
from hcl_mm.type_aliases import ConfigData

_SCALE = 16  # the length of the head's input
_TOKEN_DRAWS = 1021  # a prime
_MOST_START_SAMPLES = 20_000
_TAG_PENALTY = 0.1


@MODELS.register_module()
class LightFineTune(BatchClassifier):
    """A pretrained encoder, of which the last part learns, and a linear head on its output at a fixed length.

    A softmax head starts from the class means, and a sigmoid head from a logistic regression. It takes the batches of
    ``hcl_mm.FineTuneDataset``. Each step sees one moment of a clip.

    Args:
        encoder: The arguments of ``Encoder.pretrained``: ``name``, ``size``, and for clips ``frames`` and ``motion``.
        head: ``LinearClsHead``, or for tags ``hcl_mm.HierarchicalClsHead``.
        pretrained: True starts from the network's own weights; or give ``hf://owner/model`` or a file.
        depth: The share of the network that learns. On cached tokens it is a third at most.
        token_share: The share of the cached patch tokens that each step sees. Leaving some out is their augmentation.
        bfloat16: Compute in bfloat16 where the device has it. That is faster, but its rounding depends on how a batch
            is shared among the ranks.
        data_preprocessor: Unused: the encoder normalises.
    """

    is_started: Tensor
    token_draws: Tensor

    def __init__(
        self,
        encoder: ConfigData,
        head: ConfigData,
        pretrained: bool | str = False,
        depth: float = 1 / 3,
        token_share: float = 0.5,
        bfloat16: bool = True,
        data_preprocessor: Any = None,
    ) -> None:
        super().__init__(BaseDataPreprocessor(non_blocking=True))
        loaded = LOADED_ENCODER.get()
        if loaded is None:
            self.encoder: Any = Encoder.pretrained(weights=RANDOM, **encoder).requires_grad_(False)
        else:
            self.encoder = deepcopy(loaded).requires_grad_(False)
            pretrained = False
        self.head = build_module(head)
        self.pretrained = self.encoder.settings.backbone.weights if pretrained is True else pretrained
        self.depth = depth
        self.token_share = token_share
        self.bfloat16 = bfloat16
        self.streams = self.encoder.streams
        for parameter in self.encoder.tower.last_parameters(depth):
            parameter.requires_grad_(True)
        self.register_buffer('is_started', torch.tensor(False))
        self.register_buffer('token_draws', torch.zeros(0, dtype=torch.long), persistent=False)

    def init_weights(self) -> None:
        """Load the pretrained weights."""
        if self.pretrained and self.pretrained != RANDOM and not self._is_init:
            load_pretrained(self.encoder.tower.network, str(self.pretrained))
        self._is_init: bool = True

    def train(self, mode: bool = True) -> 'LightFineTune':
        """The encoder keeps its norms' statistics, and drops nothing."""
        super().train(mode)
        self.encoder.eval()
        return self

    @torch.no_grad()
    def bind(self, binding: Binding) -> Binding:
        """Fit the head to the frozen features, unless a checkpoint has filled it."""
        dataset = binding.dataset
        if not hasattr(dataset, 'cache'):
            raise HclError('hcl_mm.LightFineTune takes its batches from hcl_mm.FineTuneDataset. Wrap the data in that.')
        if dataset.tokens:
            self._draw_tokens()
        dataset.choose_mirrored()
        if self.is_started:
            return binding
        samples = dataset.data.take(np.sort(np.random.RandomState(0).permutation(len(dataset))[:_MOST_START_SAMPLES]))
        directions = self.head_inputs(dataset.cache.features(samples.items)) / _SCALE
        if binding.activation == 'softmax':
            possible = samples.labels if samples.unknown is None else samples.labels + samples.unknown
            # A coarse label counts for little beside one that names the class.
            shares = possible.sum(axis=1)[:, None].astype(np.float32) ** -3
            weight = F.normalize(torch.from_numpy(possible.T @ (shares * directions.numpy())))
            bias = torch.zeros(len(weight))
        else:
            targets = torch.from_numpy(samples.targets(np.arange(len(samples))))
            centre = directions.mean(0)
            with torch.enable_grad():
                weight, bias = fit_sigmoids(directions - centre, targets, [_TAG_PENALTY])[0]
            bias = bias - weight @ centre
            weight = weight / _SCALE
        self.head.fc.load_state_dict({'weight': weight, 'bias': bias})
        self.is_started.fill_(True)
        return binding

    def head_inputs(self, features: Tensor) -> Tensor:
        """The network's own output for each stream, at the fixed length.

        Args:
            features: The encoder's ``(N, D)``, or those outputs alone.
        """
        outputs = features.unflatten(1, (self.streams, -1))[:, :, : self.encoder.widths[0]]
        return F.normalize(outputs, dim=2).flatten(1) * (_SCALE / self.streams**0.5)

    def encode(self, inputs: Tensor, indices: Tensor | None) -> tuple[Tensor]:
        """The pooled and normalised features, which the head gets.

        Args:
            inputs: Each sample's views as bytes, or the cached tokens of the frozen blocks as floats.
        """
        tower = self.encoder.tower
        if self.training and indices is not None:
            inputs = self._thinned(inputs, indices)
        # Without bfloat16, the float16 of an AmpOptimWrapper stays in force.
        in_bfloat16 = self.bfloat16 and has_fast_bfloat16(inputs.device)
        with torch.autocast(inputs.device.type, torch.bfloat16) if in_bfloat16 else nullcontext():
            if inputs.is_floating_point():
                outputs = tower.output_from(inputs.flatten(0, 1).float())
            else:
                outputs = tower(self.encoder.normalise(inputs))[0]
        return (self.head_inputs(self.encoder.pool([outputs], inputs.shape[1])),)

    def _draw_tokens(self) -> None:
        network = self.encoder.tower.network
        learning = {id(parameter) for parameter in self.encoder.parameters() if parameter.requires_grad}
        if learning & set(map(id, network.blocks[: self.encoder.tower.cut].parameters())):
            raise HclError(f'On cached tokens a third of the blocks can learn, and not {self.depth}. Set tokens=False.')
        patches = network.patch_embed.num_patches
        noise = torch.rand(_TOKEN_DRAWS, patches, generator=torch.Generator().manual_seed(0))
        kept = noise.argsort(1)[:, : max(1, round(self.token_share * patches))] + network.num_prefix_tokens
        prefix = torch.arange(network.num_prefix_tokens).expand(_TOKEN_DRAWS, -1)
        self.token_draws = torch.cat([prefix, kept], 1).to(self.is_started.device)

    def _thinned(self, inputs: Tensor, indices: Tensor) -> Tensor:
        """One moment and some tokens, chosen by the sample and the step alone, so on any number of ranks alike."""
        step = MessageHub.get_current_instance().get_info('iter') or 0
        draws = (indices * 7919 + step * 104_729) % _TOKEN_DRAWS
        moments = inputs.unflatten(1, (-1, self.streams))
        views = moments[torch.arange(len(inputs), device=inputs.device), draws % moments.shape[1]]
        if not views.is_floating_point():
            return views
        return views.take_along_dim(self.token_draws[draws][:, None, :, None], 2)
