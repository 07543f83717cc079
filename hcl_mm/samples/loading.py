"""From whatever a user gives as data to ``SampleTable`` over one set of classes."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing
from hcl_mm.formats.annotated import SPLITS, Annotations
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.hierarchy import Hierarchy, HierarchyLike, LabelSpace, as_hierarchy
from hcl_mm.io.text import text_encoding
from hcl_mm.samples.in_memory import is_frame, read_frame, read_pairs
from hcl_mm.samples.leaks import check_groups
from hcl_mm.samples.reading import open_taxonomy, split_reading
from hcl_mm.samples.sources import Paths, find_sources
from hcl_mm.samples.survey import Survey, find_renames, match_absent, survey
from hcl_mm.samples.table import SampleTable, check_alike, lowest
from hcl_mm.samples.unreadable import readable_rows
from hcl_mm.type_aliases import ReadingOptions

# A folder, a label or feature file, a DataFrame, a pair of inputs and labels, or a list of several of those.
Data = Any


@dataclass
class Splits:
    """The data of a fit.

    Attributes:
        samples: By ``'train'``, ``'val'`` and ``'test'``, over the outputs of ``space``.
        space: The classes and the hierarchy.
        unlabelled: The training data's rows with a blank label, or None.
        untrained: The classes that only the validation or the test data has.
    """

    samples: dict[str, SampleTable]
    space: LabelSpace
    unlabelled: Annotations | None
    untrained: list[str]


@dataclass
class DataReader:
    """Reads a user's data.

    Attributes:
        hierarchy: The taxonomy, unless the data has one.
        files: The folder with a table's images or clips; by default the table's own.
        classes: A file of class names, also for labels that are ids or indices.
        reading: Overrules how the files are read, by the names of the flags: ``{'group': 'patient'}``.
        inner_labels: ``'unknown'``: a label at an inner node leaves open what is below it. ``'class'``: nothing below
            it is true, which is the default for ARFF.
        description: How each file was read, a line each.
    """

    hierarchy: HierarchyLike | None = None
    files: str | Path | None = None
    classes: str | Path | None = None
    reading: ReadingOptions | None = None
    inner_labels: str | None = None
    description: list[str] = field(default_factory=list)
    _listed_classes: list[str] | None = None
    _blank_is_unlabelled: bool = True
    _is_arff: bool = False

    @cached_property
    def tree(self) -> Hierarchy | None:
        """The taxonomy that was given."""
        if not isinstance(self.hierarchy, str | Path):
            return None if self.hierarchy is None else as_hierarchy(self.hierarchy)
        _, layout, encoding = split_reading(self.reading)
        with text_encoding(encoding):
            taxonomy = open_taxonomy(self.hierarchy, layout, str(self.classes) if self.classes else None)
        assert taxonomy is not None
        self.description.append(f'{self.hierarchy}: {taxonomy.reading}.')
        return Hierarchy.from_taxonomy(taxonomy)

    @cached_property
    def scratch(self) -> Path:
        """A folder for images from memory, which is deleted with this reader."""
        self._scratch = tempfile.TemporaryDirectory(prefix='hcl_mm-')
        return Path(self._scratch.name)

    def read_splits(self, train: Data, val: Data = None, test: Data = None, every_leaf: bool = False) -> Splits:
        """The data of a fit. Of several sources for the training data, a later one corrects an earlier one.

        Args:
            train: It may hold the other splits too.
            val: The validation data.
            test: The test data.
            every_leaf: Make each leaf of the given taxonomy a class, also one without a sample.
        """
        annotations = self._annotations({'train': train, 'val': val, 'test': test})
        annotations = {split: _readable(part, split) for split, part in annotations.items()}
        wide = {split: self._wide(part) for split, part in annotations.items()}
        for part in wide.values():
            check_alike(replace(wide['train'], hierarchy=None), part)
        check_groups(wide)
        meaning = self.inner_labels or ('class' if self._is_arff else 'unknown')
        renames = find_renames(wide, self.tree is not None) if wide['train'].files else {}
        task = survey(wide, renames, meaning, self._blank_is_unlabelled)
        task.multi_label |= self._is_arff
        space = self._space(task, every_leaf, meaning)
        unlabelled = None
        blank_rows = [row for row, labels in enumerate(annotations['train'].labels) if not labels]
        if blank_rows and not task.multi_label:
            unlabelled = annotations['train'].take(blank_rows)
        samples = {
            split: _fitted(part.renamed(renames.get(split, {})), task.hierarchy, space, not task.multi_label, meaning)
            for split, part in annotations.items()
        }
        return Splits(samples, space, unlabelled, task.untrained)

    def read_for(self, space: LabelSpace, single_label: bool, data: Data, split: str | None = None) -> SampleTable:
        """Data to score a model on, with a column for each node of its hierarchy.

        Args:
            space: The model's classes and hierarchy.
            single_label: Whether a sample has one label, so that a blank one is unlabelled.
            data: One source, or several.
            split: The part to take, if the data has splits of its own.
        """
        annotations = self._merged([self._one_split(source, split, space) for source in _sources(data)])
        annotations = annotations.renamed(_spellings(annotations, space))
        samples = SampleTable.from_annotations(annotations, space.hierarchy, space.hierarchy.names)
        if single_label and (self._blank_is_unlabelled or space.activation == 'softmax'):
            samples = samples.labelled()
        meaning = self.inner_labels or ('class' if self._is_arff else 'unknown')
        if space.activation == 'softmax':
            return samples.fitted(space.hierarchy.names[: len(space.classes)], True, 'unknown').over(space.hierarchy)
        return samples.fitted(samples.classes, False, meaning)

    def _space(self, task: Survey, every_leaf: bool, meaning: str) -> LabelSpace:
        tree = task.hierarchy or Hierarchy.flat(task.classes)
        if task.multi_label:
            nodes = LabelSpace.fit(tree, task.classes).hierarchy if self.tree is None else tree
            return LabelSpace(nodes, nodes.names, 'sigmoid')
        classes = task.classes
        if every_leaf and self.tree is not None:
            names = dict.fromkeys([*classes, *(tree.names[leaf] for leaf in tree.leaves)])
            classes = list(names if meaning == 'class' else lowest(list(names), tree))
        return LabelSpace.fit(tree, classes, 'softmax')

    def _wide(self, annotations: Annotations) -> SampleTable:
        """With a column for each node or class, as if a sample could have several labels."""
        tree = self.tree
        if tree is None and annotations.taxonomy:
            tree = Hierarchy.from_taxonomy(annotations.taxonomy)
        return SampleTable.from_annotations(annotations, tree, tree.names if tree else self._listed_classes)

    def _annotations(self, data: Mapping[str, Data]) -> dict[str, Annotations]:
        parts: dict[str, list[Annotations]] = {split: [] for split in SPLITS}
        sources = {split: _sources(value) for split, value in data.items() if value is not None}
        # The first files are read together, so that the others follow how the training data is read.
        paths = {split: listed[0] for split, listed in sources.items() if _is_path(listed[0])}
        for split, annotations in self._read_paths(paths).items():
            parts[split].append(annotations)
        for split, listed in sources.items():
            for source in listed[split in paths :]:
                read = self._read_paths({split: source}) if _is_path(source) else self._read_memory(source, split)
                for name, annotations in read.items():
                    parts[name].append(annotations)
        return {split: self._merged(listed) for split, listed in parts.items() if listed}

    def _one_split(self, source: Data, split: str | None, space: LabelSpace) -> Annotations:
        name = split or 'test'
        known = space.hierarchy
        read = self._read_paths({name: source}, known) if _is_path(source) else self._read_memory(source, name, known)
        return read[name]

    def _read_paths(self, paths: Paths, known: Hierarchy | None = None) -> dict[str, Annotations]:
        if not paths:
            return {}
        reading = {key: value for key, value in (self.reading or {}).items() if key not in TaxonomyLayout.options()}
        sources = find_sources(paths, known or self.tree, self.files, self.classes, reading)
        self.description += sources.description
        self._listed_classes = sources.shared.get('classes', self._listed_classes)
        self._blank_is_unlabelled &= sources.blank_is_unlabelled
        self._is_arff |= sources.is_arff
        with text_encoding(reading.get('encoding')):
            return {split: source.annotations() for split, source in sources.splits.items()}

    def _read_memory(self, source: Data, split: str, known: Hierarchy | None = None) -> dict[str, Annotations]:
        tree = known or self.tree
        spellings = tree.spellings() if tree else ()
        if is_frame(source):
            annotations = read_frame(source, self.reading or {}, self.files, spellings, self.scratch)
        elif isinstance(source, tuple) and len(source) == 2:
            annotations = read_pairs(source[0], source[1], spellings, self.scratch)
        else:
            raise HclError(
                f'The {split} data is a {type(source).__name__} without labels. Give a folder, a label file, a '
                'DataFrame, or the inputs and their labels.'
            )
        self._blank_is_unlabelled &= annotations.classes is None
        present = set(annotations.splits or ()) - {''}
        if len(present) < 2:
            return {split: annotations}
        return {name: annotations.part(name) for name in (sorted(present | {split}) if split == 'train' else [split])}

    def _merged(self, parts: list[Annotations]) -> Annotations:
        """Several sources as one. A file's label is that of the last source that gives it one."""
        if len(parts) == 1:
            return parts[0]
        if not all(part.files for part in parts):
            raise HclError(
                f'{parts[-1].source}: several sources are for images and clips. Join feature rows in a file.'
            )
        chosen: dict[str, tuple[Annotations, int]] = {}
        groups: dict[str, str | None] = {}
        for part in parts:
            for row, file in enumerate(map(os.path.realpath, part.files or ())):
                if part.labels[row] or file not in chosen:
                    chosen[file] = (part, row)
                if part.groups and part.groups[row]:
                    groups[file] = part.groups[row]
        files = [(part.files or [])[row] for part, row in chosen.values()]
        taxonomies = [part.taxonomy for part in parts if part.taxonomy]
        merged = Annotations(
            source=' + '.join(part.source for part in parts),
            ids=files,
            labels=[part.labels[row] for part, row in chosen.values()],
            files=files,
            unknown=[part.unknown[row] if part.unknown else [] for part, row in chosen.values()],
            groups=[groups.get(key) for key in chosen] if groups else None,
        )
        if taxonomies and self.tree is None:
            merged.taxonomy = Taxonomy.joined(taxonomies)
            tree = Hierarchy.from_taxonomy(merged.taxonomy)
            for name in dict.fromkeys(chain.from_iterable(merged.labels)):
                if not tree.has(name) and not tree.nearest(name):  # a new class, at the top
                    merged.taxonomy.add_path([name])
        return merged


