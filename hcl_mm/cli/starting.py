"""``demo``, ``init``, ``attach`` and ``prepare``."""

import argparse
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.cli.arguments import add_job, job_arguments
from hcl_mm.cli.common import (
    add_command,
    add_options,
    add_output,
    logs_aside,
    needs,
    print_json,
    read_options,
)
from hcl_mm.cli.fitting import describe_fit, fit_record
from hcl_mm.cli.reading import add_taxonomy_reading, reading_of
from hcl_mm.type_aliases import JsonObject

_INIT = 'apis/initializing.py:init_config'


def add_commands(commands: Any) -> None:
    """Add the four commands."""
    add_command(commands, 'demo', demo).add_argument(
        '--work-dir', default='work_dirs/demo', help='the folder for the data, the model and the report'
    )

    add_job(add_command(commands, 'init', init), _INIT, {})

    attaching = add_command(commands, 'attach', attach)
    attaching.add_argument('config', help='a config file, or PACKAGE::FOLDER/FILE: mmpretrain, mmdet, mmseg, mmaction')
    attaching.add_argument('--hierarchy', required=True, help='the taxonomy')
    attaching.add_argument('--classes', help='the node of each output in order, where names repeat or are missing')
    attaching.add_argument('--difficulty', action='store_true', help='also weight each class by its difficulty')
    attaching.add_argument(
        '--inner-labels',
        choices=['unknown', 'class'],
        help='for masks: a class with others below it trains those (the default), or is a class of its own',
    )
    add_taxonomy_reading(attaching)
    add_options(attaching)
    add_output(attaching, 'the config to write', required=True)

    parser = add_command(commands, 'prepare', prepare)
    parser.add_argument('names', nargs='*', metavar='NAME', help='what to download; none lists the names')
    parser.add_argument('--mirror', metavar='URL', help='another address with the same benchmark files')


def demo(args: argparse.Namespace) -> None:
    """Fit, calibrate and report on small digit images, with no download."""
    with logs_aside():
        from hcl_mm.apis.demo import run_demo

        folder = Path(args.work_dir).absolute()
        classifier = run_demo(folder)
    if args.json:
        print_json(
            {'model': str(folder / 'digits.pth'), 'report': str(folder / 'report.html')} | fit_record(classifier)
        )
        return
    model, digits = (shlex.quote(str(Path(args.work_dir, name))) for name in ('digits.pth', 'test.npz'))
    print("The data is scikit-learn's digits, as rows of 64 pixels, under a model-labelled taxonomy of their strokes.")
    print(*describe_fit(classifier), sep='\n')
    print(f'To predict: hcl-mm predict {model} {digits}')
    print(f'Open the report: {folder / "report.html"}')


def init(args: argparse.Namespace) -> None:
    """Write a ready config for your own data."""
    compat.require_stack()
    with logs_aside():
        from hcl_mm.apis.initializing import init_config

        arguments = job_arguments(args, _INIT)
        if arguments.get('weights') == 'none':
            arguments['weights'] = None
        summary = init_config(**arguments)
    splits = ', '.join(f'{count} for {split}' for split, count in summary.samples.items())
    tree = f'a hierarchy of {summary.nodes} nodes' if summary.nodes else 'no hierarchy'
    facts = asdict(summary)
    if summary.scenes is None:
        del facts['scenes']
    print(*facts.pop('reading'), *facts.pop('choices'), sep='\n', file=sys.stderr if args.json else sys.stdout)
    _written(args, facts, f'Found {summary.kind} ({splits}), {summary.classes} classes, and {tree}.')


def attach(args: argparse.Namespace) -> None:
    """Add HCL to an existing config."""
    compat.require_stack()
    with logs_aside():
        from hcl_mm.apis.attaching import attach

        space = attach(
            args.config,
            args.hierarchy,
            args.out,
            args.classes,
            args.force,
            reading_of(args),
            read_options(args),
            args.difficulty,
            args.inner_labels,
        )
    summary = dict(
        activation=space.activation, classes=len(space.classes), nodes=len(space.hierarchy), depth=space.hierarchy.depth
    )
    _written(
        args,
        summary,
        'Matched the {classes} classes of a {activation} head to {nodes} nodes, {depth} deep.'.format(**summary),
    )


def prepare(args: argparse.Namespace) -> None:
    """Download benchmarks, the Grocery photos, the concreteness norms or WordNet."""
    from hcl_mm.formats import catalog
    from hcl_mm.lexicon import norms, wordnet

    needs(args, 'mirror', set(args.names) - {'concreteness', 'wordnet'}, 'a data set')
    if not args.names:
        names = [*catalog.CATALOG, 'grocery', 'concreteness', 'wordnet']
        print_json(names) if args.json else print(*names, sep='\n')
        return
    ready = []
    for name in args.names:
        if name == 'concreteness':
            print(norms.NORMS_LICENCE, file=sys.stderr)
            ready.append(str(norms.download_norms()))
        elif name == 'grocery':
            ready.append(str(catalog.prepare_grocery(args.mirror or catalog.GROCERY_ADDRESS)))
        elif name == 'wordnet':
            wordnet.load_wordnet()
            ready.append('WordNet')
        else:
            ready += map(str, catalog.prepare(name.replace('-', '_'), args.mirror or catalog.ADDRESS))
    print_json(ready) if args.json else print(*(f'Ready: {path}' for path in ready), sep='\n')


def _written(args: argparse.Namespace, facts: JsonObject, summary: str) -> None:
    if args.json:
        print_json({'config': args.out} | facts)
    else:
        print(f'{summary}\nTrain it with: hcl-mm train {shlex.quote(args.out)}')
        if args.command == 'init':
            print(f'Or see what helps: hcl-mm compare {shlex.quote(args.out)}')
