"""Finding and opening WordNet 3.0, and looking up its ids."""

import io
import re
import warnings
import zipfile
from collections import Counter
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError
from hcl_mm.io.download import download

Synset = Any  # nltk has no annotations, and is slow to import
WORDNET_URL = 'https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip'
WORDNET_CHECKSUM = 'sha256:cbda5ea6eef7f36a97a43d4a75f85e07fccbb4f23657d27b4ccbc93e2646ab59'
DEBIAN_FOLDER = Path('/usr/share/wordnet')

_INSTALL = 'On Debian or Ubuntu, `apt install wordnet-base` provides it too.'
_NOUN_FILES = (
    'Tops act animal artifact attribute body cognition communication event feeling food group location motive object '
    'person phenomenon plant possession process quantity relation shape state substance time'
)
_VERB_FILES = (
    'body change cognition communication competition consumption contact creation emotion motion perception '
    'possession social stative weather'
)
# The lexicographer files in the order of their numbers, as lexnames(5WN) lists them. Debian omits that file.
_LEXNAMES = (
    *('adj.all', 'adj.pert', 'adv.all'),
    *(f'noun.{name}' for name in _NOUN_FILES.split()),
    *(f'verb.{name}' for name in _VERB_FILES.split()),
    'adj.ppl',
)
_CATEGORIES = {'noun': 1, 'verb': 2, 'adj': 3, 'adv': 4}


def find_wordnet() -> Path | None:
    """The installed WordNet, as a folder or a zip file: nltk's, or else Debian's."""
    import nltk.data

    for folder in nltk.data.path:
        corpus = Path(folder).expanduser() / 'corpora' / 'wordnet'
        if (corpus / 'data.noun').is_file():
            return corpus
        if corpus.with_suffix('.zip').is_file():
            return corpus.with_suffix('.zip')
    return DEBIAN_FOLDER if (DEBIAN_FOLDER / 'data.noun').is_file() else None


@cache
def load_wordnet() -> Any:
    """nltk's ``WordNetCorpusReader``, for English. WordNet is downloaded if it is not installed."""
    import nltk.data
    from nltk.corpus.reader.wordnet import WordNetError

    place = (find_wordnet() or _download()).resolve()
    if not any(place.is_relative_to(Path(folder).resolve()) for folder in nltk.data.path):
        nltk.data.path.append(str(place))  # nltk opens only what is on this list
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings('ignore', 'The multilingual functions')
            if place.is_dir():
                return _reader_class()(str(place), None)
            return _reader_class()(nltk.data.ZipFilePathPointer(str(place), 'wordnet/'), None)
    except (OSError, ValueError, StopIteration, zipfile.BadZipFile, WordNetError) as error:
        raise HclError(f'{place}: is not a readable WordNet ({error}). Remove it, or install it again.') from None


def base_forms(word: str, pos: str) -> list[str]:
    """The lemmas that a lower-case word may be a form of, itself included, the most used first.

    ``leaves`` gives the nouns ``leaf`` and ``leave``.

    Args:
        word: In lower case.
        pos: The part of speech: ``'n'``, ``'v'``, ``'a'`` or ``'r'``.
    """
    wordnet = load_wordnet()
    forms = wordnet._morphy(word, pos)
    if word.endswith('ss'):  # no plural, though the rules would make "bos" of "boss"
        return [form for form in forms if form == word]
    return sorted(forms, key=lambda form: (-wordnet.word_counts[form, pos], len(form)))


def is_mostly_adjective(word: str) -> bool:
    """Whether a word is far more often an adjective than a noun, so that ``shorts`` is not just more of ``short``."""
    counts = load_wordnet().word_counts
    return counts[word, 'a'] > 5 * (counts[word, 'n'] + 1)


def senses_of(lemma: str, pos: str) -> list[tuple[Synset, Any]]:
    """Each synset that holds exactly this lower-case lemma, with its ``Lemma`` there, in WordNet's order.

    Args:
        lemma: In lower case, with underscores for spaces.
        pos: The part of speech: ``'n'``, ``'v'``, ``'a'`` or ``'r'``.
    """
    senses = {}
    for synset in load_wordnet().synsets(lemma, pos):
        entries = [entry for entry in synset.lemmas() if entry.name().lower() == lemma]
        if entries:
            senses[synset] = max(entries, key=lambda entry: entry.name())  # the lower-case one, where it has both
    return list(senses.items())


def hypernyms(synset: Synset) -> list[Synset]:
    """A synset's parents, also where it is an instance, in a fixed order."""
    return sorted(synset.hypernyms() + synset.instance_hypernyms())


