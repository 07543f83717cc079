"""``inspect``."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from hcl_mm.cli.common import add_command, print_json
from hcl_mm.cli.reading import add_data, reading_of
from hcl_mm.errors import listing, quote

if TYPE_CHECKING:
    from hcl_mm.apis.inspecting import Inspected

_SHOWN = 8


def add_commands(commands: Any) -> None:
    """Add ``inspect``."""
    parser = add_command(commands, 'inspect', inspect)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument('data', nargs='?', help='class folders, a label or feature table, COCO JSON, ARFF or .npz')
    data.add_argument('--train', help='the same, as init takes it')
    parser.add_argument('--quick', action='store_true', help='open no image or clip')
    add_data(parser)


def inspect(args: argparse.Namespace) -> None:
    """Show how data is read, and what is wrong with it."""
    from hcl_mm.apis.inspecting import inspect

    splits = args.data or args.train, args.val, args.test
    found = inspect(*splits, args.hierarchy, args.files, args.classes, reading_of(args), args.quick)
    if args.json:
        print_json(vars(found))
    else:
        print(*found.reading, '', *_facts(found), '', *(list(_problems(found)) or ['No problem found.']), sep='\n')


def _facts(found: 'Inspected') -> Iterator[str]:
    def row(name: str, *parts: object) -> str:
        return f'{name:9}' + '; '.join(str(part) for part in parts if part)

    def counted(items: Iterable[tuple[object, int]], form: str) -> str:
        return ', '.join(form.format(name, count) for name, count in items)

    counts = [(quote(name), count) for name, count in found.counts.items()]
    yield row(
        'samples',
        f'{found.samples:,}',
        len(found.splits) > 1 and counted(found.splits.items(), '{1:,} for {0}'),
        found.unlabelled and f'{found.unlabelled:,} with no label',
        found.left_out and f'{found.left_out:,} more left out',
        found.groups and f'in {found.groups:,} groups',
    )
    yield row('classes', f'{found.classes:,}', f'{found.marks:,} marks', found.unknown and f'{found.unknown:,} unknown')
    yield row('largest', counted(counts[:5], '{} {:,}'))
    yield row(
        'tail',
        counted(counts[5:][-5:], '{} {:,}'),
        f'the median class has {found.tail["median"]:,g}',
        f'{found.tail["rare"]:,} of the classes have under 10',
    )
    if found.nodes:
        yield row('nodes', f'{found.nodes:,}', counted(found.depths.items(), '{1:,} marks at depth {0}'))
    if found.kind != 'features':
        state = 'not looked for; give their folder with --files' if found.missing is None else 'looked for'
        yield row('files', state + ', and opened' * (found.unreadable is not None))


def _problems(found: 'Inspected') -> Iterator[str]:
    unmatched = [
        quote(name) + (f' (nearest: {listing(near)})' if near else '') for name, near in found.unmatched.items()
    ]
    sections: dict[str, list[str]] = {
        'Labels that match no one node or class': unmatched,
        'Labels with no training sample': list(map(quote, found.untrained)),
        'Samples with no file, or with several': list(map(quote, found.missing or ())),
        'Unreadable files': found.unreadable or [],
        'Duplicates across splits': [listing(own, 4) for own in found.duplicates],
        'Groups in several splits': list(map(quote, found.shared_groups)),
    }
    for title, lines in sections.items():
        if lines:
            yield f'{title}: {len(lines):,}'
            yield from (f'  {line}' for line in lines[:_SHOWN])
            yield from ['  ... (--json lists all)'] * (len(lines) > _SHOWN)
