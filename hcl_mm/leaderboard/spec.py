"""The YAML file that says what a leaderboard compares."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

import yaml

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.io.text import read_yaml_nodes
from hcl_mm.type_aliases import JsonObject, Overrides

DEFAULT_METRICS = ('hier/hit@1', 'hier/mrr', 'hier/dist', 'hier/cons@3', 'hier/leaf_hit@1', 'ranking/micro_ap')
Grid = dict[str, list[Any]]  # the values to try for each dotted key


@dataclass(frozen=True)
class Dataset:
    """A data set with its recipe.

    Attributes:
        config: Config files, which are merged as a ``_base_`` list is.
        options: Changes to them.
        grid: Values of options that every method tries.
        refit: Changes for the final runs alone, such as training on the validation data too.
    """

    config: list[Any]
    options: Overrides = field(default_factory=dict)
    grid: Grid = field(default_factory=dict)
    refit: Overrides = field(default_factory=dict)


@dataclass(frozen=True)
class Method:
    """A row.

    Attributes:
        options: Changes to each data set's config. With ``fit``, which holds arguments of :class:`Classifier`, that
            takes the place of the config's model and training.
        grid: Values of options, among which validation data decides.
        only: The data sets that it runs on; all if empty.
        swept: For a row made by a sweep: the method's own name, the option, and its value here.
    """

    options: Overrides = field(default_factory=dict)
    grid: Grid = field(default_factory=dict)
    only: list[str] = field(default_factory=list)
    swept: tuple[str, str, Any] | None = None


class PredictionsEntry(TypedDict):
    """A row for another program's ``scores``, with a file a run. The keys after those are arguments of ``score``."""

    method: str
    dataset: str
    truth: str
    scores: list[str]
    hierarchy: str | None
    activation: NotRequired[str]
    ignore: NotRequired[list[str]]
    coherent: NotRequired[bool]


class PublishedEntry(TypedDict):
    """A row of ``metrics`` that are quoted from a ``source``."""

    method: str
    dataset: str
    source: str
    metrics: dict[str, float]


@dataclass(frozen=True)
class Spec:
    """A checked spec; ``docs/leaderboard.md`` describes each key."""

    path: Path
    title: str
    datasets: dict[str, Dataset]
    methods: dict[str, Method]
    seeds: list[int]
    tuning_seeds: list[int]
    metrics: list[str]
    select_by: str
    baseline: str | None
    split: str
    alpha: float
    lower_is_better: list[str]
    options: Overrides
    predictions: list[PredictionsEntry]
    published: list[PublishedEntry]
    notes: str

    def pairs(self) -> list[tuple[str, str]]:
        """Each data set with each method that runs on it."""
        trained = [name for name, dataset in self.datasets.items() if dataset.config]
        return [
            (dataset, name)
            for dataset in trained
            for name, method in self.methods.items()
            if not method.only or dataset in method.only
        ]

    def points(self, dataset: str, method: str) -> list[Overrides]:
        """The grid's points; one empty point if there is no grid."""
        grid = self.methods[method].grid
        if 'fit' not in self.methods[method].options:  # it chooses its own settings
            grid = self.datasets[dataset].grid | grid
        return [dict(zip(grid, values)) for values in itertools.product(*grid.values())]

    def is_lower_better(self, metric: str) -> bool:
        """Whether a smaller value of the metric wins."""
        return metric in self.lower_is_better or bool(re.search(r'(dist(@\d+)?|severity|violations|seconds)$', metric))


def read_spec(path: str | Path) -> Spec:
    """Read and check a spec. Its paths are relative to its own folder, or else to the current one."""
    path = Path(path)
    top = _SpecMapping(_plain(read_yaml_nodes(path, aliases=True), path), path, 'the spec')
    top.allow(
        'title', 'notes', 'datasets', 'methods', 'seeds', 'tuning_seeds', 'metrics', 'select_by', 'baseline', 'split',
        'alpha', 'lower_is_better', 'options', 'predictions', 'published',
    )  # fmt: skip
    datasets = {}
    for name, entry in top.entries('datasets'):
        entry.allow('config', 'options', 'grid', 'refit')
        options = entry.get('options', dict, {})
        refit = entry.get('refit', dict, {})
        datasets[name] = Dataset(entry.files('config'), options, entry.grid('grid'), refit)
    methods = {}
    for name, entry in top.entries('methods'):
        entry.allow('options', 'grid', 'only', 'sweep', 'fit')
        options = entry.get('options', dict, {})
        if 'fit' in entry.content:
            options = {'fit': entry.get('fit', dict, {})} | options
        grid = entry.grid('grid')
        only = entry.names('only', datasets)
        sweep = [(key, value) for key, values in entry.grid('sweep').items() for value in values]
        for key, value in sweep:
            row = f'{name}, {key.rpartition(".")[2]} {value}'
            methods[row] = Method(options | {key: value}, grid, only, (name, key, value))
        if not sweep:
            methods[name] = Method(options, grid, only)
    predictions = [_outside(entry, datasets, 'truth', 'scores') for entry in top.items('predictions')]
    published = [_outside(entry, datasets, 'source', 'metrics') for entry in top.items('published')]
    if not datasets or not (predictions or (methods and any(dataset.config for dataset in datasets.values()))):
        raise HclError(f'{path}: has nothing to compare. Give it datasets, each with a config, and methods.')
    rows = [*methods, *(entry['method'] for entry in predictions)]
    baseline = top.name('baseline', rows[0])
    split = top.get('split', str, 'test')
    alpha = top.get('alpha', float, 0.05)
    if baseline not in rows:
        raise HclError(f'{path}: the baseline {quote(baseline)} is no method. Choose among {listing(rows)}.')
    if split not in ('test', 'val') or not 0 < alpha < 1:
        raise HclError(f'{path}: split must be test or val, and alpha between 0 and 1.')
    seeds = top.seeds('seeds', [0, 1, 2])
    metrics = top.names('metrics') or list(DEFAULT_METRICS)
    return Spec(
        path=path,
        title=top.name('title', path.stem),
        datasets=datasets,
        methods=methods,
        seeds=seeds,
        tuning_seeds=top.seeds('tuning_seeds', seeds[:1]),
        metrics=metrics,
        select_by=top.get('select_by', str, metrics[0]),
        baseline=baseline,
        split=split,
        alpha=alpha,
        lower_is_better=top.names('lower_is_better'),
        options=top.get('options', dict, {}),
        predictions=cast(list[PredictionsEntry], predictions),
        published=cast(list[PublishedEntry], published),
        notes=top.get('notes', str, ''),
    )


