"""Losses, heads and classifiers."""

from hcl_mm import compat

compat.import_models()

from hcl_mm.models.adjustment import LogitAdjustedLoss  # noqa: E402
from hcl_mm.models.backbone import NamedBackbone  # noqa: E402
from hcl_mm.models.baselines import (  # noqa: E402
    ConditionalSoftmaxLoss,
    HierarchicalCrossEntropyLoss,
    MaxConstraintLoss,
    SoftLabelLoss,
    SoftmaxLoss,
)
from hcl_mm.models.binding import Binding  # noqa: E402
from hcl_mm.models.elementwise import (  # noqa: E402
    BCELoss,
    ClassBalancedLoss,
    DifficultyWeightedLoss,
    DistributionBalancedLoss,
    FocalLoss,
)
from hcl_mm.models.exemplars import ExemplarHead  # noqa: E402
from hcl_mm.models.features import MLP, FeatureClassifier  # noqa: E402
from hcl_mm.models.fine_tune import LightFineTune  # noqa: E402
from hcl_mm.models.hcl import HierarchicalCurriculumLoss  # noqa: E402
from hcl_mm.models.head import HierarchicalClsHead  # noqa: E402
from hcl_mm.models.loss import BoundLoss  # noqa: E402
from hcl_mm.models.multi_view import MultiViewClassifier  # noqa: E402
from hcl_mm.models.sharing import SharingClsHead, SharingMultiLabelClsHead  # noqa: E402

__all__ = [
    'MLP',
    'BCELoss',
    'Binding',
    'BoundLoss',
    'ClassBalancedLoss',
    'ConditionalSoftmaxLoss',
    'DifficultyWeightedLoss',
    'DistributionBalancedLoss',
    'ExemplarHead',
    'FeatureClassifier',
    'FocalLoss',
    'HierarchicalClsHead',
    'HierarchicalCrossEntropyLoss',
    'HierarchicalCurriculumLoss',
    'LightFineTune',
    'LogitAdjustedLoss',
    'MaxConstraintLoss',
    'MultiViewClassifier',
    'NamedBackbone',
    'SharingClsHead',
    'SharingMultiLabelClsHead',
    'SoftLabelLoss',
    'SoftmaxLoss',
]
