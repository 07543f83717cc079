"""Predicting each class's AP from its difficulty factors."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict

from hcl_mm.difficulty.weights import DifficultyWeights
from hcl_mm.errors import HclError

_LEAST_CLASSES = 5


class Correlations(TypedDict):
    """Correlations with AP; None where either side is constant."""

    pearson: float | None
    spearman: float | None


class PredictionErrors(TypedDict):
    """The mean absolute ``error`` of the predicted AP over some ``classes``, and that of a constant guess."""

    classes: int
    error: float
    constant_error: float


class FitStatistics(PredictionErrors):
    """The cross-validated errors, and each factor's correlations with AP."""

    factors: dict[str, Correlations]


class TransferStatistics(PredictionErrors, Correlations):
    """The errors on another data set, and the correlations of the predicted AP with the measured one."""


class PerformanceModel:
    """A ridge regression from the factors to AP, fitted on one data set. Its penalty is chosen by leave-one-out.

    Args:
        ap: Its classes' AP in percent, by name; None where it is not defined.
    """

    def __init__(self, difficulty: DifficultyWeights, ap: Mapping[str, float | None]) -> None:
        self.factors = list(difficulty.classes[0]['factors'])
        self.inputs, self.targets = self._known(difficulty, ap)
        self.regression = _regression().fit(self.inputs, self.targets)

    def describe(self) -> FitStatistics:
        """Each factor's correlation with AP, and the mean absolute error over up to 10 folds beside a constant's."""
        folds = KFold(min(10, len(self.targets)), shuffle=True, random_state=0)
        predicted = cross_val_predict(_regression(), self.inputs, self.targets, cv=folds)
        constant = cross_val_predict(DummyRegressor(), self.inputs, self.targets, cv=folds)
        factors = {name: _correlations(column, self.targets) for name, column in zip(self.factors, self.inputs.T)}
        return {**_errors(predicted.clip(0, 100), constant, self.targets), 'factors': factors}

    def predict(self, difficulty: DifficultyWeights) -> dict[str, float]:
        """The AP of each class of another data set."""
        predicted = self.regression.predict(self._matrix(difficulty)).clip(0, 100)
        return dict(zip(difficulty.names, predicted.tolist()))

    def transfer(self, difficulty: DifficultyWeights, ap: Mapping[str, float | None]) -> TransferStatistics:
        """How well :meth:`predict` does there, beside guessing the mean AP of the data set that it was fitted on.

        Args:
            ap: Its classes' AP in percent, by name; None where it is not defined.
        """
        inputs, targets = self._known(difficulty, ap)
        predicted = self.regression.predict(inputs).clip(0, 100)
        return {**_errors(predicted, self.targets.mean(), targets), **_correlations(predicted, targets)}

    def _matrix(self, difficulty: DifficultyWeights, names: list[str] | None = None) -> np.ndarray:
        if not set(self.factors) <= difficulty.classes[0]['factors'].keys():
            raise HclError(f'{difficulty.source}: needs the factors {", ".join(self.factors)}. Measure it with those.')
        return np.stack([difficulty.values(factor, names) for factor in self.factors], 1)

    def _known(self, difficulty: DifficultyWeights, ap: Mapping[str, float | None]) -> tuple[np.ndarray, np.ndarray]:
        known = {name: value for name, value in ap.items() if value is not None}
        if len(known) < _LEAST_CLASSES:
            raise HclError(f'{difficulty.source}: only {len(known)} classes have an AP. A fit needs {_LEAST_CLASSES}.')
        return self._matrix(difficulty, list(known)), np.array(list(known.values()))


def _regression() -> RidgeCV:
    return RidgeCV(alphas=np.logspace(-3, 2, 11))


def _errors(predicted: np.ndarray, constant: Any, targets: np.ndarray) -> PredictionErrors:
    error = float(np.abs(predicted - targets).mean())
    constant_error = float(np.abs(constant - targets).mean())
    return {'classes': len(targets), 'error': error, 'constant_error': constant_error}


def _correlations(values: np.ndarray, targets: np.ndarray) -> Correlations:
    if not np.ptp(values) or not np.ptp(targets):
        return {'pearson': None, 'spearman': None}
    return {
        'pearson': float(stats.pearsonr(values, targets)[0]),
        'spearman': float(stats.spearmanr(values, targets)[0]),
    }
