"""The page of a count."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from pandas import DataFrame, Series

from hcl_mm.reports.pages import address_of, as_png, new_figure, write_page

_BARS = 20
_MOST_PANELS = 12
_MOST_CLASSES = 48  # over time
_MOST_LINES = 8
_LONGEST_NAME = 40


def worth_showing(table: DataFrame) -> Series:
    """The rows of a count that were seen: they have an estimate of about 1 or more, or were an answer."""
    return (table['count'] >= 0.5) | (table['answered'] > 0)


def write_counts_page(
    path: str | Path,
    table: DataFrame,
    *,
    by: Sequence[str] = (),
    period: str | None = None,
    links: Mapping[int, str] | None = None,
) -> None:
    """Write a chart of the most frequent classes, and a table for each group.

    Args:
        path: The HTML file.
        table: That of ``count``, with its ``attrs``.
        by: Its columns that name the groups.
        period: The one of those that holds days or months. The chart then shows each class over time.
        links: By row, the address of the photos that would settle it.
    """
    table = table.assign(
        group=table['by'] if by else '',
        name=[text.rpartition(' > ')[2] for text in table['path']],
        depth=table['path'].str.count(' > '),
        link=[(links or {}).get(row) for row in table.index],
        is_shown=worth_showing(table),
    )
    figure, caption = _over_time(table, by, period) if period else _bars(table)
    groups = [
        {
            'name': name,
            'total': int(rows['total'].iloc[0]),
            'rows': rows[rows['is_shown']].to_dict('records'),
            'unseen': int((rows['leaf'] & rows['level'].notna() & ~rows['is_shown']).sum()),
        }
        for name, rows in table.groupby('group', sort=False)
    ]
    write_page(
        path,
        'counts.html.j2',
        title=f'Counts of {table.attrs["unit"]}',
        groups=groups,
        columns=list(table.columns),
        notes=[table.attrs['summary'], table.attrs['assumes']],
        chart=address_of(as_png(figure)),
        caption=caption,
        **{name: table.attrs[name] for name in ('unit', 'warning', 'has_intervals')},
    )


def _largest(table: DataFrame, key: str, most: int) -> list:
    return list(table.groupby(key, sort=False)['count'].sum().nlargest(most).index)


def _frequent_leaves(table: DataFrame, most: int) -> list[str]:
    """Their paths. Empty photos would dwarf every class, so they are left to the tables."""
    is_leaf = table['leaf'] & table['level'].notna()
    return _largest(table[is_leaf & table['is_shown']], 'path', most) or [table['path'].iloc[-1]]


def _errors(rows: DataFrame) -> np.ndarray | None:
    if not rows.attrs['has_intervals']:
        return None
    return np.abs(rows[['count_low', 'count_high']].to_numpy(float).T - rows['count'].to_numpy())


def _bars(table: DataFrame) -> tuple[Figure, str]:
    """A panel for each of the largest groups, with the same classes in the same order."""
    paths = _frequent_leaves(table, _BARS)
    groups = _largest(table[table['leaf']], 'group', _MOST_PANELS)
    shown = table[table['group'].isin(groups) & table['path'].isin(paths)].drop_duplicates(['group', 'path'])
    figure, axes = new_figure(len(groups), 2, 9 if len(groups) == 1 else 5.6, 1.1 + 0.25 * len(paths))
    for axis, (name, rows) in zip(axes, shown.groupby('group', sort=False)):
        rows = rows.set_index('path').loc[paths]
        places = np.arange(len(paths))
        colours = np.where(rows['confirmed'] | (not table.attrs['has_intervals']), '#4c8ed9', '#c5ccd6')
        axis.barh(places, rows['count'], xerr=_errors(rows), color=colours, error_kw={'linewidth': 1})
        axis.set_yticks(places, [name[:_LONGEST_NAME] for name in rows['name']])
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axis.set(title=name[:_LONGEST_NAME], xlabel=table.attrs['unit'], xlim=(0, None), ylim=(len(paths) - 0.4, -0.6))
    caption = 'The most frequent classes'
    if len(groups) < table['group'].nunique():
        caption += f', in the {len(groups)} largest groups'
    return figure, caption + '. Lines are 95% intervals, and grey bars are not confirmed.' * table.attrs[
        'has_intervals'
    ]


def _over_time(table: DataFrame, by: Sequence[str], period: str) -> tuple[Figure, str]:
    """A panel for each frequent class, with a line for each value of the other keys."""
    table = table[table[period] != '']
    times = np.array(table[period], 'datetime64')
    others = [key for key in by if key != period]
    lines = [' / '.join(cells) for cells in table[others].to_numpy().tolist()]
    table = table.assign(step=(times - times.min()).astype(int), line=lines)
    paths = _frequent_leaves(table, _MOST_CLASSES)
    names = sorted(_largest(table[table['leaf']], 'line', _MOST_LINES))
    figure, axes = new_figure(len(paths), 3, 4, 2.5)
    for axis, path in zip(axes, paths):
        of_class = table[table['path'] == path].sort_values('step')
        for number, name in enumerate(names):
            rows = of_class[of_class['line'] == name]
            steps = rows['step'].to_numpy() + 0.3 * ((number + 0.5) / len(names) - 0.5)  # so that no bar hides another
            gaps = np.flatnonzero(np.diff(rows['step']) > 1) + 1  # a time without photos is no count of 0
            counts = rows['count'].to_numpy()
            axis.plot(np.insert(steps, gaps, np.nan), np.insert(counts, gaps, np.nan), f'C{number}o-', markersize=4)
            axis.errorbar(steps, counts, _errors(rows), fmt='none', color=f'C{number}', linewidth=1, alpha=0.6)
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axis.xaxis.set_major_formatter(FuncFormatter(lambda step, _: str(times.min() + round(step))))
        axis.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axis.set(title=of_class['name'].iloc[0][:_LONGEST_NAME], ylabel=table.attrs['unit'], ylim=(0, None))
        axis.set_xlim(-0.5, table['step'].max() + 0.5)
    if others:
        handles = [line for line in axes[0].get_lines() if line.get_marker() == 'o']
        labels = [name[:_LONGEST_NAME] or 'blank' for name in names]
        figure.legend(handles, labels, loc='outside upper center', ncols=4, frameon=False)
    caption = (
        f'The {len(paths)} most frequent classes over time' if len(paths) == _MOST_CLASSES else 'Each class over time'
    )
    if len(names) < table['line'].nunique():
        caption += f', for the {len(names)} largest values of {" and ".join(others)}'
    return figure, caption + '. Upright lines are 95% intervals.' * table.attrs['has_intervals']
