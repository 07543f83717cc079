"""What a fit will do, and how long that takes on this machine."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.device import choose_device, has_fast_bfloat16, with_float64
from hcl_mm.encoders.backbones import LEAST_SIZE, Backbone
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.precision import choose_precision
from hcl_mm.encoders.tokens import uses_tokens
from hcl_mm.errors import HclError
from hcl_mm.heads.cost import estimate_seconds
from hcl_mm.io.images import open_image
from hcl_mm.io.ranks import gathered, group_rank
from hcl_mm.recipe import DEFAULT_BACKBONE, Recipe
from hcl_mm.samples import Item
from hcl_mm.samples.value_range import measure_value_range
from hcl_mm.video.clips import check_clip, is_clip

DEPTH = 1 / 3
EPOCHS = 5
STRENGTHS = (1.0, 0.6)  # the shares of a fine-tune's change to the weights that are tried
CLIP_OPTIONS = dict(frames=4, motion=True, is_for_clips=True)
_SHORTER = ((DEPTH, 4), (DEPTH, 3), (DEPTH / 2, 3), (DEPTH / 2, 2))
_SIZE_STRIDE = 28
_SMALL_SIZES = (84, 56)
_RUNNER_SECONDS = 10
_QUANTISING_PASSES = 60  # quantising a fine-tuned network takes as long as embedding this many images in float32
_MARGIN = 0.9  # of a time limit, as an estimate is rough


@dataclass(frozen=True)
class Workload:
    """The size of a fit.

    Attributes:
        items: The labelled and the unlabelled ones.
        checked: The training items, on which 8-bit features may be checked.
        test: They count towards the time, and towards no choice but that of a time limit.
        labelled: How many samples a head is solved on.
        classes: Its outputs.
        is_exclusive: False for tags.
        training: How many samples a fine-tune would train on; 0 if there is to be none.
    """

    items: Sequence[Item]
    checked: Sequence[Item]
    test: Sequence[Item] = ()
    labelled: int = 0
    classes: int = 2
    is_exclusive: bool = True
    training: int = 0

    @classmethod
    def of(cls, data: TrainingSet, training: int = 0) -> 'Workload':
        """That of a set of pictures."""
        return cls(
            items=[*(data.table.items or []), *data.unlabelled],
            checked=data.table.of_split('train').items or [],
            test=data.test.items or [],
            labelled=len(data.table),
            classes=len(data.space.classes),
            is_exclusive=data.space.activation == 'softmax',
            training=training,
        )


@dataclass(frozen=True)
class Plan:
    """The long part of a fit.

    Attributes:
        encoder: The frozen network, which a fine-tune starts from. It is in float32 if there is to be one.
        cache: That of the frozen network at the chosen precision.
        missing: How many files it lacks.
        epochs: Of the fine-tune; 0 for none.
        depth: The share of the network that learns.
        seconds: The estimate.
    """

    encoder: Encoder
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
    """The encoder that a recipe names, or the default one, at the precision that suits a job on these items."""
    recipe.check()
    encoder = build_encoder(recipe.backbone or DEFAULT_BACKBONE, recipe.size, items, recipe.weights, device)
    return choose_precision(encoder, items, len(items), recipe.int8)


def default_size(backbone: Backbone, items: Sequence[Item], least: int = LEAST_SIZE) -> int:
    """The pictures' own short side, from 112 pixels up to the backbone's, if the network takes other sizes."""
    if not backbone.is_resizable or not items:
        return backbone.size
    return backbone.size_for(np.median([_short_side(item) for item in items[:: max(1, len(items) // 32)]]), least)


def seconds_left(recipe: Recipe, start: float) -> float:
    """What a plan may take of the time limit of a fit that began at ``start``. Like all timings, it is rank 0's."""
    if recipe.time_limit is None:
        return math.inf
    return _MARGIN * (60 * recipe.time_limit - gathered(time.perf_counter() - start)[0])


