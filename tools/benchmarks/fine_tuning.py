"""An epoch of the light fine-tune on images, through the Runner. The photos are synthetic, and the weights random."""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from mmengine.config import Config
from PIL import Image
from timing import Work, arguments, compare
from training import epochs_of

from hcl_mm.device import default_device
from hcl_mm.engine.hardware import use_mixed_precision

CLASSES = 16
PHOTOS = 256
REPEATS = {'cuda': 16, 'cpu': 1}


def write_photos(folder: Path) -> None:
    """Smooth colours under fine noise, at 500 x 375 pixels."""
    random = np.random.default_rng(0)
    noise = random.integers(0, 16, (375, 500, 3), np.uint8)
    for number in range(PHOTOS):
        colours = Image.fromarray(random.integers(0, 240, (12, 16, 3), np.uint8)).resize((500, 375), 2)
        (folder / f'class{number % CLASSES}').mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(colours) + noise).save(folder / f'class{number % CLASSES}/{number}.jpg', quality=90)


def epoch(folder: str, args: argparse.Namespace, batch: int, workers: int | str, precision: str = 'bfloat16') -> Work:
    """Trains one more epoch of DINOv2-small at 224 pixels."""
    shared = dict(encoder=dict(name='facebook/dinov2-small', size=224), pretrained='random')
    photos = dict(type='hcl_mm.ImageFolderDataset', data_root=f'{folder}/photos')
    options = dict(tokens=False, augment=True, mirror=True, multi_label=False, repeat=REPEATS[args.device.type])
    head = dict(type='LinearClsHead', in_channels=384, num_classes=CLASSES)
    cfg = Config(
        dict(
            model=dict(type='hcl_mm.LightFineTune', **shared, head=head, bfloat16=precision == 'bfloat16'),
            train_dataloader=dict(
                batch_size=batch,
                num_workers=workers,
                dataset=dict(type='hcl_mm.FineTuneDataset', **shared, **options, dataset=photos),
                sampler=dict(type='DefaultSampler', shuffle=True),
                collate_fn=dict(type='hcl_mm.tensor_batch'),
            ),
            optim_wrapper=dict(optimizer=dict(type='AdamW', lr=3e-4, fused=True)),
            train_cfg=dict(by_epoch=True, max_epochs=100),
            default_hooks=dict(checkpoint=None),
            log_level='ERROR',
            work_dir=folder,
        )
    )
    if precision == 'float16':
        use_mixed_precision(cfg)
    return epochs_of(cfg, args)[0]


def main() -> None:
    args = arguments(__doc__)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict('os.environ', HCL_MM_DATA=folder),
        default_device(args.device),
    ):
        write_photos(Path(folder, 'photos'))
        name = f'{PHOTOS * REPEATS[args.device.type]:,} photos'
        sized = epoch(folder, args, 32, 'auto')
        compare(f'{name}, workers by the cores; 2 workers', sized, epoch(folder, args, 32, 2), args, 3)
        if args.device.type == 'cuda':
            compare(f'{name}, a batch of 128; of 32', epoch(folder, args, 128, 'auto'), sized, args, 3)
            exact = epoch(folder, args, 128, 'auto', 'float32')
            for half in ('bfloat16', 'float16'):
                compare(
                    f'{name}, a batch of 128, {half}; float32', epoch(folder, args, 128, 'auto', half), exact, args, 3
                )


if __name__ == '__main__':
    main()
