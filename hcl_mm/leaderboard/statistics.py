"""Telling a difference from noise."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from hcl_mm.leaderboard.summary import RankTest, Spread


def spread(values: Sequence[float]) -> Spread:
    """The mean, and the sample standard deviation if there are two values or more."""
    std = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {'mean': float(np.mean(values)), 'std': std}


def paired_interval(
    values: Mapping[Any, float], baseline: Mapping[Any, float], alpha: float
) -> dict[str, float] | None:
    """The mean difference over the seeds that both have, with its t interval; None with fewer than two.

    Args:
        values: The method's value by seed.
        baseline: The baseline's value by seed.
        alpha: The chance that the interval misses.
    """
    differences = np.array([value - baseline[seed] for seed, value in values.items() if seed in baseline])
    if len(differences) < 2:
        return None
    half_width = (
        special.stdtrit(len(differences) - 1, 1 - alpha / 2) * differences.std(ddof=1) / np.sqrt(len(differences))
    )
    mean = float(differences.mean())
    return {'mean': mean, 'low': mean - float(half_width), 'high': mean + float(half_width)}


def critical_value(methods: int, alpha: float, all_pairs: bool = False) -> float:
    """Bonferroni-Dunn's q: two-sided, corrected for each method against one control, or for all pairs.

    Args:
        methods: The number of methods.
        alpha: The significance level.
        all_pairs: Correct for all pairs.
    """
    comparisons = methods * (methods - 1) // 2 if all_pairs else methods - 1
    return float(special.ndtri(1 - alpha / (2 * comparisons)))


def compare_ranks(table: np.ndarray, lower_is_better: bool, alpha: float) -> RankTest:
    """Average ranks, Friedman's test and the critical difference of a ``(data sets, methods)`` table.

    Rank 1 is the best, and ties share their mean rank. Friedman's test needs three methods, and a data set that does
    not tie them all; otherwise its entries are None.

    Args:
        table: Each method's mean on each data set.
        lower_is_better: Whether the smallest value gets rank 1.
        alpha: The significance level.
    """
    from scipy import stats  # its import takes longer than a small run, and one data set has no ranks

    datasets, methods = table.shape
    ranks = stats.rankdata(table if lower_is_better else -table, axis=1)
    statistic = None
    p_value = None
    if methods > 2 and np.ptp(ranks):
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')  # that the test is approximate for few data sets, which the report says
            statistic, p_value = map(float, stats.friedmanchisquare(*table.T))
    q = critical_value(methods, alpha)
    return {
        'ranks': ranks.mean(0).tolist(),
        'friedman': statistic,
        'p': p_value,
        'q': q,
        'critical_difference': q * float(np.sqrt(methods * (methods + 1) / (6 * datasets))),
    }
