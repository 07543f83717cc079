"""``inspect``."""

import argparse
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import add_command, print_json
from hcl_mm.errors import HclError, listing, quote

if TYPE_CHECKING:
    from hcl_mm.apis.inspecting import Inspected

_INSPECT = 'apis/inspecting.py:inspect'
_SHOWN = 8


def add_commands(commands: Any) -> None:
    """Add ``inspect``."""
    parser = add_command(commands, 'inspect', inspect)
    add_job(parser, _INSPECT, {'data': '[DATA...]'})
    parser.add_argument('--train', help='another way to give the data, as init takes it')


def inspect(args: argparse.Namespace) -> None:
    """Show how data is read and what is wrong with it, or describe a model."""
    if bool(args.data) == bool(args.train):
        raise HclError('inspect needs data or a model. Give it once.')
    arguments = job_arguments(args, _INSPECT)
    arguments['data'] = args.data or [args.train]
    if arguments['data'][0].lower().endswith(('.pth', '.pt', '.ckpt')):
        path, *others = arguments.pop('data')
        if others or any(arguments.values()):
            raise HclError(f'{path}: is a model, for which the flags on data mean nothing. Drop them.')
        _inspect_model(path, args.json)
        return
    from hcl_mm.apis.inspecting import inspect

    facts = inspect(**arguments)
    if args.json:
        print_json(vars(facts) | {'unused': [entry._asdict() for entry in facts.unused]})
    else:
        problems = list(_problems(facts)) or ['No problem found.'] * (facts.refusal is None)
        print(*facts.reading, '', *_summary(facts), '', *problems, sep='\n')
    if facts.refusal:
        raise HclError(f'fit would refuse this data. {facts.refusal}')


def _inspect_model(path: str, as_json: bool) -> None:
    from hcl_mm.apis.describing import describe_model

    model = describe_model(path)
    if as_json:
        print_json(vars(model))
        return
    kind = 'several' if model.multi_label else 'one'
    rows = {
        'method': model.method,
        'classes': f'{model.classes:,}, {kind} a sample: {listing(model.class_names)}',
        'hierarchy': f'{model.nodes:,} nodes, depth {model.depth}' if model.nodes else 'none',
        'trained on': model.samples and f'{model.samples:,} samples',
        'recipe': _entries(model.recipe),
        '16 bits': model.value_range and '{:,} is black and {:,} is white'.format(*model.value_range),
        'calibration': _entries(model.calibration or {}) or 'none',
        'unfamiliar flag': 'on' if model.flags_unfamiliar else 'off',
    }
    print(*(f'{name:19}{text}' for name, text in rows.items() if text), sep='\n')
    print('', 'What the file reveals of the training data:', *(f'  {line}' for line in model.reveals), sep='\n')


def _entries(record: dict[str, object]) -> str:
    return ', '.join(f'{key} {_rounded(value)}' for key, value in record.items())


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
        f'{facts.samples:,}{" boxes" * bool(facts.boxes)}',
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
    if facts.has_boxes and not facts.boxes:
        yield row('boxes', 'the data has boxes; with --crops, each is a sample')
    if facts.value_range:
        yield row('16 bits', 'fit and init read {:,} as black and {:,} as white'.format(*facts.value_range))


def _problems(facts: 'Inspected') -> Iterator[str]:
    unmatched = [
        quote(name) + (f' (nearest: {listing(near)})' if near else '') for name, near in facts.unmatched.items()
    ]
    sections: dict[str, list[str]] = {
        'Labels that match no one node or class': unmatched,
        'Labels with no training sample': list(map(quote, facts.untrained)),
        'Duplicates across splits': [listing(copies, 4) for copies in facts.duplicates],
        'Groups in several splits': list(map(quote, facts.shared_groups)),
    }
    for entry in facts.unused:
        detail = entry.reason.partition(': ')[2]
        sections.setdefault(f'Left out, as it {entry.kind}', []).append(
            quote(entry.input) + f' ({detail})' * bool(detail)
        )
    for title, lines in sections.items():
        if lines:
            yield f'{title}: {len(lines):,}'
            yield from (f'  {line}' for line in lines[:_SHOWN])
            yield from ['  ... (--json lists all)'] * (len(lines) > _SHOWN)
