"""``score``."""

import argparse
from typing import Any

from hcl_mm.cli.common import add_command, print_metrics
from hcl_mm.cli.reading import add_label_reading, add_taxonomy_reading, reading_of


def add_commands(commands: Any) -> None:
    """Add ``score``."""
    parser = add_command(commands, 'score', score)
    parser.add_argument('--truth', required=True, help='a table with id and labels, or an .npz file')
    parser.add_argument('--scores', required=True, help='a table with id and a column for each class, or an .npz file')
    parser.add_argument('--hierarchy', help='the taxonomy')
    parser.add_argument(
        '--activation',
        choices=['sigmoid', 'softmax'],
        help="how an inner node gets its score: softmax adds up its leaves' scores, and sigmoid takes the largest",
    )
    parser.add_argument('--logits', action='store_true', help='the scores are logits, so apply the activation first')
    parser.add_argument(
        '--coherent',
        action='store_true',
        help='rank all nodes, each with the largest score at or under it, as AU(PRC) does',
    )
    parser.add_argument('--ignore', nargs='+', default=[], metavar='NODE', help='nodes that are not scored')
    parser.add_argument('--topk', nargs='+', type=int, metavar='K', help='the k of cons@k and dist@k; 3 by default')
    parser.add_argument('--thr', type=float, help='the score from which a node is predicted; 0.5 by default')
    parser.add_argument('--decoders', nargs='+', metavar='NAME', help='decoders to score as well')
    parser.add_argument(
        '--confidence', type=float, help='the score at which the back_off decoder stops; 0.5 by default'
    )
    parser.add_argument('--per-class', metavar='FILE', help="write each class's AP and AUC as CSV")
    parser.add_argument('--classes', metavar='FILE', help='the class names, for true labels that are ids or indices')
    add_label_reading(parser, without=['feature_columns', 'nominal_columns', 'split_column', 'group'])
    add_taxonomy_reading(parser)


def score(args: argparse.Namespace) -> None:
    """Score predictions from any framework."""
    from hcl_mm.apis.scoring import score
    from hcl_mm.formats.per_class import write_per_class

    names = ('hierarchy', 'activation', 'ignore', 'coherent', 'logits', 'topk', 'thr', 'decoders', 'confidence')
    options = {name: getattr(args, name) for name in names}
    scored = score(args.truth, args.scores, **options, classes=args.classes, reading=reading_of(args))
    if args.per_class:
        write_per_class(args.per_class, scored.per_class)
    print_metrics(scored.metrics, args.json)
