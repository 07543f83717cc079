"""Finding the samples that are not independent: exact copies, named groups, and photos of one scene."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from hcl_mm.samples.contents import as_numbers, content_ids, group_ids
from hcl_mm.samples.looks import read_looks
from hcl_mm.samples.neighbours import nearest_neighbours
from hcl_mm.samples.table import SampleTable

_BURST_SECONDS = 60
_CUT_QUANTILE = 0.75
_CUT_SAMPLES = 2000
_NEIGHBOURS = 8
_SAME_LAYOUT = 0.85  # of the mean squared distance between two thumbnails of a class
_NEAR_COPY = 0.1  # the same


def find_scenes(samples: SampleTable, by_looks: bool = True) -> np.ndarray:
    """``(N,)`` numbers from 0. Samples with the same number must stay on one side of any hold-out.

    Exact copies always share one, and so do the samples of a group that the data names. Photos without a group share
    one with the photos of their class that were taken within a minute of them by the same camera. Without a capture
    time, they share one with the photos of their class that look alike.

    Args:
        samples: Files or feature rows.
        by_looks: False joins only copies and named groups.
    """
    groups = group_ids(samples)
    is_named = groups != 0
    pairs = [_equal_pairs(content_ids(samples), np.arange(len(samples))), _equal_pairs(groups, is_named.nonzero()[0])]
    if by_looks and samples.files is not None and not is_named.all():
        rows = np.flatnonzero(~is_named)
        looks = read_looks([samples.files[row] for row in rows])
        labels = label_sets(samples)[rows]
        pairs.append(rows[_burst_pairs(looks, labels)])
        pairs.append(rows[_alike_pairs(looks, labels)])
    first, second = np.concatenate(pairs, axis=1)
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(len(samples), len(samples)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _equal_pairs(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``(2, pairs)``: each of the rows with the first that has its key."""
    _, firsts, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
    return np.stack([rows, rows[firsts[inverse]]])


def label_sets(samples: SampleTable) -> np.ndarray:
    """``(N,)``: a number that is the same for samples with the same labels.

    Args:
        samples: Labelled data.
    """
    marks = samples.labels if samples.unknown is None else samples.labels + samples.unknown
    return marks.astype(np.int64) @ (as_numbers(samples.classes) >> 16)


def _burst_pairs(looks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    order = np.lexsort((looks['time'], looks['camera'], labels))
    is_same_source = (np.diff(labels[order]) == 0) & (np.diff(looks['camera'][order]) == 0)
    is_burst = is_same_source & (np.diff(looks['time'][order]) <= _BURST_SECONDS)
    return np.stack([order[:-1][is_burst], order[1:][is_burst]])


def _alike_pairs(looks: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Photos of one class whose colours are more alike than most photos' are to any photo of another class."""
    colours = torch.from_numpy(looks['colours'].astype(np.float32)).sqrt_()
    colours = F.normalize(colours.sub_(colours.mean(0)), out=colours)
    cut = _likeness_cut(colours, torch.from_numpy(labels))
    untimed = np.flatnonzero(np.isnan(looks['time']))
    untimed = untimed[np.argsort(labels[untimed], kind='stable')]
    pairs = [np.zeros((2, 0), np.int64)]
    for rows in np.split(untimed, np.flatnonzero(np.diff(labels[untimed])) + 1):
        if len(rows) > 1:
            thumbnails = torch.from_numpy(looks['thumbnail'][rows]).float()
            pairs.append(rows[_pairs_in_class(colours[rows], thumbnails, cut).numpy()])
    return np.concatenate(pairs, axis=1)


def _likeness_cut(colours: Tensor, labels: Tensor) -> float:
    queries = torch.arange(0, len(colours), -(-len(colours) // _CUT_SAMPLES))
    nearest = []
    for block in queries.split(128):
        likeness = colours[block] @ colours.T
        nearest.append(likeness.masked_fill_(labels[block, None] == labels, -2).amax(1))
    cut = float(torch.cat(nearest).quantile(_CUT_QUANTILE))
    return cut if cut > -2 else 1.0  # one class alone gives no measure of chance likeness


def _pairs_in_class(colours: Tensor, thumbnails: Tensor, cut: float) -> Tensor:
    """Equal colours may be the class's own. They make a scene only if they come with a like layout, on the whole."""
    likeness, neighbours = nearest_neighbours(colours, min(_NEIGHBOURS, len(colours) - 1))
    distances = torch.stack([(thumbnails - thumbnails[column]).square().sum(1) for column in neighbours.T], 1)
    usual = 2 * thumbnails.var(0).sum()
    is_alike = likeness > cut
    is_joined = distances <= _NEAR_COPY * usual
    if is_alike.any() and distances[is_alike].mean() < _SAME_LAYOUT * usual:
        is_joined |= is_alike
    return torch.stack([is_joined.nonzero()[:, 0], neighbours[is_joined]])
