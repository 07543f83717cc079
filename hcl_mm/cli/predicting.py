"""``predict``."""

import argparse
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.cli.common import add_command, logs_aside, positive, print_json, print_table
from hcl_mm.errors import HclError
from hcl_mm.io.atomic import csv_text, write_csv, write_json


def add_commands(commands: Any) -> None:
    """Add ``predict``."""
    parser = add_command(commands, 'predict', predict)
    parser.add_argument('checkpoint', help='one that was trained with hcl_mm; nothing else is needed')
    parser.add_argument('inputs', nargs='+', metavar='INPUT', help='images, clips, folders, or files of feature rows')
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument('--decoder', choices=['best_leaf', 'top_down', 'conditional_risk', 'back_off'], help='one label')
    rule.add_argument('--thr', type=float, help='the most specific nodes that reach this score')
    rule.add_argument('--topk', type=positive, help='this many leaves')
    parser.add_argument('--confidence', type=float, default=0.5, help='for the back_off decoder')
    parser.add_argument('--frames', action='store_true', help='take each folder for the frames of one clip')
    parser.add_argument('--csv', action='store_true', help='print the result as CSV')
    parser.add_argument('-o', '--out', help='write it to a .csv or .json file instead')
    parser.add_argument('--draw', metavar='FOLDER', help='save each image with its labels')
    parser.add_argument('--device', help='such as cpu or cuda:1')
    parser.add_argument('--batch-size', type=positive, default=32, help='images a forward pass')


def predict(args: argparse.Namespace) -> None:
    """Predict labels from a checkpoint alone."""
    if args.out and not args.out.lower().endswith(('.csv', '.json')):
        raise HclError(f'{args.out}: predictions are written as .csv or .json. Choose such a name.')
    compat.require_stack()
    with logs_aside():
        from hcl_mm.apis.inferencer import Inferencer
        from hcl_mm.reports.drawing import draw_labels

        inferencer = Inferencer(args.checkpoint, args.device, args.batch_size)
        results = list(inferencer(args.inputs, args.decoder, args.thr, args.topk, args.confidence, args.frames))
    if args.draw:
        if not all(os.path.exists(name) for name, _ in results):
            raise HclError('--draw needs images or clips, not feature rows. Drop the flag.')
        common = os.path.commonpath([Path(name).absolute().parent for name, _ in results])
        for name, labels in results:
            draw_labels(name, labels, Path(args.draw) / f'{Path(name).absolute().relative_to(common)}.png')
    records = [{'input': name, 'labels': list(map(asdict, labels))} for name, labels in results]
    rows: list[Any] = [['input', 'label', 'path', 'score', 'guess']]
    for name, labels in results:
        rows += [[name, own.label, ' > '.join(own.path), own.score, own.guess] for own in labels] or [
            [name, '', '', None, False]
        ]
    if args.out:
        write_json(args.out, records) if args.out.lower().endswith('.json') else write_csv(args.out, rows)
    elif args.json:
        print_json(records)
    elif args.csv:
        print(csv_text(rows), end='')
    else:
        print_table([*rows[0][:-1], ''], ([*row[:-1], 'best guess, under the threshold' * row[-1]] for row in rows[1:]))
