"""A summary as tables: cells for the terminal and the page, Markdown, CSV and LaTeX."""

import re
from dataclasses import dataclass
from typing import Any

from hcl_mm.io.atomic import csv_text
from hcl_mm.leaderboard.summary import Row, Summary

_LATEX = {'\\': r'\textbackslash{}', '~': r'\textasciitilde{}', '^': r'\textasciicircum{}', '<': '$<$', '>': '$>$'}
_LATEX |= {'|': '$|$', '±': r'$\pm$', '▲': r'$\uparrow$', '▼': r'$\downarrow$', '[': '{[}', ']': '{]}', '\n': ' '}


@dataclass(frozen=True)
class Cell:
    """A metric of a row: its text, the mean to sort by, whether it is its data set's best, and the paired interval."""

    text: str
    value: float | None = None
    is_best: bool = False
    interval: str = ''


def legend(summary: Summary) -> str:
    """What the numbers and marks mean."""
    data = 'test' if summary['split'] == 'test' else 'validation'
    return (
        f'Mean ± standard deviation over {len(summary["seeds"])} seeds, on the {data} data. '
        f'▲ is better and ▼ worse than {summary["baseline"]}, '
        f'by a paired {100 * (1 - summary["alpha"]):g}% interval over the seeds.'
    )


def row_name(row: Row) -> str:
    """The method, marked if it is not a whole set of our own runs."""
    mark = {'trained': '', 'predictions': ' (outside predictions)', 'published': ' (published)'}[row['kind']]
    failed = f' (failed: {len(row["errors"])} of {row["runs"] + len(row["errors"])})' if row['errors'] else ''
    return row['method'] + mark + failed


def by_dataset(summary: Summary) -> dict[str, list[tuple[Row, list[Cell]]]]:
    """Each data set's rows, each with a cell a metric."""
    groups: dict[str, list] = {}
    for row in summary['rows']:
        groups.setdefault(row['dataset'], []).append(row)
    return {
        dataset: [(row, [_cell(summary, row, rows, metric) for metric in summary['metrics']]) for row in rows]
        for dataset, rows in groups.items()
    }


def text_rows(summary: Summary, escape: Any = str, bold: str = '{}') -> list[list[str]]:
    """The header and all rows as text.

    Args:
        escape: Makes a text safe for the table's format.
        bold: A format string for each best value.
    """
    tuned = any(row.get('chosen') for row in summary['rows'])
    header = ['Data set', 'Method', *summary['metrics']]
    if tuned:
        header.append('Chosen')
    lines = [[escape(name) for name in header]]
    for dataset, rows in by_dataset(summary).items():
        for row, cells in rows:
            line = [escape(dataset), escape(row_name(row))]
            for cell in cells:
                template = bold if cell.is_best else '{}'
                line.append(template.format(escape(cell.text)))
            if tuned:
                line.append(escape(row.get('chosen', '')))
            lines.append(line)
    return lines


def rank_rows(summary: Summary) -> list[list[str]]:
    """The header, a row of average ranks a method, and the tests; nothing with fewer than two data sets."""
    ranks = summary['ranks']
    if not ranks:
        return []
    by_method = [dict(zip(ranking['methods'], ranking['ranks'])) for ranking in ranks.values()]
    methods = dict.fromkeys(method for rank_of in by_method for method in rank_of)

    def line(name: str, values: list[float | None], digits: int = 2) -> list[str]:
        return [name, *('' if value is None else f'{value:.{digits}f}' for value in values)]

    return [
        ['Average rank', *ranks],
        *(line(method, [rank_of.get(method) for rank_of in by_method]) for method in methods),
        line('Friedman chi-square', [ranking['friedman'] for ranking in ranks.values()]),
        line('Friedman p', [ranking['p'] for ranking in ranks.values()], 3),
        line(
            f'Critical difference, alpha {summary["alpha"]:g}',
            [ranking['critical_difference'] for ranking in ranks.values()],
        ),
    ]


def markdown(summary: Summary) -> str:
    """The tables in Markdown."""

    def escape(text: str) -> str:
        return re.sub(r'([\\`*\[\]<>|&~$#]|(?<!\w)_|_(?!\w))', r'\\\1', ' '.join(text.split()))

    def table(rows: list[list[str]]) -> str:
        return '\n'.join(f'| {" | ".join(row)} |' for row in [rows[0], ['---'] * len(rows[0]), *rows[1:]])

    ranks = [list(map(escape, row)) for row in rank_rows(summary)]
    parts = [table(text_rows(summary, escape, '**{}**')), escape(legend(summary))]
    if ranks:
        parts.append(table(ranks))
    return '\n\n'.join(parts) + '\n'


def latex(summary: Summary) -> str:
    """The main table, for the ``booktabs`` package."""

    def escape(text: str) -> str:
        return ''.join(
            _LATEX.get(character) or (f'\\{character}' if character in '&%$#_{}' else character) for character in text
        )

    header, *rows = (' & '.join(row) + r' \\' for row in text_rows(summary, escape, r'\textbf{{{}}}'))
    columns = 'l' * len(text_rows(summary)[0])
    lines = [
        rf'\begin{{tabular}}{{{columns}}}',
        r'\toprule',
        header,
        r'\midrule',
        *rows,
        r'\bottomrule',
        r'\end{tabular}',
    ]
    return '\n'.join(lines) + '\n'


def csv(summary: Summary) -> str:
    """A line for each row and metric, with the full precision."""
    lines: list[list] = [
        ['dataset', 'method', 'kind', 'runs', 'failed', 'metric', 'mean', 'std', 'difference', 'low', 'high']
    ]
    for row in summary['rows']:
        start = [row['dataset'], row['method'], row['kind'], row['runs'], len(row['errors'])]
        if not row['metrics']:
            lines.append([*start, '', None, None, None, None, None])
        for name, result in row['metrics'].items():
            difference = result.get('difference') or {}
            interval = [difference.get(key) for key in ('mean', 'low', 'high')]
            lines.append([*start, name, result.get('mean'), result.get('std'), *interval])
    return csv_text(lines)


def _cell(summary: Summary, row: Row, rivals: list[Row], metric: str) -> Cell:
    result = row['metrics'].get(metric)
    if result is None:
        return Cell('failed' if row['errors'] and not row['runs'] else '')
    sign = -1 if metric in summary['lower_is_better'] else 1
    if any(word in metric for word in ('dist', 'cons@', 'severity')):
        digits = 3
    elif metric == 'seconds':
        digits = 0
    else:
        digits = 2
    if row['kind'] == 'published':
        return Cell(f'{result["mean"]:g}', result['mean'])
    text = f'{result["mean"]:.{digits}f}'
    if result['std'] is not None:
        text += f' ± {result["std"]:.{digits}f}'
    ranked = [
        rival for rival in rivals if rival['kind'] != 'published' and not rival['errors'] and metric in rival['metrics']
    ]
    is_best = (
        len(ranked) > 1
        and row in ranked
        and all(sign * (result['mean'] - rival['metrics'][metric]['mean']) >= 0 for rival in ranked)
    )
    difference = result.get('difference')
    if not difference:
        return Cell(text, result['mean'], is_best)
    ends = sign * difference['low'], sign * difference['high']
    if min(ends) > 0:
        text += ' ▲'
    elif max(ends) < 0:
        text += ' ▼'
    interval = '{mean:+.{d}f} ({low:+.{d}f} to {high:+.{d}f})'.format(**difference, d=digits)
    return Cell(text, result['mean'], is_best, interval)
