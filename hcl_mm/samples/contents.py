"""Knowing samples by their content, whatever their names are."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from hcl_mm.samples.item import keys_of
from hcl_mm.samples.table import SampleTable


def content_ids(samples: SampleTable) -> np.ndarray:
    """``(N,)`` int64: the same for exact copies, and else different."""
    if samples.contents is not None:
        return samples.contents
    if samples.items is not None:
        return as_numbers(keys_of(samples.items))
    return as_numbers(row_digests(samples.features))


def group_ids(samples: SampleTable) -> np.ndarray:
    """``(N,)`` int64 for each sample's patient, camera or source; 0 where the data names none."""
    if samples.groups is None:
        return np.zeros(len(samples), np.int64)
    is_named = np.array([group is not None for group in samples.groups], bool)
    return as_numbers(group or '' for group in samples.groups) * is_named


def row_digests(features: Any) -> list[str]:
    """A digest of each row."""
    if not sparse.issparse(features):
        return [array_digest(row + 0) for row in features]  # adding 0 makes -0 and 0 alike
    spans = map(slice, features.indptr, features.indptr[1:])
    return [array_digest(features.indices[span].astype(np.int64), features.data[span]) for span in spans]


def array_digest(*arrays: np.ndarray) -> str:
    """A digest of some arrays' bytes."""
    content = b''.join(np.asarray(array).tobytes() for array in arrays)
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()


def as_numbers(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit digest of each text, as checkpoints hold them."""
    digests = (hashlib.blake2b(text.encode(errors='replace'), digest_size=8).digest() for text in texts)
    return np.frombuffer(b''.join(digests), '<i8').copy()
