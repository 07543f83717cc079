"""The stored result of each run: ``runs/KEY.json`` in the leaderboard's folder."""

from pathlib import Path
from typing import Any, TypedDict

from hcl_mm.difficulty.weights import DifficultyRecord
from hcl_mm.errors import HclError
from hcl_mm.formats.per_class import Records
from hcl_mm.io.stored import check_stamp
from hcl_mm.io.text import read_json
from hcl_mm.leaderboard.summary import ConfusedPair, CurriculumTrace
from hcl_mm.type_aliases import ConfigData


class RunResults(TypedDict, total=False):
    """What a run reports. A failed run has only ``status`` and ``error``."""

    status: str
    error: str
    metrics: dict[str, float]
    method: str  # what ``fit`` chose, in words
    per_class: Records | None
    difficulty: DifficultyRecord | None
    curriculum: CurriculumTrace | None
    confusions: list[ConfusedPair] | None


class RunRecord(RunResults):
    """A run's results with the fields of its job. The file also has the stamp of its format."""

    key: str
    label: str
    config: ConfigData
    seed: int
    split: str
    data_hash: str
    versions: dict[str, str]


def record_path(folder: Path, key: str, suffix: str = '.json') -> Path:
    """Where a run's record is, or another of its files."""
    return folder / 'runs' / f'{key}{suffix}'


def read_record(path: Path) -> RunRecord | None:
    """A run's record; None if it is missing or damaged, so that the run is made again."""
    try:
        record = read_json(path)
    except HclError:
        return None
    check_stamp(record, 'leaderboard-run', path)
    return record


def finished(folder: Path, job: Any) -> bool:
    """Whether the run has succeeded before, and what it was to keep is there."""
    if not all(record_path(folder, job.key, suffix).is_file() for suffix in job.keeps):
        return False
    record = read_record(record_path(folder, job.key))
    return record is not None and record.get('status') == 'ok'
