"""Holding any data set, ours or MMPretrain's, against the ``Provenance`` of what was trained on."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hcl_mm.datasets.describe import parts_of, samples_of
from hcl_mm.datasets.file_contents import Backend, backend_of, content_digests
from hcl_mm.errors import HclError
from hcl_mm.samples import SampleTable
from hcl_mm.samples.contents import array_digest, as_numbers, content_ids, row_digests
from hcl_mm.samples.item import Item, keys_of
from hcl_mm.samples.provenance import TRAINED, Provenance

ON_PURPOSE = 'score_training_data'


def identities_of(dataset: Any) -> SampleTable:
    """A data set's samples with their ``contents`` and groups, and no labels. One without a content is left out.

    An id names the sample, its content and its data set as a whole, so a copy has another. The table has an
    ``origin`` if it is a part of a larger data set.
    """
    if cached := getattr(dataset, '_identities', None):
        return cached
    parts = [_identities_of_part(part) for part in parts_of(dataset)]
    table = _table(
        [name for part in parts for name in part.ids],
        np.concatenate([content_ids(part) for part in parts]),
        [group for part in parts for group in part.groups or [None] * len(part)],
        any(part.origin for part in parts),
    )
    if samples_of(dataset):  # whose samples never change
        dataset._identities = table
    return table


def provenance_of(identities: SampleTable) -> Provenance:
    """Of a model that learns from these samples."""
    places = np.unique(as_numbers(identities.ids))
    return replace(Provenance.of(identities, False), places=places, is_carved=identities.origin is not None)


def have_same_contents(first: SampleTable, second: SampleTable) -> bool:
    """Whether two tables of identities hold the same samples, however they are named."""
    return len(first) > 0 and np.array_equal(np.unique(content_ids(first)), np.unique(content_ids(second)))


def is_same_part(identities: SampleTable, seen: Provenance) -> bool:
    """Whether these are the very samples that were seen, and not just copies."""
    return np.array_equal(np.unique(as_numbers(identities.ids)), seen.places)


def count_seen(identities: SampleTable, seen: Provenance, name: str, seen_name: str, on_purpose: bool = False) -> int:
    """How many of the samples were seen. Splits that overlap by mistake, or share a group, are refused.

    Args:
        name: What messages call these samples.
        seen_name: What they call the others.
        on_purpose: Refuse nothing. Scoring the very same part is not refused either.
    """
    reasons = seen.why_seen(identities)
    count = reasons.count(TRAINED)
    if on_purpose or is_same_part(identities, seen):
        return count
    hint = f'If you mean to score such samples, set {ON_PURPOSE} = True in the config.'
    overlap = int(np.isin(as_numbers(identities.ids), seen.places).sum())
    if overlap and (identities.origin is not None or seen.is_carved):
        raise HclError(
            f'{overlap} of the {len(identities)} {name} samples are also {seen_name} samples: the two are '
            'overlapping parts of one data set. Give both the same val_share, test_share and split_seed, and each '
            f'its own split. {hint}'
        )
    groups = identities.groups or []
    if shared_groups := {group for group, reason in zip(groups, reasons) if reason not in (None, TRAINED)}:
        raise HclError(
            f'{len(shared_groups)} of the {len(set(groups) - {None})} groups of the {name} data are in the {seen_name} '
            'data too, so the scores would be too high. Keep each group in one split; hcl-mm inspect names them. '
            f'{hint}'
        )
    return count


def _identities_of_part(dataset: Any) -> SampleTable:
    """Of a data set without wrappers."""
    if samples := samples_of(dataset):
        contents = _item_keys(samples.items) if samples.items else row_digests(samples.features)
        ids = _ids(samples.whole_digest(), samples.ids, contents)
        return _table(ids, as_numbers(contents), samples.groups, samples.origin is not None)
    names = []
    files = []
    for record in map(dataset.get_data_info, range(len(dataset))) if hasattr(dataset, 'get_data_info') else ():
        if record.get('img_path'):
            names.append(str(record['img_path']))
            files.append(names[-1])
        elif 'img' in record:
            names.append(array_digest(record['img']))
    digests = dict(zip(files, content_digests(files, backend_of(dataset))))
    contents = [digests.get(name, name) for name in names]
    ids = _ids('', [name if '://' in name else os.path.abspath(name) for name in names], contents)
    is_carved = getattr(dataset, '_indices', None) is not None or hasattr(dataset, 'fold')
    return _table(ids, as_numbers(contents), None, is_carved)


def _item_keys(items: list[Item]) -> list[str]:
    """As ``keys_of``, with the reading of whole files shared among the ranks."""
    files = [item.file for item in items if item.file and item.box is None]
    return content_digests(files, Backend()) if len(files) == len(items) else keys_of(items)


def _ids(whole: str, names: list[str], contents: list[str]) -> list[str]:
    """Checkpoints hold digests of these very texts."""
    return [f'{whole} {name!a} {content}' for name, content in zip(names, contents)]


def _table(ids: list[str], contents: np.ndarray, groups: list[str | None] | None, is_carved: bool) -> SampleTable:
    labels = sparse.csr_array((len(ids), 0), dtype=bool)
    origin = 'a larger data set' if is_carved else None
    return SampleTable('The data set', ids, (), labels, groups=groups, contents=contents, origin=origin)
