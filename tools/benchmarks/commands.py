"""The processor time and the peak memory of whole commands on large synthetic data.

suggest and audit get 10,000 and 100,000 tiny photos whose features are cached, and calibrate 10,000 classes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.io.config_text import write_config
from hcl_mm.io.digests import file_digests
from hcl_mm.samples.item import as_items
from hcl_mm.samples.looks import read_looks

# A child's ru_maxrss starts at its parent's, so the command reports its own peak.
MEASURED = "import timing, hcl_mm.cli; assert not hcl_mm.cli.main(); print(timing._status('VmHWM'))"


def measure(name: str, *arguments: object) -> None:
    """Run a command on one thread, and print its row."""
    paths = os.pathsep.join(filter(None, [str(Path(__file__).parent.absolute()), os.environ.get('PYTHONPATH')]))
    before = sum(os.times()[2:4])
    command = [sys.executable, '-c', MEASURED, *map(str, arguments)]
    printed = subprocess.check_output(command, env=os.environ | {'OMP_NUM_THREADS': '1', 'PYTHONPATH': paths})
    print(f'| {name} | {sum(os.times()[2:4]) - before:.0f} | {int(printed.split()[-1]) / 1024:,.0f} |', flush=True)


def labelling(folder: Path) -> None:
    """100 classes, whose features are noisy copies of a random vector each."""
    random = np.random.default_rng(0)
    cache = EncoderCache(Encoder.pretrained('facebook/dinov2-small', 112))
    width = sum(cache.encoder.widths)
    for label in range(100):
        centre = random.normal(size=width)
        for part, count in (('few', 100), ('more', 900)):
            (folder / part / str(label)).mkdir(parents=True)
            files = [str(folder / part / f'{label}/{number}.bmp') for number in range(count)]
            for file in files:
                Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(file)
            rows = (centre + 3 * random.standard_normal((count, width), np.float32)).astype('<f4')
            cache.store.put(dict(zip(file_digests(files), map(bytes, rows))))
    read_looks(as_items(folder.glob('*/*/*.bmp')))
    for count, photos in (('10,000', [folder / 'few']), ('100,000', [folder / 'few', folder / 'more'])):
        options = ['--size', 112, '--no-int8', '-o', folder / 'out.csv', '--force']
        measure(f'suggest 200 of {count} photos', 'suggest', *photos, '--count', 200, *options)
        measure(f'audit {count} photos', 'audit', *photos, *options)


def calibrating(folder: Path) -> None:
    """A linear softmax head on 64 features, in a tree of 10,100 nodes, with 20,000 validation rows."""
    random = np.random.default_rng(0)
    names = np.array([f'{label // 100}/{label}' for label in range(10_000)])
    (folder / 'tree.txt').write_text('\n'.join(names))
    centres = random.normal(size=(len(names), 64))
    loaders = {}
    for split, copies in (('train', 1), ('val', 2)):
        rows = np.tile(centres, (copies, 1)) + random.normal(size=(copies * len(names), 64))
        np.savez(folder / f'{split}.npz', features=rows, labels=np.tile(names, copies))
        files = dict(ann_file=str(folder / f'{split}.npz'), hierarchy=str(folder / 'tree.txt'))
        dataset = dict(type='hcl_mm.NpzDataset', **files, multi_label=False)
        sampler = dict(type='DefaultSampler', shuffle=True)
        loaders[split] = dict(
            batch_size=500, dataset=dataset, sampler=sampler, collate_fn=dict(type='hcl_mm.tensor_batch')
        )
    backbone = dict(type='hcl_mm.MLP', in_channels=64, hidden_channels=[])
    head = dict(type='LinearClsHead', in_channels=64, num_classes=len(names))
    variables = dict(
        model=dict(type='hcl_mm.FeatureClassifier', backbone=backbone, head=head),
        train_dataloader=loaders['train'],
        optim_wrapper=dict(optimizer=dict(type='Adam', lr=0.05)),
        train_cfg=dict(by_epoch=True, max_epochs=1),
        log_level='ERROR',
    )
    config = write_config(folder / 'train.py', 'Synthetic.', variables)
    subprocess.run(
        [sys.executable, '-m', 'hcl_mm', 'train', config, '--work-dir', folder], check=True, capture_output=True
    )
    config = write_config(folder / 'val.py', 'Synthetic.', variables | {'val_dataloader': loaders['val']})
    arguments = [config, folder / 'epoch_1.pth', '--accuracy', 0.95, '-o', folder / 'model.pth']
    measure('calibrate 10,000 classes on 20,000 rows', 'calibrate', *arguments)


def main() -> None:
    parts = {part.__name__: part for part in (labelling, calibrating)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', nargs='+', choices=parts, default=list(parts))
    print('| Command | Seconds | Peak MB |\n|---|---|---|')
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            os.environ['HCL_MM_DATA'] = folder
            parts[name](Path(folder))


if __name__ == '__main__':
    main()
