"""The public benchmark files that ``hcl-mm prepare`` downloads, at a pinned commit."""

import re
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.io.download import download
from hcl_mm.io.paths import data_root, locate

ADDRESS = 'https://raw.githubusercontent.com/EGiunchiglia/C-HMCNN/e887855ab4b3b8f22e4fafc80a0a33c1d1ac0041/HMC_data'
CATALOG = {
    'imclef07a': {
        'ImCLEF07A_Train.arff': 'sha256:fe240039db5272579924897bcac6c0c38b6cb117277aa49281a2ec936b01e7c9',
        'ImCLEF07A_Test.arff': 'sha256:e95c33e0bc8a23be9b093bc34268404c47f304739bd73eceda58f8cbc42a90fb',
    },
    'imclef07d': {
        'ImCLEF07D_Train.arff': 'sha256:ca6eaafd72bfdf4c78d8cee708d589e3139da206ae07e9ff9b74e67fe4900a09',
        'ImCLEF07D_Test.arff': 'sha256:404870af634965a267609e1139a844bf984ad886ced7a928826a85475ba4e595',
    },
    'diatoms': {
        'Diatoms_train.arff': 'sha256:19baf9a53db0d3e636481c3b80d0f6532ddb9586f829e22c9cb326effc917e36',
        'Diatoms_test.arff': 'sha256:04c4ae6e90297e3da1771615f0ac2a535a0ea5bd4c0625d43052b5130e2f6a09',
    },
    'enron': {
        'Enron_corr_trainvalid.arff': 'sha256:8265622b84c9ebe6603b64ad5ce82d78ed8709bd66793b80f14f0018d5ef51bf',
        'Enron_corr_test.arff': 'sha256:1ae0864a6574b14a5e1b9d614d38ae66ede8c0a253774161dfdf42ebe6d49d11',
    },
    'cellcycle_fun': {
        'cellcycle_FUN.train.arff': 'sha256:4c97ccf6f15b49392b3bda7fec1f601ed921746ef0b78d6fcd4c85a0424dfd66',
        'cellcycle_FUN.valid.arff': 'sha256:8914f37522a484ce1790625e4993d89eed73ce4f6d667711c691a389e3a4f982',
        'cellcycle_FUN.test.arff': 'sha256:2dd7798e23375743b2e31e0236d9a6cb7a73351a777efe381946105417fd1299',
    },
    'derisi_fun': {
        'derisi_FUN.train.arff': 'sha256:b690141953247c3e78a6a65840ae6bcdbff5630c34ab7cef04b703f8844ab847',
        'derisi_FUN.valid.arff': 'sha256:7e68397a67cb574c28789fb64ecbd6e431a6fdeaa7ee64e0bd1cd6b4e855c424',
        'derisi_FUN.test.arff': 'sha256:8507f5c56bedb86b737632972e22385859aa9f6cd2788c899eb0f5bb0bae9ba0',
    },
    'eisen_fun': {
        'eisen_FUN.train.arff': 'sha256:6c92516517f6bb041ae1058fc948444bc3117e0c3b394743d33765122da89fbb',
        'eisen_FUN.valid.arff': 'sha256:f60f30c2806818ea840bb65fe8758a0da6cd257c0827b43661f77fab5ccaf091',
        'eisen_FUN.test.arff': 'sha256:bb55674c313f9916f5b3ee675d6bc0e7463216f927035de28a539187cdc31dc1',
    },
    'pheno_fun': {
        'pheno_FUN.train.arff': 'sha256:e8cf9e3a570cfff01e49f249924566c410ec2a7cd41b21962cad5842c699c282',
        'pheno_FUN.valid.arff': 'sha256:65e439d1603c91b9ccf1f4533f22ce1c5723210c8c246d4ffa3a364d4f74bede',
        'pheno_FUN.test.arff': 'sha256:0c35da682bb9c40acb7d5f96626f95a370ccdcb4d249b9e0c1dda6d1d7805904',
    },
    'cellcycle_go': {
        'cellcycle_GO.train.arff': 'sha256:84b1e37e1b8db8361d77808fcd2fd565ea42fc1f4a26401a314f9d28d48a56be',
        'cellcycle_GO.valid.arff': 'sha256:d0a95ce316e388231a3dd4261a39a0765aa27e7c232fe2cc302415798cd77dec',
        'cellcycle_GO.test.arff': 'sha256:7fc5630e627e18b77f6531f7f4c8072813f6099872039e85091ba1ca4a9161ef',
    },
    'eisen_go': {
        'eisen_GO.train.arff': 'sha256:f676731f646932e80675136a63c54fb3a65ccdf73dd5c6e4e5e8e6e37c4ccb38',
        'eisen_GO.valid.arff': 'sha256:2f86e74250a146c731cffbd7e1bccf4bae909cb7901d054641910bc935a50da9',
        'eisen_GO.test.arff': 'sha256:7553824793bf0cef4e220e26784e29b617bbd5c8346657a451384a3d61feffb2',
    },
    'reuters': {
        'reuters_train.arff': 'git:b321a125d01f5a67ef89865117152de56a594d80',
        'reuters_test.arff': 'git:e625e3bb075c312e8f5b45a64d0122a652741193',
    },
    'wipo': {
        'wipotrain.sparse.arff': 'git:5e5071f68bf047c22f86d694a5e7e3ddd66c54bd',
        'wipotest.sparse.arff': 'git:7f2f6ecba6ce40fe30746d4c3cfd8f7913496925',
    },
}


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
