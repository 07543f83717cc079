"""The public benchmark files that ``hcl-mm prepare`` downloads, at a pinned commit."""

import re
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.io.download import download
from hcl_mm.io.paths import data_root, locate

ADDRESS = 'https://raw.githubusercontent.com/EGiunchiglia/C-HMCNN/e887855ab4b3b8f22e4fafc80a0a33c1d1ac0041/HMC_data'
CATALOG: dict[str, dict[str, str]] = {}  # each data set's files, with their checksums
for _name, _file, _checksum in map(str.split, Path(__file__).with_suffix('.txt').read_text().splitlines()):
    CATALOG.setdefault(_name, {})[_file] = _checksum


def prepare(name: str, address: str = ADDRESS) -> list[Path]:
    """Download a data set into ``data/hmc``, unless it is there, and check it. ``address`` may be a mirror."""
    if name.lower() not in CATALOG:
        raise HclError(f'There is no data set {name!r}. Choose among: {", ".join(CATALOG)}.')
    paths = []
    for file, expected in CATALOG[name.lower()].items():
        yeast = re.match(r'\w+_(FUN|GO)', file)
        folder = f'datasets_{yeast[1]}/{yeast[0]}' if yeast else 'others'
        paths.append(download(f'{address.rstrip("/")}/{folder}/{file}', data_root() / 'hmc' / file, expected))
    return paths


def check_prepared(path: str | Path) -> None:
    """If a missing file is one that we can download, say how."""
    found = locate(path)
    for name, files in CATALOG.items():
        if found.name in files and not found.exists():
            raise HclError(f'{found}: no such file. Download it with: hcl-mm prepare {name}')
