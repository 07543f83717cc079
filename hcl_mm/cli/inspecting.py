"""``inspect``."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from hcl_mm.cli.common import add_command, print_json
from hcl_mm.cli.reading import add_data, reading_of
from hcl_mm.errors import HclError, listing, quote

if TYPE_CHECKING:
    from hcl_mm.apis.inspecting import Inspected

_SHOWN = 8


def add_commands(commands: Any) -> None:
    """Add ``inspect``.

    Args:
        commands: The main parser's subparsers.
    """
    parser = add_command(commands, 'inspect', inspect)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument(
        'data',
        nargs='?',
        help="class folders, a label or feature table, a labelling tool's export, ARFF, .npz, or a model",
    )
    data.add_argument('--train', help='another way to give the data, as init takes it')
    parser.add_argument('--quick', action='store_true', help='skip the checks that open images or clips')
    add_data(parser)


def inspect(args: argparse.Namespace) -> None:
    """Show how data is read and what is wrong with it, or describe a model.

    Args:
        args: The parsed command line.
    """
    if args.data and args.data.lower().endswith(('.pth', '.pt', '.ckpt')):
        _inspect_model(args)
        return
    from hcl_mm.apis.inspecting import inspect

    splits = args.data or args.train, args.val, args.test
    facts = inspect(*splits, args.hierarchy, args.files, args.classes, reading_of(args), args.quick)
    if args.json:
        print_json(vars(facts))
    else:
        print(*facts.reading, '', *_summary(facts), '', *(list(_problems(facts)) or ['No problem found.']), sep='\n')


def _inspect_model(args: argparse.Namespace) -> None:
    from hcl_mm.apis.describing import describe_model

    if reading_of(args) or any((args.val, args.test, args.hierarchy, args.files, args.classes)):
        raise HclError(f'{args.data}: is a model, for which the flags on data mean nothing. Drop them.')
    model = describe_model(args.data)
    if args.json:
        print_json(vars(model))
        return
    kind = 'several' if model.multi_label else 'one'
    calibration = ', '.join(f'{key} {_rounded(value)}' for key, value in (model.calibration or {}).items())
    rows = {
        'method': model.method,
        'classes': f'{model.classes:,}, {kind} a sample: {listing(model.class_names)}',
        'hierarchy': f'{model.nodes:,} nodes, depth {model.depth}' if model.nodes else 'none',
        'trained on': model.samples and f'{model.samples:,} samples',
        '16 bits': model.value_range and '{:,} is black and {:,} is white'.format(*model.value_range),
        'calibration': calibration or 'none',
        'unfamiliar flag': 'on' if model.flags_unfamiliar else 'off',
        'training features': 'stored, so share it only as you would the data'
        if model.stores_training_features
        else 'not stored',
    }
    print(*(f'{name:19}{text}' for name, text in rows.items() if text), sep='\n')


def _rounded(value: object) -> object:
    return f'{value:.4g}' if isinstance(value, float) else value


def _summary(facts: 'Inspected') -> Iterator[str]:
    def row(name: str, *parts: object) -> str:
        return f'{name:9}' + '; '.join(str(part) for part in parts if part)

    def counted(items: Iterable[tuple[object, int]], form: str) -> str:
        return ', '.join(form.format(name, count) for name, count in items)

    counts = [(quote(name), count) for name, count in facts.counts.items()]
    yield row(
        'samples',
        f'{facts.samples:,}',
        len(facts.splits) > 1 and counted(facts.splits.items(), '{1:,} for {0}'),
        facts.unlabelled and f'{facts.unlabelled:,} with no label',
        facts.left_out and f'{facts.left_out:,} more left out',
        facts.groups and f'in {facts.groups:,} groups',
    )
    yield row('classes', f'{facts.classes:,}', f'{facts.marks:,} marks', facts.unknown and f'{facts.unknown:,} unknown')
    yield row('largest', counted(counts[:5], '{} {:,}'))
    yield row(
        'tail',
        counted(counts[5:][-5:], '{} {:,}'),
        f'the median class has {facts.tail["median"]:,g}',
        f'{facts.tail["rare"]:,} of the classes have under 10',
    )
    if facts.nodes:
        yield row('nodes', f'{facts.nodes:,}', counted(facts.depths.items(), '{1:,} marks at depth {0}'))
    if facts.kind != 'features':
        state = 'not looked for; give their folder with --files' if facts.missing is None else 'looked for'
        yield row('files', state + ', and opened' * (facts.unreadable is not None))
    if facts.value_range:
        yield row('16 bits', 'fit and init read {:,} as black and {:,} as white'.format(*facts.value_range))


def _problems(facts: 'Inspected') -> Iterator[str]:
    unmatched = [
        quote(name) + (f' (nearest: {listing(near)})' if near else '') for name, near in facts.unmatched.items()
    ]
    sections: dict[str, list[str]] = {
        'Labels that match no one node or class': unmatched,
        'Labels with no training sample': list(map(quote, facts.untrained)),
        'Samples with no file, or with several': list(map(quote, facts.missing or ())),
        'Unreadable files': facts.unreadable or [],
        'Duplicates across splits': [listing(copies, 4) for copies in facts.duplicates],
        'Groups in several splits': list(map(quote, facts.shared_groups)),
    }
    for title, lines in sections.items():
        if lines:
            yield f'{title}: {len(lines):,}'
            yield from (f'  {line}' for line in lines[:_SHOWN])
            yield from ['  ... (--json lists all)'] * (len(lines) > _SHOWN)
