"""The leaderboard's figures."""

import numpy as np
from matplotlib.figure import Figure

from hcl_mm.leaderboard.summary import Summary
from hcl_mm.reports.pages import new_figure


def critical_differences(summary: Summary) -> Figure | None:
    """Each method's average rank, against the band in which it cannot be told from the baseline."""
    ranks = summary['ranks']
    if not ranks:
        return None
    columns = min(3, len(ranks))
    tallest = max(len(ranking['methods']) for ranking in ranks.values())
    figure, axes = new_figure(len(ranks), columns, 4.0, 1.1 + 0.26 * tallest)
    for axis, (metric, ranking) in zip(axes, ranks.items()):
        order = np.argsort(ranking['ranks'])[::-1]
        methods = [ranking['methods'][index] for index in order]
        values = [ranking['ranks'][index] for index in order]
        control = values[methods.index(summary['baseline'])] if summary['baseline'] in methods else values[-1]
        width = ranking['critical_difference']
        axis.axvspan(control - width, control + width, color='0.92', zorder=0)
        axis.axvline(control, color='0.5', linewidth=1, linestyle='--')
        colours = ['C3' if abs(value - control) > width else 'C0' for value in values]
        axis.scatter(values, range(len(values)), color=colours, zorder=3)
        axis.set_yticks(range(len(methods)), methods)
        test = '' if ranking['p'] is None else f', Friedman p = {ranking["p"]:.3f}'
        axis.set(title=metric, xlabel=f'average rank (CD {width:.2f}{test})', xlim=(0.7, len(methods) + 0.3))
        axis.set_ylim(-0.6, len(methods) - 0.4)
    return figure


def sweep(summary: Summary) -> Figure | None:
    """The metrics against a swept option, with their spread over the seeds."""
    lines: dict[tuple, list] = {}
    for row in summary['rows']:
        swept = row.get('swept')
        if swept and row['runs']:
            lines.setdefault((row['dataset'], *swept[:2]), []).append(row)
    if not lines:
        return None
    figure, axes = new_figure(len(summary['metrics']), 3, 4.0, 2.7)
    baselines = {row['dataset']: row['metrics'] for row in summary['rows'] if row['method'] == summary['baseline']}
    for axis, metric in zip(axes, summary['metrics']):
        for colour, ((dataset, method, option), rows) in enumerate(lines.items()):
            rows = [row for row in rows if metric in row['metrics']]
            values = [row['swept'][2] for row in rows]
            if not all(isinstance(value, int | float) for value in values):
                values = list(map(str, values))
            means = [row['metrics'][metric]['mean'] or 0 for row in rows]
            spreads = [row['metrics'][metric]['std'] or 0 for row in rows]
            axis.errorbar(
                values, means, spreads, color=f'C{colour}', marker='o', capsize=3, label=f'{method}, {dataset}'
            )
            baseline = baselines.get(dataset, {}).get(metric)
            if baseline:
                axis.axhline(
                    baseline['mean'], color=f'C{colour}', linestyle='--', linewidth=1, label=summary['baseline']
                )
            axis.set(title=metric, xlabel=option.rpartition('.')[2])
    axes[0].legend()
    return figure


def curricula(summary: Summary) -> Figure | None:
    """The selected share of each depth over the first seed's run, for up to 12 rows."""
    rows = [row for row in summary['rows'] if row.get('curriculum')][:12]
    if not rows:
        return None
    figure, axes = new_figure(len(rows), 3, 4.0, 2.5)
    lines = {}
    for axis, row in zip(axes, rows):
        history = row['curriculum']
        assert history is not None
        for depth, shares in enumerate(np.transpose(history['by_depth']), 1):
            if depth <= 6:
                label = f'depth {depth}'
                colour = f'C{depth - 1}'
            else:
                label = 'deeper'
                colour = '0.7'
            lines[label] = axis.plot(history['progress'], shares, color=colour, linewidth=1.3)[0]
        if any(history['blend']):
            lines["base loss's weight"] = axis.plot(history['progress'], history['blend'], 'k:')[0]
        axis.set(
            title=f'{row["method"]}, {row["dataset"]}', xlabel='share of the run', ylabel='selected', ylim=(-0.04, 1.04)
        )
    figure.legend(
        lines.values(), lines, loc='outside lower center', ncols=min(len(lines), 3 * len(axes)), frameon=False
    )
    return figure
