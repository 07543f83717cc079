"""The evidence that two photos are of one scene. Pairs are ``(2, pairs)`` arrays of positions."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from hcl_mm.hierarchy.hierarchy import index_rows
from hcl_mm.samples.neighbours import nearest_neighbours, nearest_with_rivals
from hcl_mm.samples.signatures import Signatures, numbered

NO_PAIRS = np.zeros((2, 0), np.int64)

_BURST_SECONDS = 60
_MOMENT_SECONDS = 2
_APART_SECONDS = 1800
_FOLLOWERS = 3  # the later photos that each is compared with, as other cameras' may come between
_MOST_AT_ONCE = 8  # more photos with one camera and one time show a clock that stands still
_LONG_RUN = 8  # photos
_LONG_VISIT = 30  # the same, without labels
_CROWDING_SHARE = 0.2  # of the photos that have a run's labels

# Distances between looks. All but the first two are shares of another distance.
_IDENTICAL = 0.04
_UNRELATED = 0.7
_NEAR = 0.32  # of the usual one within a class
_NEAR_CENTRE = 0.2  # the same; a centre has fewer values, which agree by chance more often
_ALIKE = 0.6  # the same
_SAME_LAYOUT = 0.97  # the same, as a mean over the photos of like colours
_STANDS_OUT = 0.4  # of that to the nearest photo that shows something else
_SHIFTED = 0.5  # the same, in colours
_CROWD = 16  # the neighbour that is taken to show something else, whatever its labels
_MOST_TAG_CLASSES = 30  # more sets of tags than this are no classes

_CUT_QUANTILE = 0.75
_CUT_SAMPLES = 2000
_COLOUR_NEIGHBOURS = 8
_MANY_COLOURS = 12  # a grey photo has 6, which many photos share by chance
_COLOUR_CELL = 512
_MOST_SWALLOWED = 0.5  # of the photos


def components(count: int, *pairs: np.ndarray) -> np.ndarray:
    """``(count,)`` numbers from 0, in order of appearance, which are the same for all that some pairs connect."""
    first, second = np.concatenate(pairs, axis=1)
    graph = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


class Photos:
    """The distinct, readable photos of some signatures. A photo has the labels of all its boxes.

    Attributes:
        rows: Each photo's first row in the signatures. The photos are in the order of their digests, so that the order
            of the rows changes nothing.
    """

    def __init__(self, signatures: Signatures, folders: np.ndarray | None = None) -> None:
        assert signatures.looks is not None
        readable = np.flatnonzero(signatures.looks['colours'].any(1))
        _, firsts, photo_of = np.unique(signatures.photos[readable], return_index=True, return_inverse=True)
        self.rows = readable[firsts]
        self.looks = signatures.looks[self.rows]
        self.has_group = signatures.groups[self.rows] != 0
        self.has_labels = signatures.has_labels
        names = [signatures.label_sets[label] for label in signatures.labels[self.rows]]
        for photo, label in zip(photo_of.tolist(), signatures.labels[readable].tolist()):
            if signatures.label_sets[label] is not names[photo]:
                names[photo] = tuple(sorted({*names[photo], *signatures.label_sets[label]}))
        self.labels, self.label_sets = numbered(names)
        self.folders = np.zeros(len(self), np.int64) if folders is None else folders[self.rows]
        self.cameras = self.looks['camera']
        self.times = _running_times(self.looks['time'], self.cameras)
        self.layout = _values(self.looks['layout'])

    def __len__(self) -> int:
        return len(self.rows)

    def as_rows(self, pairs: np.ndarray) -> np.ndarray:
        """Pairs of photos as pairs of rows. Two groups stay apart, or one chance likeness would join them whole."""
        return self.rows[pairs[:, ~self.has_group[pairs].all(0)]]

    def burst_pairs(self) -> np.ndarray:
        """Photos that one camera took of one thing within a minute, or that any cameras took at one moment."""
        run_pairs = np.concatenate(
            [self._followers(1, self.labels, self.folders, self.cameras), self._followers(_FOLLOWERS, self.cameras)], 1
        )
        first, second = run_pairs
        is_run = (self.cameras[first] == self.cameras[second]) & (self._gaps(run_pairs) <= _BURST_SECONDS)
        run_pairs = run_pairs[:, is_run]
        moment_pairs = np.concatenate([self._followers(1, self.labels), self._followers(_FOLLOWERS)], 1)
        moment_pairs = moment_pairs[:, self._gaps(moment_pairs) <= _MOMENT_SECONDS]
        is_one_thing = self._are_related(moment_pairs) | self._are_alike(moment_pairs)
        pairs = np.concatenate([run_pairs[:, self._are_related(run_pairs)], moment_pairs[:, is_one_thing]], 1)
        return pairs[:, ~self._in_crowding_run(pairs) | self._are_alike(pairs)]

    def _followers(self, count: int, *keys: np.ndarray) -> np.ndarray:
        """Each timed photo with the next few, in the order of some keys and then of time."""
        order = np.lexsort((self.times, *reversed(keys)))
        order = order[~np.isnan(self.times[order])]
        return np.concatenate([np.stack([order[:-step], order[step:]]) for step in range(1, count + 1)], 1)

    def _in_crowding_run(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair, whether the clock would make one scene of much of a class, as a reset one does."""
        runs = components(len(self), pairs)
        sizes = np.bincount(runs)
        present = sparse.csr_array((np.ones(len(self)), (runs, self.labels))) > 0
        is_crowding = sizes > _CROWDING_SHARE * (present @ np.bincount(self.labels))
        return (is_crowding & (sizes > (_LONG_RUN if self.has_labels else _LONG_VISIT)))[runs[pairs[0]]]

    def near_copy_pairs(self) -> np.ndarray:
        """Photos that look almost the same, also when mirrored or turned."""
        if len(self) < 2:
            return NO_PAIRS
        pairs = [self._near_pairs(self.layout, _NEAR, _IDENTICAL)]
        if self.has_labels:  # equal centres are not enough for a visit, as an animal may be at the edge
            pairs.append(self._near_pairs(_values(self.looks['centre']), _NEAR_CENTRE, 0))
        return np.concatenate(pairs, 1)

    def _near_pairs(self, values: Tensor, near: float, identical: float) -> np.ndarray:
        """All the photos of a fixed camera are near each other. Those of one scene are far nearer than the others."""
        count = min(_CROWD, max(1, len(self) // 2))
        distances, neighbours, rivals = (
            part.numpy() for part in nearest_with_rivals(values, count, torch.from_numpy(self.labels))
        )
        first, column = np.nonzero(distances <= near * self._usual_distances(values)[:, None])
        pairs = np.stack([first, neighbours[first, column]])
        distance = distances[first, column]
        is_apart = self._gaps(pairs) > _APART_SECONDS
        is_resaved = np.isnan(self.times[pairs]).sum(0) == 1  # what drops the EXIF data also compresses anew
        is_identical = (distance < np.where(is_resaved, 2 * identical, identical)) & self._are_related(pairs)
        if not self.has_labels:
            return pairs[:, is_identical & ~is_apart]
        beats_rivals = distance < _STANDS_OUT * rivals[first]
        is_close = is_identical | (distance < _STANDS_OUT * distances[first, -1])
        return pairs[:, np.where(is_apart, beats_rivals & is_close, beats_rivals | is_close)]

    def colour_pairs(self) -> np.ndarray:
        """Photos of one class whose colours are more alike than most photos' are to any photo of another class.

        Such are the views of one shelf or specimen from several sides.
        """
        if len(self.label_sets) < 2:
            return NO_PAIRS
        colours = torch.from_numpy(self.looks['colours'].astype(np.float32))
        colours = F.normalize(colours.sub_(colours.mean(0)), out=colours)
        cut = _likeness_cut(colours, torch.from_numpy(self.labels))
        order = np.argsort(self.labels, kind='stable')
        classes = np.split(order, np.flatnonzero(np.diff(self.labels[order])) + 1)
        pairs = np.concatenate([members[_like_colours(colours[members], cut)] for members in classes], 1)
        pairs = pairs[:, ~(self._gaps(pairs) > _APART_SECONDS)]
        # Like colours may be a class's own: if they come without a like layout, or make one scene of most classes.
        spreads = _class_spreads(self.layout, self.labels)[self.labels[pairs[0]]]
        if np.square(_distances(self.layout, pairs)).sum() >= np.square(_SAME_LAYOUT * spreads).sum():
            return NO_PAIRS
        scenes = components(len(self), pairs)
        is_swallowed = np.bincount(scenes)[scenes] > np.maximum(2, np.bincount(self.labels)[self.labels] / 2)
        return pairs[:, ~is_swallowed[pairs[0]]] if is_swallowed.mean() > _MOST_SWALLOWED else pairs

    def are_shifted_copies(self, pairs: np.ndarray) -> np.ndarray:
        """Of :meth:`colour_pairs`, those that are no chance: far nearer in their many colours than any other class."""
        if not pairs.size:
            return np.zeros(0, bool)
        colours = torch.from_numpy(self.looks['colours'].astype(np.float32)).div_(255)
        rivals = nearest_with_rivals(colours, 1, torch.from_numpy(self.labels))[2].numpy()
        limits = np.minimum(_SHIFTED * rivals, _NEAR * self._usual_distances(colours))
        limits *= np.count_nonzero(self.looks['colours'], 1) >= _MANY_COLOURS
        return (_distances(colours, pairs) < limits[pairs[0]]) & self._are_alike(pairs)

    def _gaps(self, pairs: np.ndarray) -> np.ndarray:
        """Seconds; NaN where a photo has no time."""
        return np.abs(self.times[pairs[0]] - self.times[pairs[1]])

    def _are_related(self, pairs: np.ndarray) -> np.ndarray:
        """Whether two photos share a label, or differ by just one. Without labels, whether they share a folder."""
        first, second = self.labels[pairs]
        sizes = np.diff(self._members.indptr)
        shared = self._members[first].multiply(self._members[second]).sum(axis=1)
        is_related = (shared > 0) | (sizes[first] + sizes[second] <= 1)
        return is_related & (self.folders[pairs[0]] == self.folders[pairs[1]])

    @cached_property
    def _members(self) -> sparse.csr_array:
        """``(label sets, classes)`` booleans."""
        columns: dict[str, int] = {}
        rows = [[columns.setdefault(name, len(columns)) for name in names] for names in self.label_sets]
        return index_rows(rows, max(1, len(columns)))

    def _are_alike(self, pairs: np.ndarray) -> np.ndarray:
        """Whether two photos' layouts are clearly nearer than is usual in a class."""
        return _distances(self.layout, pairs) < _ALIKE * self._usual_distances(self.layout)[pairs[0]]

    def _usual_distances(self, values: Tensor) -> np.ndarray:
        """For each photo, the root mean square distance within its class, or within a typical class if that is more.

        What all the photos of a class have in common is no sign of a scene.
        """
        if not self.has_labels:
            return np.full(len(self), _UNRELATED)
        has_many_tags = sum(len(names) > 1 for names in self.label_sets) > _MOST_TAG_CLASSES
        classes = np.zeros_like(self.labels) if has_many_tags else self.labels
        spreads = _class_spreads(values, classes)
        has_two = np.bincount(classes) > 1
        return np.maximum(spreads, np.median(spreads[has_two]) if has_two.any() else _UNRELATED)[classes]


def _distances(values: Tensor, pairs: np.ndarray) -> np.ndarray:
    blocks = torch.from_numpy(pairs).split(1 << 16, 1)
    return torch.cat([(values[first] - values[second]).norm(dim=1) for first, second in blocks]).numpy()


def _class_spreads(values: Tensor, classes: np.ndarray) -> np.ndarray:
    """For each class, the root mean square distance between two of its photos."""
    sizes = np.bincount(classes)
    members = sparse.csr_array((np.ones(len(classes), np.float32), (classes, np.arange(len(classes)))))
    means = members @ values.numpy() / sizes[:, None].astype(np.float32)
    squares = np.bincount(classes, np.square(values.numpy() - means[classes]).sum(1))
    return np.sqrt(2 * squares / np.maximum(sizes - 1, 1))


def _values(stored: np.ndarray) -> Tensor:
    return torch.from_numpy(stored.astype(np.float32)).div_(255).square_()


def _running_times(times: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """The capture times, with NaN where a camera's clock stood still."""
    stamps = np.stack([np.nan_to_num(times).view(np.int64), cameras], 1)
    _, stamp_of, counts = np.unique(stamps, axis=0, return_inverse=True, return_counts=True)
    return np.where(counts[stamp_of.ravel()] > _MOST_AT_ONCE, np.nan, times)


def _likeness_cut(colours: Tensor, labels: Tensor) -> float:
    queries = torch.arange(0, len(colours), -(-len(colours) // _CUT_SAMPLES))
    nearest = []
    for block in queries.split(128):
        likeness = colours[block] @ colours.T
        nearest.append(likeness.masked_fill_(labels[block, None] == labels, -2).amax(1))
    return float(torch.cat(nearest).quantile(_CUT_QUANTILE))


def _like_colours(colours: Tensor, cut: float) -> np.ndarray:
    if len(colours) < 2:
        return NO_PAIRS
    likeness, neighbours = nearest_neighbours(colours, min(_COLOUR_NEIGHBOURS, len(colours) - 1), _COLOUR_CELL)
    first, column = (likeness > cut).nonzero().T
    return torch.stack([first, neighbours[first, column]]).numpy()
