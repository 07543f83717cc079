"""One training run: its config, the key that says whether it is done, and its record."""

import copy
import hashlib
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from hcl_mm import __version__
from hcl_mm.datasets.describe import build_dataset, describe, parts_of
from hcl_mm.datasets.features import FeatureDataset
from hcl_mm.datasets.overlap import ON_PURPOSE, count_seen, have_same_contents, identities_of, provenance_of
from hcl_mm.engine.config import as_list, is_type, load_config, plain
from hcl_mm.errors import HclError, warn
from hcl_mm.io.download import checksum
from hcl_mm.io.paths import locate
from hcl_mm.io.stored import stamp
from hcl_mm.leaderboard.records import RunRecord
from hcl_mm.leaderboard.spec import Spec
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import array_digest, content_ids
from hcl_mm.type_aliases import ConfigData, ConfigLike, Overrides

_PACKAGES = ('torch', 'numpy', 'mmengine', 'mmpretrain', 'onedl-mmengine', 'onedl-mmpretrain')
_SMALL_PRODUCTS = 1e11  # multiplications in the forward passes of a whole run
_FILE_ARGUMENTS = (
    'ann_file',
    'checkpoint',
    'classes',
    'file',
    'hierarchy',
    'load_from',
    'norms',
    'pretrained',
    'weights',
)


@dataclass(frozen=True)
class Job:
    """A run. ``split`` is the data that it is scored on; a run for ``'val'`` has no test data in its config.

    ``keeps`` lists what stays beside its record: ``.npz`` for its scores, ``.val.npz`` for those on the validation
    data too, and ``.pth`` for its weights. ``built`` has its data sets of feature rows beside their configs, as reading
    them takes longer than many a run.
    """

    label: str
    config: ConfigData
    seed: int
    split: str
    data_hash: str
    versions: dict[str, str]
    keeps: tuple[str, ...] = ()
    built: tuple[tuple[dict, Any], ...] = ()

    @property
    def is_small(self) -> bool:
        """Whether it is an MLP on feature rows that one core trains in seconds, or ``fit`` on a CPU."""
        if 'fit' in self.config:
            return self.config['fit'].get('device', 'cpu') == 'cpu'
        model = self.config['model']
        backbone = model.get('backbone') or {}
        rows = self.rows_of('train')
        if rows is None or not is_type(backbone, 'MLP') or 'Amp' in str(self.config['optim_wrapper'].get('type')):
            return False
        widths = [rows.data.features.shape[1], *backbone.get('hidden_channels', (800,)), len(rows.data.classes)]
        loop = self.config['train_cfg']
        samples = len(rows) * loop.get('max_epochs', 0)
        samples += loop.get('max_iters', 0) * self.config['train_dataloader'].get('batch_size', 1)
        return samples * sum(inputs * outputs for inputs, outputs in pairwise(widths)) < _SMALL_PRODUCTS

    @cached_property
    def key(self) -> str:
        """Changes with the config, the data and the versions, but not with the row's name."""
        content = json.dumps([self.config, self.split, self.data_hash, self.versions], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:20]

    def rows_of(self, split: str) -> FeatureDataset | None:
        """A split's data set, if it is of feature rows."""
        return next((dataset for config, dataset in self.built if config == _data_of(self.config, split)), None)

    def record(self, **results: Any) -> RunRecord:
        """What is stored of the run."""
        fields = {name: value for name, value in vars(self).items() if name not in ('keeps', 'built', 'key')}
        return cast(RunRecord, stamp('leaderboard-run') | {'key': self.key} | results | fields)


class Datasets:
    """Builds data sets, and each one of feature rows only once."""

    def __init__(self) -> None:
        self._built: list[tuple[Any, FeatureDataset]] = []

    def build(self, config: ConfigLike) -> Any:
        """The data set of a config."""
        for earlier_config, dataset in self._built:
            if earlier_config == config:
                return dataset
        dataset = build_dataset(config)
        if isinstance(dataset, FeatureDataset):
            self._built.append((copy.deepcopy(config), dataset))
        return dataset


class _ReadSplit(NamedTuple):
    identities: SampleTable
    labels_digest: str
    rows: FeatureDataset | None


