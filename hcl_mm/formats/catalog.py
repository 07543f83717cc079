"""The public benchmark files that ``hcl-mm prepare`` downloads, at a pinned commit."""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.io.download import download
from hcl_mm.io.paths import data_root, locate

ADDRESS = 'https://raw.githubusercontent.com/EGiunchiglia/C-HMCNN/e887855ab4b3b8f22e4fafc80a0a33c1d1ac0041/HMC_data'
GROCERY_ADDRESS = 'https://github.com/marcusklasson/GroceryStoreDataset/archive'
_GROCERY_COMMIT = 'fc80ba90'
GROCERY_PHOTOS = {'train': 2640, 'val': 296, 'test': 2485}
CATALOG: dict[str, dict[str, str]] = {}  # each data set's files, with their checksums
for _name, _file, _checksum in map(str.split, Path(__file__).with_suffix('.txt').read_text().splitlines()):
    CATALOG.setdefault(_name, {})[_file] = _checksum


def prepare(name: str, address: str = ADDRESS) -> list[Path]:
    """Download a data set into ``data/hmc``, unless it is there, and check it."""
    if name.lower() not in CATALOG:
        raise HclError(f'There is no data set {name!r}. Choose among: {", ".join(CATALOG)}.')
    paths = []
    for file, expected in CATALOG[name.lower()].items():
        yeast = re.match(r'\w+_(FUN|GO)', file)
        folder = f'datasets_{yeast[1]}/{yeast[0]}' if yeast else 'others'
        paths.append(download(f'{address.rstrip("/")}/{folder}/{file}', data_root() / 'hmc' / file, expected))
    return paths


def prepare_grocery(address: str = GROCERY_ADDRESS) -> Path:
    """Fetch the Grocery Store photos from their authors' repository into ``data/grocery``, unless they are there.

    GitHub does not keep an archive's bytes the same, so the photos are counted in place of a checksum.
    """
    folder = data_root() / 'grocery'
    if folder.is_dir() and any(folder.iterdir()):
        return _counted(folder, folder)
    archive = download(f'{address.rstrip("/")}/{_GROCERY_COMMIT}.tar.gz', data_root() / 'grocery.tar.gz', None)
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=data_root()) as unpacked:
        try:
            shutil.unpack_archive(archive, unpacked, filter='data')
        except (tarfile.TarError, shutil.ReadError, EOFError) as error:
            raise HclError(f'{archive}: could not be unpacked ({error}). Delete it, and run again.') from None
        photos = _counted(next(Path(unpacked).glob('*/dataset'), Path(unpacked)), archive)
        shutil.rmtree(photos / 'iconic-images-and-descriptions', ignore_errors=True)  # no split of the photos
        for licence in photos.parent.glob('LICENSE*'):
            licence.rename(photos / licence.name)
        photos.rename(folder)
    archive.unlink()
    return folder


def _counted(folder: Path, source: Path) -> Path:
    for split, expected in GROCERY_PHOTOS.items():
        if (count := len(list((folder / split).rglob('*.jpg')))) != expected:
            raise HclError(f'{source}: has {count} {split} photos, where Grocery has {expected}. Move it away.')
    return folder


def check_prepared(path: str | Path) -> None:
    """If a missing file is one that we can download, say how."""
    file = locate(path)
    for name, files in CATALOG.items():
        if file.name in files and not file.exists():
            raise HclError(f'{file}: no such file. Download it with: hcl-mm prepare {name}')
