"""``train`` and ``test``, with MMPretrain's flags."""

import argparse
import os
from pathlib import Path
from typing import Any

from hcl_mm import compat
from hcl_mm.cli.common import (
    add_command,
    add_config,
    add_output,
    logs_aside,
    needs,
    positive,
    print_metrics,
    read_config,
)
from hcl_mm.errors import HclError
from hcl_mm.io.ranks import group_rank, together
from hcl_mm.launcher import detect_launcher, end_process_group


def add_commands(commands: Any) -> None:
    """Add ``train`` and ``test``."""
    training = add_command(commands, 'train', train)
    testing = add_command(commands, 'test', test)
    for parser in (training, testing):
        add_config(parser)
        parser.add_argument('--work-dir', help='the folder for logs, checkpoints and metrics.json')
        parser.add_argument('--amp', action='store_true', help='use mixed precision')
        parser.add_argument('--no-pin-memory', action='store_true', help='do not pin batches in memory')
        parser.add_argument(
            '--launcher',
            choices=['none', 'pytorch', 'slurm', 'mpi'],
            help='job launcher; torchrun needs no flag',
        )
        parser.add_argument('--local_rank', '--local-rank', type=int, default=0, help=argparse.SUPPRESS)
    training.add_argument(
        '--resume',
        nargs='?',
        const='auto',
        metavar='CHECKPOINT',
        help='resume from this checkpoint, or from the latest one',
    )
    training.add_argument('--verbose', action='store_true', help='print the whole log, in place of a progress bar')
    training.add_argument('--log-to', choices=compat.LOGGERS, help='also log there; by default nothing is sent')
    training.add_argument('--no-validate', action='store_true', help='skip validation')
    training.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size')
    training.add_argument('--no-persistent-workers', action='store_true', help='end the workers after each pass')
    testing.add_argument('checkpoint', help='the checkpoint to score')
    add_output(testing, 'write the scores: .npz or .csv for hcl-mm score, or .pkl as MMPretrain does')
    testing.add_argument('--out-item', choices=['pred', 'metrics'], help='what --out holds; pred by default')
    testing.add_argument('--tta', action='store_true', help='average over each image and its mirror image')
    testing.add_argument('--ten-crop', action='store_true', help='average over ten crops, in place of the centre crop')
    testing.add_argument('--show', action='store_true', help='show predictions in a window')
    testing.add_argument('--show-dir', help='save predictions drawn on the images here')
    testing.add_argument('--interval', type=positive, help='draw every so many samples')
    testing.add_argument('--wait-time', type=float, help='seconds to show each window; 2 by default')


@together()
def train(args: argparse.Namespace) -> None:
    """Train a config."""
    with logs_aside(args.json):
        cfg = _configured(args)
        from hcl_mm.engine.hardware import use_mixed_precision
        from hcl_mm.engine.running import train

        if args.no_validate:
            cfg.val_cfg = None
            cfg.val_dataloader = None
            cfg.val_evaluator = None
        if args.amp:
            use_mixed_precision(cfg)
        if args.log_to:
            cfg.log_to = args.log_to
        if args.resume == 'auto':
            cfg.merge_from_dict({'resume': 'auto'})
        elif args.resume:
            cfg.merge_from_dict({'resume': True, 'load_from': args.resume})
        if args.auto_scale_lr:
            if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
                raise HclError(
                    f'{args.config}: --auto-scale-lr needs auto_scale_lr = dict(base_batch_size=...). Add it.'
                )
            cfg.auto_scale_lr.enable = True
        cfg.progress = not args.verbose
        metrics = train(cfg)
    _finish(metrics, args, cfg.get('work_dir') or f'work_dirs/{Path(cfg.filename).stem}')


@together()
def test(args: argparse.Namespace) -> None:
    """Score a checkpoint on a config's test data."""
    needs(args, 'out_item', args.out, '--out')
    needs(args, 'interval', args.show or args.show_dir, '--show or --show-dir')
    needs(args, 'wait_time', args.show, '--show')
    with logs_aside(args.json):
        cfg = _configured(args)
        from hcl_mm.engine.config import as_list, project_of
        from hcl_mm.engine.running import test

        writes_scores = args.out and args.out_item != 'metrics' and args.out.lower().endswith(('.npz', '.csv'))
        if project_of(cfg) and (writes_scores or args.tta or args.ten_crop or args.show or args.show_dir):
            raise HclError(
                f'{args.config}: --tta, --ten-crop, --show, --show-dir and scores in .npz or .csv are for MMPretrain. '
                f"Use {project_of(cfg)}'s own tools/test.py."
            )
        if args.amp:
            cfg.test_cfg.fp16 = True
        if args.show or args.show_dir:
            visualization = dict(
                enable=True,
                show=args.show,
                out_dir=args.show_dir,
                interval=args.interval or 1,
                wait_time=2 if args.wait_time is None else args.wait_time,
            )
            cfg.merge_from_dict({'default_hooks.visualization': dict(type='VisualizationHook', **visualization)})
        if args.tta or args.ten_crop:
            from hcl_mm.engine.views import use_views

            use_views(cfg, args.ten_crop)
        if args.out and args.out_item != 'metrics':
            if not args.out.lower().endswith(('.npz', '.csv', '.pkl', '.pickle')):
                raise HclError(
                    f'--out {args.out}: scores go in .npz, .csv or .pkl. For metrics add --out-item metrics.'
                )
            if writes_scores:
                dump = dict(type='hcl_mm.DumpScores', path=args.out)
            else:
                dump = dict(type='DumpResults', out_file_path=args.out)
            cfg.test_evaluator = [*as_list(cfg.get('test_evaluator')), dump]
        metrics = test(cfg, args.checkpoint)
    if args.out and args.out_item == 'metrics' and group_rank()[0] == 0:
        import mmengine

        from hcl_mm.io.atomic import atomic_path

        with atomic_path(args.out) as partial:
            mmengine.dump(metrics, partial)
    _finish(metrics, args)


def _configured(args: argparse.Namespace) -> Any:
    cfg = read_config(args)
    from hcl_mm.device import gpu_count
    from hcl_mm.engine.config import LOADERS

    if args.amp and args.command == 'train' and not gpu_count():
        raise HclError('--amp needs a GPU for training. Drop the flag.')
    cfg.launcher = args.launcher or ('pytorch' if detect_launcher() == 'pytorch' else 'none')
    if cfg.launcher == 'pytorch':  # Slurm and MPI have their own variables, which this one would overrule
        os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    if args.work_dir:
        cfg.work_dir = args.work_dir
    for loader in filter(None, map(cfg.get, LOADERS)):
        if args.no_pin_memory:
            loader['pin_memory'] = False
        ends_workers = getattr(args, 'no_persistent_workers', False)
        loader['persistent_workers'] = loader.get('persistent_workers', True) and not ends_workers
    return cfg


def _finish(metrics: dict[str, float], args: argparse.Namespace, work_dir: str | None = None) -> None:
    if group_rank()[0] == 0:
        print_metrics(metrics, args.json)
        if work_dir and not args.json:
            note = 'These are of the validation data. ' if metrics else ''
            print(f'{note}The checkpoints and the log are in {work_dir}')
    end_process_group()
