"""Finding the images and clips that labels speak of."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from hcl_mm.errors import HclError, listing, quote, warn
from hcl_mm.formats.samples import Samples
from hcl_mm.formats.taxonomy.taxonomy import Taxonomy
from hcl_mm.io.paths import locate


def list_files(folder: str | Path, suffixes: Collection[str]) -> list[str]:
    """The sorted relative paths of the files of these kinds under a folder. Hidden files and folders are left out."""
    root = locate(folder)
    if not root.is_dir():
        raise HclError(f'{root}: no such folder. Check the path; a relative one starts in {Path.cwd()}.')
    found = []
    for current, folders, files in os.walk(root, followlinks=True):
        real = Path(current).resolve()
        folders[:] = [
            name
            for name in folders
            if not name.startswith(('.', '__MACOSX')) and not real.is_relative_to((real / name).resolve())
        ]
        prefix = Path(current).relative_to(root).parts
        found += ['/'.join([*prefix, f]) for f in files if f[0] != '.' and os.path.splitext(f)[1].lower() in suffixes]
    return sorted(found)


def read_class_folders(folder: str | Path, suffixes: Collection[str], frames: bool = False) -> Samples:
    """Each file's folder is its class, and nested folders are the taxonomy.

    Args:
        folder: The top folder.
        suffixes: The kinds of file.
        frames: Whether each innermost folder is one sample, as a clip's frames are.
    """
    root, names = locate(folder), list_files(folder, suffixes)
    if frames:
        names = list(dict.fromkeys(name.rpartition('/')[0] for name in names))
    if loose := [name for name in names if '/' not in name]:
        if len(loose) == len(names):
            raise HclError(f'{root}: has no class folders. Move each file into a folder named after its class.')
        warn(f'{root}: {listing(loose)} are in no class folder, and are not used.')
        names = [name for name in names if '/' in name]
    labels = [[unicodedata.normalize('NFC', name.rpartition('/')[0])] for name in names]
    classes = tuple(sorted({own[0] for own in labels}))
    taxonomy = Taxonomy(str(root))
    for name in classes:
        taxonomy.add_path(name.split('/'))
    is_nested = any('/' in name for name in classes)
    files = [str(root / name) for name in names]
    return Samples(str(root), names, labels, classes, taxonomy if is_nested else None, files=files)


def find_files(samples: Samples, folder: str | Path, suffixes: Collection[str], missing_ok: bool = False) -> list[str]:
    """Each id's file under ``folder``. An id may lack its folders or its extension, and may be a Windows path.

    With ``missing_ok``, an id without a file gives the path where one was expected.
    """
    root = locate(folder)
    index: dict[str, list[str]] | None = None
    files, missing = [], []
    for row, name in enumerate(samples.ids):
        name = name.replace('\\', '/')
        direct = os.path.join(root, name)
        if os.path.isfile(direct):
            files.append(direct)
            continue
        index = _index(root, suffixes) if index is None else index
        parts = name.split('/')
        # Leading folders are dropped only from an absolute path, which is from another machine.
        tails = ['/'.join(parts[start:]) for start in range(len(parts) if name[:1] == '/' or ':' in parts[0] else 1)]
        found = next((index[tail] for tail in tails if tail in index), [])
        if len(found) > 1:
            raise HclError(f'{samples.place(row)}: {quote(name)} could be {listing(found, 3)}. Give its full path.')
        if not found and not os.path.isdir(direct):
            missing.append(row)
        files.append(os.path.join(root, found[0]) if found else direct)
    if missing and not missing_ok:
        names = listing((samples.ids[row] for row in missing), 4)
        raise HclError(f'{samples.place(missing[0])}: there is no file for {names} under {root}. Check the folder.')
    return files


def _index(root: Path, suffixes: Collection[str]) -> dict[str, list[str]]:
    """Every tail of every path, with and without the extension."""
    index = defaultdict(list)
    for path in list_files(root, suffixes):
        parts = unicodedata.normalize('NFC', path).split('/')
        for start in range(len(parts)):
            tail = '/'.join(parts[start:])
            index[tail].append(path)
            index[os.path.splitext(tail)[0]].append(path)
    return dict(index)
