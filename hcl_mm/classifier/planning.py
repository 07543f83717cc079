"""What a fit will do, and how long that takes on this machine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hcl_mm.classifier.options import DEFAULT_BACKBONE, FitOptions
from hcl_mm.device import choose_device
from hcl_mm.encoders.backbones import Backbone
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.tokens import uses_tokens
from hcl_mm.errors import HclError
from hcl_mm.io.images import open_image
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
        files: All that have to be embedded.
        training: How many of them a fine-tune would train on; 0 if there is to be none.
    """

    files: Sequence[str]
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
        return f'Plan: with {encoder.name} on {encoder.mean.device}, {", ".join(steps)}, and choose a head. {duration}.'


def build_encoder(
    name: str, size: int | None, files: Sequence[str], options: FitOptions, like: Encoder | None = None
) -> Encoder:
    """A pretrained encoder on its device.

    Args:
        name: The backbone.
        size: By default that of :func:`default_size`.
        files: Some images or clips that it is for.
        options: They give the weights and the device.
        like: An encoder whose range of 16-bit values it takes; by default that range is measured on the files.
    """
    clip_options = CLIP_OPTIONS if files and is_clip(files[0]) else {}
    size = size or default_size(Backbone.named(name), files)
    value_range = like.value_range if like else measure_value_range(files)
    encoder = Encoder.pretrained(name, size, options.weights, value_range=value_range, **clip_options)
    return encoder.to(choose_device(options.device))


def frozen_encoder(files: Sequence[str], options: FitOptions) -> Encoder:
    """The encoder that some options name, or the default one.

    Args:
        files: As for :func:`build_encoder`.
        options: They give the backbone, its size and its weights.
    """
    return build_encoder(options.backbone or DEFAULT_BACKBONE, options.size, files, options)


def default_size(backbone: Backbone, files: Sequence[str], least: int = LEAST_SIZE) -> int:
    """The pictures' own short side, from 112 pixels up to the backbone's. An image and text model keeps its own.

    Args:
        backbone: The network.
        files: Images or clips, of which a few are opened.
        least: The smallest side to choose.
    """
    if backbone.clip_config or not files:
        return backbone.size
    side = np.median([_short_side(file) for file in files[:: max(1, len(files) // 8)]])
    least = _rounded_up(least, backbone.step)
    return int(min(max(side // backbone.step * backbone.step, least), backbone.size))


def make_plan(name: str, encoder: Encoder, workload: Workload, options: FitOptions, seconds_used: float = 0.0) -> Plan:
    """The full recipe; or under a time limit, the strongest that fits.

    A smaller size costs less accuracy than a shorter fine-tune does, down to 112 pixels.

    Args:
        name: The backbone.
        encoder: At the size that is preferred.
        workload: The files.
        options: They give the time limit, and may fix the size.
        seconds_used: Of the time limit, so far.
    """
    epochs = EPOCHS if workload.training else 0
    estimator = _Estimator(encoder, workload)
    plan = estimator.plan(DEPTH, epochs)
    if options.time_limit is None:
        return plan
    seconds = _MARGIN * (60 * options.time_limit - seconds_used)
    size = encoder.settings.resize.size
    backbone = encoder.settings.backbone
    sizes = [size]
    small_sizes = []
    if options.size is None and not backbone.clip_config:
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
            estimators[side] = _Estimator(build_encoder(name, side, workload.files, options, encoder), workload)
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
        files = self.workload.files
        has_tokens = epochs > 0 and uses_tokens(self.encoder, len(files))
        if has_tokens not in self._plans:
            cache = EncoderCache(self.encoder, keeps_tokens=has_tokens)
            self._plans[has_tokens] = Plan(cache, len(cache.missing(files)))
        plan = self._plans[has_tokens]
        seconds = _HEAD_SECONDS * len(files)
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
            seconds += len(STRENGTHS) * len(files) * (again + _HEAD_SECONDS)
        return replace(plan, epochs=epochs, depth=depth, seconds=seconds)

    @torch.no_grad()
    def _seconds_a_file(self) -> tuple[float, float]:
        """For decoding, and for the network."""
        if self._timings is None:
            encoder = self.encoder
            files = self.workload.files
            start = time.perf_counter()
            samples = [encoder.prepare(encoder.read(file), file) for file in files[:: -(-len(files) // 3)]]
            decoding = (time.perf_counter() - start) / len(samples) / torch.get_num_threads()
            batch = max(1, (8 if encoder.mean.device.type == 'cpu' else 32) // len(samples[0]))
            views = samples[0].expand(batch, -1, -1, -1, -1).to(encoder.mean.device)
            encoder(views[:1]).cpu()  # the first pass is slow
            start = time.perf_counter()
            encoder(views).cpu()
            self._timings = decoding, (time.perf_counter() - start) / batch
        return self._timings


def _rounded_up(side: int, step: int) -> int:
    return -(-side // step) * step


def _short_side(file: str) -> int:
    if is_clip(file):
        return min(check_clip(file).size)
    with open_image(file) as image:
        return min(image.size)
