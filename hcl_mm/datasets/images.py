"""Image data sets. Each also takes the arguments of :class:`~hcl_mm.datasets.base.FileDataset`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hcl_mm.datasets.base import FileDataset
from hcl_mm.errors import HclError
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.files import FileFinder, find_files, read_folders
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.lists import read_index_list
from hcl_mm.formats.annotations.tables import read_labels
from hcl_mm.formats.classes import read_classes
from hcl_mm.formats.tools.coco import read_coco
from hcl_mm.formats.tools.visual_genome import read_visual_genome
from hcl_mm.hierarchy import HierarchyLike, as_hierarchy
from hcl_mm.hierarchy.species import place_species
from hcl_mm.io.images import IMAGE_SUFFIXES
from hcl_mm.io.paths import locate
from hcl_mm.registry import DATASETS
from hcl_mm.type_aliases import ReadingOptions


def known_names(dataset: FileDataset) -> set[str]:
    """The names that a label may have."""
    return {*(dataset.class_names or ()), *(dataset.hierarchy.spellings() if dataset.hierarchy else ())}


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class ImageFolderDataset(FileDataset):
    """A folder a class. Nested folders are the taxonomy, and a class is then named by its path.

    Args:
        data_root: The top folder.
        reading: ``names`` and ``first_index``, for folders that are named by ids or numbers.
        part: ``'train'``, ``'val'`` or ``'test'``, where the folders hold those splits.
    """

    MULTI_LABEL = False

    data_root: str
    reading: ReadingOptions | None = None
    part: str | None = None

    def read(self) -> Annotations:
        return read_folders(self.data_root, IMAGE_SUFFIXES, Layout.of(self.reading), known_names(self)).part(self.part)


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class LabelTableDataset(FileDataset):
    """A table, a list of lines or JSON records, in any layout of ``docs/files.md``.

    Args:
        ann_file: The table. It may name an image without its folder or extension.
        data_root: The folder with the images; the table's own by default.
        reading: Which column is what, as ``hcl-mm init`` writes it. The content settles the rest.
        part: ``'train'``, ``'val'`` or ``'test'``: the rows that the table's split column marks so.
    """

    ann_file: str
    data_root: str | None = None
    reading: ReadingOptions | None = None
    part: str | None = None

    def read(self) -> Annotations:
        finder = FileFinder(self.data_root or locate(self.ann_file).parent, IMAGE_SUFFIXES)
        samples = read_labels(
            self.ann_file, Layout.of(self.reading), known_names(self), self.class_names, finder=finder
        )
        samples = samples.part(self.part, self.hierarchy is not None).labelled()
        samples.files = find_files(samples, finder)
        return samples


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class CocoDataset(FileDataset):
    """The categories in each image of a COCO file, under their supercategories.

    Args:
        ann_file: The JSON file.
        data_root: The folder with the images.
        group: The images' field that no split may cut through, or ``'none'``; by default a camera trap's ``location``.
        part: ``'train'``, ``'val'`` or ``'test'``, where ``ann_file`` is the folder of Roboflow's export.
    """

    ann_file: str
    data_root: str
    group: str | None = None
    part: str | None = None

    def read(self) -> Annotations:
        samples = read_coco(self.ann_file, self.data_root, by_path=self.hierarchy is None, group=self.group)
        samples = samples.part(self.part)
        samples.files = find_files(samples, FileFinder(self.data_root, IMAGE_SUFFIXES), missing_ok=True)
        return samples


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class INaturalistDataset(FileDataset):
    """iNaturalist 2017 to 2021. A taxon is known by its path, so genera that share a name stay apart.

    Args:
        ann_file: The JSON file of a split.
        data_root: The folder in which each ``file_name`` starts.
        group: Keep only this supercategory or taxon, such as ``'Reptilia'``, or these.
        categories: The separate ``categories.json`` of 2018 or 2019, which has the true names.
        taxonomy: For 2017, which has none: an outside taxonomy, such as 2018's ``categories.json``. Each species is
            placed by its name, or else its genus, or else its supercategory.
    """

    MULTI_LABEL = False

    ann_file: str
    data_root: str
    group: str | Sequence[str] = ()
    categories: str | None = None
    taxonomy: HierarchyLike | None = None

    def read(self) -> Annotations:
        groups = [self.group] if isinstance(self.group, str) else self.group
        samples = read_coco(self.ann_file, self.data_root, self.categories, groups, self.hierarchy is None)
        return samples if self.taxonomy is None else place_species(samples, as_hierarchy(self.taxonomy))


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class Corel5kDataset(FileDataset):
    """Corel5k: ``labels/words``, ``labels/training_label``, ``labels/test_label`` and ``images/``.

    Args:
        data_root: The folder with those.
        part: ``'train'`` or ``'test'``, the official split.
    """

    data_root: str
    part: str = 'train'

    def read(self) -> Annotations:
        if self.part not in ('train', 'test'):
            raise HclError(f"Corel5k has no part {self.part!r}. Use 'train' or 'test'; split='val' carves from either.")
        labels = Path(self.data_root, 'labels')
        listed = labels / ('training_label' if self.part == 'train' else 'test_label')
        samples = read_index_list(listed, read_classes(labels / 'words'), first_index=1)
        samples.files = find_files(samples, FileFinder(Path(self.data_root, 'images'), IMAGE_SUFFIXES))
        return samples


@dataclass(eq=False, repr=False)
class _VisualGenomeFiles:
    """As a later base, it puts these arguments before ``split``."""

    ann_file: str
    data_root: str
    image_data: str | None = None
    split: str | None = 'train'
    top: int = 250


@DATASETS.register_module()
@dataclass(eq=False, repr=False)
class VisualGenomeDataset(FileDataset, _VisualGenomeFiles):
    """The most frequent attributes of Visual Genome v1.0 or v1.2, in a seeded 7:1:2 split.

    Args:
        ann_file: ``attributes.json``, zipped or not.
        data_root: The folder with ``VG_100K`` and ``VG_100K_2``.
        image_data: ``image_data.json``, which says in which of the two each image is.
        split: ``'train'``, ``'val'`` or ``'test'``.
        top: The number of classes.
        split_seed: Seeds the split.
    """

    split: str | None = 'train'
    split_seed: int = 0

    def read(self) -> Annotations:
        part = self.split or 'train'
        self.split = None  # the reader carves, as the classes are the training part's
        return read_visual_genome(self.ann_file, self.image_data, self.data_root, part, self.top, self.split_seed)
