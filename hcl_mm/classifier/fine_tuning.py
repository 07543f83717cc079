"""Running a fit's fine-tune on MMEngine's Runner, from a config that stays beside the model."""

import hashlib
import shutil
import warnings
from copy import deepcopy
from pathlib import Path

import torch

from hcl_mm.classifier import recipes
from hcl_mm.classifier.options import FitOptions
from hcl_mm.classifier.planning import Plan
from hcl_mm.classifier.pool import Pool
from hcl_mm.device import default_device
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.engine.config import load_config
from hcl_mm.engine.runner import model_of
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.engine.seeding import kept_random_state
from hcl_mm.errors import HclWarning
from hcl_mm.functional.balance import is_skewed
from hcl_mm.heads.selection import Split
from hcl_mm.io.config_text import write_config
from hcl_mm.io.digests import protected_output
from hcl_mm.io.paths import data_root
from hcl_mm.samples.sample_list import write_sample_list


class FineTune:
    """A fit's fine-tune. One that was killed goes on where it stopped, if its data and its settings are the same.

    Args:
        name: The backbone.
        plan: The frozen encoder, and the schedule.
        pool: The labelled samples.
        split: Those to train on, and those to hold out.
        options: They give the folder, the seed and the loss.
    """

    def __init__(self, name: str, plan: Plan, pool: Pool, split: Split, options: FitOptions) -> None:
        self.name = name
        self.plan = plan
        self.options = options
        self.samples = {'train': pool.samples.take(split.train.numpy()), 'val': pool.samples.take(split.held.numpy())}
        train = self.samples['train']
        self.method = recipes.Method(
            outputs=len(train.classes),
            multi_label=pool.space.activation == 'sigmoid',
            has_tree=pool.space.hierarchy.depth > 1,
            unknown=train.unknown is not None,
            hcl=options.hcl,
            adjust=pool.space.activation == 'softmax' and is_skewed(train.counts()),
            difficulty=options.difficulty,
        )
        identity = [plan.cache.store.settings, plan.epochs, plan.depth, self.method, options.seed, train.classes]
        digest = hashlib.sha256(ascii([identity, pool.space.hierarchy.to_dict()]).encode())
        digest.update(pool.contents[split.train].tobytes() + pool.targets[split.train].numpy().tobytes())
        self._digest = digest.hexdigest()[:12]
        self.folder = Path(options.work_dir or data_root() / 'cache' / f'finetune-{self._digest}').absolute()

    def run(self) -> Encoder:
        """Train, and return the encoder on the frozen one's device."""
        frozen = self.plan.cache.encoder
        changes = {
            'work_dir': str(self.folder / f'run-{self._digest}'),
            'resume': 'auto',
            'progress': 'bar',
            'val_dataloader': None,  # the fit scores the held-out samples itself
            'val_evaluator': None,
            'val_cfg': None,
        }
        with warnings.catch_warnings(), kept_random_state(), torch.enable_grad(), default_device(frozen.mean.device):
            warnings.filterwarnings('ignore', '.* have no training sample', HclWarning)  # the fit has said so
            runner = build_runner(load_config(self._write_config(), changes), 'train_dataloader')
            run_training(runner)
        encoder = model_of(runner).encoder.requires_grad_(False)
        encoder.settings = frozen.settings
        return encoder.to(frozen.mean.device)

    def clean_up(self) -> None:
        """Delete the checkpoints, which serve only to resume. The config and the log stay, if they were asked for."""
        if self.options.work_dir is None:
            shutil.rmtree(self.folder)
        for checkpoint in self.folder.glob(f'run-{self._digest}/*.pth'):
            checkpoint.unlink()

    def _write_config(self) -> Path:
        plan = self.plan
        force = self.options.force or self.options.work_dir is None
        datasets = {}
        for split, samples in self.samples.items():
            file = self.folder / f'{split}.json'
            with protected_output(file, force):
                write_sample_list(file, samples)
            datasets[split] = dict(type='hcl_mm.SampleList', ann_file=str(file))
        weights = self.options.weights
        if weights and Path(weights).exists():
            weights = str(Path(weights).absolute())
        count = len(self.samples['train'])
        variables = recipes.light_recipe(
            datasets, count, self.method, self.name, plan.cache.encoder, weights, plan.epochs, plan.depth
        )
        variables['tokens'] = plan.cache.token_store is not None
        if variables['tokens']:
            for split in datasets:
                variables[f'{split}_dataloader']['num_workers'] = 0
        variables |= recipes.runtime(self.method, False, 1) | {'randomness': dict(seed=self.options.seed or 0)}
        config = self.folder / 'config.py'
        comment = 'Written by hcl-mm fit: its light fine-tune. hcl-mm train, compare and tools/dist_train.sh take it.'
        with protected_output(config, force):
            return write_config(config, comment, variables, force=True)


@torch.no_grad()
def partly_tuned(frozen: Encoder, tuned: Encoder, strength: float) -> Encoder:
    """An encoder between the two. Going part of the way keeps more of what pretraining taught (Wortsman et al. 2022).

    Args:
        frozen: Before the fine-tune.
        tuned: After it.
        strength: 0 gives the frozen weights, and 1 the tuned ones.
    """
    encoder = deepcopy(tuned)
    for parameter, start in zip(encoder.parameters(), frozen.parameters(), strict=True):
        parameter.lerp_(start, 1 - strength)
    encoder.repin()
    return encoder
