"""The progress bar of a long job."""

from tqdm.auto import tqdm


def progress_bar(title: str, total: int | None, unit: str) -> tqdm:
    """A bar that appears after two seconds, on a terminal or in a notebook, and leaves no trace.

    Args:
        title: What is being done.
        total: How many steps there are, if that is known.
        unit: What a step is.
    """
    return tqdm(total=total, desc=title, unit=unit, disable=None, delay=2, leave=False)
