"""Giving names to labels that are ids or indices."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from hcl_mm.errors import HclError, listing, quote
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.classes import ClassList
from hcl_mm.io.numbers import whole_number


def labels_in(samples: Annotations) -> set[str]:
    """The distinct names among the labels, true or unknown.

    Args:
        samples: As they were read.
    """
    return set(chain.from_iterable(chain(samples.labels, samples.unknown or ())))


def name_labels(
    samples: Annotations, listed: ClassList, layout: Layout, known: Collection[str] = ()
) -> tuple[Annotations, Layout]:
    """The samples with names for labels; and the layout, with ``names`` and ``first_index`` only if they are needed.

    Args:
        samples: As they were read.
        listed: The classes.
        layout: How the samples were read.
        known: The taxonomy's names. A class keeps its id where that is among them and its name is not.
    """
    first_index = layout.first_index
    used = labels_in(samples) | set(samples.classes or ())
    names = _known_spellings(listed, known)
    lookups = [dict(zip(map(_plain, keys), names)) for keys in (listed.names, *listed.ids)]
    lookup = max(lookups, key=lambda candidate: sum(_plain(label) in candidate for label in used))
    are_numbers = bool(used) and all(_plain(label).isdecimal() and len(label) < 19 for label in used)
    lists_numbers = any(all(map(str.isdecimal, keys)) for keys in (listed.names, *listed.ids))
    are_listed = all(_plain(label) in lookup or label in known for label in used)
    if are_numbers and (first_index is not None or not (are_listed or lists_numbers)):
        if first_index is None:
            first_index = _first_index({int(_plain(label)) for label in used}, listed, samples.source)
        lookup = {str(index): name for index, name in enumerate(names, first_index)}
    elif first_index is not None and used:
        raise HclError(f'{samples.source}: its labels are no indices, so --first-index means nothing. Drop it.')
    strangers = {label for label in used if _plain(label) not in lookup and label not in known}.difference(names)
    if strangers and (are_numbers or lookup is not lookups[0]):
        row = next((row for row, labels in enumerate(samples.labels) if not strangers.isdisjoint(labels)), 0)
        label = next((name for name in samples.labels[row] if name in strangers), min(strangers))
        problem = f'{quote(label)} stands for none of the {len(names)} classes, which are {listing(lookup, 3)}'
        raise HclError(f'{samples.place(row)}: {problem}. Check --classes and --first-index.')
    renames = {label: lookup.get(_plain(label), label) for label in used}
    if lookup is lookups[0]:
        renames |= dict(zip(listed.names, names))  # 007 and 7 may both be names
    if listed.ids and any(name in known for name in names):  # a file of ids often lists more than the taxonomy has
        in_use = set(renames.values())
        names = [name for name in names if name in known or name in in_use]
    if all(renames[label] == label for label in used):
        return replace(samples, classes=tuple(names)), replace(layout, names=None)
    samples = replace(samples.renamed(renames), classes=tuple(names), taxonomy=None)
    return samples, replace(layout, first_index=first_index)


def _known_spellings(listed: ClassList, known: Collection[str]) -> list[str]:
    """Each class's name, or its id if only that is known. A number may be another class's id by chance."""
    knows_names = any(name in known for name in listed.names)
    ids = [keys for keys in reversed(listed.ids) if not (knows_names and keys[0].isdecimal())]
    return [next((key for key in keys if key in known), keys[0]) for keys in zip(listed.names, *ids)]


def _plain(label: str) -> str:
    """A whole number without leading zeros, and without the ``.0`` that pandas adds."""
    whole = whole_number(label) if label[-1:].isdecimal() else None
    return label if whole is None else str(whole)


def _first_index(indices: set[int], listed: ClassList, source: str) -> int:
    names = listed.names
    first_name = quote(names[0])
    if min(indices) > 0 and max(indices) < len(names):
        raise HclError(f'{source}: {first_name} could have the index 0 or 1. Give --first-index 0 or --first-index 1.')
    if listed.may_have_header and len(indices) == max(indices) + 1 == len(names) - 1:
        raise HclError(f"{source}: {first_name} could be the class list's header. Delete it, or give --first-index 0.")
    return min(1, *indices)
