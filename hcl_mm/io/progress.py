"""The progress bar of a long job."""

from tqdm.auto import tqdm

from hcl_mm.io.ranks import group_rank


def progress_bar(title: str, total: int | None, unit: str) -> tqdm:
    """A bar that appears after two seconds, on a terminal or in a notebook, and leaves no trace. Only rank 0 has one.

    Args:
        title: What is being done.
        total: How many steps there are, if that is known.
        unit: What a step is.
    """
    is_hidden = True if group_rank()[0] else None  # None hides it where there is no terminal
    return tqdm(total=total, desc=title, unit=unit, disable=is_hidden, delay=2, leave=False)
