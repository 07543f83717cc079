"""Fixtures for the tests that need WordNet or a download."""

import os
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hcl_mm.lexicon.wordnet import find_wordnet, load_wordnet


@pytest.fixture
def wordnet():
    """The installed WordNet, or a skip. With HCL_MM_REQUIRE_DATA set it fails instead. It never downloads."""
    if find_wordnet() is None:
        (pytest.fail if os.environ.get('HCL_MM_REQUIRE_DATA') else pytest.skip)('needs WordNet')
    return load_wordnet()


@contextmanager
def serving(folder):
    """Serves a folder on loopback, and gives its address."""
    with ThreadingHTTPServer(('127.0.0.1', 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv('no_proxy', '127.0.0.1')
                yield f'http://127.0.0.1:{server.server_port}'
        finally:
            server.shutdown()
