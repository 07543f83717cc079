"""The names of a head's outputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.classes import ClassesLike, as_classes
from hcl_mm.hierarchy.hierarchy import Hierarchy
from hcl_mm.hierarchy.imagenet import unique_imagenet_names


def output_names(
    classes: ClassesLike | None, from_data: Sequence[str] | None, hierarchy: Hierarchy | None = None
) -> tuple[str, ...] | None:
    """The outputs' names: the ``classes`` that a config gave, which rename the data set's in order, or else those."""
    if classes is None:
        return None if from_data is None else unique_imagenet_names(from_data, hierarchy)
    given = classes_of(classes, hierarchy, from_data or ())
    if from_data is not None and len(given) != len(from_data):
        raise HclError(
            f'classes= lists {len(given)} names for the {len(from_data)} classes of the data. List them all.'
        )
    if from_data is not None and sorted(given) == sorted(from_data):
        check_same_classes(given, from_data, 'classes=', 'the data set', 'Remove classes=, or put it in that order.')
    return given


def classes_of(classes: ClassesLike, hierarchy: Hierarchy | None, labels: Iterable[str] = ()) -> tuple[str, ...]:
    """A config's ``classes``. Whether a file's numbers are part of its names shows in the nodes and the ``labels``."""
    is_file = isinstance(classes, str | Path)
    return as_classes(classes, known={*labels, *(hierarchy.spellings() if hierarchy else ())} if is_file else ())


def check_same_classes(first: Sequence[str], second: Sequence[str], one: str, other: str, hint: str) -> None:
    """Refuse two class lists that differ, by their first difference; ``one`` and ``other`` say whose they are."""
    if len(first) != len(second):
        raise HclError(f'{one} has {len(first)} classes, and {other} has {len(second)}. {hint}')
    for index, (a, b) in enumerate(zip(first, second)):
        if a != b:
            raise HclError(f'{one} has {quote(a)} as class {index}, where {other} has {quote(b)}. {hint}')
