"""Data sets and transforms."""

from hcl_mm.datasets.features import CachedFeatureDataset, tensor_batch
from hcl_mm.datasets.fine_tune import FineTuneDataset, SampleList
from hcl_mm.datasets.images import (
    CocoDataset,
    Corel5kDataset,
    ImageFolderDataset,
    INaturalistDataset,
    LabelTableDataset,
    VisualGenomeDataset,
)
from hcl_mm.datasets.rows import ArffDataset, FeatureTableDataset, NpzDataset
from hcl_mm.datasets.samplers import EvenSampler
from hcl_mm.datasets.transforms import ColorJitter, EachFrame, FlipViews, LoadImage, SquareResize, TenCrop
from hcl_mm.datasets.video import LoadKeyframes, LoadRandomFrame, VideoKeyframeDataset

__all__ = [
    'LoadKeyframes',
    'LoadRandomFrame',
    'VideoKeyframeDataset',
    'ArffDataset',
    'CachedFeatureDataset',
    'CocoDataset',
    'ColorJitter',
    'Corel5kDataset',
    'EachFrame',
    'EvenSampler',
    'FeatureTableDataset',
    'FineTuneDataset',
    'FlipViews',
    'INaturalistDataset',
    'ImageFolderDataset',
    'LabelTableDataset',
    'LoadImage',
    'NpzDataset',
    'SampleList',
    'SquareResize',
    'TenCrop',
    'VisualGenomeDataset',
    'tensor_batch',
]
