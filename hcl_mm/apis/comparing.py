"""Comparing methods: on one config, or over several data sets."""

from pathlib import Path
from typing import Any

from hcl_mm import compat

compat.require_stack()

from hcl_mm.apis.scoring import score  # noqa: E402
from hcl_mm.engine.config import load_config  # noqa: E402
from hcl_mm.io.paths import config_path  # noqa: E402
from hcl_mm.leaderboard import compare as comparing  # noqa: E402
from hcl_mm.leaderboard.board import run_board  # noqa: E402
from hcl_mm.leaderboard.model_index import update_model_index  # noqa: E402
from hcl_mm.leaderboard.report import write_report  # noqa: E402
from hcl_mm.leaderboard.spec import read_spec  # noqa: E402
from hcl_mm.leaderboard.summary import Summary  # noqa: E402
from hcl_mm.type_aliases import Overrides  # noqa: E402


def compare(
    config: Any,
    work_dir: str | Path | None = None,
    metric: str | None = None,
    seeds: int = 5,
    jobs: int | None = None,
    options: Overrides | None = None,
) -> comparing.Comparison:
    """Tune each method that suits a config, and test the best one against the flat baseline.

    If it is interrupted, the same call goes on where it stopped.

    Args:
        config: A training config, or its file.
        work_dir: The folder for the runs, the report and the winner; ``work_dirs/CONFIG-compare`` by default.
        metric: The metric to compare by. By default it is mAP for several labels a sample, class-averaged accuracy if
            the classes' sizes are skewed, and otherwise top-1.
        seeds: How many times the best method and the baseline each run on the test data.
        jobs: How many runs go at once; by default one for each GPU, or for each CPU core. Small runs on feature rows
            use the CPU cores even where there is a GPU.
        options: Changes to the config by dotted key, as ``--cfg-options`` makes them.
    """
    cfg = load_config(config, options)
    folder = work_dir or Path('work_dirs') / f'{Path(cfg.filename or "config").stem}-compare'
    return comparing.compare(cfg, folder, metric, seeds, jobs)


def leaderboard(
    spec: str | Path, work_dir: str | Path | None = None, jobs: int | None = None, model_index: str | Path | None = None
) -> Summary:
    """Run methods over data sets and seeds, and write the tables and ``index.html``.

    If it is interrupted, the same call goes on where it stopped.

    Args:
        spec: A YAML file of data sets, methods and seeds.
        work_dir: The folder for the runs and the report; ``work_dirs/SPEC`` by default.
        jobs: How many runs go at once; by default one for each GPU, or for each CPU core. Small runs on feature rows
            use the CPU cores even where there is a GPU.
        model_index: A ``model-index.yml``. If given, the results go into the ``metafile.yml`` beside the spec, which
            this file then imports.

    Returns:
        The content of ``summary.json``.
    """
    parsed = read_spec(config_path(spec))
    folder = Path(work_dir or Path('work_dirs') / parsed.path.stem).absolute()
    summary = run_board(parsed, folder, jobs, score=score)
    write_report(summary, folder)
    if model_index:
        update_model_index(parsed, summary, Path(model_index))
    return summary
