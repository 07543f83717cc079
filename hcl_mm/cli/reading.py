"""The flags that say how label tables and taxonomies are read."""

import argparse
from collections.abc import Collection

from hcl_mm.type_aliases import Keywords

_COLUMN = dict(metavar='COLUMN')
_COLUMNS = dict(metavar='COLUMN', nargs='+')
_SWITCH = dict(action=argparse.BooleanOptionalAction)
_LABELS: dict[str, tuple[Keywords, str]] = {
    'header': (_SWITCH, 'whether the table has a header row'),
    'file_column': (_COLUMN, "the samples' files or ids, or a pattern such as {video}_{start:06}"),
    'label_columns': (_COLUMNS, 'the columns that hold labels, as names, ids or indices'),
    'level_columns': (_COLUMNS, 'one column for each level, from the top down'),
    'class_columns': (_COLUMNS, 'one column of 0 and 1 for each class'),
    'feature_columns': (_COLUMNS, 'the numbers and nominal values to train on'),
    'nominal_columns': (_COLUMNS, 'the features whose values are names, and no amounts'),
    'separator': (
        dict(metavar='MARK'),
        'what separates the labels in a cell: a character, or the word space, list or none',
    ),
    'path_separator': (dict(metavar='MARK'), 'what separates the levels in a label such as animal/dog, or none'),
    'row_per_label': (_SWITCH, 'whether a sample has a row for each label'),
    'mark_column': (_COLUMN, "with --row-per-label, the column that says whether the row's label is true"),
    'minus_one': (dict(choices=['unknown', 'false', 'true']), 'what -1 means'),
    'blank': (dict(choices=['false', 'unknown']), 'what an empty cell means'),
    'no_label': (dict(metavar='NAME', nargs='+'), 'names that stand for having no label'),
    'blank_names': (
        dict(metavar='NAME', nargs='+'),
        'names that stand for a blank cell, such as NA; none makes classes of them',
    ),
    'first_index': (dict(metavar='N', type=int), 'the label index of the first class in --classes'),
    'split_column': (_COLUMN, 'the column that holds train, val or test'),
    'group': (_COLUMN, 'the patient, camera or source; each group stays within one split'),
}
_TAXONOMY: dict[str, tuple[Keywords, str]] = {
    'id_column': (_COLUMN, "each row's id, by which other rows refer to it"),
    'parent_column': (_COLUMN, "each row's parent"),
    'children_column': (_COLUMN, "each row's children"),
    'name_column': (_COLUMN, "each row's name; with --rank-columns, the level below them"),
    'rank_columns': (_COLUMNS, 'one column for each level, from the top down'),
    'language': (dict(metavar='CODE'), 'the language of the names to read from SKOS'),
    'relations': (dict(metavar='NAME', nargs='+'), "other relations that count as a parent, such as OBO's part_of"),
}
_HOW = 'Each overrides what is detected. A COLUMN is a header, a number from 1, FIRST..LAST, or none.'


def add_label_reading(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """The flags for a label table."""
    _add(parser, 'how the label table is read', {name: flag for name, flag in _LABELS.items() if name not in without})


def add_taxonomy_reading(parser: argparse.ArgumentParser) -> None:
    """The flags for a taxonomy."""
    _add(parser, 'how the taxonomy is read', _TAXONOMY)


def reading_of(args: argparse.Namespace) -> Keywords:
    """The flags above that were given, and ``--encoding``."""
    return {name: value for name in (*_LABELS, *_TAXONOMY, 'encoding') if (value := vars(args).get(name)) is not None}


def _add(parser: argparse.ArgumentParser, title: str, flags: dict[str, tuple[Keywords, str]]) -> None:
    group = parser.add_argument_group(title, _HOW)
    for name, (options, text) in flags.items():
        group.add_argument(f'--{name.replace("_", "-")}', **options, help=text)
