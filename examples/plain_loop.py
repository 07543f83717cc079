"""HCL in a plain PyTorch loop, with no OpenMMLab: python examples/plain_loop.py"""

from collections.abc import Iterator, Sequence

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from hcl_mm import Hierarchy
from hcl_mm.nn import HCLoss

Batches = Sequence[Sequence[Tensor]]


def fit(model: nn.Module, loss: HCLoss, optimizer: torch.optim.Optimizer, first: Batches, batches: Batches) -> Iterator:
    """Train on the batches, and yield each step's loss."""
    with torch.no_grad():  # optional: select before the first step, from the untrained model
        for x, y in first:
            loss(model(x), y)
    loss.step(0)
    for step, (x, y) in enumerate(batches):
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.step((step + 1) / len(batches))
        yield value.detach()


if __name__ == '__main__':
    torch.manual_seed(0)
    shapes = {'loop': '0689', 'hook': '235', 'stem': '147'}  # model-labelled
    tree = Hierarchy.from_paths((shape, digit) for shape, digits in shapes.items() for digit in digits)
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = pixels.float() / 16
    batches = list(zip(images[:1500].split(50), labels[:1500].split(50)))

    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    loss = HCLoss(tree, classes=list('0123456789'), activation='softmax', samples=1500)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for step, value in enumerate(fit(model, loss, optimizer, batches, batches * 10)):
        if step % 30 == 0:
            print(f'step {step}: loss {value:.3f}, {int(loss.selected.sum())} of {len(tree)} nodes selected')
    print(f'held-out accuracy {(model(images[1500:]).argmax(1) == labels[1500:]).float().mean():.3f}')