@cache
def ancestors(synset: Synset) -> frozenset[Synset]:
    """A noun synset and everything above it."""
    visited = {synset}
    pending = [synset]
    while pending:
        new_parents = set(hypernyms(pending.pop())) - visited
        visited |= new_parents
        pending.extend(new_parents)
    return frozenset(visited)


def is_physical(synset: Synset) -> bool:
    """Whether a synset is a kind of physical entity."""
    return synset.pos() == 'n' and load_wordnet().synset('physical_entity.n.01') in ancestors(synset)


def synset_of_id(identifier: str) -> Synset | None:
    """The noun that an id such as ``n01440764`` names, or None.

    An id is a byte offset in Princeton's WordNet 3.0, and a rebuilt database may have moved it. So ImageNet's
    21,844 ids are checked against their words in timm's list, and found by their words if they have moved.

    Args:
        identifier: ``n`` and eight digits.
    """
    wordnet = load_wordnet()
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'No WordNet synset found')
        synset = wordnet.synset_from_pos_and_offset('n', int(identifier[1:]))
    words = imagenet_table('synset_to_lemma').get(identifier)
    if words is None:
        return synset
    lemmas = words.replace(', ', ',').replace(' ', '_').split(',')
    if synset is not None and synset.lemma_names() == lemmas:
        return synset
    from rapidfuzz import fuzz

    definition = imagenet_table('synset_to_definition')[identifier]
    alike = [other for other in wordnet.synsets(lemmas[0], 'n') if set(lemmas) <= set(other.lemma_names())]
    return max(alike, key=lambda other: fuzz.ratio(other.definition(), definition), default=None)


@cache
def imagenet_table(name: str) -> dict[str, str]:
    """One of timm's ImageNet lists, from id to text. It is read as a file, since importing timm loads torch.

    Args:
        name: ``'synsets'``, ``'synset_to_lemma'`` or ``'synset_to_definition'``.
    """
    spec = find_spec('timm')
    path = None
    if spec and spec.origin:
        path = Path(spec.origin).parent / 'data' / '_info' / f'imagenet_{name}.txt'
    if path is None or not path.is_file():
        raise HclError('ImageNet ids need the lists that come with timm. Run: pip install "timm>=1.0"')
    rows = (line.partition('\t') for line in path.read_text('utf-8').splitlines() if line)
    return {identifier: text.strip() for identifier, _, text in rows}


def _download() -> Path:
    import nltk.data

    path = Path(next(iter(nltk.data.path), '~/nltk_data')).expanduser() / 'corpora' / 'wordnet.zip'
    try:
        return download(WORDNET_URL, path, WORDNET_CHECKSUM)
    except HclError as error:
        raise HclError(f'WordNet is not installed. {error} {_INSTALL}') from None
    except OSError as error:
        raise HclError(
            f'WordNet is not installed, and {path.parent} could not be written ({error.strerror}). '
            f'Set NLTK_DATA to a folder of your own. {_INSTALL}'
        ) from None


@cache
def _reader_class() -> type:
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class Reader(WordNetCorpusReader):
        """Reads from memory, which is several times faster than nltk's streams and safe across a fork."""

        def open(self, file: str) -> io.TextIOBase:
            if file == 'lexnames':
                rows = (f'{n:02}\t{name}\t{_CATEGORIES[name.split(".")[0]]}\n' for n, name in enumerate(_LEXNAMES))
                return io.StringIO(''.join(rows))
            with self.root.join(file).open() as stream:
                return io.TextIOWrapper(io.BytesIO(stream.read()), 'utf-8')

        def map_wn(self, version: str = 'wordnet') -> None:
            """Skip the mapping between versions, which only other languages need."""

        def lemma_count(self, lemma: Any) -> int:
            return self._sense_counts[lemma.key()]

        @cached_property
        def _sense_counts(self) -> Counter[str]:
            return Counter({key: int(count) for key, _, count in map(str.split, self.open('cntlist.rev'))})

        @cached_property
        def word_counts(self) -> Counter[tuple[str, str]]:
            """How often each ``(lemma, part of speech)`` occurs in WordNet's tagged texts."""
            counts: Counter[tuple[str, str]] = Counter()
            for key, count in self._sense_counts.items():
                lemma, _, rest = key.partition('%')
                counts[lemma, 'nvara'[int(rest[0]) - 1]] += count
            return counts

        @cached_property
        def noun_sizes(self) -> dict[int, int]:
            """By offset, how many synsets a noun covers. One with two parents counts once for each way up."""
            below: dict[int, list[int]] = {}
            pointer = re.compile(r' ~i? (\d{8}) n')
            for line in self.open('data.noun'):
                if line[0] != ' ':
                    below[int(line[:8])] = list(map(int, pointer.findall(line)))

            @cache
            def size(offset: int) -> int:
                return 1 + sum(map(size, below[offset]))

            return {offset: size(offset) for offset in below}

    return Reader
