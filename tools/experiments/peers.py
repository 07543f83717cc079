"""The standard preset on grocery, from empty caches, beside what a user would otherwise write with timm.

The fine-tuned ResNet-18 gets the processor time that the preset took. Its learning rate is chosen on the validation
photos in shorter runs, whose time is not counted. Run it on one thread: OMP_NUM_THREADS=1.
"""

import os
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from common import SIZE, arguments, classifier_for, kept, print_table, splits_of, spread
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from torch import Tensor
from torchvision.transforms import v2

from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.samples.loading import DataReader

RATES = (3e-4, 1e-3, 3e-3)
MEAN = timm.data.IMAGENET_DEFAULT_MEAN
STD = timm.data.IMAGENET_DEFAULT_STD
Split = tuple[Tensor, Tensor]


def ours() -> dict[str, Any]:
    """Also the time of one embedding pass over the same photos, and a logistic regression on its class tokens."""
    splits = splits_of('grocery')
    passes = []

    def timed(cache: EncoderCache, files: dict[str, str], extract: Any = EncoderCache._extract) -> None:
        start = time.process_time()
        extract(cache, files)
        if files:
            passes.append((time.process_time() - start, cache))

    with tempfile.TemporaryDirectory() as folder:
        root = os.environ.get('HCL_MM_DATA', 'data')
        os.environ['HCL_MM_DATA'] = folder
        EncoderCache._extract = timed
        start = time.process_time()
        result = classifier_for('grocery').fit(**splits).result_
        seconds = time.process_time() - start
        ((embedding, cache),) = passes
        samples = DataReader().read_splits(*splits.values()).samples
        width = cache.encoder.widths[0]
        rows = {
            name: (normalize(cache.features(part.files)[:, :width]), part.labels.indices)
            for name, part in samples.items()
        }
        os.environ['HCL_MM_DATA'] = root
    models = [LogisticRegression(C=strength, max_iter=500).fit(*rows['train']) for strength in (10, 100, 1000, 10_000)]
    regression = 100 * max(models, key=lambda model: model.score(*rows['val'])).score(*rows['test'])
    return {'top1': result.test['class/top1'], 'seconds': seconds, 'embedding': embedding, 'regression': regression}


def fine_tune(train: Split, scored: Split, rate: float, seconds: float, seed: int) -> float:
    """All of ResNet-18 under AdamW with a warm-up and a cosine decay over the time, on random crops and mirrors."""
    torch.manual_seed(seed)
    network = timm.create_model('resnet18.a1_in1k', pretrained=True, num_classes=int(train[1].max()) + 1)
    network = network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    augment = v2.Compose([v2.RandomResizedCrop(SIZE, (0.5, 1)), v2.RandomHorizontalFlip()])
    scale = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])
    start = time.process_time()
    while (progress := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]['lr'] = rate * min(10 * progress + 0.01, (1 + np.cos(np.pi * progress)) / 2)
        rows = torch.randint(len(train[1]), (32,))
        images = scale(torch.stack([augment(image) for image in train[0][rows]]))
        F.cross_entropy(network(images), train[1][rows], label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
    network.eval()
    with torch.no_grad():
        answers = [network(scale(v2.Resize((SIZE, SIZE))(images))).argmax(1) for images in scored[0].split(64)]
    return 100 * float((torch.cat(answers) == scored[1]).float().mean())


def pixels_of(files: list[str]) -> Tensor:
    """``(N, 3, 160, 160)`` bytes."""
    return torch.from_numpy(np.stack([Image.open(file).convert('RGB').resize((160, 160)) for file in files])).movedim(
        3, 1
    )


def main() -> None:
    args = arguments(__doc__, 1, ['grocery']).parse_args()
    standard = kept(args.folder, 'peers-standard', ours)
    seconds = standard['seconds']
    samples = DataReader().read_splits(*splits_of('grocery').values()).samples
    data = {
        name: (pixels_of(part.files), torch.from_numpy(part.labels.indices).long()) for name, part in samples.items()
    }
    trial = partial(fine_tune, data['train'], data['val'], seconds=seconds / 6, seed=0)
    rate = max(RATES, key=lambda rate: kept(args.folder, f'peers-rate-{rate}', partial(trial, rate)))
    run = partial(fine_tune, data['train'], data['test'], rate, seconds)
    resnet = [kept(args.folder, f'peers-resnet-{seed}', partial(run, seed)) for seed in range(args.seeds)]
    rows = [
        ['fit --preset standard', f'{standard["top1"]:.1f}', f'{seconds:.0f}'],
        [f'ResNet-18, fine-tuned at a rate of {rate:g}', spread(resnet), f'{seconds:.0f}'],
        ['DINOv2 features and logistic regression', f'{standard["regression"]:.1f}', f'{standard["embedding"]:.0f}'],
    ]
    print_table(['Method', 'Test top-1', 'Processor seconds'], rows)


if __name__ == '__main__':
    main()
