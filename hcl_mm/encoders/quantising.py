"""Making the tensors of an 8-bit network from a vision transformer.

A few channels of a transformer's activations are far larger than the rest, and one step for all would erase the small
ones. So each channel is centred and scaled first, and the layer's weights undo that (SmoothQuant, Xiao et al. 2023).
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hcl_mm.encoders.int8_network import ACTIVATIONS, POOLINGS, Network, apply_in_torch
from hcl_mm.encoders.int8_tower import layout_of
from hcl_mm.encoders.onednn import fast_linear_layers
from hcl_mm.encoders.towers import ClipTower, Tower, TransformerTower, quarters

_LARGEST_WEIGHT = 127
_STRENGTHS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
# Real things stir the late blocks further than drawn shapes do, while rounding matters most in the early ones. So a
# measured range is widened by a factor that grows from 1 in the first block to this in the last.
_HEADROOM = 2.6
_HIDDEN_HEADROOM = 4.0  # inside an MLP, whose values have a long tail
_LEAST_REACH = 1.5  # of the median channel's: one that drawn shapes leave quiet may be loud on photos
_ACTIVATION_NAMES = {'GELU': 'gelu', 'GELUTanh': 'gelu_tanh', 'QuickGELU': 'quick_gelu'}


class _Smoothing(NamedTuple):
    """A layer takes ``(input - centres) / scales``, as bytes with a ``step``, of which ``zero`` stands for 0.

    ``mean`` is that of those values.
    """

    centres: Tensor
    scales: Tensor
    step: Tensor
    zero: Tensor
    mean: Tensor


def plain_transformer(tower: nn.Module) -> Any:
    """The tower's timm ``VisionTransformer``, if all its layers are of kinds that the 8-bit network has; else None."""
    from timm.models import vision_transformer as vit

    if not isinstance(tower, TransformerTower | ClipTower):
        return None
    network = getattr(tower.network, 'trunk', tower.network)
    if type(network) is not vit.VisionTransformer:
        return None
    block = network.blocks[0]
    if type(block) is not vit.Block or type(block.attn) is not vit.Attention or type(block.mlp) is not vit.Mlp:
        return None
    absent = [block.attn.q_norm, getattr(block.attn, 'norm', nn.Identity()), block.mlp.norm, network.patch_embed.norm]
    is_plain = (
        all(isinstance(layer, nn.Identity) for layer in absent)
        and isinstance(block.norm1, nn.LayerNorm)
        and type(block.mlp.act).__name__ in _ACTIVATION_NAMES
        and network.global_pool in POOLINGS
        and network.patch_embed.img_size[0] % network.patch_embed.patch_size[0] == 0
        and len(_projections(tower)) <= 1
    )
    return network if is_plain else None


@torch.no_grad()
def quantise(tower: Tower, mean: Tensor, std: Tensor, pictures: Tensor) -> dict[str, Tensor]:
    """The tensors of an :class:`Int8Tower`.

    Args:
        tower: With a :func:`plain_transformer`, on the CPU.
        mean: ``(3, 1, 1)``, by which its input is normalised.
        std: The same.
        pictures: ``(N, 3, H, W)`` bytes, on which the activations' ranges are measured.
    """
    network = plain_transformer(tower)
    images = (pictures / 255 - mean) / std
    tensors = _patch_embedding(network, mean, std) | _norm('norm_pre', network.norm_pre) | _norm('norm', network.norm)
    tokens = network.norm_pre(network._pos_embed(network.patch_embed(images)))
    for number, block in enumerate(network.blocks):
        depth = number / max(1, len(network.blocks) - 1)
        with fast_linear_layers(tokens):
            tokens = _add_attention(tensors, f'block{number}', block, tokens, depth)
            tokens = _add_mlp(tensors, f'block{number}', block, tokens, depth)
    tensors |= _norm('fc_norm', network.fc_norm)
    if network.global_pool == 'map':
        tensors |= _attention_pool(network.attn_pool)
    for projection in _projections(tower):
        tensors |= _float_layer('head', projection.weight, _bias(projection))
    blocks = len(network.blocks)
    layout = {
        'blocks': blocks,
        'cut': 2 * blocks // 3,
        'pooled_blocks': quarters(blocks),
        'widths': [part.shape[1] for part in tower(images[:1])],
        'patch': network.patch_embed.patch_size[0],
        'grid': network.patch_embed.grid_size[0],
        'prefixes': network.num_prefix_tokens,
        'heads': network.blocks[0].attn.num_heads,
        'epsilon': network.blocks[0].norm1.eps,
        'activation': ACTIVATIONS.index(_ACTIVATION_NAMES[type(network.blocks[0].mlp.act).__name__]),
        'pooling': POOLINGS.index(network.global_pool),
    }
    tensors |= {f'layout_{name}': torch.tensor(value) for name, value in layout.items()}
    features, _ = Network(tensors, layout_of(tensors), apply_in_torch)(pictures[:1].float())
    tensors |= {'example': pictures[0], 'example_features': features[0]}
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}


