"""``count``."""

import argparse
import json
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, check_paths, logs_aside, print_json, print_table
from hcl_mm.io.digests import protected_output
from hcl_mm.type_aliases import JsonObject

_COUNT = 'apis/counting.py:count'


def add_commands(commands: Any) -> None:
    """Add the command."""
    add_job(add_command(commands, 'count', count), _COUNT, {'model': 'MODEL', 'photos': 'PHOTOS...'})


def count(args: argparse.Namespace) -> None:
    """Count the photos, boxes or visits of each class, with 95 percent intervals."""
    check_paths(args, 'model', 'boxes')
    with logs_aside(), warnings.catch_warnings(record=True) as caught:
        from hcl_mm.apis.counting import count
        from hcl_mm.reports.counts import worth_showing

        with protected_review_page(args):
            table = count(**job_arguments(args, _COUNT))
    if args.json:
        print_json({'counts': json.loads(table.to_json(orient='records'))} | table.attrs)
    else:
        keys = ' / '.join(vars(args).get('by', ()))
        rows = [
            _cells(row, keys, table.attrs['has_intervals']) for row in table[worth_showing(table)].to_dict('records')
        ]
        print(table.attrs['summary'])
        print_table(list(rows[0]) if rows else ['node'], (list(row.values()) for row in rows))
        print("A node's estimate includes the nodes below it.", table.attrs['assumes'])
    for warning in caught:  # they come last, where they are seen
        warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)


def protected_review_page(args: argparse.Namespace) -> AbstractContextManager:
    """A page of counts or of mistakes comes with a second one."""
    from hcl_mm.reports.review_links import review_page_of

    is_page = args.out is not None and Path(args.out).suffix.lower() in ('.html', '.htm')
    return protected_output(review_page_of(args.out) if is_page else None, args.force)


def _cells(row: JsonObject, keys: str, has_intervals: bool) -> dict[str, str]:
    cells = {f'by {keys}': row['by']} if keys else {}
    cells |= {'node': row['path'], 'answered': f'{row["answered"]:,}', 'estimate': f'{row["count"]:,.0f}'}
    if has_intervals:
        doubt = '' if row['confirmed'] else ', not confirmed'
        cells['95% interval'] = f'{row["count_low"]:,} to {row["count_high"]:,}{doubt}'
    cells['share, %'] = f'{100 * row["share"]:.1f}'
    if 'individuals' in row:
        cells |= {'individuals': f'{row["individuals"]:,}', 'most in a frame': str(row['most_in_frame'])}
    return cells
