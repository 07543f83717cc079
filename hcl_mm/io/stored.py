"""The versions of what hcl_mm stores. A change of layout raises the number here and migrates the older ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError

VERSIONS = {
    'checkpoint': 4,  # 2 may hold a calibration; 3 an encoder and a solved head; 4 its whole recipe and its scenes
    'curriculum': 1,
    'difficulty-weights': 1,
    'export': 2,  # 2 may resize inside the graph, and flag unfamiliar samples
    'feature-cache': 2,  # 1 was an SQLite file
    'features': 1,
    'holdout': 1,
    'keyframe-cache': 1,
    'leaderboard-run': 1,
    'leaderboard-summary': 1,
    'predictions': 1,
    'samples': 2,  # 2 may hold boxes
}


def stamp(kind: str) -> dict[str, Any]:
    """The two entries that start every stored record."""
    return {'format': f'hcl_mm/{kind}', 'version': VERSIONS[kind]}


def check_stamp(record: Any, kind: str, path: str | Path) -> None:
    """Refuse a record of another kind, or one that a later release wrote."""
    if not isinstance(record, Mapping) or record.get('format') != f'hcl_mm/{kind}':
        raise HclError(f'{path}: is not in the hcl_mm/{kind} format. Check the path.')
    version = record.get('version')
    if not isinstance(version, int) or version < 1:
        raise HclError(f'{path}: its hcl_mm/{kind} version is missing or damaged. Make the file again.')
    if version > VERSIONS[kind]:
        problem = f'is hcl_mm/{kind} version {version}, and this release reads up to {VERSIONS[kind]}'
        raise HclError(f'{path}: {problem}. Upgrade hcl_mm.')