def _patch_embedding(network: Any, mean: Tensor, std: Tensor) -> dict[str, Tensor]:
    """It stays in float32, and takes the pixels as they are. ``positions`` are a black picture's tokens."""
    layer = network.patch_embed.proj
    black = (torch.zeros(1, 3, *network.patch_embed.img_size) - mean) / std
    positions = network._pos_embed(network.patch_embed(black))
    return {'patch_weight': (layer.weight / std / 255).flatten(1).T, 'positions': positions}


def _add_attention(tensors: dict[str, Tensor], name: str, block: Any, tokens: Tensor, depth: float) -> Tensor:
    """Add the tensors of a block's first half, and return the float32 tokens after it."""
    attention = block.attn
    normed = block.norm1(tokens)
    by_head = attention.qkv(normed).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = F.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
    weight, bias = _with_layer_scale(attention.proj, block.ls1)
    before = _smoothing(normed, attention.qkv.weight, _HEADROOM**depth)
    between = _smoothing(mixed, weight, _HEADROOM**depth)
    query, key, value = zip(attention.qkv.weight.chunk(3), _bias(attention.qkv).chunk(3))
    tensors |= _norm(f'{name}_norm1', block.norm1, before)
    tensors |= _int8_layer(f'{name}_query', query[0] * attention.scale, query[1] * attention.scale, before)
    tensors |= _int8_layer(f'{name}_key', key[0], key[1], before)
    # Attention takes weighted means of the values, so smoothing the values smooths its output.
    value_bias = (value[1] - between.centres) / between.scales
    tensors |= _int8_layer(f'{name}_value', value[0] / between.scales[:, None], value_bias, before)
    tensors |= _int8_layer(f'{name}_proj', weight, bias, between)
    return tokens + F.linear(mixed, weight, bias)


def _add_mlp(tensors: dict[str, Tensor], name: str, block: Any, tokens: Tensor, depth: float) -> Tensor:
    """The same for its second half."""
    mlp = block.mlp
    normed = block.norm2(tokens)
    hidden = mlp.act(mlp.fc1(normed))
    weight, bias = _with_layer_scale(mlp.fc2, block.ls2)
    before = _smoothing(normed, mlp.fc1.weight, _HEADROOM**depth)
    between = _smoothing(hidden, weight, _HIDDEN_HEADROOM**depth, is_centred=False)
    tensors |= _norm(f'{name}_norm2', block.norm2, before)
    tensors |= _int8_layer(f'{name}_fc1', mlp.fc1.weight, _bias(mlp.fc1), before)
    tensors[f'{name}_smoothing'] = 1 / between.scales
    tensors |= _int8_layer(f'{name}_fc2', weight, bias, between)
    return tokens + F.linear(hidden, weight, bias)


