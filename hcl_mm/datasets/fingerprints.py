"""Knowing the samples of any data set by their content, to tell whether two splits share some."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine import dist
from scipy import sparse

from hcl_mm.datasets.describe import own_data, parts_of
from hcl_mm.errors import HclError
from hcl_mm.io.digests import file_digests

ON_PURPOSE = 'score_training_data'


@dataclass(frozen=True)
class Fingerprints:
    """A 64-bit digest or two of each sample.

    Attributes:
        contents: Of its file, pixels or features. A copy has the same.
        places: Of that, its id and its data set as a whole. Only the very same sample has the same.
        is_carved: Whether the samples are a part of a larger data set.
    """

    contents: np.ndarray
    places: np.ndarray
    is_carved: bool

    @classmethod
    def of(cls, dataset: Any) -> 'Fingerprints':
        """Of one of our data sets or of MMPretrain's. Samples that cannot be told by content are left out."""
        if known := getattr(dataset, '_fingerprints', None):
            return known
        contents, places, is_carved = [], [], False
        for part in parts_of(dataset):
            whole, ids, own, carved = _samples(part)
            contents += own
            places += [f'{whole} {name!a} {content}' for name, content in zip(ids, own)]
            is_carved |= carved
        found = cls(_numbers(contents), _numbers(places), is_carved)
        if own_data(dataset):  # whose samples never change
            dataset._fingerprints = found
        return found

    def to_dict(self) -> dict[str, Any]:
        """As checkpoints hold them."""
        contents, places = (torch.from_numpy(np.unique(own)) for own in (self.contents, self.places))
        return {'contents': contents, 'places': places, 'is_carved': self.is_carved}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> 'Fingerprints':
        """The reverse of :meth:`to_dict`."""
        return cls(record['contents'].cpu().numpy(), record['places'].cpu().numpy(), record['is_carved'])

    def is_same(self, other: 'Fingerprints') -> bool:
        """Whether both have the same contents, however they are named."""
        return len(self.contents) > 0 and np.array_equal(np.unique(self.contents), np.unique(other.contents))

    def shared_with(self, seen: 'Fingerprints', name: str, seen_name: str, on_purpose: bool = False) -> int:
        """How many of these samples ``seen`` has too. Parts of one data set that overlap by mistake are refused.

        Both being the very same part is no mistake, and neither is anything that is ``on_purpose``.
        """
        overlap = int(np.isin(self.places, seen.places).sum())
        is_same_part = np.array_equal(np.unique(self.places), np.unique(seen.places))
        if overlap and (self.is_carved or seen.is_carved) and not (on_purpose or is_same_part):
            raise HclError(
                f'{overlap} of the {len(self.places)} {name} samples are also {seen_name} samples: the two are '
                'overlapping parts of one data set. Give both the same val_share, test_share and split_seed, and each '
                f'its own split. If you mean to score such samples, set {ON_PURPOSE} = True in the config.'
            )
        return int(np.isin(self.contents, seen.contents).sum())


def _samples(dataset: Any) -> tuple[str, list[str], list[str], bool]:
    """A name for the whole data set, the ids, the contents, and whether it is a part."""
    if data := own_data(dataset):
        contents = _of_files(data.files) if data.files else _of_rows(data.features)
        return data.whole_digest(), data.ids, contents, data.origin is not None
    if not hasattr(dataset, 'get_data_info'):
        return '', [], [], False
    records = (dataset.get_data_info(index) for index in range(len(dataset)))
    sources = [own.get('img_path') or (_of_arrays(own['img']) if 'img' in own else None) for own in records]
    ids = [str(source) for source in sources if source is not None]
    is_part = getattr(dataset, '_indices', None) is not None or hasattr(dataset, 'fold')
    return '', list(map(os.path.abspath, ids)), _of_files(ids), is_part


def _of_files(files: list[str]) -> list[str]:
    """Each rank reads its share. A file that is not there, or not local, is known by its name."""
    rank, ranks = dist.get_dist_info()
    mine = [file for file in files[rank::ranks] if os.path.exists(file)]
    shares = dist.all_gather_object(dict(zip(mine, file_digests(mine))))
    digests = {file: digest for share in shares for file, digest in share.items()}
    return [digests.get(file, file) for file in files]


def _of_rows(features: Any) -> list[str]:
    if not sparse.issparse(features):
        return [_of_arrays(row + 0) for row in features]  # adding 0 makes -0 and 0 alike
    spans = map(slice, features.indptr, features.indptr[1:])
    return [_of_arrays(features.indices[span].astype(np.int64), features.data[span]) for span in spans]


def _of_arrays(*arrays: np.ndarray) -> str:
    return hashlib.sha1(b''.join(np.asarray(own).tobytes() for own in arrays), usedforsecurity=False).hexdigest()


def _numbers(texts: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(errors='replace'), digest_size=8).digest() for text in texts)
    return np.frombuffer(b''.join(digests), '<i8')
