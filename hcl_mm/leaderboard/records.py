"""The stored result of each run: ``runs/KEY.json`` in the leaderboard's folder."""

from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError
from hcl_mm.io.stored import check_stamp
from hcl_mm.io.text import read_json


def record_path(folder: Path, key: str, suffix: str = '.json') -> Path:
    """Where a run's record is, or another of its files."""
    return folder / 'runs' / f'{key}{suffix}'


def read_record(path: Path) -> dict[str, Any] | None:
    """A run's record; None if it is missing or damaged, so that the run is made again."""
    try:
        record = read_json(path)
    except HclError:
        return None
    check_stamp(record, 'leaderboard-run', path)
    return record


def finished(folder: Path, job: Any) -> bool:
    """Whether the run has succeeded before, and what it was to keep is there."""
    is_kept = all(record_path(folder, job.key, suffix).is_file() for suffix in job.keeps)
    return is_kept and (read_record(record_path(folder, job.key)) or {}).get('status') == 'ok'
