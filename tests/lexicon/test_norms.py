import openpyxl
import pytest

from hcl_mm.errors import HclError
from hcl_mm.io.download import checksum
from hcl_mm.lexicon import norms
from hcl_mm.lexicon.norms import default_norms_path, download_norms, read_norms
from tests.wordnet_support import serving

TEXT = 'Word\tBigram\tConc.M\r\nnull\t0\t2.5\r\nIce cream\t1\t5\r\nTRUE\t0\t1.25\r\n'
RATINGS = {'null': 2.5, 'ice cream': 5.0, 'true': 1.25}


@pytest.mark.parametrize('text', [TEXT, 'My norms\n\nRating;Word\n2,5;null\n5;ice  cream\n1,25;true\n'])
def test_text(write, text):
    assert read_norms(write('norms.txt', text)) == RATINGS


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    for row in [('Word', 'Conc.M'), ('null', 2.5), ('ice cream', 5), (True, 1.25)]:
        book.active.append(row)
    book.save(tmp_path / 'norms.xlsx')
    assert read_norms(tmp_path / 'norms.xlsx') == RATINGS


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('dog,4\n', 'needs a header'),
        ('Word,Conc.M\n', 'no rows'),
        ('Word,Conc.M\ndog,high\n', 'line 2.*not a finite number'),
        ('Word,Conc.M\ndog,610\n', 'line 2.*from 1 to 5'),
        ('Word,Conc.M\ndog,4\n,3\n', 'line 3: the word is missing'),
        ('Word,Conc.M\ndog,4\nDog,3\n', 'line 3.*different rating'),
    ],
)
def test_faults_are_placed(write, text, message):
    with pytest.raises(HclError, match=message):
        read_norms(write('norms.csv', text))


def test_download_is_checked(write, tmp_path, monkeypatch):
    monkeypatch.setenv('HCL_MM_DATA', str(tmp_path / 'store'))
    monkeypatch.chdir(tmp_path)
    served = write('norms.txt', TEXT)
    with serving(tmp_path) as address:
        monkeypatch.setattr(norms, 'NORMS_URL', f'{address}/norms.txt')
        with pytest.raises(HclError, match='checksum'):
            download_norms()
        monkeypatch.setattr(norms, 'NORMS_CHECKSUM', checksum(served))
        assert download_norms() == default_norms_path()
    assert default_norms_path().parent == tmp_path / 'store' / 'concreteness'
    assert read_norms(default_norms_path()) == RATINGS


def test_the_published_file(real_data):
    path = real_data('concreteness') / default_norms_path().name
    assert checksum(path) == norms.NORMS_CHECKSUM
    assert len(read_norms(path)) == 39_954
