"""A table's rows as samples, with their labels, features, groups and splits."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations, split_named
from hcl_mm.formats.annotations.cells import whole_numbers
from hcl_mm.formats.annotations.labels import LabelReader
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.opened import Opened
from hcl_mm.formats.classes import spelling
from hcl_mm.formats.features.nominal import holds_text
from hcl_mm.formats.features.rows import feature_matrix
from hcl_mm.formats.headers import (
    SPLIT_FLAGS,
    mark_of,
)
from hcl_mm.io.table_files import FRAME
from hcl_mm.io.tables import Table, header_key

UNKNOWN_LABEL = 'has an unknown label'


def read_samples(
    opened: Opened, layout: Layout, ids: Sequence[str], known: Collection[str], has_classes: bool
) -> Annotations:
    """A table's samples, with their features, groups and splits.

    Args:
        layout: With its columns settled. Without columns of labels, each row is an unlabelled sample. The result's
            layout also has what the cells settle.
        ids: Each row's sample.
        known: The names that a label may have.
        has_classes: Whether the classes are listed, so that -1 is none of them.
    """
    table = opened.table
    labels = LabelReader(opened, layout, known, has_classes)
    rows = labels.read(ids if opened.rectangles is None else list(zip(ids, opened.rectangles)))
    layout = labels.layout

    def kept(values: Sequence) -> list:
        return list(values) if len(rows) == len(table) else [values[row] for row in rows]

    feature_columns = layout.columns(table, 'feature_columns')
    number_columns = {*feature_columns, *opened.box_columns, *layout.columns(table, 'class_columns')}
    other_columns = [column for column in range(len(table.header)) if column not in number_columns]
    samples = Annotations(
        str(table.path),
        kept(ids),
        kept(labels.true),
        labels.classes,
        labels.taxonomy,
        lines=kept(table.lines) if table.unit == 'line' else None,
        unknown=labels.unknown and kept(labels.unknown),
        is_labelled=kept(labels.is_labelled),
        positions=kept(table.lines if table.path == FRAME else range(len(table))),
        columns={table.name_of(column): kept(table.columns[column]) for column in other_columns},
        ids_may_repeat=not layout.has_labels or opened.rectangles is not None,
        rectangles=opened.rectangles and kept(opened.rectangles),
        has_boxes=opened.has_boxes,
        unused=opened.unused + [(ids[row], UNKNOWN_LABEL) for row in labels.unknown_rows],
        tool=opened.tool,
        layout=layout,
    )
    names = labels.taxonomy.parents if labels.taxonomy else samples.label_names()
    twins = sorted(name for name in names if '’' in name and name.replace('’', "'") in names)
    if twins and not known:
        raise HclError(f'{table.path}: {listing(twins)} is also spelled with a straight apostrophe. Spell it one way.')
    if feature_columns:
        samples.kind = 'features'
        stated = layout.columns(table, 'nominal_columns')
        nominal = [column for column in feature_columns if column in stated or holds_text(table, column)]
        samples.feature_names, values = feature_matrix(table, feature_columns, dict.fromkeys(nominal))
        samples.nominal_columns = tuple(map(table.name_of, nominal))
        samples.features = values if len(rows) == len(table) else values[list(rows)]
    for column in layout.columns(table, 'group')[:1]:
        samples.groups = kept(_groups(table.columns[column]))
    for column in layout.columns(table, 'split_column')[:1]:
        splits = _splits(table, column)
        if layout.row_per_label and len(set(zip(ids, splits))) > len(set(ids)):
            raise HclError(f'{table.path}: the rows of one sample are in different splits. Give each sample one split.')
        samples.splits = kept(splits)
        samples.layout = replace(layout, split_column=table.name_of(column))
    return samples


def _groups(cells: Sequence[str]) -> list[str | None]:
    """``North`` and ``north`` are one group, under its commonest spelling, or one site would be in two splits."""
    counts = Counter(filter(None, cells))
    whole = whole_numbers(counts)
    usual: dict[object, str] = {}
    names = {cell: usual.setdefault(spelling(cell), whole.get(cell, cell)) for cell, _ in counts.most_common()}
    return list(map(names.get, cells))


def _splits(table: Table, column: int) -> list[str]:
    flags = SPLIT_FLAGS.get(header_key(table.header[column]))
    named = {cell: flags[mark_of(cell) == 1] if flags else split_named(cell) for cell in set(table.columns[column])}
    if any(named) and not any(named.values()):
        problem = f'{quote(table.name_of(column))} holds {listing(sorted(named))}'
        raise HclError(f'{table.path}: {problem}. Write train, val or test there.')
    return [named[cell] or '' for cell in table.columns[column]]
