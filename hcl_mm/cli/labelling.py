"""``suggest`` and ``audit``."""

import argparse
import json
from pathlib import Path
from typing import Any

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, check_paths, logs_aside, print_json
from hcl_mm.io.digests import protected_output
from hcl_mm.type_aliases import JsonObject

_SUGGEST = 'apis/labelling.py:suggest'
_AUDIT = 'apis/auditing.py:audit'


def add_commands(commands: Any) -> None:
    """Add the two commands."""
    add_job(add_command(commands, 'suggest', suggest), _SUGGEST, {'photos': 'PHOTOS...'}, needs_out=True)
    add_job(add_command(commands, 'audit', audit), _AUDIT, {'data': 'DATA...'}, needs_out=True)


def suggest(args: argparse.Namespace) -> None:
    """Pick the photos that are most worth labelling."""
    check_paths(args, 'model', 'hierarchy', 'boxes')
    with logs_aside(), _protected_config(args):
        from hcl_mm.apis.labelling import suggest

        table = suggest(**job_arguments(args, _SUGGEST))
    _report(args, table, f'{len(table):,} photos to label')


def audit(args: argparse.Namespace) -> None:
    """Find the labels that are likeliest to be wrong."""
    check_paths(args, 'data', 'hierarchy', 'boxes')
    with logs_aside(), _protected_config(args):
        from hcl_mm.apis.auditing import audit

        table = audit(**job_arguments(args, _AUDIT))
    if args.json:
        print_json({'file': args.out, 'rows': _records(table)} | table.attrs)
    else:
        _report(args, table, f'{len(table):,} suspects, surest first')
        print(table.attrs['summary'])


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