class JobMaker:
    """Makes a spec's jobs, reading each config and hashing each file once.

    Args:
        spec: The leaderboard's spec.
        folder: The leaderboard's folder.
        keeps_outputs: Have the runs on the test data keep their scores, and the first seed's its weights.
        datasets: Builds the data sets, some of which it may hold already.
    """

    def __init__(
        self,
        spec: Spec,
        folder: Path = Path('work_dirs'),
        keeps_outputs: bool = False,
        datasets: Datasets | None = None,
    ) -> None:
        self.spec = spec
        self.folder = folder.resolve()
        self.keeps_outputs = keeps_outputs
        self._datasets = datasets or Datasets()
        self._samples: dict[str, _ReadSplit | None] = {}
        self.versions = {'hcl_mm': f'{__version__}+{_source_digest()}', 'python': platform.python_version()} | dict(
            _versions()
        )
        self._configs = {name: _merged(dataset.config) for name, dataset in spec.datasets.items()}
        self._hashes: dict[Path, str] = {}

    def config(self, dataset: str, method: str, point: Overrides, seed: int, refit: bool = False) -> Config:
        """The config of a method at a point of its grid. In an option's text, ``{seed}`` stands for the seed."""
        return Config(self._variables(dataset, method, point, seed, refit))

    def _variables(self, dataset: str, method: str, point: Overrides, seed: int, refit: bool = False) -> ConfigData:
        data = self.spec.datasets[dataset]
        cfg = copy.deepcopy(self._configs[dataset])
        for options in (
            self.spec.options,
            data.options,
            self.spec.methods[method].options,
            point,
            *[data.refit] * refit,
        ):
            for key, value in options.items():
                seeded = value.replace('{seed}', str(seed)) if isinstance(value, str) else value
                _set(cfg, key, seeded, f'{self.spec.path}, {method} on {dataset}')
        return cfg

    def job(self, dataset: str, method: str, point: Overrides, seed: int, split: str) -> Job:
        """Its run. Splits that overlap are refused here, before anything is trained."""
        refit = split == 'test' and bool(self.spec.datasets[dataset].refit)
        cfg = self._variables(dataset, method, point, seed, refit)
        if not cfg.get(f'{split}_dataloader'):
            raise HclError(f'{self.spec.path}: the config of {dataset} has no {split}_dataloader. Add one.')
        config = plain(cfg)
        is_chosen = split == 'val' and self.spec.split == 'test'
        if (is_chosen or refit) and self._tests_on_validation(config):
            raise HclError(
                f'{self.spec.path}: {dataset} tests on its validation data, so a grid or a refit would use the test '
                'data. Give its config a test set of its own, or set split: val.'
            )
        self._check_overlap(config, [('train', split), *[('train', 'test'), ('val', 'test')] * is_chosen], dataset)
        is_kept = self.keeps_outputs and split == 'test'
        scored = ('val', 'test') if is_kept else (split,)
        for other in {'val', 'test'}.difference(scored):
            config |= {f'{other}_{part}': None for part in ('cfg', 'dataloader', 'evaluator')}
        config |= {
            'randomness': {**config.get('randomness', {}), 'seed': seed},
            'resume': False,
            'progress': False,
            'log_level': 'WARNING',
        }
        config['default_hooks'] = {**config.get('default_hooks', {}), 'checkpoint': None}
        config['train_cfg'] = {**config['train_cfg'], 'val_interval': 10**9}
        config |= {f'{name}_evaluator': as_list(config[f'{name}_evaluator']) for name in scored}
        config.pop('work_dir', None)
        digests = list(map(self._hash, _named_files(config)))  # in order, so that files cannot trade places
        splits = {name: data for name in ('train', *scored) if (data := self._samples_of(config, name))}
        digests += [array_digest(content_ids(data.identities)) + data.labels_digest for data in splits.values()]
        data_hash = hashlib.sha256(''.join(digests).encode()).hexdigest()[:20]
        label = f'{method} on {dataset}, seed {seed}' + (f', {describe_point(point)}' if point else '')
        built = tuple((_data_of(config, name), data.rows) for name, data in splits.items() if data.rows is not None)
        keeps = ('.npz', '.val.npz', *['.pth'] * (seed == self.spec.seeds[0])) if is_kept else ()
        return Job(label, config, seed, split, data_hash, self.versions, keeps, built)

    def tests_on_validation(self, dataset: str) -> bool:
        """Whether the config has one data set for both, as most of MMPretrain's have."""
        methods = [method for name, method in self.spec.pairs() if name == dataset]
        return bool(methods) and self._tests_on_validation(
            plain(self._variables(dataset, methods[0], {}, self.spec.seeds[0]))
        )

    def _tests_on_validation(self, config: ConfigData) -> bool:
        val, test = (self._samples_of(config, split) for split in ('val', 'test'))
        if val and test and len(val.identities):
            return have_same_contents(val.identities, test.identities)
        return bool(config.get('val_dataloader')) and _data_of(config, 'val') == _data_of(config, 'test')

    def _check_overlap(self, config: ConfigData, pairs: list[tuple[str, str]], dataset: str) -> None:
        """Samples that separate files share are counted by each run, but for those of the validation and test data."""
        for first, second in pairs:
            if (seen := self._samples_of(config, first)) and (scored := self._samples_of(config, second)):
                try:
                    provenance = provenance_of(seen.identities)
                    count = count_seen(scored.identities, provenance, second, first, config.get(ON_PURPOSE, False))
                except HclError as error:
                    raise HclError(f'{self.spec.path}, {dataset}: {error}') from None
                if count and first == 'val':
                    warn(
                        f'{dataset}: {count} test samples are also in the validation data, which chooses the settings.'
                    )

    def _samples_of(self, config: ConfigData, split: str) -> _ReadSplit | None:
        """Each split is read once. Data that cannot be read is left for the run to report."""
        dataset = _data_of(config, split)
        if (key := json.dumps(dataset, sort_keys=True)) not in self._samples:
            try:
                import_modules_from_strings(**config.get('custom_imports') or {'imports': None})
                built = self._datasets.build(dataset)
                has_rows = isinstance(built, FeatureDataset) and built.data.features is not None
                rows = built if has_rows else None
                self._samples[key] = _ReadSplit(identities_of(built), _labels_digest(built), rows)
            except Exception:
                self._samples[key] = None
        return self._samples[key]

    def _hash(self, path: Path) -> str:
        if path not in self._hashes:
            self._hashes[path] = checksum(path)
        return self._hashes[path]


