"""``suggest``, ``audit`` and ``count``."""

import argparse
import json
from pathlib import Path
from typing import Any

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, logs_aside, print_json, print_table
from hcl_mm.io.digests import protected_output
from hcl_mm.type_aliases import JsonObject

_SUGGEST = 'apis/labelling.py:suggest'
_AUDIT = 'apis/auditing.py:audit'
_COUNT = 'apis/counting.py:count'


def add_commands(commands: Any) -> None:
    """Add the three commands."""
    add_job(add_command(commands, 'suggest', suggest), _SUGGEST, {'photos': 'PHOTOS...'}, needs_out=True)
    add_job(add_command(commands, 'audit', audit), _AUDIT, {'data': 'DATA...'}, needs_out=True)
    add_job(add_command(commands, 'count', count), _COUNT, {'model': 'MODEL', 'photos': 'PHOTOS...'})


def suggest(args: argparse.Namespace) -> None:
    """Pick the photos that are most worth labelling."""
    with logs_aside(), _protected_config(args):
        from hcl_mm.apis.labelling import suggest

        table = suggest(**job_arguments(args, _SUGGEST))
    _report(args, table, f'{len(table):,} photos to label')


def audit(args: argparse.Namespace) -> None:
    """Find the labels that are likeliest to be wrong."""
    with logs_aside(), _protected_config(args):
        from hcl_mm.apis.auditing import audit

        table = audit(**job_arguments(args, _AUDIT))
    _report(args, table, f"{len(table):,} suspects, surest first. Further down, more are the model's own mistakes")


def count(args: argparse.Namespace) -> None:
    """Count the photos of each class, corrected for the model's mistakes."""
    import warnings

    with logs_aside(), warnings.catch_warnings(record=True) as caught:
        from hcl_mm.apis.counting import count

        table = count(**job_arguments(args, _COUNT))
    records = _records(table)
    if args.json:
        print_json({'counts': records} | table.attrs)
    else:
        header = [
            *filter(None, [vars(args).get('by')]),
            'node',
            'count',
            'share, %',
            *['95% interval'] * ('checked' in args),
        ]
        print_table(header, (_count_cells(row) for row in records if row['count'] >= 0.5))
        print(table.attrs['assumes'])
    for warning in caught:  # they come last, where they are seen
        warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)


def _count_cells(row: JsonObject) -> list[str]:
    cells = [row['path'], f'{row["count"]:,.0f}', f'{100 * row["share"]:.1f}']
    if row['low'] is not None:
        cells.append(f'{100 * row["low"]:.1f} to {100 * row["high"]:.1f}')
    return [row['by'], *cells] if 'by' in row else cells


def _protected_config(args: argparse.Namespace) -> Any:
    """Tasks for Label Studio come with a second file."""
    is_label_studio = Path(args.out).suffix.lower() == '.json'
    return protected_output(Path(args.out).with_suffix('.xml') if is_label_studio else None, args.force)


def _records(table: Any) -> list[JsonObject]:
    return json.loads(table.to_json(orient='records'))


def _report(args: argparse.Namespace, table: Any, summary: str) -> None:
    if args.json:
        print_json({'file': args.out, 'rows': _records(table)})
        return
    print(f'Wrote {args.out}: {summary}.')
    if Path(args.out).suffix.lower() == '.json':
        print(f'The labelling config is {Path(args.out).with_suffix(".xml")}.')
