"""Metrics."""

from hcl_mm.evaluation.base import BatchMetric
from hcl_mm.evaluation.class_average import ClassAverageMetric
from hcl_mm.evaluation.dump import DumpScores
from hcl_mm.evaluation.hierarchical import HierarchicalMetric
from hcl_mm.evaluation.operating import OperatingMetric
from hcl_mm.evaluation.ranking import RankingMetric

__all__ = ['BatchMetric', 'ClassAverageMetric', 'DumpScores', 'HierarchicalMetric', 'OperatingMetric', 'RankingMetric']
