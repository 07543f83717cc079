"""The page of a count."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
from matplotlib.figure import Figure

from hcl_mm.hierarchy import LabelSpace
from hcl_mm.reports.pages import address_of, as_png, new_figure, write_page

_BARS = 20
_MOST_PANELS = 12


class CountRow(TypedDict):
    """One node's count in one group of photos.

    Attributes:
        by: The group, if the photos are grouped.
        label: The node's name.
        path: The names from the top of the hierarchy down to it.
        count: The estimated number of photos.
        share: That number as a share of the group, from 0 to 1.
        low: The lower end of the share's 95% interval; None if no photos were checked.
        high: The upper end of that interval.
    """

    by: NotRequired[str]
    label: str
    path: str
    count: float
    share: float
    low: float | None
    high: float | None


def write_counts_page(
    path: str | Path,
    rows: Sequence[CountRow],
    space: LabelSpace,
    by: str | None,
    notes: Sequence[str],
    warning: str | None,
) -> None:
    """Write a chart of the most frequent classes, and a table of every node.

    Args:
        path: The HTML file.
        rows: Those of ``count``.
        space: The classes and the hierarchy.
        by: What the photos were split by, if anything.
        notes: Paragraphs for the top.
        warning: One to stand out above them.
    """
    groups = {name: list(members) for name, members in groupby(rows, lambda row: row.get('by', ''))}
    chart = address_of(as_png(_chart(groups, space)))
    write_page(path, 'counts.html.j2', title='Counts', groups=groups, by=by, notes=notes, warning=warning, chart=chart)


def _chart(groups: Mapping[str, Sequence[CountRow]], space: LabelSpace) -> Figure:
    """A panel for each of the first groups, with the same classes in the same order, and the unfamiliar photos last."""
    classes = set(space.classes)
    totals = np.sum([[row['count'] * (row['label'] in classes) for row in rows] for rows in groups.values()], 0)
    shown = [*np.argsort(-totals, kind='stable')[: min(_BARS, len(classes))], len(totals) - 1]
    figure, axes = new_figure(min(len(groups), _MOST_PANELS), 2, 9 if len(groups) == 1 else 5.6, 1 + 0.24 * len(shown))
    widest = max(rows[position]['high'] or rows[position]['share'] for rows in groups.values() for position in shown)
    for axis, (name, rows) in zip(axes, groups.items()):
        bars = [rows[position] for position in shown]
        shares = 100 * np.array([row['share'] for row in bars])
        errors = None
        if bars[0]['low'] is not None:
            errors = np.abs(100 * np.array([[row['low'] for row in bars], [row['high'] for row in bars]]) - shares)
        colours = ['C0'] * (len(bars) - 1) + ['C7']
        axis.barh(range(len(bars)), shares, xerr=errors, color=colours, error_kw={'linewidth': 1})
        axis.set_yticks(range(len(bars)), [row['path'].rpartition(' > ')[2][:40] for row in bars])
        axis.set(title=name, xlabel='share of the photos, %', xlim=(0, 105 * widest or 1), ylim=(len(bars) - 0.5, -0.5))
    return figure
