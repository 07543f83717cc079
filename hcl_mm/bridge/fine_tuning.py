"""Running a fit's fine-tune on MMEngine's Runner, from a config that stays beside the model."""

import hashlib
import logging
import math
import shlex
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from mmengine.config import Config
from PIL import Image

from hcl_mm.bridge import recipes
from hcl_mm.classifier.planning import Plan
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.datasets.fine_tune import reusing
from hcl_mm.device import default_device, has_fast_bfloat16, with_float64
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.engine.config import load_config
from hcl_mm.engine.hardware import samples_that_fit, use_mixed_precision
from hcl_mm.engine.runner import model_of
from hcl_mm.engine.running import build_runner, run_training
from hcl_mm.engine.seeding import kept_random_state
from hcl_mm.errors import HclError, HclWarning
from hcl_mm.functional.balance import is_skewed
from hcl_mm.heads.selection import Split
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.config_text import write_config
from hcl_mm.io.digests import protected_output
from hcl_mm.io.paths import data_root
from hcl_mm.io.ranks import gathered, group_rank, together
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.sample_list import write_sample_list


class FineTune:
    """A fit's fine-tune. One that was killed goes on where it stopped, if its data and its settings are the same."""

    def __init__(
        self,
        name: str,
        plan: Plan,
        table: SampleTable,
        space: LabelSpace,
        split: Split,
        recipe: Recipe,
        workspace: Workspace,
    ) -> None:
        self.name = name
        self.plan = plan
        self.recipe = recipe
        self.workspace = workspace
        self.samples = {'train': table.take(split.train.numpy()), 'val': table.take(split.held.numpy())}
        train = self.samples['train']
        self.objective = recipes.Objective(
            outputs=len(train.classes),
            multi_label=space.activation == 'sigmoid',
            has_tree=space.hierarchy.depth > 1,
            unknown=train.unknown is not None,
            hcl=bool(recipe.hcl),
            adjust=space.activation == 'softmax' and is_skewed(train.counts()),
            difficulty=bool(recipe.difficulty),
        )
        identity = [plan.cache.store.settings, plan.epochs, plan.depth, self.objective, recipe.seed, train.classes]
        identity.append(plan.cache.encoder.device.type)  # which the batches and the augmentation follow
        digest = hashlib.sha256(ascii([identity, space.hierarchy.to_dict()]).encode())
        digest.update(content_ids(train).tobytes() + train.marks().indptr.tobytes() + train.marks().indices.tobytes())
        self._digest = digest.hexdigest()[:12]
        self.folder = Path(workspace.work_dir or data_root() / 'cache' / f'finetune-{self._digest}').absolute()

    @together()  # MMEngine's Runner uses any group that there is
    def run(self) -> Encoder:
        """Train, and return the encoder on the frozen one's device."""
        frozen = self.plan.encoder
        device = with_float64(frozen.device)
        with warnings.catch_warnings(), kept_random_state(), torch.enable_grad(), default_device(device):
            warnings.filterwarnings('ignore', '.* have no training sample', HclWarning)  # the fit has said so
            cfg = self._for_this_machine(self._shared_config())
            with reusing(frozen):
                runner = build_runner(cfg, 'train_dataloader')
                run_training(runner)  # which is when the data set is built
        for handler in [handler for handler in runner.logger.handlers if isinstance(handler, logging.FileHandler)]:
            runner.logger.removeHandler(handler)
            handler.close()  # Windows deletes no open file
        encoder = model_of(runner).encoder.requires_grad_(False)
        encoder.settings = frozen.settings
        return encoder.to(frozen.device)

    @together()
    def clean_up(self) -> None:
        """Delete the checkpoints, which serve only to resume. The config and the log stay, if they were asked for."""
        if group_rank()[0] > 0:
            return
        if self.workspace.work_dir is None and self.workspace.log_to is None:
            shutil.rmtree(self.folder)
        for checkpoint in self.folder.glob(f'run-{self._digest}*/*.pth'):
            checkpoint.unlink()

    def _for_this_machine(self, config: Path) -> Config:
        """The file holds nothing of the device or of the ranks, so that it can be trained anywhere."""
        frozen = self.plan.cache.encoder
        ranks = group_rank()[1]
        has_tokens = self.plan.cache.token_store is not None
        changes = {
            'work_dir': str(self.folder / f'run-{self._digest}'),
            'resume': 'auto',
            'progress': 'bar',
            'log_to': self.workspace.log_to,
            'launcher': 'pytorch' if ranks > 1 else 'none',  # whichever it was, the group has started
            'tokens': has_tokens,
            'val_dataloader': None,  # the fit scores the held-out samples itself
            'val_evaluator': None,
            'val_cfg': None,
        }
        cfg = load_config(config, changes)
        loader = cfg.train_dataloader
        loader.batch_size = max(1, loader.batch_size // ranks)
        if has_tokens:
            loader.num_workers = 0
        if frozen.device.type == 'cuda':
            room = min(gathered(samples_that_fit(frozen, self.plan.depth)))
            steps = 1 << math.ceil(math.log2(max(1, loader.batch_size / room)))
            loader.batch_size = max(1, loader.batch_size // steps)
            if steps > 1:  # its checkpoints count other iterations
                cfg.optim_wrapper.accumulative_counts = steps
                cfg.work_dir += f'-in-{steps}-parts'
            if not has_fast_bfloat16(frozen.device):
                use_mixed_precision(cfg)
        if self.workspace.log_to == 'tensorboard':
            self.workspace.say(f'To watch the fine-tune, run: tensorboard --logdir {shlex.quote(cfg.work_dir)}')
        return cfg

    def _shared_config(self) -> Path:
        """The first rank writes it. The others need its checkpoints too, to resume."""
        config = gathered(self._write_config() if group_rank()[0] == 0 else None)[0]
        assert config is not None
        if not all(gathered(config.exists())):
            raise HclError(
                f'{self.folder}: not every rank can see it. Write the model to a folder that all nodes share.'
            )
        return config

    def _write_config(self) -> Path:
        plan = self.plan
        force = self.workspace.force or self.workspace.work_dir is None
        datasets = {}
        for split, samples in self.samples.items():
            file = self.folder / f'{split}.json'
            with protected_output(file, force):
                write_sample_list(file, _with_files(samples, self.folder / 'images'))
            datasets[split] = dict(type='hcl_mm.SampleList', ann_file=str(file))
        weights = self.recipe.weights
        if weights and Path(weights).exists():
            weights = str(Path(weights).absolute())
        count = len(self.samples['train'])
        variables = recipes.light_recipe(
            datasets, count, self.objective, self.name, plan.encoder, weights, plan.epochs, plan.depth
        )
        if plan.cache.encoder.is_int8:
            for split in datasets:
                variables[f'{split}_dataloader']['dataset']['int8'] = True
        variables |= recipes.runtime(self.objective, False, 1) | {'randomness': dict(seed=self.recipe.seed or 0)}
        config = self.folder / 'config.py'
        comment = 'Written by hcl-mm fit: its light fine-tune. hcl-mm train, compare and tools/dist_train.sh take it.'
        with protected_output(config, force):
            return write_config(config, comment, variables, force=True)


def _with_files(table: SampleTable, folder: Path) -> SampleTable:
    """A config can only name files, so images in memory are saved."""
    items = list(table.items or ())
    for row, item in enumerate(items):
        if item.file is None:
            file = folder / f'{item.photo.key()}.png'
            with atomic_path(file) as partial:
                Image.fromarray(item.photo.load()[0]).save(partial, compress_level=1)
            items[row] = replace(item, source=str(file))
    return replace(table, items=items)
