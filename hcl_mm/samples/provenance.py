"""What a model has seen. It is the one place that says whether a sample may be scored."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch

from hcl_mm.samples.contents import as_numbers, content_ids, group_ids
from hcl_mm.samples.repeats import find_trained_rows, repeat_by_chance
from hcl_mm.samples.scenes import shares_scene
from hcl_mm.samples.signatures import Signatures
from hcl_mm.samples.table import SampleTable
from hcl_mm.type_aliases import JsonObject

TRAINED = 'was trained on'
SEEN_GROUP = 'is of a group that was trained on'
SEEN_VISIT = 'is of a visit that was trained on'
SEEN_SCENE = 'is of a scene that was trained on'


def _none() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Provenance:
    """64-bit digests of a model's samples, with what a later fit needs to keep their sides.

    Attributes:
        trained: The contents that it learned from.
        groups: Their patients, cameras or sources.
        visits: Their visits.
        signatures: Their scenes. A checkpoint that a config trained has none.
        places: For such a checkpoint: digests of each sample's content, id and data set.
        is_carved: For such a checkpoint: whether its samples were a part of a larger data set.
        contents: ``(N,)``: all that a fit had labels for, its validation data included.
        parts: ``(N,)``: each one's part of the hold-out; -1 for validation data.
        labels: ``(N,)``: each one's deepest true node, or -1.
        answers: ``(N,)``: each one's best class while it was held out; -1 if it never was.
    """

    trained: np.ndarray
    groups: np.ndarray = field(default_factory=_none)
    visits: np.ndarray = field(default_factory=_none)
    signatures: Signatures | None = None
    places: np.ndarray = field(default_factory=_none)
    is_carved: bool = False
    contents: np.ndarray = field(default_factory=_none)
    parts: np.ndarray = field(default_factory=_none)
    labels: np.ndarray = field(default_factory=_none)
    answers: np.ndarray = field(default_factory=_none)

    @classmethod
    def of(cls, training: SampleTable, by_looks: bool) -> 'Provenance':
        """Of a model that learns from these samples. Without ``by_looks`` it knows only copies, groups and visits."""
        return cls(
            trained=np.unique(content_ids(training)),
            groups=np.setdiff1d(group_ids(training), [0]),
            visits=np.setdiff1d(_visit_ids(training), [0]),
            signatures=None if training.items is None else Signatures.of(training, by_looks),
        )

    def why_seen(self, table: SampleTable, by_looks: bool = True) -> list[str | None]:
        """For each sample, why a score on it would be too high; None if it is new."""
        reasons = np.full(len(table), None, object)
        signatures = self.signatures
        if signatures is not None and table.items is not None:
            reasons[shares_scene(table, signatures if by_looks else _without_looks(signatures))] = SEEN_SCENE
        reasons[np.isin(_visit_ids(table), self.visits)] = SEEN_VISIT
        reasons[np.isin(group_ids(table), self.groups)] = SEEN_GROUP
        reasons[self._is_trained(table)] = TRAINED
        return reasons.tolist()

    def _is_trained(self, table: SampleTable) -> np.ndarray:
        if table.contents is not None or not repeat_by_chance(table, len(self.trained)):
            return np.isin(content_ids(table), self.trained)
        in_order = self.contents[np.isin(self.contents, self.trained)]
        return find_trained_rows(table, in_order if len(in_order) == len(self.trained) else self.trained)

    def look_up(self, values: np.ndarray, contents: np.ndarray) -> np.ndarray:
        """Some samples' entries in ``parts``, ``labels`` or ``answers``; -1 for those that the fit did not have."""
        entries = dict(zip(self.contents.tolist(), values.tolist()))
        return np.array([entries.get(content, -1) for content in contents.tolist()], np.int64)

    def to_record(self) -> JsonObject:
        """Plain data, as checkpoints hold it."""
        record = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        record['signatures'] = None if self.signatures is None else self.signatures.to_record()
        return {name: torch.tensor(value) if isinstance(value, np.ndarray) else value for name, value in record.items()}

    @classmethod
    def from_record(cls, record: JsonObject) -> 'Provenance':
        """The reverse of :meth:`to_record`."""
        values: dict[str, Any] = {
            name: value.numpy(force=True) if isinstance(value, torch.Tensor) else value
            for name, value in record.items()
        }
        if record.get('signatures') is not None:
            values['signatures'] = Signatures.from_record(record['signatures'])
        return cls(**values)


def _without_looks(signatures: Signatures) -> Signatures:
    return Signatures(signatures.photos, signatures.groups, signatures.labels, signatures.label_sets, None)


def _visit_ids(table: SampleTable) -> np.ndarray:
    if table.visits is None:
        return np.zeros(len(table), np.int64)
    return as_numbers(name or '' for name in table.visits) * np.array([name is not None for name in table.visits], bool)
