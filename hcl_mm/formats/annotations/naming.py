"""Giving names to labels that are ids or indices."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

from hcl_mm.errors import HclError, quote, warn
from hcl_mm.formats.annotated import Annotations
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.classes import ClassList
from hcl_mm.io.numbers import whole_number


def labels_in(samples: Annotations) -> set[str]:
    """The distinct names among the labels, true or unknown."""
    return set(chain.from_iterable(chain(samples.labels, samples.unknown or ())))


def name_labels(
    samples: Annotations, listed: ClassList, layout: Layout, known: Collection[str] = ()
) -> tuple[Annotations, Layout]:
    """The samples with names for labels; and the layout, with ``names`` and ``first_index`` only if they are needed.

    A class keeps its id where that is ``known`` and its name is not, as in a taxonomy that has only ids.
    """
    first_index = layout.first_index
    used = labels_in(samples) | set(samples.classes or ())
    ids = [own for own in listed.ids[::-1] if not own[0].isdecimal() or not any(n in known for n in listed.names)]
    names = [
        name if name in known else next((own[row] for own in ids if own[row] in known), name)
        for row, name in enumerate(listed.names)
    ]
    lookups = [dict(zip(map(_plain, own), names)) for own in (listed.names, *listed.ids)]
    lookup = max(lookups, key=lambda own: sum(_plain(label) in own for label in used))
    are_numbers = bool(used) and all(_plain(label).isdecimal() and len(label) < 19 for label in used)
    has_numbers = any(all(map(str.isdecimal, own)) for own in (listed.names, *listed.ids))
    are_found = all(_plain(label) in lookup or label in known for label in used)
    if are_numbers and (first_index is not None or not (are_found or has_numbers)):
        if first_index is None:
            first_index = _first_index([int(_plain(label)) for label in used], names, samples.source)
        lookup = {str(index): name for index, name in enumerate(names, first_index)}
    elif first_index is not None and used:
        raise HclError(f'{samples.source}: its labels are no indices, so --first-index means nothing. Drop it.')
    lost = {label for label in used if _plain(label) not in lookup and label not in known}.difference(names)
    if lost and (are_numbers or lookup is not lookups[0]):
        row = next((row for row, own in enumerate(samples.labels) if not lost.isdisjoint(own)), 0)
        label = next((name for name in samples.labels[row] if name in lost), min(lost))
        raise HclError(
            f'{samples.place(row)}: {quote(label)} stands for none of the {len(names)} classes, which run from '
            f'{quote(next(iter(lookup)))} to {quote(list(lookup)[-1])}. Check --classes and --first-index.'
        )
    renamed = {label: lookup.get(_plain(label), label) for label in used}
    if lookup is lookups[0]:
        renamed |= {label: names[row] for row, label in enumerate(listed.names)}  # 007 and 7 may both be names
    is_same, kept = all(renamed[label] == label for label in used), set(renamed.values())
    if listed.ids and any(name in known for name in names):  # a file of ids often lists more than the taxonomy has
        names = [name for name in names if name in known or name in kept]
    samples = replace(samples, classes=tuple(names))
    if is_same:
        return samples, replace(layout, names=None)
    samples.labels, samples.taxonomy = _renamed(samples.labels, renamed), None
    samples.unknown = samples.unknown and _renamed(samples.unknown, renamed)
    return samples, replace(layout, first_index=first_index)


def _plain(label: str) -> str:
    """A whole number without leading zeros, and without the ``.0`` that pandas adds."""
    whole = whole_number(label) if label[-1:].isdecimal() else None
    return label if whole is None else str(whole)


def _first_index(indices: Sequence[int], names: Sequence[str], source: str) -> int:
    if min(indices) > 0 and max(indices) < len(names):
        raise HclError(
            f'{source}: its labels run from {min(indices)} to {max(indices)}, so the {len(names)} classes, of which '
            f'{quote(names[0])} is the first, could count from 0 or from 1. Give --first-index 0 or --first-index 1.'
        )
    if len(set(indices)) == max(indices) + 1 == len(names) - 1:
        warn(
            f'{source}: 0 is read as {quote(names[0])}, and no label is the last class. If that is a header, delete it.'
        )
    return min(1, min(indices))


def _renamed(lists: list[list[str]], names: dict[str, str]) -> list[list[str]]:
    """Samples that share a list still do."""
    new = {key: [names[name] for name in own] for key, own in dict(zip(map(id, lists), lists)).items()}
    return list(map(new.__getitem__, map(id, lists)))
