"""What the experiments share: the public data sets, results that survive a kill, and tables."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcl_mm import Classifier
from hcl_mm.io.atomic import write_json
from hcl_mm.io.paths import data_root
from hcl_mm.samples import SampleTable
from hcl_mm.samples.classes import settle_classes
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.survey import match_absent

SIZE = 112
PHOTO_SETS = ('cub100', 'grocery', 'plankton')
_TAXONOMIES = {'cub100': 'taxonomy.csv', 'plankton': 'taxonomy.txt'}


def arguments(description: str | None, seeds: int, sets: Sequence[str] = PHOTO_SETS) -> argparse.ArgumentParser:
    """A parser with the folder for the results, the data sets and the number of seeds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument('--folder', type=Path, default=Path('work_dirs/experiments'), help='keeps each result')
    parser.add_argument('--sets', nargs='+', default=list(sets))
    parser.add_argument('--seeds', type=int, default=seeds)
    return parser


def taxonomy_of(name: str) -> Path | None:
    """A set's taxonomy file; None where its folders are the taxonomy."""
    return data_root() / name / _TAXONOMIES[name] if name in _TAXONOMIES else None


def splits_of(name: str) -> dict[str, Any]:
    """The arguments of ``fit`` that give a set's own splits."""
    root = data_root() / name
    if name == 'corel5k':
        return {'data': root / 'labels/training_label', 'test': root / 'labels/test_label'}
    folders = {'data': root / 'train', 'val': root / 'val', 'test': root / 'test'}
    return {key: folder for key, folder in folders.items() if folder.is_dir()}


def classifier_for(name: str, **options: Any) -> Classifier:
    """One for a set, by default at 112 pixels."""
    if name == 'corel5k':
        options |= {'files': data_root() / name / 'images', 'classes': data_root() / name / 'labels/words'}
    return Classifier(**{'hierarchy': taxonomy_of(name), 'size': SIZE} | options)


def read_set(name: str) -> dict[str, SampleTable]:
    """A photo set's training and test samples."""
    splits = splits_of(name)
    return read_splits(splits['data'], None, splits['test'], taxonomy_of(name))


def read_splits(train: Any, val: Any, test: Any, taxonomy: Path | None = None) -> dict[str, SampleTable]:
    """Each split's samples over the same classes. A test class that is spelled a little differently is matched."""
    reader = DataReader(taxonomy)
    table = reader.read(train, val, test).used()
    names = match_absent(
        table.of_split('test').in_use().classes, table.of_split('train').in_use().classes, str(test), False
    )
    table, _ = settle_classes(table.renamed(names), reader)
    return {split: table.of_split(split) for split in ('train', 'val', 'test') if table.is_in(split).any()}


def pairs(samples: SampleTable, rows: Iterable[int] | None = None) -> tuple[list[str], list[str]]:
    """Some samples' files and labels, as ``fit`` takes them."""
    rows = range(len(samples)) if rows is None else list(rows)
    labels = samples.labels.indices
    return [samples.files[row] for row in rows], [samples.classes[labels[row]] for row in rows]


def kept(folder: Path, key: str, compute: Callable[[], Any]) -> Any:
    """A result, which is computed only if the folder does not have it yet."""
    path = folder / f'{key}.json'
    if not path.exists():
        write_json(path, compute())
    return json.loads(path.read_text())


def spread(values: Iterable[float], digits: int = 1) -> str:
    """The mean and the standard deviation."""
    values = list(values)
    mean = f'{np.mean(values):.{digits}f}'
    return mean if len(values) < 2 else f'{mean} ± {np.std(values, ddof=1):.{digits}f}'


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown."""
    for cells in (header, ['---'] * len(header), *rows):
        print('|', ' | '.join(map(str, cells)), '|')
    print()
