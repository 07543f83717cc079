"""What a user says about how their data is read."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.taxonomy.reading import name_nodes, read_taxonomy
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy, TaxonomyLayout
from hcl_mm.type_aliases import ReadingOptions

MIN_DETECTION = 0.2


class NoBoxesError(HclError):
    """Whole photos where boxes are expected."""


@dataclass(frozen=True)
class Reading:
    """The arguments of :class:`Classifier` that every reader of data needs.

    Attributes:
        options: The flags on tables and taxonomies, by name.
        remembered: The names of the options, or ``'files'``, that come from a model. They may not suit today's data.
        renames: The new name of each renamed class.
    """

    options: ReadingOptions = field(default_factory=dict)
    files: str | Path | None = None
    classes: str | Path | None = None
    inner_labels: str | None = None
    crops: bool | None = None
    boxes: str | Path | None = None
    min_detection: float | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    remembered: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.boxes and self.crops is False:
            raise HclError('--boxes classifies what is in each box, and --no-crops each whole photo. Drop one.')
        if self.min_detection is not None and not 0 <= self.min_detection <= 1:
            raise HclError(f'--min-detection must be from 0 to 1, such as 0.2, and not {self.min_detection}.')

    @property
    def layout(self) -> Layout:
        """The options on label tables."""
        return split_reading(self.options)[0]

    @property
    def encoding(self) -> str | None:
        """Of the text files."""
        return self.options.get('encoding')

    def is_remembered(self, name: str) -> bool:
        """Whether an option comes from a model, and not from the user."""
        return name in self.remembered

    def no_boxes_error(self, source: str) -> NoBoxesError:
        """The message for whole photos."""
        cause = 'the model was fitted on boxes' if self.is_remembered('crops') else '--crops needs them'
        return NoBoxesError(
            f"{source}: has no boxes, and {cause}. Give a detector's file with --boxes, or --no-crops if the photos "
            'are already cut.'
        )


def split_reading(reading: ReadingOptions | None) -> tuple[Layout, TaxonomyLayout, str | None]:
    """Of all the flags on reading: the label table's, the taxonomy's, and the encoding."""
    options = dict(reading or {})
    encoding = options.pop('encoding', None)
    taxonomy = {key: options.pop(key) for key in TaxonomyLayout.options() if key in options and key != 'names'}
    return Layout.of(options), TaxonomyLayout.of(taxonomy), encoding


def open_taxonomy(
    path: str | Path | None, layout: TaxonomyLayout, names: str | None, labels: Callable[[], Collection[str]] = tuple
) -> Taxonomy | None:
    """The taxonomy, if the user gave one.

    ``names`` is a file that names its nodes, where it has only ids. ``labels`` tells a first class from a title.
    """
    if path is None:
        layout.allow([], 'The data', 'having no --hierarchy file')
        return None
    taxonomy = read_taxonomy(path, layout, labels)
    if names and not taxonomy.labels:
        name_nodes(taxonomy, names)
    return taxonomy
