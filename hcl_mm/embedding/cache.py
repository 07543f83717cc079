"""Features of images and clips from a frozen, pretrained network, and their cache."""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from tqdm import tqdm

from hcl_mm.embedding.backbones import Backbone, load_pretrained
from hcl_mm.errors import HclError
from hcl_mm.io.digests import file_digests
from hcl_mm.io.images import read_image
from hcl_mm.io.paths import data_root, locate
from hcl_mm.io.stored import check_stamp, stamp
from hcl_mm.video.clips import VIDEO_SUFFIXES, read_keyframes

DEFAULT_MODEL = 'resnet50.a1_in1k'
_READ_ROWS = 512


class FeatureCache:
    """One SQLite file for each network and size, with a row for each file's content.

    So data sets and splits share it, moved files stay cached, and changed ones do not. Runs may fill it together.

    Args:
        model: A timm model name, or ``facebook/dinov2-small``. In a config or a command it may also be an
            MMPretrain config, with ``weights``.
        size: Images are resized, whole, to this side.
        weights: ``hf://owner/model`` or a local file; by default timm's own on huggingface.co. ``'random'`` takes a
            seeded, untrained network, which is only good for tests.
        frames: How many keyframes of a clip are averaged.
        folder: Where the file is; ``data/cache`` by default.
        batch_size: Images a forward pass.
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        size: int = 224,
        weights: str | None = None,
        frames: int = 10,
        folder: str | Path | None = None,
        batch_size: int = 32,
    ) -> None:
        self.model, self.size, self.frames, self.batch_size = model, size, frames, batch_size
        self.weights = weights or Backbone.named(model).weights
        is_local = self.weights != 'random' and not self.weights.startswith('hf://')
        source = file_digests([locate(self.weights.removeprefix('safetensors://'))])[0] if is_local else self.weights
        self.settings = {'model': self.identity(), 'size': size, 'weights': source, 'frames': frames}
        digest = hashlib.sha256(json.dumps(self.settings).encode()).hexdigest()[:10]
        name = re.sub(r'[^\w.]+', '-', Path(model).name)
        self.path = (data_root() / 'cache' if folder is None else locate(folder)) / f'{name}-{size}-{digest}.sqlite'

    def read(self, files: Sequence[str]) -> Iterator[np.ndarray]:
        """The files' features in order, a block of rows at a time, extracting those that are missing.

        Under a launcher, each rank first extracts its own share of the batches.
        """
        rank, ranks = int(os.environ.get('RANK', 0)), int(os.environ.get('WORLD_SIZE', 1))
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=600)) as database:
                self._check(database)
                with tqdm(total=len(files), desc='features', unit='file', disable=None, delay=2, leave=False) as bar:
                    for start in range(0, len(files), self.batch_size)[rank::ranks] if ranks > 1 else ():
                        self._block(database, files[start : start + self.batch_size], bar)
                    bar.reset()
                    for start in range(0, len(files), _READ_ROWS):
                        yield self._block(database, files[start : start + _READ_ROWS], bar)
        except (sqlite3.Error, OSError) as error:
            raise HclError(
                f'{self.path}: the feature cache could not be used ({error}). Free some space, or delete the file if '
                'it is damaged; then run again.'
            ) from None

    def _check(self, database: sqlite3.Connection) -> None:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'about'").fetchone():
            with database:
                database.execute('BEGIN IMMEDIATE')
                database.execute('CREATE TABLE IF NOT EXISTS features (file TEXT PRIMARY KEY, float32 BLOB)')
                database.execute('CREATE TABLE IF NOT EXISTS about (id INTEGER PRIMARY KEY, json TEXT)')
                about = json.dumps(stamp('feature-cache') | self.settings)
                database.execute('INSERT OR IGNORE INTO about VALUES (1, ?)', [about])
        record = json.loads(database.execute('SELECT json FROM about').fetchone()[0])
        check_stamp(record, 'feature-cache', self.path)
        if any(record.get(name) != value for name, value in self.settings.items()):
            raise HclError(f'{self.path}: was made with another network, {record.get("model")}. Move the file away.')

    def _block(self, database: sqlite3.Connection, files: Sequence[str], bar: tqdm) -> np.ndarray:
        rows, digests = [], file_digests(files)
        for start in range(0, len(files), self.batch_size):
            batch, keys = files[start : start + self.batch_size], digests[start : start + self.batch_size]
            query = f'SELECT file, float32 FROM features WHERE file IN ({",".join("?" * len(keys))})'
            found = dict(database.execute(query, keys).fetchall())
            if missing := {key: file for key, file in zip(keys, batch) if key not in found}:
                made = dict(zip(missing, (row.astype('<f4').tobytes() for row in self._extract(missing.values()))))
                with database:
                    database.executemany('INSERT OR IGNORE INTO features VALUES (?, ?)', made.items())
                found = dict(database.execute(query, keys).fetchall())  # another run may have been first
            rows += [np.frombuffer(found[key], '<f4') for key in keys]
            bar.update(len(batch))
        return np.stack(rows)

    def identity(self) -> str:
        """What tells this network from others."""
        return self.model

    def build(self) -> torch.nn.Module:
        """The untrained network."""
        return Backbone.named(self.model).build(self.size)

    def load(self, network: Any) -> None:
        """Fill it with the weights."""
        load_pretrained(network, self.weights)

    def embed(self, network: Any, rgb: torch.Tensor) -> torch.Tensor:
        """``(N, 3, H, W)`` bytes to ``(N, D)``."""
        mean, std = (
            torch.tensor(network.pretrained_cfg[key], device=rgb.device)[:, None, None] for key in ('mean', 'std')
        )
        return network((rgb / 255 - mean) / std)

    @cached_property
    def network(self) -> torch.nn.Module:
        """The network with its weights, on a GPU if there is one."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network = self.build()
        if self.weights != 'random':
            self.load(network)
        gpus = torch.cuda.device_count()
        device = torch.device(f'cuda:{int(os.environ.get("LOCAL_RANK", 0)) % gpus}' if gpus else 'cpu')
        for child in network.children():  # an MMEngine model tells its preprocessor only when it is moved itself
            child.to(device)
        return network.eval().to(device).to(memory_format=torch.channels_last)

    @torch.no_grad()
    def _extract(self, files: Iterable[str]) -> np.ndarray:
        device, views = next(self.network.parameters()).device, [self._views(file) for file in files]
        batches = torch.cat(views).split(self.batch_size)
        features = torch.cat([self.embed(self.network, batch.to(device)) for batch in batches])
        return torch.stack([part.mean(0) for part in features.split([len(own) for own in views])]).cpu().numpy()

    def _views(self, file: str) -> torch.Tensor:
        is_clip = os.path.isdir(file) or Path(file).suffix.lower() in VIDEO_SUFFIXES
        return self.resize(read_keyframes(file, self.frames) if is_clip else read_image(file)[None])

    def resize(self, frames: np.ndarray) -> torch.Tensor:
        """``(N, H, W, 3)`` BGR bytes to what :meth:`embed` takes."""
        rgb = torch.from_numpy(np.stack([cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in frames])).permute(
            0, 3, 1, 2
        )
        return F.interpolate(rgb, (self.size, self.size), mode='bilinear', antialias=True)
