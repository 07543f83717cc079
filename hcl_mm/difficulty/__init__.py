"""Class difficulty: the factors, the weights, and predicting per-class performance."""

from hcl_mm.difficulty.factors import FactorInputs, register_factor
from hcl_mm.difficulty.weights import DifficultyWeights, measure_difficulty
from hcl_mm.encoders.cache import FeatureCache

__all__ = ['DifficultyWeights', 'FactorInputs', 'FeatureCache', 'measure_difficulty', 'register_factor']
