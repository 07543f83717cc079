"""The error and the warning that speak to users."""

import warnings
from collections.abc import Iterable


class HclError(ValueError):
    """Bad input. The message names the file, the place and the cure; commands print it without a traceback."""


class HclWarning(UserWarning):
    """Input that is usable, but read in a way that the user should know of."""


def warn(message: str) -> None:
    """Issue an :class:`HclWarning`."""
    warnings.warn(message, HclWarning, stacklevel=2)


def quote(text: object, most: int = 80) -> str:
    """A user's text for a message: quoted, and cut if it is long."""
    text = str(text)
    return repr(text if len(text) <= most else text[:most] + '...')


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    names = list(names)
    shown = ', '.join(quote(name) for name in names[:most])
    return shown if len(names) <= most else f'{shown} and {len(names) - most} more'
