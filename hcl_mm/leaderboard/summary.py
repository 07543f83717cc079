"""The records in a leaderboard's ``summary.json``."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from hcl_mm.formats.per_class import Records
from hcl_mm.type_aliases import Overrides


class Spread(TypedDict):
    """The ``mean`` over some runs, and the sample standard deviation, which is None for one run."""

    mean: float
    std: float | None


class CurriculumTrace(TypedDict):
    """A run's curriculum, with an entry for each selection.

    Attributes:
        progress: The share of the run that was done.
        blend: The blend of the curriculum's loss and the head's own.
        by_depth: The selected share of the nodes at each depth.
    """

    progress: list[float]
    blend: list[float]
    by_depth: list[list[float]]


class ConfusedPair(TypedDict):
    """The paths of a true and a predicted leaf, their ``distance`` in the hierarchy, and how often it happened."""

    truth: Sequence[str]
    predicted: Sequence[str]
    distance: int
    count: int


class MetricResult(Spread):
    """One metric of a row.

    Attributes:
        values: The value of each run, by its seed or file.
        difference: The ``mean``, ``low`` and ``high`` of the paired difference from the baseline.
    """

    values: dict[str, float]
    difference: NotRequired[dict[str, float] | None]


class GridTrial(TypedDict):
    """A grid point with its mean on the validation data. If a run failed, the value is None and there is an error."""

    point: Overrides
    value: float | None
    error: NotRequired[str]


class Row(TypedDict):
    """A method on a data set. Only a published row has ``source``, and only a trained one the keys after it.

    Attributes:
        dataset: The data set's name.
        method: The method's name.
        kind: ``'trained'``, ``'predictions'`` or ``'published'``.
        runs: How many succeeded.
        errors: A message for each that failed.
        metrics: Those that every run reports.
        source: Where the figures were published.
        chosen: The best grid point, in words.
        tuning: All the grid's points.
        swept: For a row made by a sweep: the method's own name, the option, and its value here.
        keys: The key of each seed's job.
        per_class: Each class's results, as the mean over the runs.
        curriculum: The selected share of each depth over the first run that succeeded.
        confusions: That run's worst confusions.
    """

    dataset: str
    method: str
    kind: str
    runs: int
    errors: list[str]
    metrics: dict[str, MetricResult]
    source: NotRequired[str]
    chosen: NotRequired[str]
    tuning: NotRequired[list[GridTrial]]
    swept: NotRequired[tuple[str, str, Any] | None]
    keys: NotRequired[list[str]]
    per_class: NotRequired[Records]
    curriculum: NotRequired[CurriculumTrace | None]
    confusions: NotRequired[list[ConfusedPair] | None]


class RankTest(TypedDict):
    """Each method's average rank, Friedman's statistic with its p-value, and Bonferroni-Dunn's critical difference."""

    ranks: list[float]
    friedman: float | None
    p: float | None
    q: float
    critical_difference: float


class MethodRanks(RankTest):
    """A rank test with the data sets and the methods that took part."""

    datasets: list[str]
    methods: list[str]


class Summary(TypedDict):
    """The settings of a spec, its rows, and a ranking for each metric that has one."""

    format: str
    version: int
    title: str
    notes: str
    split: str
    seeds: list[int]
    baseline: str | None
    select_by: str
    alpha: float
    metrics: list[str]
    lower_is_better: list[str]
    rows: list[Row]
    ranks: dict[str, MethodRanks]
    versions: NotRequired[dict[str, str]]
    machine: NotRequired[str]
