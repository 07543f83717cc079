"""The review page that is written beside a report or a count, and the links into it."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from urllib.parse import quote


def review_page_of(page: str | Path) -> Path:
    """The file beside a page."""
    return Path(page).with_name(f'{Path(page).stem}-review.html')


class ReviewLinks:
    """Chooses the samples for the review page of ``page``, up to ``most`` of them.

    Attributes:
        path: The review page's file.
    """

    def __init__(self, page: str | Path, most: int) -> None:
        self.path = review_page_of(page)
        self._most = most
        self._numbers: dict[int, int] = {}

    @property
    def rows(self) -> list[int]:
        """The samples of the review page, in order."""
        return list(self._numbers)

    def add(self, lists: Iterable[Sequence[int]]) -> None:
        """Take the first row of each list, then the second of each, and so on while there is room."""
        for row in chain.from_iterable(zip_longest(*lists)):
            if row is not None and len(self._numbers) < self._most:
                self._numbers.setdefault(int(row), len(self._numbers))

    def address(self, rows: Iterable[int]) -> str | None:
        """The link that opens those of the samples that were taken, if any was."""
        numbers = [str(self._numbers[row]) for row in rows if row in self._numbers]
        return f'{quote(self.path.name, errors="surrogateescape")}#photo={",".join(numbers)}' if numbers else None
