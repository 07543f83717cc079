"""The records in a leaderboard's ``summary.json``."""

from typing import Any, NotRequired, TypedDict


class MetricResult(TypedDict):
    """One metric of a row.

    Attributes:
        mean: Over the runs.
        std: The sample standard deviation; None for one run.
        values: The value of each run, by its seed or file.
        difference: The ``mean``, ``low`` and ``high`` of the paired difference from the baseline.
    """

    mean: float
    std: float | None
    values: dict[str, float]
    difference: NotRequired[dict[str, float] | None]


class Trial(TypedDict):
    """A grid point with its mean on the validation data. If a run failed, the value is None and there is an error."""

    point: dict[str, Any]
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
    tuning: NotRequired[list[Trial]]
    swept: NotRequired[tuple[str, str, Any] | None]
    keys: NotRequired[list[str]]
    per_class: NotRequired[list[dict[str, Any]]]
    curriculum: NotRequired[dict[str, Any] | None]
    confusions: NotRequired[list[dict[str, Any]] | None]


class RankTest(TypedDict):
    """Each method's average rank, Friedman's statistic with its p-value, and Bonferroni-Dunn's critical difference."""

    ranks: list[float]
    friedman: float | None
    p: float | None
    q: float
    critical_difference: float


class Ranking(RankTest):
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
    ranks: dict[str, Ranking]
    versions: NotRequired[dict[str, str]]
    machine: NotRequired[str]
