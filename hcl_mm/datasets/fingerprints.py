"""Knowing the samples of any data set by their content, to tell whether two splits share some."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hcl_mm.datasets.describe import parts_of, samples_of
from hcl_mm.datasets.file_contents import Backend, backend_of, content_digests
from hcl_mm.errors import HclError
from hcl_mm.samples.contents import array_digest, as_numbers, group_ids, row_digests
from hcl_mm.samples.item import Item, keys_of
from hcl_mm.samples.provenance import Provenance

ON_PURPOSE = 'score_training_data'


@dataclass(frozen=True)
class Fingerprints:
    """64-bit digests of a data set's samples.

    Attributes:
        contents: Of each one's file, pixels or features. A copy has the same.
        places: Of that, its id and its data set as a whole. Only the very same sample has the same.
        is_carved: Whether the samples are a part of a larger data set.
        groups: Of the patients, cameras or sources that the data names.
    """

    contents: np.ndarray
    places: np.ndarray
    is_carved: bool
    groups: np.ndarray

    @classmethod
    def of(cls, dataset: Any) -> 'Fingerprints':
        """Read a data set's samples. Those that cannot be told by content are left out."""
        if cached := getattr(dataset, '_fingerprints', None):
            return cached
        parts = [_read_part(part) for part in parts_of(dataset)]
        contents = [content for part in parts for content in part.contents]
        places = [
            f'{part.whole} {name!a} {content}' for part in parts for name, content in zip(part.ids, part.contents)
        ]
        groups = np.setdiff1d(np.concatenate([part.groups for part in parts]), [0])
        fingerprints = cls(as_numbers(contents), as_numbers(places), any(part.is_carved for part in parts), groups)
        if samples_of(dataset):  # whose samples never change
            dataset._fingerprints = fingerprints
        return fingerprints

    def to_provenance(self) -> Provenance:
        """As checkpoints hold them."""
        return Provenance(
            np.unique(self.contents), self.groups, places=np.unique(self.places), is_carved=self.is_carved
        )

    @classmethod
    def from_provenance(cls, provenance: Provenance) -> 'Fingerprints':
        """The reverse of :meth:`to_provenance`."""
        return cls(provenance.trained, provenance.places, provenance.is_carved, provenance.groups)

    def is_same(self, other: 'Fingerprints') -> bool:
        """Whether both have the same contents, however they are named."""
        return len(self.contents) > 0 and np.array_equal(np.unique(self.contents), np.unique(other.contents))

    def is_same_part(self, other: 'Fingerprints') -> bool:
        """Whether two are the very same samples of one data set, and not just copies."""
        return np.array_equal(np.unique(self.places), np.unique(other.places))

    def shared_with(self, seen: 'Fingerprints', name: str, seen_name: str, on_purpose: bool = False) -> int:
        """How many of these samples ``seen`` has too. Splits that overlap by mistake, or share a group, are refused.

        Args:
            on_purpose: Refuse nothing. Scoring the very same part is not refused either.
        """
        count = int(np.isin(self.contents, seen.contents).sum())
        if on_purpose or self.is_same_part(seen):
            return count
        hint = f'If you mean to score such samples, set {ON_PURPOSE} = True in the config.'
        overlap = int(np.isin(self.places, seen.places).sum())
        if overlap and (self.is_carved or seen.is_carved):
            raise HclError(
                f'{overlap} of the {len(self.places)} {name} samples are also {seen_name} samples: the two are '
                'overlapping parts of one data set. Give both the same val_share, test_share and split_seed, and each '
                f'its own split. {hint}'
            )
        if shared_groups := int(np.isin(self.groups, seen.groups).sum()):
            raise HclError(
                f'{shared_groups} of the {len(self.groups)} groups of the {name} data are in the {seen_name} data too, '
                f'so the scores would be too high. Keep each group in one split; hcl-mm inspect names them. {hint}'
            )
        return count


class _Part(NamedTuple):
    """A data set without wrappers. ``whole`` names the data set that it may be carved from."""

    whole: str
    ids: list[str]
    contents: list[str]
    is_carved: bool
    groups: np.ndarray = np.zeros(0, np.int64)


def _item_keys(items: list[Item]) -> list[str]:
    """As ``keys_of``, with the reading of whole files shared among the ranks."""
    files = [item.file for item in items if item.file and item.box is None]
    return content_digests(files, Backend()) if len(files) == len(items) else keys_of(items)


def _read_part(dataset: Any) -> _Part:
    if samples := samples_of(dataset):
        contents = _item_keys(samples.items) if samples.items else row_digests(samples.features)
        return _Part(samples.whole_digest(), samples.ids, contents, samples.origin is not None, group_ids(samples))
    if not hasattr(dataset, 'get_data_info'):
        return _Part('', [], [], False)
    ids = []
    files = []
    for record in map(dataset.get_data_info, range(len(dataset))):
        if record.get('img_path'):
            ids.append(str(record['img_path']))
            files.append(ids[-1])
        elif 'img' in record:
            ids.append(array_digest(record['img']))
    digests = dict(zip(files, content_digests(files, backend_of(dataset))))
    is_carved = getattr(dataset, '_indices', None) is not None or hasattr(dataset, 'fold')
    places = [name if '://' in name else os.path.abspath(name) for name in ids]
    return _Part('', places, [digests.get(name, name) for name in ids], is_carved)
