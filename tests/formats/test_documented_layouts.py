"""Each example of a label table or a taxonomy in the manual is read."""

import re
from pathlib import Path

import pytest

from hcl_mm import Hierarchy
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.annotations.tables import read_labels

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')
DOCS = Path(__file__).parents[2] / 'docs'
SUFFIXES = {'{': '.json', '[{': '.json', '[T': '.obo', '@': '.arff', '(': '.nwk', 'ex:': '.ttl'}
PREFIXES = '@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix ex: <http://example.org/> .\n'


def examples(page, heading):
    section = (DOCS / page).read_text().partition(f'## {heading}\n')[2].partition('\n## ')[0]
    rows = re.findall(r'(?m)^\| ([A-Z][^|`]+) \| `(.+?)` \| [A-Z]', section)
    return [pytest.param(text.replace('`<br>`', '\n').replace('\\|', '|'), id=name) for name, text in rows]


def saved(write, text):
    suffix = next((suffix for start, suffix in SUFFIXES.items() if text.startswith(start)), '.txt')
    return write(f'a{suffix}', PREFIXES * (suffix == '.ttl') + text)


@pytest.mark.parametrize('text', examples('files.md', 'Label tables'))
def test_label_tables(write, text):
    labels = read_labels(saved(write, text), Layout(), features=None).labels
    names = {name.rpartition('/')[2] for row in labels for name in row}
    assert names and names <= set(
        ['dog', 'cat', 'car', 'animal', 'haze', 'river', 'road', 'rowing', 'diving', '01', '02', '03', '0', '2', '3']
    )


@pytest.mark.parametrize('text', examples('taxonomies.md', 'Layouts'))
def test_taxonomies(write, text):
    hierarchy = Hierarchy.from_file(saved(write, text))
    assert 1 <= len(hierarchy) <= 6 and not {'parent', 'id', 'coarse', 'LabelName', '-1'} & set(hierarchy.labels)