class _SpecMapping:
    """A mapping of the spec, with checked access."""

    def __init__(self, content: Any, path: Path, place: str) -> None:
        self.content = content or {}
        self.path = path
        self.place = place
        if not isinstance(self.content, dict):
            raise HclError(f'{path}, {place}: must be a mapping, with a "key: value" a line.')

    def allow(self, *keys: str) -> None:
        if unknown := [key for key in self.content if key not in keys]:
            raise HclError(f'{self.path}, {self.place}: {listing(unknown)} is not known. Use: {", ".join(keys)}.')

    def get(self, key: str, kind: Any, default: Any) -> Any:
        value = self.content.get(key)
        if value is not None and not isinstance(value, kind):
            raise HclError(f'{self.path}, {self.place}: {key} is {quote(value)}. Write it like {default!r}.')
        return default if value is None else value

    def name(self, key: str, default: str) -> str:
        return self.get(key, str, default)

    def names(self, key: str, among: Collection[str] | None = None) -> list[str]:
        value = self.get(key, list | str, [])
        names = [value] if isinstance(value, str) else list(map(str, value))
        if among is not None:
            unknown = [name for name in names if name not in among]
            if unknown:
                raise HclError(f'{self.path}, {self.place}: {listing(unknown)} is no data set. Use {listing(among)}.')
        return names

    def files(self, key: str) -> list[str]:
        beside = [(self.path.parent / name, name) for name in self.names(key)]
        return [str(path) if path.exists() else name for path, name in beside]

    def seeds(self, key: str, default: list[int]) -> list[int]:
        seeds = self.get(key, list | int, default)
        if isinstance(seeds, int):
            seeds = list(range(min(seeds, 10_000)))
        if not seeds or not all(isinstance(seed, int) and seed >= 0 for seed in seeds) or len(set(seeds)) < len(seeds):
            raise HclError(f'{self.path}: {key} must be a count, or a list of different whole numbers.')
        return seeds

    def grid(self, key: str) -> Grid:
        grid = self.get(key, dict, {})
        if not all(isinstance(values, list) and values for values in grid.values()):
            raise HclError(f'{self.path}, {self.place}: each option of the {key} needs a list, such as [0.1, 0.3].')
        return grid

    def entries(self, key: str) -> list[tuple[str, '_SpecMapping']]:
        return [
            (name, _SpecMapping(item, self.path, f'{key}: {name}')) for name, item in self.get(key, dict, {}).items()
        ]

    def items(self, key: str) -> list['_SpecMapping']:
        return [_SpecMapping(item, self.path, f'{key}, entry {n}') for n, item in enumerate(self.get(key, list, []), 1)]


def _outside(entry: _SpecMapping, datasets: Collection[str], *needed: str) -> JsonObject:
    """A row of predictions or of published figures."""
    has_files = 'scores' in needed
    optional = ('hierarchy', 'activation', 'ignore', 'coherent') if has_files else ()
    entry.allow('method', 'dataset', *needed, *optional)
    if missing := [key for key in ('method', 'dataset', *needed) if not entry.content.get(key)]:
        raise HclError(f'{entry.path}, {entry.place}: lacks {listing(missing)}. Add it.')
    row = entry.content | {'method': entry.name('method', 'name'), 'dataset': entry.names('dataset', datasets)[0]}
    if has_files:
        hierarchy = next(iter(entry.files('hierarchy')), None)
        return row | {'scores': entry.files('scores'), 'truth': entry.files('truth')[0], 'hierarchy': hierarchy}
    if not all(isinstance(value, int | float) for value in entry.get('metrics', dict, {}).values()):
        raise HclError(f'{entry.path}, {entry.place}: each of the metrics must be a number.')
    return row


def _plain(node: yaml.Node | None, path: Path, key: str = '') -> Any:
    """Names stay text, also ``no`` and ``007``; and ``1e-3`` is a number, which it is not in YAML 1.1."""
    if isinstance(node, yaml.MappingNode):
        merged: JsonObject = {}
        explicit: JsonObject = {}
        for name, value in node.value:
            if not isinstance(name.value, str) or name.value in explicit:
                raise HclError(f'{path}, line {name.start_mark.line + 1}: the key repeats, or is not a name. Mend it.')
            if name.value == '<<' and isinstance(value, yaml.MappingNode):
                merged |= _plain(value, path)
            else:
                explicit[name.value] = _plain(value, path, name.value)
        return merged | explicit
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, path, key) for item in node.value]
    if node is None:
        return None
    text = node.value
    if getattr(node, 'style', None) or key in ('title', 'baseline', 'method', 'dataset', 'only', 'source', 'ignore'):
        return text
    if re.fullmatch(r'[-+]?(0|[1-9]\d{0,17})', text):
        return int(text)
    if re.fullmatch(r'[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?', text):
        return float(text)
    return {'true': True, 'false': False, 'null': None, 'none': None, '~': None, '': None}.get(text.lower(), text)
