"""What is computed from a config's data before training: features, keyframes and class difficulty."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
from mmengine.config import Config

from hcl_mm.datasets.describe import build_dataset, describe
from hcl_mm.datasets.extractor import feature_cache
from hcl_mm.datasets.video import LoadFrames
from hcl_mm.difficulty import DifficultyWeights
from hcl_mm.engine import DifficultyHook
from hcl_mm.engine.binding import bind_to
from hcl_mm.engine.config import LOADERS, as_list, innermost, is_type
from hcl_mm.engine.sizing import fill_auto
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.features.npz import write_arrays
from hcl_mm.formats.per_class import Records
from hcl_mm.models.loss import build_module
from hcl_mm.type_aliases import ConfigData, Keywords
from hcl_mm.video.clips import read_keyframes
from hcl_mm.video.keyframe_cache import fill_cache


class FeatureSummary(TypedDict):
    """One split's counts of ``samples`` and ``features``, its ``cache``, and the .npz ``file`` if one was written."""

    samples: int
    features: int
    cache: str
    file: NotRequired[str]


class KeyframeSummary(TypedDict):
    """How many ``clips`` were checked, the fault of each ``bad`` one, and the folders of the ``caches``."""

    clips: int
    bad: dict[str, str]
    caches: list[str]


def extract_features(cfg: Config, extractor: Keywords, out: str | Path | None = None) -> dict[str, FeatureSummary]:
    """Fill the feature cache for every split; with ``out``, also write each split there as an .npz file.

    Args:
        cfg: The config.
        extractor: Changes to the settings of the config's ``CachedFeatureDataset`` or ``DifficultyHook``.
        out: The folder for the .npz files.
    """
    summaries: dict[str, FeatureSummary] = {}
    for split, config in _datasets(cfg):
        if is_type(config, 'CachedFeatureDataset'):
            settings = {**config.get('extractor', {}), **extractor}
            config['extractor'] = settings
        else:
            settings = {**_hook_options(cfg).get('extractor', {}), **extractor}
        data = describe(build_dataset(config))
        cache = feature_cache(**settings)
        if data.files is None:
            raise HclError(f'{data.source}: has no images or clips to extract features from.')
        blocks = [block if out else block[:0] for block in cache.read(data.files)]
        summaries[split] = {'samples': len(data), 'features': blocks[0].shape[1], 'cache': str(cache.path)}
        if out:
            path = Path(out) / f'{split}.npz'
            summaries[split]['file'] = str(path)
            arrays = dict(
                features=np.concatenate(blocks), labels=data.labels.toarray(), classes=data.classes, ids=data.ids
            )
            taxonomy = dict(data.hierarchy.to_dict()) if data.hierarchy else None
            write_arrays(path, 'features', taxonomy, **arrays)
    return summaries


def extract_keyframes(cfg: Config, workers: int) -> KeyframeSummary:
    """Check every clip of every split, and fill the caches that their pipelines read. Bad clips are listed.

    A frozen model reads no frame twice, so its clips are only checked.

    Args:
        cfg: The config.
        workers: How many clips are read at once.
    """
    clips: dict[Path, tuple[Any, dict[str, None]]] = {}
    frozen: dict[str, int] = {}
    for _, config in _datasets(cfg):
        inner = config['dataset'] if is_type(config, 'CachedFeatureDataset') else config
        if is_type(inner, 'VideoKeyframeDataset'):
            dataset = build_dataset({**inner, 'skip_bad': False, 'check_files': False})
            if inner is not config:
                frozen |= dict.fromkeys(dataset.data.files, feature_cache(**config.get('extractor') or {}).frames)
                continue
            for step in dataset.pipeline.transforms:
                if isinstance(step, LoadFrames):
                    _, files = clips.setdefault(step.cache.folder, (step.cache, {}))
                    files.update(dict.fromkeys(dataset.data.files))
    if not clips and not frozen:
        raise HclError(f'{cfg.filename}: has no VideoKeyframeDataset whose pipeline loads frames. Give a video config.')
    with ThreadPoolExecutor(workers) as pool:
        bad = {file: fault for file, fault in zip(frozen, pool.map(_fault, frozen, frozen.values())) if fault}
    for cache, files in clips.values():
        bad |= fill_cache(cache, list(files), workers, progress=True)
    count = len({*frozen, *(file for _, files in clips.values() for file in files)})
    return {'clips': count, 'bad': bad, 'caches': list(map(str, clips))}


def measure_config(cfg: Config, options: Keywords, results: Records | None = None) -> DifficultyWeights:
    """The difficulty of the training split's classes.

    Args:
        cfg: The config.
        options: Changes to the arguments of the config's ``DifficultyHook``.
        results: Each class's record from a run, which gives the measured factor its AP.
    """
    extractor = options.get('extractor', {})
    configured = {key: value for key, value in _hook_options(cfg).items() if key not in ('held_out', 'refreshes')}
    hook_options = {**configured, **options}
    hook_options['extractor'] = {**configured.get('extractor', {}), **extractor}
    hook = DifficultyHook(**hook_options)
    if hook.is_measured != bool(results):
        raise HclError(
            "The measured factor and --results go together: it is each class's AP in a run's per_class.csv. Give "
            'both, or neither.'
        )
    if not cfg.get('train_dataloader') or not cfg.get('model'):
        raise HclError(f'{cfg.filename}: needs a model and a train_dataloader. Give a whole training config.')
    factors = hook.options['factors']
    flags = ' and '.join(f'--{name}' for name in extractor)
    if 'norms' in options and 'semantic' not in factors:
        warn('--norms changes nothing without the semantic factor. Add it to --factors.')
    if extractor and 'visual' not in factors:
        warn(f'{flags} can change nothing without the visual factor. Add it to --factors.')
    else:
        config = innermost(cfg.train_dataloader.dataset)
        if is_type(config, 'CachedFeatureDataset'):
            config['extractor'] = {**(config.get('extractor') or {}), **extractor}
    fill_auto(cfg, 'train_dataloader')
    binding = bind_to(build_module(cfg.model), build_dataset(cfg.train_dataloader.dataset), [])
    if binding is None:
        raise HclError(f'{cfg.filename}: its training data has no class names. Give the data set classes=[...].')
    if extractor and 'visual' in factors and binding.data.files is None:
        warn(f'{flags} can change nothing here: the samples are rows of features, which the visual factor uses.')
    weights = hook.measure(binding)
    return weights.remeasured(results) if results else weights


def _fault(clip: str, frames: int) -> str | None:
    try:
        read_keyframes(clip, frames, short_side=32)
    except HclError as error:
        return str(error)
    return None


def _datasets(cfg: Config) -> Iterator[tuple[str, ConfigData]]:
    for name in LOADERS:
        if cfg.get(name):
            yield name.partition('_')[0], dict(innermost(cfg[name].dataset))


def _hook_options(cfg: Config) -> Keywords:
    hook: Any = next((hook for hook in as_list(cfg.get('custom_hooks')) if is_type(hook, 'DifficultyHook')), {})
    return {key: value for key, value in hook.items() if key not in ('type', 'priority')}
