"""The concreteness norms of Brysbaert, Warriner and Kuperman (2014). They are never bundled."""

from pathlib import Path

from hcl_mm.errors import HclError, quote
from hcl_mm.io.download import download
from hcl_mm.io.paths import locate
from hcl_mm.io.table_files import read_table

_FILE = 'Concreteness_ratings_Brysbaert_et_al_BRM.txt'
NORMS_URL = (
    f'https://raw.githubusercontent.com/ArtsEngine/concreteness/0e52728a0c419c7755924b6c8b9d467b3c01720b/{_FILE}'
)
NORMS_CHECKSUM = 'sha256:0b4082dbd38585b0ee1fd258145b7a50592f8d0d98e5fc6b6844ceef3cd8ecc8'
NORMS_LICENCE = (
    'The concreteness norms (Brysbaert, Warriner and Kuperman, 2014) are for non-commercial use only: their files '
    'state no licence, and a third-party catalogue lists them as CC BY-NC-ND 3.0.'
)
LOWEST = 1.0
HIGHEST = 5.0

_WORD_KEYS = ('word', 'words', 'lemma', 'term', 'name')
_RATING_KEYS = ('concm', 'concreteness', 'rating', 'mean', 'score')


def default_norms_path() -> Path:
    """Where the norms are looked for and downloaded to."""
    return locate(Path('data', 'concreteness', _FILE))


def download_norms() -> Path:
    """Fetch the norms, unless they are there. Show :data:`NORMS_LICENCE` first."""
    return download(NORMS_URL, default_norms_path(), NORMS_CHECKSUM)


def chosen_norms(norms: str | None) -> dict[str, float] | None:
    """The ratings for a hook's ``norms``: a file, None for the downloaded one, or ``'wordnet'`` for no ratings."""
    if norms == 'wordnet':
        return None
    if norms is None and not default_norms_path().exists():
        raise HclError(
            f'{default_norms_path()}: no such file. Run "hcl-mm prepare concreteness", or choose '
            f"norms='wordnet' (--norms wordnet). {NORMS_LICENCE}"
        )
    return read_norms(norms or default_norms_path())


def read_norms(path: str | Path) -> dict[str, float]:
    """Ratings from 1 (abstract) to 5 (concrete) by lower-case word.

    Args:
        path: The published txt or xlsx file, or a table like it.
    """
    table = read_table(path)
    header = table.find_row(_RATING_KEYS, least=2)
    if header is not None:
        table = table.below(header)
    word_column = table.column(_WORD_KEYS)
    rating_column = table.column(_RATING_KEYS)
    if word_column is None or rating_column is None:
        raise HclError(f'{table.path}: needs a header with the columns "Word" and "Conc.M". Add it, or check the path.')
    if not table.rows:
        raise HclError(f'{table.path}: has a header and no rows. Add the rows.')
    norms: dict[str, float] = {}
    for index, (row, rating) in enumerate(zip(table.rows, table.numbers([rating_column])[:, 0].tolist())):
        word = ' '.join(row[word_column].lower().split())
        if not word:
            raise HclError(f'{table.place(index)}: the word is missing. Fill it in.')
        if not LOWEST <= rating <= HIGHEST:
            raise HclError(f'{table.place(index)}: {quote(word)} is rated {rating:g}. Use the scale from 1 to 5.')
        if norms.setdefault(word, rating) != rating:
            raise HclError(f'{table.place(index)}: {quote(word)} has a second, different rating. Keep one.')
    return norms
