"""A work folder that may have held other runs: which checkpoints are this one's, and where its results go."""

import math
import re
import secrets
from pathlib import Path

from hcl_mm import compat
from hcl_mm.formats.per_class import Records, write_per_class
from hcl_mm.io.atomic import write_json
from hcl_mm.io.text import read_json
from hcl_mm.io.weights import read_checkpoint
from hcl_mm.type_aliases import RawMetrics

RUN_KEY = 'hcl_mm_run'
_NOTE = '.run.json'
_RESULTS = ('metrics.json', 'per_class.csv')


def start_run(folder: Path, resumed_from: str | None) -> str:
    """Note that a run starts here, and remove the results of the last one. Returns the mark of its checkpoints.

    Args:
        resumed_from: The checkpoint that the run goes on from, if any.
    """
    run = secrets.token_hex(8)
    write_json(folder / _NOTE, {'run': run, 'resumed_from': resumed_from and str(Path(resumed_from).absolute())})
    for name in _RESULTS:
        (folder / name).unlink(missing_ok=True)
        (folder / f'test_{name}').unlink(missing_ok=True)
    return run


def latest_checkpoint(folder: Path) -> str | None:
    """The last checkpoint of the last run that started here; or else the one that this run went on from."""
    noted = Path((folder / 'last_checkpoint').read_text().strip()) if (folder / 'last_checkpoint').is_file() else Path()
    saved = [path for path in folder.glob('*.pth') if re.fullmatch(r'(epoch|iter)_\d+', path.stem)]
    saved.sort(key=lambda path: (path.stat().st_mtime_ns, int(path.stem.partition('_')[2])), reverse=True)
    candidates = [path for path in (folder / noted.name, noted, *saved) if path.is_file()]
    if not (folder / _NOTE).is_file():
        return next(map(str, candidates), None)
    note = read_json(folder.absolute() / _NOTE)
    started = (folder / _NOTE).stat().st_mtime_ns
    compat.allow_stock_checkpoints()
    for path in candidates:
        run = read_checkpoint(path.absolute()).get('meta', {}).get(RUN_KEY)
        if run == note['run'] or (run is None and path.stat().st_mtime_ns > started):  # another script marks none
            return str(path)
    return note['resumed_from']


def flat_metrics(metrics: RawMetrics) -> dict[str, float]:
    """The finite numbers among a loop's metrics; a list gives one for each item."""
    flat: dict[str, float] = {}
    for name, value in metrics.items():
        value = value.tolist() if hasattr(value, 'tolist') else value
        items = {f'{name}/{i}': item for i, item in enumerate(value)} if isinstance(value, list) else {name: value}
        flat |= {key: item for key, item in items.items() if isinstance(item, int | float) and math.isfinite(item)}
    return flat


def write_results(folder: Path, split: str, metrics: dict[str, float], per_class: Records | None) -> None:
    """Write ``metrics.json`` and ``per_class.csv``. A test's names start with ``test_``."""
    prefix = 'test_' if split == 'test' else ''
    write_json(folder / f'{prefix}metrics.json', {'split': split} | metrics)
    table = folder / f'{prefix}per_class.csv'
    if per_class:
        write_per_class(table, per_class)
    else:
        table.unlink(missing_ok=True)
