"""A network's features from several depths. Earlier blocks keep the colour and texture that the last one drops."""

import math
from typing import Any

import torch
from torch import Tensor, nn


class Tower(nn.Module):
    """Gives the output alone of a network from normalised images to one vector each."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network: Any = network

    def forward(self, images: Tensor) -> list[Tensor]:
        """Normalised ``(N, 3, H, W)`` images to the ``(N, width)`` parts of their features, deepest first."""
        return [self.network(images)]

    def last_parameters(self, share: float) -> list[nn.Parameter]:
        """Those that a light fine-tune of this share of the depth changes."""
        parameters = list(self.network.parameters())
        return parameters[-max(1, round(share * len(parameters))) :]


class TimmTower(Tower):
    """One of timm's networks: its own output, and the mean of its feature map at each quarter of its depth."""

    def forward(self, images: Tensor) -> list[Tensor]:
        last, maps = self.network.forward_intermediates(images)
        return [self.network.forward_head(last), *_pooled_quarters(maps)]


class ClipTower(Tower):
    """The same for the image half of an open_clip model, whose own output is the one that texts are compared with."""

    def forward(self, images: Tensor) -> list[Tensor]:
        outputs = self.network.forward_intermediates(images, normalize_intermediates=True)
        return [outputs['image_features'], *_pooled_quarters(outputs['image_intermediates'])]


class TransformerTower(Tower):
    """The same for a plain vision transformer, in two halves, so that the tokens between them can be cached.

    Attributes:
        cut: The number of blocks in the first half: two thirds of them.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__(network)
        blocks = len(self.network.blocks)
        self.cut = 2 * blocks // 3
        self._pooled_blocks = quarters(blocks)

    @property
    def token_shape(self) -> tuple[int, ...]:
        """An image's tokens, and their width."""
        return self.network.num_prefix_tokens + self.network.patch_embed.num_patches, self.network.embed_dim

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.with_tokens(images)[0]

    def with_tokens(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """The parts of the features, and the output of the first half."""
        tokens, early_parts = self.first_half(images)
        return [*self.second_half(tokens), *early_parts], tokens

    def first_half(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The ``(N, tokens, width)`` output of the first half, and the parts of the features that come from it."""
        network = self.network
        tokens = network.norm_pre(network._pos_embed(network.patch_embed(images)))
        return self._through(tokens, range(self.cut))

    def second_half(self, tokens: Tensor) -> list[Tensor]:
        """The other parts of the features. Patch tokens may have been left out."""
        tokens, parts = self._through(tokens, range(self.cut, len(self.network.blocks)))
        return [self.network.forward_head(self.network.norm(tokens)), *parts]

    def last_parameters(self, share: float) -> list[nn.Parameter]:
        blocks = self.network.blocks
        return list(blocks[-max(1, math.ceil(share * len(blocks) - 0.05)) :].parameters())

    def output_from(self, tokens: Tensor) -> Tensor:
        """The first part of :meth:`second_half` alone. A class token needs no last MLP on the other tokens."""
        from timm.models.vision_transformer import Block

        network = self.network
        last = network.blocks[-1]
        if network.global_pool != 'token' or type(last) is not Block:
            return self.second_half(tokens)[0]
        tokens = network.blocks[self.cut : -1](tokens)
        token = (tokens + last.ls1(last.attn(last.norm1(tokens))))[:, :1]
        token = token + last.ls2(last.mlp(last.norm2(token)))
        return network.forward_head(network.norm(token))

    def _through(self, tokens: Tensor, blocks: range) -> tuple[Tensor, list[Tensor]]:
        parts: list[Tensor] = []
        for block in blocks:
            tokens = self.network.blocks[block](tokens)
            if block in self._pooled_blocks:
                patches = tokens[:, self.network.num_prefix_tokens :]
                parts.insert(0, self.network.norm(patches).mean(1))
        return tokens, parts


def tower_of(network: nn.Module, depths: bool) -> Tower:
    """The tower that suits a network. ``depths`` takes features from several depths, where it offers them."""
    from timm.models import VisionTransformer

    if not depths or not hasattr(network, 'forward_intermediates'):
        return Tower(network)
    if type(network) is VisionTransformer:
        return TransformerTower(network)
    return TimmTower(network) if hasattr(network, 'forward_head') else ClipTower(network)


def quarters(stages: int) -> list[int]:
    """The last stage of each quarter, deepest first."""
    return sorted({-(-stages * quarter // 4) - 1 for quarter in (1, 2, 3, 4)}, reverse=True)


def _pooled_quarters(maps: list[Tensor]) -> list[Tensor]:
    return [torch.flatten(maps[stage], 2).mean(2) for stage in quarters(len(maps))]
