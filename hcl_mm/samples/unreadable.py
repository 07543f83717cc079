"""Images that cannot be read, which are all named before any training starts."""

from collections.abc import Iterator, Sequence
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
    """The data sets that are built within the block name the images that cannot be read, and leave them out.

    Args:
        is_training: False changes nothing, as test data stays whole.
    """
    token = IS_TRAINING.set(is_training)
    try:
        yield
    finally:
        IS_TRAINING.reset(token)


def readable_rows(files: Sequence[str], source: str, is_test: bool = False) -> list[int]:
    """The positions of the files to keep. The others are named and counted; too many of them are refused.

    An image that has been read once is known by its digest, and is not decoded again.

    Args:
        files: Images or clips. Clips are not looked at.
        source: The data, for messages.
        is_test: Refuse any unreadable image, as a score without it would be of other data.
    """
    images = [file for file in files if not is_clip(file)]
    problems = {images[row]: problem for row, problem in unreadable(as_items(images)).items()}
    if not problems:
        return list(range(len(files)))
    count = f'{source}: {len(problems):,} of {len(files):,} images cannot be read'
    names = ''.join(f'\n  {problem}' for problem in list(problems.values())[:_MOST_NAMED])
    if len(problems) > _MOST_NAMED:
        names += '\n  ... (hcl-mm inspect --json lists all)'
    if is_test:
        raise HclError(f'{count}, and none is left out of test data. Mend or remove them:{names}')
    if len(problems) == len(files) or len(problems) > max(_ALWAYS_TOLERATED, _MOST_SHARE * len(files)):
        raise HclError(f'{count}, which is over {_MOST_SHARE:.0%}. Mend or remove them:{names}')
    warn(f'{count}, and are left out:{names}')
    return [row for row, file in enumerate(files) if file not in problems]
