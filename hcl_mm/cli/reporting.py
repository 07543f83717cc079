"""``report``."""

import argparse
from typing import Any

from hcl_mm.cli.calibrating import add_scored
from hcl_mm.cli.common import add_command, logs_aside, print_json, read_config


def add_commands(commands: Any) -> None:
    """Add ``report``."""
    parser = add_command(commands, 'report', report)
    add_scored(parser)
    parser.add_argument('--split', choices=['train', 'val', 'test'], help='by default test, or val if there is none')
    parser.add_argument('-o', '--out', required=True, help='the page, an .html file')


def report(args: argparse.Namespace) -> None:
    """Write a page of a model's mistakes, and of the labels that are likeliest to be wrong."""
    with logs_aside():
        cfg = read_config(args)
        from hcl_mm.apis.reporting import report

        summary = report(cfg, args.checkpoint, args.out, args.split, args.hierarchy, args.classes)
    print_json({'page': args.out} | summary) if args.json else print(f'Wrote {args.out}.')
