"""The names of a head's outputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.formats.classes import ClassesLike, read_classes
from hcl_mm.hierarchy.hierarchy import Hierarchy
from hcl_mm.hierarchy.imagenet import unique_imagenet_names


def output_names(
    classes: ClassesLike | None, from_data: Sequence[str] | None, hierarchy: Hierarchy | None = None
) -> tuple[str, ...] | None:
    """The outputs' names, or None if neither the config nor the data set has any.

    Args:
        classes: What the config gave. They rename the data set's classes, in order.
        from_data: The data set's class names.
        hierarchy: The hierarchy that they will be matched to, if there is one.
    """
    if classes is None:
        return None if from_data is None else unique_imagenet_names(from_data, hierarchy)
    names = classes_of(classes, hierarchy, from_data or ())
    if from_data is not None and len(names) != len(from_data):
        raise HclError(
            f'classes= lists {len(names)} names for the {len(from_data)} classes of the data. List them all.'
        )
    if from_data is not None and sorted(names) == sorted(from_data):
        check_same_classes(names, from_data, 'classes=', 'the data set', 'Remove classes=, or put it in that order.')
    return names


def classes_of(classes: ClassesLike, hierarchy: Hierarchy | None, labels: Iterable[str] = ()) -> tuple[str, ...]:
    """The names in a config's ``classes``.

    Whether a file's numbers are part of its names shows in the nodes and the labels.

    Args:
        classes: The names, or their file.
        hierarchy: The nodes, if there are any.
        labels: Other names that are known to be whole, such as the data set's.
    """
    if not isinstance(classes, str | Path):
        return read_classes(classes, known=())
    known = set(labels)
    if hierarchy:
        known |= hierarchy.spellings()
    return read_classes(classes, known=known)


def check_same_classes(
    first: Sequence[str], second: Sequence[str], first_source: str, second_source: str, hint: str
) -> None:
    """Refuse two class lists that differ, by their first difference.

    Args:
        first_source: Whose the first list is, for the message.
        second_source: Whose the second is.
        hint: What the user should do.
    """
    if len(first) != len(second):
        raise HclError(f'{first_source} has {len(first)} classes, and {second_source} has {len(second)}. {hint}')
    for index, (name, other_name) in enumerate(zip(first, second)):
        if name != other_name:
            raise HclError(
                f'{first_source} has {quote(name)} as class {index}, '
                f'where {second_source} has {quote(other_name)}. {hint}'
            )
