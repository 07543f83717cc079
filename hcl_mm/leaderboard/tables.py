"""A summary as tables: cells for the terminal and the page, Markdown, CSV and LaTeX."""

import re
from dataclasses import dataclass
from typing import Any

from hcl_mm.io.atomic import csv_text

Summary = dict[str, Any]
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


def row_name(row: dict[str, Any]) -> str:
    """The method, marked if it is not a whole set of our own runs."""
    mark = {'trained': '', 'predictions': ' (outside predictions)', 'published': ' (published)'}[row['kind']]
    failed = f' (failed: {len(row["errors"])} of {row["runs"] + len(row["errors"])})' if row['errors'] else ''
    return row['method'] + mark + failed


def by_dataset(summary: Summary) -> dict[str, list[tuple[dict[str, Any], list[Cell]]]]:
    """Each data set's rows, each with a cell a metric."""
    groups: dict[str, list] = {}
    for row in summary['rows']:
        groups.setdefault(row['dataset'], []).append(row)
    return {
        dataset: [(row, [_cell(summary, row, rows, metric) for metric in summary['metrics']]) for row in rows]
        for dataset, rows in groups.items()
    }


def text_rows(summary: Summary, escape: Any = str, bold: str = '{}') -> list[list[str]]:
    """The header and all rows as text; ``bold`` is a format for each best value."""
    tuned = any(row.get('chosen') for row in summary['rows'])
    lines = [[escape(name) for name in ('Data set', 'Method', *summary['metrics'], *['Chosen'] * tuned)]]
    for dataset, rows in by_dataset(summary).items():
        for row, cells in rows:
            values = [(bold if cell.is_best else '{}').format(escape(cell.text)) for cell in cells]
            lines.append([escape(dataset), escape(row_name(row)), *values, *[escape(row.get('chosen', ''))] * tuned])
    return lines


def rank_rows(summary: Summary) -> list[list[str]]:
    """The header, a row of average ranks a method, and the tests; nothing with fewer than two data sets."""
    ranks = summary['ranks']
    if not ranks:
        return []
    by_method = [dict(zip(own['methods'], own['ranks'])) for own in ranks.values()]
    methods = dict.fromkeys(method for own in by_method for method in own)

    def line(name: str, values: list[float | None], digits: int = 2) -> list[str]:
        return [name, *('' if value is None else f'{value:.{digits}f}' for value in values)]

    return [
        ['Average rank', *ranks],
        *(line(method, [own.get(method) for own in by_method]) for method in methods),
        line('Friedman chi-square', [own['friedman'] for own in ranks.values()]),
        line('Friedman p', [own['p'] for own in ranks.values()], 3),
        line(
            f'Critical difference, alpha {summary["alpha"]:g}', [own['critical_difference'] for own in ranks.values()]
        ),
    ]


def markdown(summary: Summary) -> str:
    """The tables in Markdown."""

    def escape(text: str) -> str:
        return re.sub(r'([\\`*\[\]<>|&~$#]|(?<!\w)_|_(?!\w))', r'\\\1', ' '.join(text.split()))

    def table(rows: list[list[str]]) -> str:
        return '\n'.join(f'| {" | ".join(row)} |' for row in [rows[0], ['---'] * len(rows[0]), *rows[1:]])

    ranks = [list(map(escape, row)) for row in rank_rows(summary)]
    parts = [table(text_rows(summary, escape, '**{}**')), escape(legend(summary)), *([table(ranks)] if ranks else [])]
    return '\n\n'.join(parts) + '\n'


def latex(summary: Summary) -> str:
    """The main table, for the ``booktabs`` package."""

    def escape(text: str) -> str:
        return ''.join(_LATEX.get(c) or (f'\\{c}' if c in '&%$#_{}' else c) for c in text)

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
        for name, cell in row['metrics'].items() or [('', {})]:
            interval = [(cell.get('difference') or {}).get(key) for key in ('mean', 'low', 'high')]
            lines.append([*start, name, cell.get('mean'), cell.get('std'), *interval])
    return csv_text(lines)


def _cell(summary: Summary, row: dict[str, Any], rivals: list[dict[str, Any]], metric: str) -> Cell:
    own = row['metrics'].get(metric)
    if own is None:
        return Cell('failed' if row['errors'] and not row['runs'] else '')
    sign = -1 if metric in summary['lower_is_better'] else 1
    digits = 3 if any(word in metric for word in ('dist', 'cons@', 'severity')) else 0 if metric == 'seconds' else 2
    if row['kind'] == 'published':
        return Cell(f'{own["mean"]:g}', own['mean'])
    text = f'{own["mean"]:.{digits}f}' + ('' if own['std'] is None else f' ± {own["std"]:.{digits}f}')
    ranked = [r for r in rivals if r['kind'] != 'published' and not r['errors'] and metric in r['metrics']]
    is_best = (
        len(ranked) > 1
        and row in ranked
        and all(sign * (own['mean'] - r['metrics'][metric]['mean']) >= 0 for r in ranked)
    )
    difference = own.get('difference')
    if not difference:
        return Cell(text, own['mean'], is_best)
    ends = sign * difference['low'], sign * difference['high']
    mark = ' ▲' if min(ends) > 0 else ' ▼' if max(ends) < 0 else ''
    interval = '{mean:+.{d}f} ({low:+.{d}f} to {high:+.{d}f})'.format(**difference, d=digits)
    return Cell(text + mark, own['mean'], is_best, interval)
