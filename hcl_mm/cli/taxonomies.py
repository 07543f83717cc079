"""``hierarchy show`` and ``hierarchy from-wordnet``."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcl_mm import compat
from hcl_mm.cli import inspecting
from hcl_mm.cli.common import add_command, add_output, positive, print_json
from hcl_mm.cli.reading import add_taxonomy_reading, reading_of
from hcl_mm.errors import HclError
from hcl_mm.type_aliases import JsonObject

if TYPE_CHECKING:
    from hcl_mm.hierarchy import Hierarchy


def add_commands(commands: Any) -> None:
    """Add ``hierarchy`` and its two commands, and ``inspect``."""
    inspecting.add_commands(commands)
    summary = 'Show a taxonomy, or build one from WordNet.'
    group = commands.add_parser('hierarchy', help=summary, description=summary)
    inner = group.add_subparsers(required=True, metavar='COMMAND')
    parser = add_command(inner, 'show', show)
    parser.add_argument('file', help='any supported taxonomy')
    parser.add_argument('--depth', type=positive, help='draw only this many levels')
    parser.add_argument('--lines', type=positive, default=200, help='draw at most this many lines')
    parser.add_argument('--classes', metavar='FILE', help="names for the nodes' ids")
    add_taxonomy_reading(parser)

    parser = add_command(inner, 'from-wordnet', from_wordnet)
    parser.add_argument(
        'classes', help='a file of names or ImageNet ids, a folder of class folders, "imagenet" or "cifar100"'
    )
    add_output(parser, 'the CSV edge list to write', required=True)
    parser.add_argument('--overrides', metavar='FILE', help='a file that sets the WordNet synset of some classes')
    parser.add_argument(
        '--sense',
        action='append',
        default=[],
        metavar='NAME=SYNSET',
        help="set one class's synset, such as seal=seal.n.09",
    )


def show(args: argparse.Namespace) -> None:
    """Check a taxonomy, and draw it."""
    from hcl_mm.formats.taxonomy.reading import read_taxonomy
    from hcl_mm.formats.taxonomy.taxonomy import TaxonomyLayout
    from hcl_mm.hierarchy import Hierarchy

    options = {name: value for name, value in reading_of(args).items() if name != 'encoding'}
    taxonomy = read_taxonomy(args.file, TaxonomyLayout(**options, names=args.classes))
    hierarchy = Hierarchy.from_taxonomy(taxonomy)
    print(f'{args.file}: {taxonomy.reading}.', file=sys.stderr)
    if args.json:
        print_json(_facts(hierarchy) | {'names': hierarchy.names})
        return
    drawn: set[int] = set()
    lines = 0
    pending = [(node, '', '') for node, parents in enumerate(hierarchy.parents) if not parents][::-1]
    while pending and lines < args.lines:
        node, branch, margin = pending.pop()
        children = hierarchy.children[node]
        stops = children and (node in drawn or len(margin) // 4 + 1 == args.depth)
        line = branch + hierarchy.labels[node]
        if stops:
            line += ' (as above)' if node in drawn else ' ...'
        print(line)
        drawn.add(node)
        lines += 1
        if stops:
            continue
        for position, child in enumerate(reversed(children)):
            if position == 0:  # the last child
                pending.append((child, margin + '└── ', margin + '    '))
            else:
                pending.append((child, margin + '├── ', margin + '│   '))
    if pending:
        print('... (--lines draws more)')
    print(_summary(hierarchy))


def from_wordnet(args: argparse.Namespace) -> None:
    """Build a taxonomy from class names or ImageNet ids."""
    from hcl_mm.formats.classes import read_classes
    from hcl_mm.hierarchy import from_wordnet as builder
    from hcl_mm.hierarchy.imagenet import as_imagenet_ids

    if Path(args.out).suffix.lower() not in ('.csv', '.txt'):
        raise HclError(f'{args.out}: the taxonomy is a CSV edge list. End its name in .csv.')
    source = Path(args.classes)
    if args.classes == 'imagenet' and not source.is_file():
        names = builder.imagenet_ids()
    elif args.classes == 'cifar100' and not source.is_file():
        compat.require_stack()
        from mmpretrain.datasets import CIFAR100

        names = tuple(CIFAR100.METAINFO['classes'])
    elif source.is_dir():
        names = tuple(sorted(path.name for path in source.iterdir() if path.is_dir() and path.name[0] != '.'))
    else:
        listed = read_classes(source, unique=False)
        names = as_imagenet_ids(listed) or read_classes(source)
    overrides = builder.read_overrides(args.overrides) if args.overrides else {}
    for sense in args.sense:
        if '=' not in sense:
            raise HclError(f'--sense {sense}: write it as NAME=SYNSET, such as seal=seal.n.09.')
        name, _, synset = sense.rpartition('=')
        overrides[name] = synset
    hierarchy, senses = builder.from_wordnet(names, overrides)
    hierarchy.to_file(args.out)
    if args.json:
        print_json(_facts(hierarchy) | {'senses': list(map(asdict, senses))})
        return
    doubtful = [sense for sense in senses if sense.doubtful]
    for sense in doubtful:
        print(f'{sense.name}: {sense.synset or "not in WordNet"}, {sense.definition[:90]}')
        for synset, definition in sense.alternatives[:2]:
            print(f'    or {synset}, {definition[:80]}')
    if doubtful:
        print(f'These {len(doubtful)} senses are doubtful. Correct one with --sense NAME=SYNSET.', file=sys.stderr)
    print(f'Wrote {args.out}: {_summary(hierarchy)}')


def _facts(hierarchy: 'Hierarchy') -> JsonObject:
    return dict(nodes=len(hierarchy), leaves=len(hierarchy.leaves), depth=hierarchy.depth, is_tree=hierarchy.is_tree)


def _summary(hierarchy: 'Hierarchy') -> str:
    kind = 'a tree' if hierarchy.is_tree else 'a DAG'
    return '{nodes} nodes, {leaves} leaves, depth {depth}, {kind}'.format(**_facts(hierarchy), kind=kind)
