"""Filling the ``metafile.yml`` of config folders, and ``model-index.yml``, from a leaderboard."""

import os
from pathlib import Path

import yaml

from hcl_mm.errors import HclError
from hcl_mm.io.atomic import write_text
from hcl_mm.io.text import read_text
from hcl_mm.leaderboard.spec import Spec
from hcl_mm.leaderboard.summary import MetricResult, Summary
from hcl_mm.type_aliases import JsonObject


def update_model_index(spec: Spec, summary: Summary, index: Path) -> Path:
    """Write the spec's results into the ``metafile.yml`` beside it, and import that in ``index``; return the former.

    Each trained row becomes a model with its mean metrics. The file's other models and its collections stay.
    """
    root = index.absolute().parent
    metafile = spec.path.parent / 'metafile.yml'
    source = Path(os.path.relpath(spec.path, root)).as_posix()
    content = _read(metafile)
    collections = content.setdefault('Collections', [{'Name': spec.path.absolute().parent.name}])
    models = [model for model in content.get('Models', []) if model.get('Metadata', {}).get('Leaderboard') != source]
    for method in spec.methods:
        rows = [row for row in summary['rows'] if row['method'] == method and row['kind'] == 'trained']
        results = [
            {
                'Task': _task(row['metrics']),
                'Dataset': row['dataset'],
                'Metrics': {
                    metric: round(row['metrics'][metric]['mean'], 3)
                    for metric in spec.metrics
                    if metric in row['metrics']
                },
            }
            for row in rows
            if not row['errors']
        ]
        if results:
            metadata = {'Leaderboard': source, 'Seeds': len(spec.seeds), 'Split': spec.split}
            name = f'{spec.path.stem}: {method}'
            models.append(
                {'Name': name, 'In Collection': collections[0]['Name'], 'Metadata': metadata, 'Results': results}
            )
    _write(metafile, content | {'Models': models})
    index_content = _read(index)
    imports = {*index_content.get('Import', []), Path(os.path.relpath(metafile, root)).as_posix()}
    _write(index, index_content | {'Import': sorted(imports)})
    return metafile


def _task(metrics: dict[str, MetricResult]) -> str:
    """MMPretrain's name for the task, going by whether one of its single-label metrics scored the row."""
    single_label = any(name.startswith(('accuracy/', 'single-label/')) for name in metrics)
    return 'Image Classification' if single_label else 'Multi-Label Classification'


def _read(path: Path) -> JsonObject:
    try:
        content = yaml.safe_load(read_text(path)) if path.exists() else None
    except yaml.YAMLError:
        content = ''
    if not isinstance(content, dict | None):
        raise HclError(f'{path}: is not a valid model index file. Mend it, or move it away.')
    return content or {}


def _write(path: Path, content: JsonObject) -> None:
    write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120))