def _smoothing(inputs: Tensor, weight: Tensor, headroom: float, is_centred: bool = True) -> _Smoothing:
    """The smoothing that leaves the least expected error in a layer's output, from rounding inputs and weights."""
    inputs = inputs.flatten(0, -2)
    lows, highs = inputs.amin(0), inputs.amax(0)
    centres = inputs.mean(0) if is_centred else torch.zeros_like(lows)
    reach = torch.maximum(highs - centres, centres - lows)
    reach = reach.clamp_min(_LEAST_REACH * reach.median()).clamp_min(1e-6)
    mean = inputs.mean(0)
    powers = inputs.var(0)
    magnitudes = weight.abs()
    largest = magnitudes.amax(0).clamp_min(1e-6)
    weight_powers = weight.square().sum(0)
    candidates = []
    for strength in _STRENGTHS:
        scales = reach**strength / largest ** (1 - strength)
        low = headroom * ((lows - centres) / scales).min().clamp_max(0)
        high = headroom * ((highs - centres) / scales).max().clamp_min(1e-6)
        step = (high - low) / 255
        weight_steps = (magnitudes * scales).amax(1) / _LARGEST_WEIGHT
        error = step**2 * (weight_powers * scales**2).sum() + weight_steps.square().sum() * (powers / scales**2).sum()
        candidates.append((float(error), scales, step, (-low / step).round().to(torch.uint8)))
    _, scales, step, zero = min(candidates, key=lambda candidate: candidate[0])
    return _Smoothing(centres, scales, step, zero, (mean - centres) / scales)


def _int8_layer(name: str, weight: Tensor, bias: Tensor, smoothing: _Smoothing) -> dict[str, Tensor]:
    smoothed = (weight * smoothing.scales).T
    scales = smoothed.abs().amax(0).clamp_min(1e-12) / _LARGEST_WEIGHT
    rounded = (smoothed / scales).round()
    return {
        f'{name}_step': smoothing.step,
        f'{name}_zero': smoothing.zero,
        f'{name}_weight': rounded.to(torch.int8),
        f'{name}_scales': scales,
        f'{name}_bias': bias + weight @ smoothing.centres + smoothing.mean @ (smoothed - rounded * scales),
    }


def _float_layer(name: str, weight: Tensor, bias: Tensor) -> dict[str, Tensor]:
    return {f'{name}_weight': weight.T, f'{name}_bias': bias}


def _norm(name: str, norm: Any, smoothing: _Smoothing | None = None) -> dict[str, Tensor]:
    if isinstance(norm, nn.Identity):
        return {}
    if smoothing is None:
        return {f'{name}_weight': norm.weight, f'{name}_bias': _bias(norm)}
    bias = (_bias(norm) - smoothing.centres) / smoothing.scales
    return {f'{name}_weight': norm.weight / smoothing.scales, f'{name}_bias': bias}


def _attention_pool(pool: Any) -> dict[str, Tensor]:
    heads = pool.num_heads
    query = pool.q(pool.latent).reshape(heads, -1, 1) * pool.scale
    keys, values = pool.kv.weight.unflatten(0, (2, heads, -1))
    value_bias = _bias(pool.kv).chunk(2)[1]  # the keys' bias adds the same to every score
    return (
        {'pool_query': (query * keys).sum(1).T, 'pool_value': values.transpose(1, 2)}
        | _float_layer('pool_proj', pool.proj.weight, pool.proj(value_bias))
        | _norm('pool_norm', pool.norm)
        | _float_layer('pool_fc1', pool.mlp.fc1.weight, _bias(pool.mlp.fc1))
        | _float_layer('pool_fc2', pool.mlp.fc2.weight, _bias(pool.mlp.fc2))
    )


def _projections(tower: Tower) -> list[nn.Linear]:
    """The layers after the pooling."""
    heads = [tower.network.head, *([tower.network.trunk.head] if hasattr(tower.network, 'trunk') else [])]
    return [layer for head in heads for layer in head.modules() if isinstance(layer, nn.Linear)]


def _with_layer_scale(layer: nn.Linear, scale: nn.Module) -> tuple[Tensor, Tensor]:
    return scale(layer.weight.T.clone()).T, scale(_bias(layer).clone())


def _bias(layer: Any) -> Tensor:
    return layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
