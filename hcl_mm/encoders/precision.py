"""Choosing between a network in float32 and its 8-bit form."""

import math
from collections.abc import Sequence
from dataclasses import replace

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from hcl_mm.device import has_fast_int8, one_thread
from hcl_mm.encoders.batching import view_batches
from hcl_mm.encoders.cache import cache_name
from hcl_mm.encoders.drawn import drawn_pictures
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.int8_tower import digest_of
from hcl_mm.encoders.quantising import plain_transformer, quantise
from hcl_mm.errors import HclError, warn
from hcl_mm.io.array_store import ArrayStore
from hcl_mm.io.ranks import gathered, group_rank
from hcl_mm.samples.item import Item, keys_of

_METHOD = 1  # raise it when `quantise` or the drawn pictures change, so that cached networks are made again
_DRAWN_PICTURES = 16
_CHECKED_PICTURES = 8
_LEAST_COSINE = 0.97  # on average, between the features in 8 bits and in float32
# What quantising and checking cost: as much as embedding this many pictures, and this many multiplications besides.
_PICTURES_TO_REPAY = 40
_PRODUCTS_TO_REPAY = 3e11


def choose_precision(
    encoder: Encoder, training: Sequence[Item], count: int, int8: bool | None = None, cache: bool = True
) -> Encoder:
    """The encoder itself, or its 8-bit form. The choice rests on no timing, so the same job always gets the same.

    Args:
        encoder: On its device. One that is in 8 bits already stays so.
        training: The items that the 8-bit features may be checked on. No validation or test item belongs here.
        count: How many items the job embeds, test items aside.
        int8: True or False overrides the choice.
        cache: Keep the 8-bit network beside the features.
    """
    if encoder.is_int8 or int8 is False or (int8 is None and not int8_pays(encoder, count)):
        return encoder
    candidate = in_int8(encoder, cache)
    cosine = gathered(_agreement(encoder, candidate, training) if group_rank()[0] == 0 else 0.0)[0]
    if cosine >= _LEAST_COSINE:
        return candidate
    problem = f'The 8-bit features of {encoder.name} differ from the exact ones on this data (cosine {cosine:.2f})'
    warn(f'{problem}, which may cost accuracy. Drop --int8.' if int8 else f'{problem}, so it stays in float32.')
    return candidate if int8 else encoder


def int8_pays(encoder: Encoder, count: int) -> bool:
    """Whether embedding so many items in 8 bits saves more time than quantising takes."""
    network = plain_transformer(encoder.tower)
    if network is None or not has_fast_int8(encoder.device):
        return False
    products = network.patch_embed.num_patches * sum(weight.numel() for weight in network.blocks.parameters())
    return (count * encoder.views - _PICTURES_TO_REPAY) * products >= _PRODUCTS_TO_REPAY


def in_int8(encoder: Encoder, cache: bool = True) -> Encoder:
    """An encoder's 8-bit form. It depends on the weights alone, so all data sets and commands share its features."""
    if plain_transformer(encoder.tower) is None:
        raise HclError(f'{encoder.name} has no 8-bit form, as it is not a plain vision transformer. Drop --int8.')
    tensors = gathered(_tensors(encoder, cache) if group_rank()[0] == 0 else {})[0]  # one network for all ranks
    quantised = Encoder(replace(encoder.settings, precision='int8', int8_digest=digest_of(tensors)))
    quantised.tower.load_state_dict(tensors)
    return quantised


def _tensors(encoder: Encoder, cache: bool) -> dict[str, Tensor]:
    settings = encoder.settings
    key = {name: encoder.key[name] for name in ('backbone', 'digest')} | {'size': settings.resize.size}
    store = ArrayStore(f'{cache_name(encoder.key)}-network', key | {'method': _METHOD})
    if cache and 'network' in store.keys():  # noqa: SIM118
        return safetensors.torch.load(next(store.get(['network'])))
    device = encoder.device
    with one_thread():  # sums in another order would give another network
        encoder.cpu()
        pictures = drawn_pictures(_DRAWN_PICTURES, settings.resize.size)
        tensors = quantise(encoder.tower, encoder.mean, encoder.std, pictures)
    encoder.to(device)
    if cache:
        store.put({'network': safetensors.torch.save(tensors)})
    return tensors


@torch.no_grad()
def _agreement(exact: Encoder, rounded: Encoder, items: Sequence[Item]) -> float:
    """The mean cosine of the network's own output, on the items with the first keys. 1 if none can be read."""
    by_key = dict(zip(keys_of(items), items))
    checked = [by_key[key] for key in sorted(by_key)[: math.ceil(_CHECKED_PICTURES / exact.views)]]
    width = exact.widths[0]
    cosines = [
        F.cosine_similarity(exact(views.to(exact.device)).cpu()[:, :width], rounded(views)[:, :width])
        for _, views in view_batches(exact, checked)
        if not isinstance(views, HclError)
    ]
    return float(torch.cat(cosines).mean()) if cosines else 1.0
