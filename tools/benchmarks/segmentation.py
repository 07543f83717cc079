"""A training step of two stock Cityscapes models with HCL, beside the stock step. Needs MMSegmentation."""

import argparse
import copy

import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmengine.structures import PixelData
from mmseg.datasets import CityscapesDataset
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from timing import Work, arguments, compare

from hcl_mm import Hierarchy
from hcl_mm.adapters.mmseg import CurriculumHook
from hcl_mm.engine.config import load_config

CLASSES = CityscapesDataset.METAINFO['classes']
CATEGORIES = {'flat': 2, 'construction': 3, 'object': 3, 'nature': 2, 'above': 1, 'human': 2, 'vehicle': 6}  # in order
CONFIGS = {
    'SegFormer-B0': 'mmseg::segformer/segformer_mit-b0_8xb1-160k_cityscapes-1024x1024.py',
    'FCN ResNet-18, with its auxiliary head': 'mmseg::fcn/fcn_r18-d8_4xb2-80k_cityscapes-512x1024.py',
}


def row(name: str, args: argparse.Namespace) -> None:
    """The config's own batch, at 512 x 512 with 19 classes, at the start of a run, while HCL still selects."""
    cfg = load_config(CONFIGS[name])
    size = cfg.train_dataloader.batch_size
    stock = revert_sync_batchnorm(MODELS.build(cfg.model)).to(args.device)
    ours = copy.deepcopy(stock)
    parents = [parent for parent, count in CATEGORIES.items() for _ in range(count)]
    hook = CurriculumHook(Hierarchy.from_edges(zip(parents, CLASSES)))
    loss = hook.start(hook.fit(ours, CLASSES))
    images = torch.randn(size, 3, 512, 512, device=args.device)
    labels = torch.randint(20, (size, 1, 512, 512))
    samples = [SegDataSample(gt_sem_seg=PixelData(data=mask.where(mask < 19, 255).to(args.device))) for mask in labels]
    first: list[torch.Tensor] = []

    def step_of(model: torch.nn.Module) -> Work:
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9)

        def step() -> torch.Tensor:
            optimizer.zero_grad(set_to_none=False)
            value = model.parse_losses(model(images, samples, mode='loss'))[0]
            value.backward()
            optimizer.step()
            if model is ours:
                loss.step(0)
            return value.detach()

        torch.manual_seed(0)
        first.append(step())  # which allocates the gradients and the optimiser's state
        return step

    steps = step_of(ours), step_of(stock)
    torch.testing.assert_close(*first)
    assert not loss.selected.all()
    compare(f'A step of {name}, with HCL; stock', *steps, args, 5)


if __name__ == '__main__':
    options = arguments(__doc__)
    init_default_scope('mmseg')
    for model_name in CONFIGS:
        if options.only in model_name:
            row(model_name, options)
