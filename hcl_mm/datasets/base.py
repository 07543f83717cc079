"""What the data sets of images and clips share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from mmpretrain.datasets import BaseDataset

from hcl_mm.datasets.describe import carve, metainfo_of
from hcl_mm.datasets.transforms import LoadImage
from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import as_hierarchy
from hcl_mm.hierarchy.outputs import classes_of
from hcl_mm.io.text import text_encoding
from hcl_mm.samples import SampleTable
from hcl_mm.samples.unreadable import IS_TRAINING, readable_rows
from hcl_mm.type_aliases import DataInfo


@dataclass(eq=False, repr=False, kw_only=True)
class FileDataset(BaseDataset):
    """Labelled files, for MMPretrain's pipelines and heads. A subclass implements :meth:`read`.

    Args:
        hierarchy: The taxonomy; it replaces any that the annotations hold.
        classes: The class order, as names or a file. By default it comes from the annotations.
        multi_label: True gives each sample all its labels and their ancestors among the classes, for a sigmoid head.
            False gives one label, for a softmax head. The default depends on the data set.
        split: ``'train'``, ``'val'`` or ``'test'`` takes that part of a random split; None takes everything.
        val_share: The share of the ``'val'`` part.
        test_share: The share of the ``'test'`` part.
        split_seed: Seeds the split.
        indices: Keep the first few samples, or the listed ones.
        pipeline: The transforms.
        test_mode: Raise an error for a sample that cannot be loaded, and never draw another in its place.
        encoding: Of the text files, where it is not told right from their bytes.
        inner_labels: What a label at an inner node says. ``'class'``: that nothing below it is true. ``'unknown'``:
            that it is not known which. ``'skip'`` leaves such samples out.
        stratify: Keep each class's share in every part of the split, and a sample of every class for training.
        rename: Labels to read as others, such as a folder that this split spells or places differently.
        repeat: How often an epoch goes through the samples.
        holdout: A file that keeps each sample's side. The split is then by whole scenes, stratified, and stable as the
            data grows.
        scenes: With ``holdout``, False keeps only copies and named groups together.
    """

    MULTI_LABEL = True

    hierarchy: Any = None
    classes: ClassesLike | None = None
    multi_label: bool | None = None
    split: str | None = None
    val_share: float = 0.1
    test_share: float = 0.0
    split_seed: int = 0
    indices: int | Sequence[int] | None = None
    pipeline: Any = ()
    test_mode: bool = False
    encoding: str | None = None
    inner_labels: str = 'class'
    stratify: bool = False
    rename: Mapping[str, str] | None = None
    repeat: int = 1
    holdout: str | None = None
    scenes: bool = True

    def __post_init__(self) -> None:
        with text_encoding(self.encoding):
            self.hierarchy = None if self.hierarchy is None else as_hierarchy(self.hierarchy)
            self.class_names = None if self.classes is None else classes_of(self.classes, self.hierarchy)
            samples = self.read()
            if self.classes is not None:
                self.class_names = classes_of(self.classes, self.hierarchy, chain.from_iterable(samples.labels))
        samples.warn_of_unused()
        samples = samples.renamed(self.rename or {})
        self.multi_label = self.MULTI_LABEL if self.multi_label is None else self.multi_label
        data = SampleTable.from_annotations(
            samples, self.hierarchy, self.class_names, not self.multi_label, self.inner_labels
        )
        data = carve(data, self)
        if self.indices is not None:
            data = data.take(range(len(data))[: self.indices] if isinstance(self.indices, int) else self.indices)
        self.data = self.screen(data.known() if self.inner_labels == 'skip' else data).repeated(self.repeat)
        # Packing the records saves the workers' memory, but MMEngine then collects all garbage, for half a second.
        options = dict(pipeline=self.pipeline, test_mode=self.test_mode, serialize_data=len(self.data) > 10_000)
        super().__init__(ann_file='', metainfo=metainfo_of(self.data), **options)
        steps = self.pipeline.transforms
        has_boxes = any(item.box for item in self.data.items or ())
        if has_boxes and steps and not any(isinstance(step, LoadImage) for step in steps):
            raise HclError(
                f'{data.source}: its samples are boxes, and this pipeline would load whole photos. '
                "Start it with dict(type='hcl_mm.LoadImage')."
            )

    def read(self) -> Annotations:
        """The annotations, with each sample's file."""
        raise NotImplementedError

    def screen(self, data: SampleTable) -> SampleTable:
        """The samples to keep."""
        if not IS_TRAINING.get():
            return data
        rows = readable_rows(data.files or [], data.source)
        return data if len(rows) == len(data) else replace(data.take(rows), origin=data.origin)

    def load_data_list(self) -> list[DataInfo]:
        """A record a sample, as MMPretrain expects."""
        starts = self.data.labels.indptr.tolist()
        columns = self.data.labels.indices.tolist()
        return [
            {
                'img_path': item.file,
                'gt_label': columns[start:stop] if self.multi_label or start == stop else columns[start],
                **({} if item.box is None else {'box': tuple(item.box)}),
            }
            for item, start, stop in zip(self.data.items or [], starts, starts[1:])
        ]

    def get_data_info(self, idx: int) -> DataInfo:
        """A sample's record. Where any label is unknown, it also has ``gt_score``, with NaN for that."""
        info = super().get_data_info(idx)
        return info if self.data.unknown is None else info | {'gt_score': self.data.targets([idx])[0]}

    def get_cat_ids(self, idx: int) -> list[int]:
        """A sample's classes, for MMEngine's ``ClassBalancedDataset``."""
        label = self.get_data_info(idx)['gt_label']
        return label if isinstance(label, list) else [label]
