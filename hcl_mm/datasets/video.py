"""Labelled clips, and the transforms that load their frames."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform

from hcl_mm.datasets.base import FileDataset
from hcl_mm.datasets.images import known_names
from hcl_mm.datasets.transforms import with_image
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.files import FileFinder, find_files, read_folders
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.lists import read_index_list, read_label_matrix
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.io import paths
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.paths import VIDEO_SUFFIXES, locate, suffix_of
from hcl_mm.registry import DATASETS, TRANSFORMS
from hcl_mm.samples import SampleTable
from hcl_mm.type_aliases import DataInfo, ReadingOptions
from hcl_mm.video.clips import ClipError, check_clip
from hcl_mm.video.keyframe_cache import KeyframeCache

_LAYOUTS = ('table', 'list', 'frame_list', 'matrix', 'folders', 'frame_folders')


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class VideoKeyframeDataset(FileDataset):
    """Video files or folders of frames. It also takes the arguments of :class:`~hcl_mm.datasets.base.FileDataset`.

    Args:
        data_root: The folder with the clips; by default that of ``ann_file``.
        ann_file: The labels. Without it, each clip's folder is its class.
        layout: ``'table'``, as for images; ``'list'``, MMAction2's ``clip index ...``; ``'frame_list'``, its
            ``folder frames index ...``; ``'matrix'``, a list of clips beside ``matrix``; ``'folders'`` of video files a
            class; or ``'frame_folders'``, folders of frames in a folder a class. By default a .txt or .list file is a
            list, and any other is a table.
        matrix: A file with a 0/1 row for each line of ``ann_file``, and a column for each of ``classes``.
        skip_bad: In training, leave out each clip that cannot be read, name it and count it, instead of stopping.
        check_files: Whether a missing clip stops the run now, or only when it is read.
        reading: Of a table, which column is what, as ``hcl-mm init`` writes it. With it, a .txt file is a table too.
        part: ``'train'``, ``'val'`` or ``'test'``, where the table or the folders hold those splits.
    """

    data_root: str | None = None
    ann_file: str | None = None
    layout: str | None = None
    matrix: str | None = None
    skip_bad: bool = False
    check_files: bool = True
    reading: ReadingOptions | None = None
    part: str | None = None

    def __post_init__(self) -> None:
        ann_file = self.ann_file
        is_list = ann_file is not None and suffix_of(ann_file) in ('.txt', '.list', '') and not self.reading
        if self.layout:
            layout = self.layout
        elif self.matrix:
            layout = 'matrix'
        elif is_list:
            layout = 'list'
        elif ann_file:
            layout = 'table'
        else:
            layout = 'folders'
        if (
            layout not in _LAYOUTS
            or layout.endswith('folders') != (ann_file is None)
            or not (self.data_root or ann_file)
        ):
            raise HclError(f'VideoKeyframeDataset needs data_root or ann_file, and a layout that fits: {_LAYOUTS}.')
        self.layout = layout
        self.annotations = ann_file or ''
        self._left_out = 0
        self.folder = self.data_root or locate(self.annotations).parent
        if self.multi_label is None:
            self.multi_label = ann_file is not None
        super().__post_init__()
        self._failed = torch.zeros(len(self.data), dtype=torch.bool)
        if self.skip_bad:
            self._failed.share_memory_()  # so that the workers count together

    @property
    def skipped(self) -> int:
        """How many clips ``skip_bad`` has left out so far."""
        return self._left_out + int(self._failed.sum())

    def read(self) -> Annotations:
        reading = Layout.of(self.reading)
        finder = FileFinder(self.folder, VIDEO_SUFFIXES)
        if self.layout in ('folders', 'frame_folders'):
            frames = self.layout == 'frame_folders'
            suffixes = IMAGE_SUFFIXES if frames else VIDEO_SUFFIXES
            return read_folders(self.folder, suffixes, reading, known_names(self), frames).part(self.part)
        if self.layout != 'table':
            reading.allow([], self.annotations, f'a {self.layout}')
        if self.layout == 'table':
            samples = read_labels(self.annotations, reading, known_names(self), self.class_names, finder=finder)
        elif self.layout != 'matrix':
            samples = read_index_list(self.annotations, self.class_names, frame_counts=self.layout == 'frame_list')
        elif self.matrix is None or self.class_names is None:
            raise HclError(f"{self.annotations}: layout='matrix' also needs matrix= and classes=. Give both files.")
        else:
            samples = read_label_matrix(self.annotations, self.matrix, self.class_names)
        samples = samples.part(self.part, self.hierarchy is not None).labelled()
        samples.files = find_files(samples, finder, self.skip_bad or not self.check_files)
        return samples

    def screen(self, data: SampleTable) -> SampleTable:
        """With ``skip_bad``, leave out the clips that cannot be opened."""
        if not self.skip_bad:
            return data
        with ThreadPoolExecutor() as pool:
            problems = list(pool.map(_problem, data.files or []))
        for problem in filter(None, problems):
            self._left_out += 1
            warn(f'Skipped clip {self._left_out}: {problem}')
        if self._left_out == len(data):
            raise HclError(f'{data.source}: none of its {len(data)} clips can be read. Check data_root.')
        kept = data.take([row for row, problem in enumerate(problems) if not problem])
        return replace(kept, origin=data.origin)  # leaving out bad clips does not make it a carved part

    def prepare_data(self, idx: int) -> Any:
        """Run the pipeline. With ``skip_bad``, the next clip stands in for one that turns out to be damaged inside."""
        for index in range(idx, idx + len(self)):
            try:
                return super().prepare_data(index % len(self))
            except ClipError as error:
                if not self.skip_bad or self.test_mode:
                    raise
                if not self._failed[index % len(self)]:
                    self._failed[index % len(self)] = True
                    warn(f'Skipped clip {self.skipped}: {error}')
        raise HclError(f'{self.data.source}: none of its clips can be read. Run hcl-mm keyframes to see why.')


class LoadFrames(BaseTransform):
    """Reads from the keyframe cache where ``hcl-mm keyframes`` has filled it, and else the same frames from the clip.

    Args:
        count: Test frames a clip.
        train_count: How many evenly spaced frames training draws from.
        short_side: What larger frames are scaled down to; None keeps their size.
        fast: Take the nearest I-frames.
        cache: The cache's folder; by default one under ``data/cache`` that is named after these settings.
    """

    def __init__(
        self,
        count: int = 10,
        train_count: int = 16,
        short_side: int | None = 256,
        fast: bool = False,
        cache: str | Path | None = None,
    ) -> None:
        suffix = '-fast' if fast else ''
        folder = cache or paths.data_root() / 'cache' / f'keyframes-{count}-{train_count}-{short_side}{suffix}'
        self.cache = KeyframeCache(folder, count, train_count, short_side, fast)


@TRANSFORMS.register_module()
class LoadRandomFrame(LoadFrames):
    """One random frame of the clip, as an image for any of MMPretrain's transforms."""

    def transform(self, results: DataInfo) -> DataInfo:
        """Load one frame as ``img``."""
        return with_image(results, self.cache.training_frame(results['img_path'], np.random.random()))


@TRANSFORMS.register_module()
class LoadKeyframes(LoadFrames):
    """The ``count`` evenly spaced frames of the clip, for ``EachFrame`` and ``MultiViewClassifier``."""

    def transform(self, results: DataInfo) -> DataInfo:
        """Load the frames as ``img``."""
        return with_image(results, self.cache.keyframes(results['img_path']))


def _problem(clip: str) -> str | None:
    try:
        check_clip(clip)
    except ClipError as error:
        return str(error)
    return None
