"""The error and the warning that speak to users."""

import errno
import warnings
from collections.abc import Iterable


class HclError(ValueError):
    """Bad input. The message names the file, the place and the hint; commands print it without a traceback."""


class HclWarning(UserWarning):
    """Input that is usable, but read in a way that the user should know of."""


class LeftOutWarning(HclWarning):
    """How many files or rows were not used, and why."""


def warn(message: str, category: type[HclWarning] = HclWarning) -> None:
    """Tell the user what they should know."""
    warnings.warn(message, category, stacklevel=2)


def is_full_disk(error: BaseException) -> bool:
    """Whether an error is the disk's fault, so that no message may blame the input for it."""
    is_full = getattr(error, 'errno', None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return is_full or (isinstance(error, OSError) and 'No usable temporary directory' in str(error))


def quote(text: object, most: int = 80) -> str:
    """A user's text for a message: quoted, and cut if it is long."""
    text = str(text)
    return repr(text if len(text) <= most else text[:most] + '...')


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    names = list(names)
    shown = ', '.join(quote(name) for name in names[:most])
    return shown if len(names) <= most else f'{shown} and {len(names) - most} more'
