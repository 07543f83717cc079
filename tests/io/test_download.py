import hashlib
import http.server
import io
import sys
import tarfile
import threading

import pytest

from hcl_mm import HclError
from hcl_mm.formats import catalog
from hcl_mm.io.atomic import atomic_path
from hcl_mm.io.download import checksum, download

CONTENT = b'hello\n'
DIGEST = 'sha256:' + hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """Serves CONTENT on loopback. Its `fault` spoils the next answer."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fault, served.fault = served.fault, None
            served.asked.append(self.path)
            self.send_response(404 if fault == 'missing' else 200)
            self.send_header('Content-Length', str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({'cut': CONTENT[:2], 'wrong': b'howdy\n'}.get(fault, CONTENT))

        def log_message(self, *_):
            pass

    monkeypatch.setenv('no_proxy', '127.0.0.1')
    with http.server.HTTPServer(('127.0.0.1', 0), Handler) as served:
        served.url, served.fault, served.asked = f'http://127.0.0.1:{served.server_port}', None, []
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield served
        served.shutdown()


@pytest.mark.parametrize('fault', ['missing', 'cut', 'wrong'])
def test_a_failed_download_leaves_nothing_and_the_next_one_works(server, tmp_path, fault):
    server.fault = fault
    with pytest.raises(HclError, match='again'):
        download(f'{server.url}/a', tmp_path / 'a', DIGEST)
    assert not [path for path in tmp_path.iterdir() if path.suffix != '.lock']
    assert download(f'{server.url}/a', tmp_path / 'a', DIGEST).read_bytes() == CONTENT


def test_prepare_downloads_once_into_the_data_folder(server, own_folder, monkeypatch, cli):
    monkeypatch.setitem(catalog.CATALOG, 'eisen_go', {'eisen_GO.test.arff': DIGEST})
    with pytest.raises(HclError, match='hcl-mm prepare eisen_go'):
        catalog.check_prepared('data/hmc/eisen_GO.test.arff')
    for _ in range(2):
        assert cli('prepare', 'eisen-go', '--mirror', server.url, '--json') == [
            f'{own_folder}/data/hmc/eisen_GO.test.arff'
        ]
    assert server.asked == ['/datasets_GO/eisen_GO/eisen_GO.test.arff']
    (own_folder / 'data/hmc/eisen_GO.test.arff').write_text('edited')
    assert 'differs from the published' in cli('prepare', 'eisen_go', '--mirror', server.url, status=2)


def test_the_git_checksum_is_gits(write):
    assert checksum(write('a', CONTENT), 'git') == 'git:ce013625030ba8dba906f756967f9e9ca394464a'


def test_the_catalog_matches_the_real_files(real_data):
    files = {file: digest for entry in catalog.CATALOG.values() for file, digest in entry.items()}
    assert all(checksum(path) == files[path.name] for path in real_data('hmc').glob('*.arff'))


def test_a_failed_write_keeps_the_old_file(write):
    path = write('a.txt', 'old')
    with pytest.raises(HclError, match='a.txt: could not be written'), atomic_path(path) as partial:
        partial.write_text('ne')
        raise OSError(28, 'No space left on device')
    assert path.read_text() == 'old' and list(path.parent.iterdir()) == [path]


def test_prepare_unpacks_grocery_and_counts_its_photos(server, own_folder, monkeypatch, cli):
    def serve(*names):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode='w:gz') as archive:
            for name in names:
                archive.addfile(tarfile.TarInfo(f'Grocery-1/{name}'))
        monkeypatch.setattr(sys.modules[__name__], 'CONTENT', packed.getvalue())

    monkeypatch.setattr(catalog, 'GROCERY_PHOTOS', {'train': 2})
    for names, message in ((['dataset/train/a/1.jpg'], 'has 1 train photos'), (['../../up'], 'could not be unpacked')):
        serve(*names)
        assert message in cli('prepare', 'grocery', '--mirror', server.url, status=2)
        (own_folder / 'data/grocery.tar.gz').unlink()
    serve('dataset/train/a/1.jpg', 'dataset/train/b/2.jpg', 'LICENSE')
    for _ in range(2):
        assert cli('prepare', 'grocery', '--mirror', server.url, '--json') == [f'{own_folder}/data/grocery']
    assert len(server.asked) == 3 and sorted(path.name for path in own_folder.glob('data/grocery/*')) == [
        'LICENSE',
        'train',
    ]
