import pytest

from hcl_mm.errors import HclError
from hcl_mm.lexicon.overrides import read_overrides


@pytest.mark.parametrize(
    ('name', 'text'),
    [
        ('a.csv', 'seal,seal.n.09\nno,n02012849\n'),
        ('a.csv', '# mine\nseal,Seal.n.09\nno,n02012849\n'),
        ('a.csv', 'Senses\n\nSynset;Note;Class\nseal.n.09;x;seal\nn02012849;;no\n'),
        ('a.txt', '# mine\nseal = seal.n.09\nno=n02012849\n'),
        ('a.json', '{"seal": "seal.n.09", "no": "n02012849"}'),
        ('a.yaml', 'seal: seal.n.09\nno: n02012849\n'),
    ],
)
def test_forms(write, name, text):
    assert read_overrides(write(name, text)) == {'seal': 'seal.n.09', 'no': 'n02012849'}


def test_a_first_class_named_like_a_header(write):
    assert read_overrides(write('a.csv', 'sense,sense.n.01\n')) == {'sense': 'sense.n.01'}


@pytest.mark.parametrize(
    ('name', 'text', 'message'),
    [
        ('a.csv', 'seal,animal\nray,ray.n.07\n', 'line 1: needs a class name and then a synset'),
        ('a.txt', 'seal\n', 'line 1: needs'),
        ('a.txt', 'seal=seal.n.09\nray\n', 'line 2: needs'),
        ('a.csv', 'seal,seal.n.09\nseal,seal.n.01\n', 'line 2.*different synset'),
        ('a.json', '{"seal": "seal.n.09", "seal": "seal.n.01"}', 'different synset'),
        ('a.json', '["seal"]', 'must map'),
        ('a.yaml', 'seal: [a]\n', 'line 1: must map'),
    ],
)
def test_faults_are_placed(write, name, text, message):
    with pytest.raises(HclError, match=message):
        read_overrides(write(name, text))
