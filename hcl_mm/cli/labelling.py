"""``suggest``, ``audit`` and ``count``."""

import argparse
import json
from pathlib import Path
from typing import Any

from hcl_mm.cli.common import add_command, add_output, logs_aside, positive, print_json, print_table
from hcl_mm.cli.reading import add_backbone, add_label_reading, add_scenes, add_taxonomy_reading, reading_of
from hcl_mm.io.digests import protected_output
from hcl_mm.type_aliases import JsonObject

_NETWORK = ('backbone', 'size', 'weights', 'device')


def add_commands(commands: Any) -> None:
    """Add the three commands.

    Args:
        commands: argparse's subparsers.
    """
    suggesting = add_command(commands, 'suggest', suggest)
    suggesting.add_argument('photos', nargs='+', metavar='PHOTOS', help='folders, files, or a table of photos')
    suggesting.add_argument('--count', type=positive, required=True, metavar='N', help='how many to pick')
    suggesting.add_argument('--model', help='favour what this model is unsure of, finds hard or finds unfamiliar')
    suggesting.add_argument('--random', action='store_true', help='draw a random sample, for count --checked')
    suggesting.add_argument('--seed', type=lambda text: positive(text, 0), default=0, help='seeds the random sample')

    auditing = add_command(commands, 'audit', audit)
    auditing.add_argument(
        'data',
        nargs='+',
        metavar='DATA',
        help='class folders or label files; later ones correct the labels of earlier ones',
    )
    auditing.add_argument('--classes', help='the class names in order, for labels that are ids or indices')
    add_scenes(auditing)
    add_label_reading(auditing)
    for parser in (suggesting, auditing):
        add_output(
            parser, 'a table (.csv), a page to label in (.html), or tasks for Label Studio (.json)', required=True
        )
        parser.add_argument(
            '--format',
            choices=['csv', 'html', 'label-studio'],
            help='the format of --out; by default it follows from the extension',
        )
        parser.add_argument('--hierarchy', help='the taxonomy, unless the data or the model has one')
        add_backbone(parser)
        add_taxonomy_reading(parser)

    counting = add_command(commands, 'count', count)
    counting.add_argument('model', metavar='MODEL', help='a saved model')
    counting.add_argument('photos', nargs='+', metavar='PHOTOS', help='folders, files, or a table of photos')
    counting.add_argument(
        '--by',
        metavar='COLUMN',
        help='count separately for each value of this column, or write "folder" to count each folder',
    )
    counting.add_argument(
        '--checked',
        metavar='FILE',
        help='the true labels of a random sample of the photos, which give the counts intervals',
    )
    counting.add_argument('--device', help='where to compute, such as cpu or cuda:1')
    add_output(counting, 'a table (.csv), or a page with a chart (.html)')
    for parser in (suggesting, counting):
        parser.add_argument('--file-column', metavar='COLUMN', help='the column of a table that names the photos')
    for parser in (suggesting, auditing, counting):
        parser.add_argument('--files', '--images', help='the folder with the images or clips that a table names')


def suggest(args: argparse.Namespace) -> None:
    """Pick the photos that are most worth labelling."""
    with logs_aside(), _protected_config(args):
        from hcl_mm.apis.labelling import suggest

        options = {name: getattr(args, name) for name in (*_NETWORK, 'hierarchy', 'format', 'files', 'seed')}
        table = suggest(args.photos, args.count, args.out, args.model, args.random, reading=reading_of(args), **options)
    _report(args, table, f'{len(table):,} photos to label')


def audit(args: argparse.Namespace) -> None:
    """Find the labels that are likeliest to be wrong."""
    with logs_aside(), _protected_config(args):
        from hcl_mm.apis.labelling import audit

        options = {name: getattr(args, name) for name in (*_NETWORK, 'format', 'files', 'classes', 'scenes')}
        table = audit(args.data, args.out, args.hierarchy, reading=reading_of(args), **options)
    _report(args, table, f"{len(table):,} suspects, surest first. Further down, more are the model's own mistakes")


def count(args: argparse.Namespace) -> None:
    """Count the photos of each class, corrected for the model's mistakes."""
    import warnings

    with logs_aside(), warnings.catch_warnings(record=True) as caught:
        from hcl_mm.apis.counting import count

        options = {name: getattr(args, name) for name in ('files', 'file_column', 'device')}
        table = count(args.model, args.photos, args.out, args.by, args.checked, **options)
    records = _records(table)
    if args.json:
        print_json({'counts': records} | table.attrs)
    else:
        header = [*filter(None, [args.by]), 'node', 'count', 'share, %', *['95% interval'] * bool(args.checked)]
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