def _sources(data: Data) -> Sequence[Data]:
    if isinstance(data, list) and not data:
        raise HclError('The list of data is empty. Give a folder, a label file or a DataFrame.')
    return data if isinstance(data, list) else [data]


def _readable(annotations: Annotations, split: str) -> Annotations:
    if annotations.files is None:
        return annotations
    return annotations.take(readable_rows(annotations.files, annotations.source, is_test=split == 'test'))


def _is_path(source: Data) -> bool:
    return isinstance(source, str | os.PathLike)


def _fitted(
    annotations: Annotations, tree: Hierarchy | None, space: LabelSpace, single_label: bool, meaning: str
) -> SampleTable:
    """Over the outputs of ``space``, in its hierarchy."""
    samples = SampleTable.from_annotations(annotations, tree, space.classes, single_label, meaning)
    return replace(samples, hierarchy=space.hierarchy)


def _spellings(annotations: Annotations, space: LabelSpace) -> dict[str, str]:
    """The model's node for each label of some data. A label that the model lacks is refused."""
    tree = space.hierarchy
    names = dict(zip(space.classes, tree.names))
    used = dict.fromkeys(chain(*annotations.labels, *(annotations.unknown or ())))
    strangers = [name for name in used if name not in names and not tree.has(name)]
    moved = match_absent(strangers, [name for name in space.classes if name not in used], annotations.source, False)
    if unmatched := [name for name in strangers if name not in moved]:
        raise HclError(
            f"{annotations.source}: has {listing(unmatched)}, which the model's classes do not hold. Correct the "
            'names, or fit a model that has those classes.'
        )
    return names | {name: names[known] for name, known in moved.items()}
