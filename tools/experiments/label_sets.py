"""Write the label tables of the hierarchy experiments into data/label_sets: python tools/experiments/label_sets.py

Each data set gets its taxonomy, a table of its test images, and for each of five draws a training and a validation
table in four forms. Validation images have their leaf, and come from the training folder; Grocery has its own.

    full     every image has its leaf
    coarse   a tenth of each class has its leaf, and the rest its superclass, family or kind
    tail     the classes' sizes fall off evenly, on a log scale, by 30 to 1
    few      five images a class
"""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hcl_mm import Hierarchy
from hcl_mm.io.atomic import write_csv, write_text
from hcl_mm.io.paths import data_root

# The depth of a coarse label, the validation images a class, and the size of the long tail's largest class.
SETS = {'cifar100_subset': (1, 10, 90), 'cub100': (2, 5, 30), 'grocery': (2, 0, 30)}
DRAWS = 5
Rows = list[tuple[str, str]]


def taxonomy(root: Path) -> Hierarchy:
    """From the set's table, or from Grocery's folders."""
    if root.name == 'grocery':
        return Hierarchy.from_paths(
            sorted({image.parent.parts[len(root.parts) + 1 :] for image in images(root, 'train')})
        )
    name, levels = (
        ('taxonomy.csv', ['order', 'family', 'genus', 'species'])
        if 'cub' in root.name
        else ('classes.csv', ['coarse', 'fine'])
    )
    with open(root / name) as file:
        return Hierarchy.from_paths([row[level] for level in levels] for row in csv.DictReader(file))


def images(root: Path, split: str) -> list[Path]:
    """A split's files."""
    return sorted(path for path in (root / split).rglob('*') if path.suffix in ('.jpg', '.png'))


def labelled(root: Path, split: str, tree: Hierarchy) -> Rows:
    """Each image with its leaf, which its folder's last name tells."""
    leaves = {tree.labels[leaf]: tree.names[leaf] for leaf in tree.leaves}
    return [(image.relative_to(root).as_posix(), leaves[image.parent.name]) for image in images(root, split)]


def forms(rows: Rows, depth: int, held_out: int, largest: int, draw: int) -> Iterator[tuple[str, Rows, Rows]]:
    """Each form's training and validation rows, a class at a time."""
    random = np.random.RandomState(draw)
    leaves = random.permutation(sorted({leaf for _, leaf in rows})).tolist()
    for rank, leaf in enumerate(leaves):
        own = [row for row in rows if row[1] == leaf]
        own = [own[index] for index in random.permutation(len(own))]
        train, val = own[: len(own) - held_out], own[len(own) - held_out :]
        # Where the kind is the leaf itself, as for Fruit/Avocado, the coarse label is the group above it.
        coarse = '/'.join(leaf.split('/')[:-1][:depth])
        fine = max(1, int(len(train) / 10 + random.uniform()))
        size = round(largest * 30 ** (-rank / (len(leaves) - 1)))
        yield 'full', train, val
        yield 'coarse', train[:fine] + [(image, coarse) for image, _ in train[fine:]], val
        yield 'tail', own[:size], own[max(size, len(train)) :]
        yield 'few', train[:5], val


def main() -> None:
    """Write every table of the sets that are there."""
    for name, settings in SETS.items():
        if not (root := data_root() / name).is_dir():
            print(f'{root} is missing: see docs/data.md')
            continue
        tree, out = taxonomy(root), data_root() / 'label_sets' / name
        write_text(out / 'taxonomy.txt', ''.join(f'{tree.names[leaf]}\n' for leaf in tree.leaves))
        tables = {'test': labelled(root, 'test', tree)}
        train_rows, own_val = labelled(root, 'train', tree), labelled(root, 'val', tree)
        for draw in range(DRAWS):
            for form, train, val in forms(train_rows, *settings, draw):
                tables.setdefault(f'{form}-{draw}-train', []).extend(train)
                tables.setdefault(f'{form}-{draw}-val', list(own_val)).extend(val)
        for table, rows in tables.items():
            write_csv(out / f'{table}.csv', [('image', 'label'), *sorted(rows)])


if __name__ == '__main__':
    main()
