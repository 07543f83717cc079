"""Each example in docs/files.md is read."""

import re
from pathlib import Path

import pytest

from hcl_mm import Hierarchy
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.tables import read_labels

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
PAGE = (Path(__file__).parents[2] / 'docs/files.md').read_text()
SUFFIXES = {'{': '.json', '[{': '.json', '[T': '.obo', '@': '.arff', '(': '.nwk', 'ex:': '.ttl'}
PREFIXES = '@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix ex: <http://example.org/> .\n'


def examples(heading):
    section = PAGE.partition(f'## {heading}\n')[2].partition('\n## ')[0]
    rows = re.findall(r'(?m)^\| ([A-Z][^|`]+) \| `(.+?)` \| [A-Z]', section)
    return [pytest.param(text.replace('`<br>`', '\n').replace('\\|', '|'), id=name) for name, text in rows]


def saved(write, text):
    suffix = next((suffix for start, suffix in SUFFIXES.items() if text.startswith(start)), '.txt')
    return write(f'a{suffix}', PREFIXES * (suffix == '.ttl') + text)


@pytest.mark.parametrize('text', examples('Label tables'))
def test_label_tables(write, text):
    labels = read_labels(saved(write, text), Layout(), features=None).samples.labels
    names = {name.rpartition('/')[2] for row in labels for name in row}
    assert names and names <= set(
        ['dog', 'cat', 'car', 'animal', 'haze', 'river', 'road', 'rowing', 'diving', '01', '02', '03', '0', '2', '3']
    )


@pytest.mark.parametrize('text', examples('Taxonomies'))
def test_taxonomies(write, text):
    hierarchy = Hierarchy.from_file(saved(write, text))
    assert 1 <= len(hierarchy) <= 6 and not {'parent', 'id', 'coarse', 'LabelName', '-1'} & set(hierarchy.labels)
