"""The class difficulty report: one HTML page, with its figures also as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
from matplotlib.figure import Figure

from hcl_mm.difficulty.advice import Advice, RunScores, advise
from hcl_mm.difficulty.prediction import FitStatistics, PerformanceModel, TransferStatistics
from hcl_mm.difficulty.weights import DifficultyWeights
from hcl_mm.errors import HclError
from hcl_mm.formats.per_class import Records
from hcl_mm.reports.pages import new_figure, write_figures, write_page

_NAMED_CLASSES = 40  # more names than this do not fit under a figure


class DifficultyStatistics(TypedDict):
    """What the page shows. A key is left out where its input is missing.

    Attributes:
        advice: What to do about the hard classes.
        fit: How well the factors predict AP on this data set.
        no_fit: Why there is no such fit.
        predicted_ap: Each class's AP, as predicted by a fit on another data set.
        transfer: How good that prediction is.
    """

    advice: Advice
    fit: NotRequired[FitStatistics]
    no_fit: NotRequired[str]
    predicted_ap: NotRequired[dict[str, float]]
    transfer: NotRequired[TransferStatistics]


def write_difficulty_report(
    folder: Path,
    difficulty: DifficultyWeights,
    results: Records | None = None,
    weighted: Records | None = None,
    source: PerformanceModel | None = None,
    held_out: RunScores | None = None,
) -> DifficultyStatistics:
    """Write ``index.html`` and the figures, and return the statistics that the page shows.

    Args:
        folder: Where to.
        difficulty: The factors and weights.
        results: Each class's AP and AUC after training without the weights.
        weighted: The same with them.
        source: A model from another data set, to predict this one's AP.
        held_out: A run's scores, which show what is confused with what. They stand in for missing ``results``.
    """
    if held_out is not None:
        difficulty.values('weight', held_out.classes)  # refuses other classes
        results = results or held_out.per_class()
    runs = {name: records for name, records in (('unweighted', results), ('weighted', weighted)) if records}
    for records in runs.values():
        difficulty.values('weight', [record['name'] for record in records])  # refuses other classes
    ap = {record['name']: record['ap'] for record in results or []}
    statistics: DifficultyStatistics = {'advice': advise(difficulty, results or weighted, held_out)}
    model = None
    if results:
        try:
            model = PerformanceModel(difficulty, ap)
            statistics['fit'] = model.describe()
        except HclError as error:
            statistics['no_fit'] = str(error)
    if source is not None:
        statistics['predicted_ap'] = source.predict(difficulty)
        if model:
            statistics['transfer'] = source.transfer(difficulty, ap)
    drawn = {
        'frequencies': _frequencies(difficulty),
        'factors': _factors(model) if model else None,
        'boxes': _boxes(runs),
    }
    write_page(
        folder / 'index.html',
        'difficulty.html.j2',
        title='Class difficulty',
        difficulty=difficulty,
        factors=list(difficulty.classes[0]['factors']),
        runs={name: {record['name']: record for record in records} for name, records in runs.items()},
        figures=write_figures(drawn, folder),
        **statistics,
    )
    return statistics


def _frequencies(difficulty: DifficultyWeights) -> Figure:
    figure, (axis,) = new_figure(1, 1, 10, 3.4)
    counts = difficulty.values('samples')
    order = np.argsort(-counts, kind='stable')
    axis.stairs(counts[order], np.arange(len(order) + 1) - 0.5, fill=True)
    axis.set_yscale('symlog', linthresh=1)
    axis.yaxis.set_major_formatter('{x:g}')
    axis.set(ylabel='training samples', xlabel='classes, the most frequent first', xlim=(-0.5, len(order) - 0.5))
    if len(order) <= _NAMED_CLASSES:
        axis.set_xticks(range(len(order)), [difficulty.names[i][:24] for i in order], rotation=45, ha='right')
    return figure


def _factors(model: PerformanceModel) -> Figure:
    figure, axes = new_figure(len(model.factors), 4, 3.0, 3.0)
    for axis, name, values in zip(axes, model.factors, model.inputs.T):
        axis.scatter(values, model.targets, s=12, alpha=0.6)
        axis.set(xlabel=name, ylabel='AP (%)', xlim=(-0.03, 1.03), ylim=(-3, 103))
    return figure


def _boxes(runs: Mapping[str, Records]) -> Figure | None:
    if not runs:
        return None
    figure, axes = new_figure(2, 2, 4.0, 3.4)
    for axis, key in zip(axes, ('ap', 'auc')):
        values = [[record[key] for record in records if record[key] is not None] for records in runs.values()]
        axis.boxplot(values, widths=0.5)
        axis.set_xticks(range(1, len(runs) + 1), list(runs))
        axis.set(ylabel=f'{key.upper()} of a class (%)')
    return figure
