"""Writing a summary in all its forms."""

import re
from pathlib import Path
from typing import Any, TypedDict

from hcl_mm.formats.per_class import write_per_class
from hcl_mm.io.atomic import write_json, write_text
from hcl_mm.io.stored import check_stamp
from hcl_mm.io.text import read_json
from hcl_mm.leaderboard import figures, tables
from hcl_mm.leaderboard.summary import ConfusedPair, Summary
from hcl_mm.reports.pages import write_figures, write_page


def write_report(summary: Summary, folder: Path, comparison: Any = None) -> Path:
    """Write ``summary.json``, the tables, the figures and ``index.html``, which is returned.

    Args:
        comparison: The result of ``compare``, whose verdict and interval then replace those over the seeds alone.
    """
    write_json(folder / 'summary.json', summary)
    for name, render in (('md', tables.markdown), ('csv', tables.csv), ('tex', tables.latex)):
        write_text(folder / f'leaderboard.{name}', render(summary))
    for number, row in enumerate(summary['rows'], 1):
        if row.get('per_class'):
            name = re.sub(r'[^\w.]+', '-', f'{number} {row["dataset"]} {row["method"]}'.lower())[:120].strip('-')
            write_per_class(folder / 'per_class' / f'{name}.csv', row['per_class'])
    drawn = {
        'ranks': figures.critical_differences(summary),
        'sweep': figures.sweep(summary),
        'curriculum': figures.curricula(summary),
    }
    confusions = [(row, _tree(row['confusions'] or [])) for row in summary['rows'] if row.get('confusions')]
    write_page(
        folder / 'index.html',
        'leaderboard.html.j2',
        title=summary['title'],
        summary=summary,
        comparison=comparison,
        legend=tables.legend(summary),
        groups=tables.by_dataset(summary),
        row_name=tables.row_name,
        ranks=tables.rank_rows(summary),
        figures=write_figures(drawn, folder),
        confusions=confusions,
    )
    return folder / 'index.html'


def read_summary(path: str | Path) -> Summary:
    """Read what :func:`write_report` wrote."""
    summary = read_json(path)
    check_stamp(summary, 'leaderboard-summary', path)
    return summary


class _ConfusionTree(TypedDict):
    children: dict[str, '_ConfusionTree']
    confusions: list[ConfusedPair]


def _tree(confusions: list[ConfusedPair]) -> _ConfusionTree:
    """Each confusion under the node at which its two paths part."""
    root: _ConfusionTree = {'children': {}, 'confusions': []}
    for confusion in confusions:
        node = root
        truth = list(confusion['truth'])
        predicted = list(confusion['predicted'])
        while truth and predicted and truth[0] == predicted[0]:
            node = node['children'].setdefault(truth.pop(0), {'children': {}, 'confusions': []})
            predicted.pop(0)
        node['confusions'].append(confusion | {'truth': truth, 'predicted': predicted})
    return root
