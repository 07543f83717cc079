"""The encoder: a pinned network with its one preprocessing."""

import hashlib
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from torch import Tensor, nn

from hcl_mm.encoders.backbones import Backbone, load_pretrained, portable_name
from hcl_mm.encoders.int8_tower import Int8Tower
from hcl_mm.encoders.onednn import fast_linear_layers
from hcl_mm.encoders.resizing import Resize
from hcl_mm.encoders.towers import tower_of
from hcl_mm.errors import HclError, quote
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import ValueRange, swap_red_and_blue
from hcl_mm.io.weights import weights_file
from hcl_mm.samples.item import Item, as_items
from hcl_mm.type_aliases import ConfigData, JsonObject, Keywords
from hcl_mm.video.clips import is_clip, read_frame_pairs, read_keyframes

RANDOM = 'random'
MOTION_SECONDS = 0.1


class PictureReader(nn.Module):
    """What a model of images and clips does before its network: it reads a sample, and makes its views.

    Attributes:
        frames: How many moments of a clip it looks at.
        motion: Whether it also looks at the frame :data:`MOTION_SECONDS` after each.
        is_for_clips: Whether it was trained on clips.
        resize: The whole of :meth:`prepare`, where that is one resize.
        value_range: The 16-bit values that it reads as black and white; None is the full range.
    """

    frames: int = 1
    motion: bool = False
    is_for_clips: bool = False
    resize: Resize | None = None
    value_range: ValueRange | None = None

    @property
    def steps(self) -> list[ConfigData]:
        """What :meth:`prepare` does, as plain data."""
        assert self.resize is not None
        square = (self.resize.size, self.resize.size)
        resize = dict(type='Resize', scale=square, interpolation=self.resize.interpolation, backend='pillow')
        return [dict(type='CenterSquare'), resize] if self.resize.crops else [resize]

    @property
    def min_side(self) -> int | None:
        """How small a JPEG may be decoded; None is its full size."""
        return self.resize.min_side if self.resize else None

    @property
    def streams(self) -> int:
        """2 where the second half of the features is of motion, and else 1."""
        return 2 if self.motion else 1

    @property
    def device(self) -> torch.device:
        """Where it computes."""
        return next(chain(self.buffers(), self.parameters())).device

    @property
    def key(self) -> JsonObject | None:
        """All that its features depend on. None if they cannot be cached."""
        return None

    @property
    def is_int8(self) -> bool:
        """Whether it computes in 8 bits."""
        return False

    def read(self, item: Item | str) -> np.ndarray:
        """The ``(frames, H, W, 3)`` RGB bytes of an item, or of an image, a video or a folder of frames."""
        item = as_items([item])[0]
        if item.file is None or not is_clip(item.file):
            return item.load(self.min_side, self.value_range)
        if self.motion:
            frames = read_frame_pairs(item.file, self.frames, MOTION_SECONDS)
        else:
            frames = read_keyframes(item.file, self.frames)
        return Item(swap_red_and_blue(frames), item.box).load()

    def prepare(self, frames: np.ndarray, name: str) -> Tensor:
        """The ``(views, size, size, 3)`` RGB bytes of the frames that :meth:`read` gave. ``name`` is for messages."""
        assert self.resize is not None
        views = torch.stack([self.resize(frame) for frame in frames])
        if self.motion and len(views) % 2:  # frames that come without their partners show no motion
            return views.repeat_interleave(2, 0)
        return views


class EncoderRecord(TypedDict):
    """:class:`EncoderSettings` as checkpoints hold them. ``backbone`` and ``resize`` are those classes' arguments."""

    backbone: Keywords
    resize: Keywords
    digest: str
    depths: bool
    frames: int
    motion: bool
    is_for_clips: bool
    value_range: NotRequired[list[int]]
    precision: NotRequired[str]
    int8_digest: NotRequired[str]
    others: NotRequired[list['EncoderRecord']]  # the further members of a JoinedEncoder


@dataclass(frozen=True)
class EncoderSettings:
    """All that an encoder's features depend on.

    Attributes:
        backbone: The network.
        resize: Its preprocessing.
        digest: Of the weights.
        depths: Take features from several depths, and not the network's output alone.
        frames: How many moments of a clip are averaged.
        motion: Also embed the change between nearby frames.
        is_for_clips: Whether the samples are clips.
        value_range: The 16-bit values that become black and white; None is the full range.
        precision: ``'float32'`` or ``'int8'``: what the network computes in, on every device and in every command.
        int8_digest: Of the 8-bit network's tensors, where ``digest`` is of the weights that they were made from.
    """

    backbone: Backbone
    resize: Resize
    digest: str
    depths: bool = False
    frames: int = 10
    motion: bool = False
    is_for_clips: bool = False
    value_range: ValueRange | None = None
    precision: str = 'float32'
    int8_digest: str = ''

    def to_dict(self) -> EncoderRecord:
        """Plain data, without any path."""
        backbone = replace(self.backbone, weights='', architecture=portable_name(self.backbone.architecture))
        record = asdict(replace(self, backbone=backbone))
        if value_range := record.pop('value_range'):  # the cache's key has it only where it counts
            record['value_range'] = list(value_range)
        if not self.int8_digest:
            del record['int8_digest']
        return cast(EncoderRecord, record)

    @classmethod
    def from_dict(cls, record: EncoderRecord) -> 'EncoderSettings':
        """The reverse of :meth:`to_dict`."""
        arguments: Keywords = dict(record)
        arguments['backbone'] = Backbone(**record['backbone'])
        arguments['resize'] = Resize(**record['resize'])
        return cls(**arguments)


