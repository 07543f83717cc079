"""What a fit will do, and how long that takes on this machine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hcl_mm.device import choose_device
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.tokens import uses_tokens
from hcl_mm.errors import HclError
from hcl_mm.io.images import open_image
from hcl_mm.recipe import DEFAULT_BACKBONE, Recipe
from hcl_mm.samples import Item
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.video.clips import check_clip, is_clip

DEPTH = 1 / 3
EPOCHS = 5
STRENGTHS = (1.0, 0.6)  # the shares of a fine-tune's change to the weights that are tried
LEAST_SIZE = 112
CLIP_OPTIONS = dict(frames=4, motion=True, is_for_clips=True)
_SHORTER = ((DEPTH, 4), (DEPTH, 3), (DEPTH / 2, 3), (DEPTH / 2, 2))
_SIZE_STRIDE = 28
_SMALL_SIZES = (84, 56)
_HEAD_SECONDS = 0.002  # a labelled sample, for choosing a head
_RUNNER_SECONDS = 10
_MARGIN = 0.9  # of a time limit, as an estimate is rough


@dataclass(frozen=True)
class Workload:
    """The files of a fit.

    Attributes:
        items: All that have to be embedded.
        training: How many of them a fine-tune would train on; 0 if there is to be none.
    """

    items: Sequence[Item]
    training: int = 0


@dataclass(frozen=True)
class Plan:
    """The long part of a fit.

    Attributes:
        cache: That of the frozen encoder.
        missing: How many files it lacks.
        epochs: Of the fine-tune; 0 for none.
        depth: The share of the network that learns.
        seconds: The estimate.
    """

    cache: EncoderCache
    missing: int
    epochs: int = 0
    depth: float = DEPTH
    seconds: float = 0.0

    def describe(self) -> str:
        """In a sentence."""
        steps = [f'embed {self.missing:,} files' if self.missing else 'take the cached features']
        if self.epochs:
            steps.append(f'fine-tune the last {self.depth:.0%} of it for {self.epochs} epochs')
        duration = f'About {self.seconds / 60:.0f} minutes' if self.seconds >= 90 else 'About a minute or less'
        encoder = self.cache.encoder
        return f'Plan: with {encoder.name} on {encoder.device}, {", ".join(steps)}, and choose a head. {duration}.'


def build_encoder(
    name: str,
    size: int | None,
    items: Sequence[Item],
    weights: str | None,
    device: str | torch.device | None,
    like: Encoder | None = None,
) -> Encoder:
    """A pretrained encoder for some pictures. It takes the range of 16-bit values of ``like``, or else measures it."""
    clip_options = CLIP_OPTIONS if items and is_clip(items[0].file or '') else {}
    size = size or default_size(Backbone.named(name), items)
    value_range = like.value_range if like else measure_value_range([item.file for item in items if item.file])
    encoder = Encoder.pretrained(name, size, weights, value_range=value_range, **clip_options)
    return encoder.to(choose_device(device))


def frozen_encoder(items: Sequence[Item], recipe: Recipe, device: str | None) -> Encoder:
    """The encoder that a recipe names, or the default one."""
    recipe.check()
    return build_encoder(recipe.backbone or DEFAULT_BACKBONE, recipe.size, items, recipe.weights, device)


def default_size(backbone: Backbone, items: Sequence[Item], least: int = LEAST_SIZE) -> int:
    """The pictures' own short side, from 112 pixels up to the backbone's. An image and text model keeps its own."""
    if backbone.clip_config or not items:
        return backbone.size
    side = np.median([_short_side(item) for item in items[:: max(1, len(items) // 32)]])
    least = _rounded_up(least, backbone.step)
    return int(min(max(side // backbone.step * backbone.step, least), backbone.size))


def make_plan(name: str, encoder: Encoder, workload: Workload, recipe: Recipe, seconds_used: float = 0.0) -> Plan:
    """The full recipe; or under a time limit, the strongest that fits.

    A smaller size costs less accuracy than a shorter fine-tune does, down to 112 pixels.
    """
    epochs = EPOCHS if workload.training else 0
    estimator = _Estimator(encoder, workload)
    plan = estimator.plan(DEPTH, epochs)
    if recipe.time_limit is None:
        return plan
    seconds = _MARGIN * (60 * recipe.time_limit - seconds_used)
    size = encoder.settings.resize.size
    backbone = encoder.settings.backbone
    sizes = [size]
    small_sizes = []
    if recipe.size is None and not backbone.clip_config:
        least = _rounded_up(LEAST_SIZE, backbone.step)
        sizes += reversed(range(least, size, _rounded_up(_SIZE_STRIDE, backbone.step)))
        small_sizes = [side // backbone.step * backbone.step for side in _SMALL_SIZES if side < size]
    ladder = [(side, DEPTH, epochs) for side in sizes]
    if epochs:
        ladder += [(sizes[-1], *schedule) for schedule in _SHORTER]
        ladder += [(side, DEPTH, 0) for side in sizes]
    ladder += [(side, DEPTH, 0) for side in small_sizes]
    estimators = {size: estimator}
    for side, depth, epochs in ladder:
        if side not in estimators:
            estimators[side] = _Estimator(
                build_encoder(name, side, workload.items, recipe.weights, encoder.device, encoder), workload
            )
        plan = estimators[side].plan(depth, epochs)
        if plan.seconds <= seconds:
            return plan
    raise HclError(
        f'Even the quickest plan takes about {np.ceil((plan.seconds / _MARGIN + seconds_used) / 60):.0f} minutes here. '
        'Raise --time-limit, or choose a smaller --size or --backbone.'
    )


class _Estimator:
    """Times one encoder on a few of the files."""

    def __init__(self, encoder: Encoder, workload: Workload) -> None:
        self.encoder = encoder
        self.workload = workload
        self._plans: dict[bool, Plan] = {}
        self._timings: tuple[float, float] | None = None

    def plan(self, depth: float, epochs: int) -> Plan:
        items = self.workload.items
        has_tokens = epochs > 0 and uses_tokens(self.encoder, len(items))
        if has_tokens not in self._plans:
            cache = EncoderCache(self.encoder, keeps_tokens=has_tokens)
            self._plans[has_tokens] = Plan(cache, len(cache.missing(items)))
        plan = self._plans[has_tokens]
        seconds = _HEAD_SECONDS * len(items)
        if not plan.missing and not epochs:
            return replace(plan, seconds=seconds)
        decoding, network = self._seconds_a_file()
        seconds += plan.missing * (decoding + network)
        if epochs:
            # A step sees one moment of a clip, and its backward pass costs twice the forward pass of what learns.
            moment = network / (self.encoder.frames if self.encoder.is_for_clips else 1)
            step = 0.48 * (DEPTH + 2 * depth) * moment if has_tokens else decoding + (1 + 2 * depth) * moment
            again = DEPTH * network if has_tokens else decoding + network
            seconds += _RUNNER_SECONDS + epochs * self.workload.training * step
            seconds += len(STRENGTHS) * len(items) * (again + _HEAD_SECONDS)
        return replace(plan, epochs=epochs, depth=depth, seconds=seconds)

    @torch.no_grad()
    def _seconds_a_file(self) -> tuple[float, float]:
        """For decoding, and for the network."""
        if self._timings is None:
            encoder = self.encoder
            items = self.workload.items
            start = time.perf_counter()
            samples = [encoder.prepare(encoder.read(item), str(item)) for item in items[:: -(-len(items) // 3)]]
            decoding = (time.perf_counter() - start) / len(samples) / torch.get_num_threads()
            batch = max(1, (8 if encoder.device.type == 'cpu' else 32) // len(samples[0]))
            views = samples[0].expand(batch, -1, -1, -1, -1).to(encoder.device)
            encoder(views[:1]).cpu()  # the first pass is slow
            start = time.perf_counter()
            encoder(views).cpu()
            self._timings = decoding, (time.perf_counter() - start) / batch
        return self._timings


def _rounded_up(side: int, step: int) -> int:
    return -(-side // step) * step


def _short_side(item: Item) -> int:
    if item.box is not None:
        return min(item.box.width, item.box.height)
    if item.file is None:
        return min(item.load().shape[1:3])
    if is_clip(item.file):
        return min(check_clip(item.file).size)
    with open_image(item.file) as image:
        return min(image.size)
