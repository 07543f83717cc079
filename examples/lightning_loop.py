"""HCL under Lightning, whose checkpoints then hold the curriculum: python examples/lightning_loop.py"""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from hcl_mm import Hierarchy
from hcl_mm.nn import HCLoss

SHAPES = {'loop': '0689', 'hook': '235', 'stem': '147'}  # model-labelled


class Digits(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        tree = Hierarchy.from_paths((shape, digit) for shape, digits in SHAPES.items() for digit in digits)
        self.model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        self.loss = HCLoss(tree, classes=list('0123456789'), activation='softmax')

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.loss(self.model(batch[0]), batch[1])

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:  # once, however many batches add up
        self.loss.step((self.global_step + 1) / self.trainer.estimated_stepping_batches)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.01)


if __name__ == '__main__':
    lightning.seed_everything(0)
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    images, module = pixels.float() / 16, Digits()
    trainer = lightning.Trainer(max_epochs=10, logger=False, default_root_dir='work_dirs/lightning')
    trainer.fit(module, DataLoader(TensorDataset(images[:1500], labels[:1500]), 50, shuffle=True))
    print(f'held-out accuracy {(module.model(images[1500:]).argmax(1) == labels[1500:]).float().mean():.3f}')
