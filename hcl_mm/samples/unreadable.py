"""Images that cannot be read, which are all named before any training starts."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from hcl_mm.errors import HclError, warn
from hcl_mm.samples.item import as_items
from hcl_mm.samples.looks import unreadable
from hcl_mm.video.clips import is_clip

_MOST_SHARE = 0.05
_ALWAYS_TOLERATED = 2  # files, however small the split is
_MOST_NAMED = 100
IS_TRAINING = ContextVar('is_training', default=False)


@contextmanager
def leaving_out_unreadable(is_training: bool = True) -> Iterator[None]:
    """The data sets that are built within the block name the images that cannot be read, and leave them out."""
    token = IS_TRAINING.set(is_training)
    try:
        yield
    finally:
        IS_TRAINING.reset(token)


def readable_rows(files: Sequence[str], source: str, is_test: bool = False) -> list[int]:
    """The positions of a config's files to keep. The others are named and counted. Clips are not looked at."""
    images = [file for file in files if not is_clip(file)]
    problems = {images[row]: problem for row, problem in unreadable(as_items(images)).items()}
    check_unreadable(list(problems.values()), len(files), source, is_test)
    if problems:
        count = f'{source}: {len(problems):,} of {len(files):,} images cannot be read'
        warn(f'{count}, and are left out:{_lines(problems.values())}')
    return [row for row, file in enumerate(files) if file not in problems]


def check_unreadable(problems: Sequence[str], total: int, source: str, is_test: bool = False) -> None:
    """Refuse too many unreadable images; or in test data any, as a score without it would be of other data."""
    count = f'{source}: {len(problems):,} of {total:,} images cannot be read'
    if problems and is_test:
        raise HclError(f'{count}, and none is left out of test data. Mend or remove them:{_lines(problems)}')
    if problems and (len(problems) == total or len(problems) > max(_ALWAYS_TOLERATED, _MOST_SHARE * total)):
        raise HclError(f'{count}, which is over {_MOST_SHARE:.0%}. Mend or remove them:{_lines(problems)}')


def _lines(problems: Collection[str]) -> str:
    lines = ''.join(f'\n  {problem}' for problem in list(problems)[:_MOST_NAMED])
    return lines + '\n  ... (hcl-mm inspect --json lists all)' * (len(problems) > _MOST_NAMED)
