"""``export``."""

import argparse
from typing import Any

from hcl_mm.cli.common import add_command, add_output, check_paths, logs_aside, positive, print_json


def add_commands(commands: Any) -> None:
    """Add ``export``."""
    parser = add_command(commands, 'export', export)
    parser.add_argument('checkpoint', help='a saved model, or a checkpoint that was trained with hcl_mm')
    add_output(parser, 'an .onnx file, or a .pt2 file for torch.export.load', required=True)
    parser.add_argument('--size', type=positive, help="the input's side in pixels, if the test pipeline sets none")


def export(args: argparse.Namespace) -> None:
    """Write a model that predicts without hcl_mm, and check it against predict."""
    check_paths(args, 'checkpoint')
    with logs_aside():
        from hcl_mm.apis.exporting import export

        summary = export(args.checkpoint, args.out, args.size)
    if args.json:
        print_json({'model': args.out, **summary})
        return
    takes = summary['input']
    print(
        f'Wrote {args.out}. It takes {takes["name"]}, {takes["dtype"]} ({", ".join(map(str, takes["shape"]))}), and '
        f'gives {" and ".join(summary["outputs"])}.\nAt batch sizes 1 and 7 its probabilities are within '
        f"{summary['difference']:.1e} of the model's."
    )
    if takes.get('steps_in_graph'):
        print('The resizing is inside, so it takes pictures of any height and width.')
    elif takes.get('steps'):
        print(f'Prepare each picture by these steps, whose backend is cv2 unless named: {takes["steps"]}')