class Encoder(PictureReader):
    """From a sample's views to its features.

    The constructor leaves the weights random, and an 8-bit network empty; see :meth:`pretrained` and ``in_int8``.
    """

    tower: Any
    mean: Tensor
    std: Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.settings = settings
        self.resize = settings.resize
        self.frames = settings.frames
        self.motion = settings.motion
        self.is_for_clips = settings.is_for_clips
        self.value_range = settings.value_range
        if self.is_int8:
            self.tower = Int8Tower(settings.int8_digest)
        else:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                network = settings.backbone.build(settings.resize.size, projects=settings.depths)
            self.tower = tower_of(network, settings.depths)
        self.register_buffer('mean', torch.tensor(settings.backbone.mean)[:, None, None], persistent=False)
        self.register_buffer('std', torch.tensor(settings.backbone.std)[:, None, None], persistent=False)
        self.eval()

    @classmethod
    def pretrained(cls, name: str, size: int | None = None, weights: str | None = None, **options: Any) -> 'Encoder':
        """An encoder with features from several depths, and the preprocessing of the network's own config.

        Args:
            name: As for :meth:`Backbone.named`.
            size: The side of the images; by default the network's own.
            weights: ``hf://owner/model`` or a file; by default the network's own. ``'random'`` takes a seeded,
                untrained network, which is only good for tests.
            **options: Other fields of :class:`EncoderSettings`.
        """
        backbone = Backbone.named(name)
        weights = weights or backbone.weights
        resize = Resize(size or backbone.size, backbone.interpolation, backbone.crops)
        fields: Keywords = {'resize': resize, 'depths': True} | options
        encoder = cls(EncoderSettings(backbone, digest=weights_digest(weights), **fields))
        if weights != RANDOM:
            load_pretrained(encoder.tower.network, weights)
        return encoder

    @property
    def name(self) -> str:
        """The network and its size, for messages."""
        return f'{self.settings.backbone.title} at {self.settings.resize.size} px{" in 8 bits" if self.is_int8 else ""}'

    @property
    def is_int8(self) -> bool:
        return self.settings.precision == 'int8'

    def to_record(self) -> EncoderRecord:
        """Its settings, for a model's file."""
        return self.settings.to_dict()

    def to(self, *arguments: Any, **keywords: Any) -> 'Encoder':
        """An 8-bit network stays on the CPU, where it gives the features that its model was calibrated on."""
        return self if self.is_int8 else super().to(*arguments, **keywords)

    @property
    def key(self) -> JsonObject:
        return dict(self.settings.to_dict())

    @property
    def views(self) -> int:
        """How many images a sample has."""
        return self.frames * self.streams if self.is_for_clips else 1

    @property
    def reads_texts(self) -> bool:
        """Whether it is the image half of an image and text model."""
        return self.settings.backbone.clip_config is not None

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Of the parts of the features: the network's own output, then the deepest to the shallowest."""
        if self.is_int8:
            return tuple(self.tower.layout['widths']) * self.streams
        side = self.settings.resize.size
        try:
            with torch.no_grad():
                parts = self.tower(torch.zeros(1, 3, side, side, device=self.device))
        except (AssertionError, RuntimeError, ValueError) as error:
            hint = f'Give its own --size, {self.settings.backbone.size}, or another --backbone.'
            raise HclError(f'{self.name}: cannot take a picture of that size ({quote(error)}). {hint}') from None
        return tuple(part.shape[1] for part in parts) * self.streams

    def forward(self, views: Tensor) -> Tensor:
        """``(N, views, H, W, 3)`` RGB bytes to ``(N, D)`` features."""
        with fast_linear_layers(views):
            return self.pool(self.tower(self.normalise(views)), views.shape[1])

    def with_tokens(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """The features, and the ``(N * views, tokens, width)`` output of a transformer's first half."""
        with fast_linear_layers(views):
            parts, tokens = self.tower.with_tokens(self.normalise(views))
        return self.pool(parts, views.shape[1]), tokens

    def normalise(self, views: Tensor) -> Tensor:
        """The network's ``(N * views, 3, H, W)`` input. With motion, every other image is the change from the last."""
        pixels = views.float() if self.is_int8 else views / 255
        if self.motion:
            frames = pixels[:, 0::2]
            changes = (pixels[:, 1::2] - frames).abs()
            pixels = torch.stack([frames, changes], 2).flatten(1, 2)
        images = pixels.flatten(0, 1).permute(0, 3, 1, 2)
        return images if self.is_int8 else (images - self.mean) / self.std  # an 8-bit network does that itself

    def pool(self, parts: list[Tensor], views: int) -> Tensor:
        """``(N, D)``: each sample's mean over its frames, and with motion also that over the changes."""
        features = torch.cat(parts, 1).float()
        return features.unflatten(0, (-1, views // self.streams, self.streams)).mean(1).flatten(1)

    def repin(self) -> None:
        """Take the digest of the weights as they are now, after training has changed them."""
        digest = hashlib.sha256()
        for value in self.state_dict().values():
            digest.update(value.numpy(force=True).tobytes())
        self.settings = replace(self.settings, digest=digest.hexdigest())


def weights_digest(weights: str) -> str:
    """What tells some weights from all others: ``hf://owner/model``, a file, or ``'random'``."""
    return RANDOM if weights == RANDOM else file_digests([weights_file(weights)])[0]