def describe_point(point: Overrides) -> str:
    """A grid point in a few words, such as ``lr 0.01, gamma 2``."""
    return ', '.join(f'{key.rpartition(".")[2]} {value}' for key, value in point.items())


def _data_of(config: ConfigData, split: str) -> ConfigData:
    dataset = (config.get(f'{split}_dataloader') or {}).get('dataset', {})
    return {key: value for key, value in dataset.items() if key not in ('pipeline', 'test_mode')}


def _merged(files: list[Any]) -> ConfigData:
    cfg = Config()
    for file in files:
        cfg.merge_from_dict(load_config(file).to_dict(), allow_list_keys=False)
    return cfg.to_dict()


def _set(cfg: Any, key: str, value: Any, place: str) -> None:
    """Replace what stands at a dotted key. Unlike a merge, a new loss does not keep the old one's arguments."""
    *above, last = key.split('.')
    try:
        for part in above:
            cfg = cfg[int(part)] if isinstance(cfg, list) else cfg[part]
        cfg[int(last) if isinstance(cfg, list) else last] = copy.deepcopy(value)
    except (KeyError, IndexError, TypeError, ValueError):
        raise HclError(f'{place}: the config has no place for the option {key}. Check its spelling.') from None


def _named_files(value: Any) -> Iterator[Path]:
    """The files that a config's arguments for files name, such as a taxonomy or weights. Data sets tell their own."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key in _FILE_ARGUMENTS and isinstance(item, str):
                path = locate(item.removeprefix('safetensors://'))
                yield from [path] if os.path.isfile(path) else []
            else:
                yield from _named_files(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_files(item)


def _labels_digest(dataset: Any) -> str:
    digest = hashlib.sha256()
    for part in parts_of(dataset):
        with suppress(HclError):  # a data set without class names
            samples = describe(part)
            digest.update(ascii([samples.classes, samples.hierarchy and samples.hierarchy.to_dict()]).encode())
            for marks in (samples.labels, samples.unknown):
                digest.update(b'' if marks is None else array_digest(marks.indices, marks.indptr).encode())
    return digest.hexdigest()


def _source_digest() -> str:
    """Tells one commit from another under the same version number."""
    files = sorted(file for file in Path(__file__).parents[1].rglob('*.py') if 'configs' not in file.parts[-4:])
    return hashlib.sha256(b''.join(file.read_bytes() for file in files)).hexdigest()[:8]


def _versions() -> Iterator[tuple[str, str]]:
    for package in _PACKAGES:
        try:
            yield package, importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
