import numpy as np
import pytest
from scipy import stats

from hcl_mm.leaderboard.statistics import compare_ranks, critical_value, paired_interval

# Published: Tables 1 and 2 of Goyal et al. 2021. A row a data set; the columns are CE, FL, HXE, SL and HCL.
HIT = np.array([
    [82.91, 79.55, 82.91, 79.83, 85.43], [97.90, 97.63, 97.80, 97.93, 98.17], [90.35, 90.14, 90.45, 89.95, 91.24],
    [95.22, 95.36, 95.09, 95.22, 95.64], [81.36, 81.92, 81.64, 76.84, 83.33], [95.72, 96.15, 93.03, 96.59, 96.68],
])  # fmt: skip
DIST = np.array([
    [0.510, 0.602, 0.513, 0.605, 0.434], [0.084, 0.093, 0.085, 0.083, 0.073], [0.285, 0.263, 0.279, 0.300, 0.258],
    [0.334, 0.322, 0.344, 0.329, 0.305], [1.305, 1.266, 1.285, 1.621, 1.167], [0.299, 0.266, 0.488, 0.236, 0.230],
])  # fmt: skip


@pytest.mark.parametrize(('table', 'lower'), [(HIT, False), (DIST, True)])
def test_the_papers_tables_give_the_ranks_and_statistics_of_the_definitions(table, lower):
    signed = table if lower else -table
    ranks = np.array([[(row < value).sum() + ((row == value).sum() + 1) / 2 for value in row] for row in signed])
    statistic = 4 * np.square(ranks.sum(0) - 18).sum() / np.square(ranks - 3).sum()  # with the correction for ties
    result = compare_ranks(table, lower, 0.15)
    assert result['ranks'] == pytest.approx(ranks.mean(0)) and result['ranks'][-1] == 1
    assert [result['friedman'], result['p']] == pytest.approx([statistic, stats.chi2.sf(statistic, 4)])
    assert result['friedman'] == pytest.approx(stats.friedmanchisquare(*table.T).statistic)
    assert result['critical_difference'] == pytest.approx(2.0803 * (5 / 6) ** 0.5, abs=1e-3)


def test_the_papers_critical_value_corrects_for_all_pairs():
    assert critical_value(5, 0.15) == pytest.approx(2.080, abs=1e-3)
    assert critical_value(5, 0.15, all_pairs=True) == pytest.approx(2.4324, abs=1e-4)


def test_the_paired_interval_is_scipys_over_the_shared_seeds():
    ours, theirs = {0: 3.0, 1: 5.0, 2: 4.5, 9: 0.0}, {2: 4.0, 1: 3.0, 0: 2.0}
    expected = stats.ttest_rel([3, 5, 4.5], [2, 3, 4]).confidence_interval(0.9)
    assert paired_interval(ours, theirs, 0.1) == pytest.approx(
        {'mean': 3.5 / 3, 'low': expected.low, 'high': expected.high}
    )
    assert paired_interval({0: 1.0}, theirs, 0.1) is None


def test_friedman_is_left_out_where_it_is_not_defined():
    assert (
        compare_ranks(np.ones((3, 3)), False, 0.05)['p'] is None and compare_ranks(HIT[:, :2], False, 0.05)['p'] is None
    )