def make_plan(name: str, encoder: Encoder, workload: Workload, recipe: Recipe, start: float | None = None) -> Plan:
    """The full recipe; or under a time limit, the strongest that fits.

    A smaller size costs less accuracy than a shorter fine-tune does, down to 112 pixels.
    """
    epochs = EPOCHS if workload.training else 0
    start = start or time.perf_counter()
    estimator = _Estimator(encoder, workload, recipe.int8)
    plan = estimator.plan(DEPTH, epochs)
    if recipe.time_limit is None:
        return plan
    size = encoder.settings.resize.size
    backbone = encoder.settings.backbone
    sizes = [size]
    small_sizes = []
    if recipe.size is None and backbone.is_resizable and not encoder.is_int8:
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
            resized = build_encoder(name, side, workload.items, recipe.weights, encoder.device, encoder)
            estimators[side] = _Estimator(resized, workload, recipe.int8)
        plan = estimators[side].plan(depth, epochs)
        if plan.seconds <= seconds_left(recipe, start):
            return plan
    minutes = (plan.seconds / _MARGIN + time.perf_counter() - start) / 60
    raise HclError(
        f'Even the quickest plan takes about {np.ceil(minutes):.0f} minutes here. Raise --time-limit, or choose a '
        'smaller --size or --backbone.'
    )


class _Timings(NamedTuple):
    """The seconds that an item takes to ``decode``, to ``embed``, and in the ``forward`` pass of a fine-tune."""

    decode: float
    embed: float
    forward: float


class _Estimator:
    """Chooses one encoder's precision, and times it on a few of the files."""

    def __init__(self, encoder: Encoder, workload: Workload, int8: bool | None) -> None:
        self.encoder = encoder
        self.embedder = choose_precision(encoder, workload.checked, len(workload.items), int8)
        self.workload = workload
        self.items = [*workload.items, *workload.test]

    def plan(self, depth: float, epochs: int) -> Plan:
        workload = self.workload
        has_tokens = epochs > 0 and gathered(uses_tokens(self.encoder, len(workload.items)))[0]
        cache = EncoderCache(self.embedder, keeps_tokens=has_tokens)
        missing = len(cache.missing(workload.items)) + len(EncoderCache(self.embedder).missing(workload.test))
        seconds = gathered(self._seconds(missing, depth, epochs, has_tokens) if group_rank()[0] == 0 else 0.0)[0]
        return Plan(self.encoder, cache, missing, epochs, depth, seconds)

    def _seconds(self, missing: int, depth: float, epochs: int, has_tokens: bool) -> float:
        workload = self.workload
        device = with_float64(self.encoder.device)
        head = estimate_seconds(
            workload.labelled, self.embedder.widths, workload.classes, device, workload.is_exclusive
        )
        if not missing and not epochs:
            return head
        timings = self._timings
        ranks = group_rank()[1]
        embedding = (timings.decode + timings.embed) / ranks
        seconds = head + missing * embedding
        if not epochs:
            return seconds
        # A step sees one moment of a clip, and its backward pass costs twice the forward pass of what learns.
        moment = timings.forward / (self.encoder.frames if self.encoder.is_for_clips else 1)
        step = 0.48 * (DEPTH + 2 * depth) * moment if has_tokens else timings.decode + (1 + 2 * depth) * moment
        seconds += _RUNNER_SECONDS + epochs * workload.training * step / ranks
        quantising = _QUANTISING_PASSES * timings.forward / self.encoder.views if self.embedder.is_int8 else 0
        return seconds + len(STRENGTHS) * (quantising + len(workload.items) * embedding) + head

    @cached_property
    @torch.no_grad()
    def _timings(self) -> _Timings:
        encoder = self.encoder
        items = self.items[:: -(-len(self.items) // 3)]
        start = time.perf_counter()
        samples = [encoder.prepare(encoder.read(item), str(item)) for item in items]
        decode = (time.perf_counter() - start) / len(samples) / torch.get_num_threads()
        images = min(4 * torch.get_num_threads() + 4, 32) if encoder.device.type == 'cpu' else 32
        views = samples[0].expand(max(1, images // len(samples[0])), -1, -1, -1, -1)
        embed = _seconds_an_item(self.embedder, views)
        if not self.workload.training:
            return _Timings(decode, embed, embed)
        with torch.autocast(encoder.device.type, torch.bfloat16, enabled=has_fast_bfloat16(encoder.device)):
            return _Timings(decode, embed, _seconds_an_item(encoder, views))


def _seconds_an_item(encoder: Encoder, views: Tensor) -> float:
    views = views.to(encoder.device)
    encoder(views[:1]).cpu()  # the first pass is slow
    start = time.perf_counter()
    encoder(views).cpu()
    return (time.perf_counter() - start) / len(views)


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
