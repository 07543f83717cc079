"""The manual's search, on a small site that is opened as files."""

import shutil
from pathlib import Path

from mkdocs.commands.build import build
from mkdocs.config import load_config

ROOT = Path(__file__).parent.parent


def test_a_flag_and_lunrs_syntax_are_searched_as_text(tmp_path, write, page):
    write('docs/index.md', '# Home\n\n## Accuracy\nThe accuracy of it.\n\n## Promises\nGive `--accuracy 90` to fit.\n')
    shutil.copytree(ROOT / 'docs/search', tmp_path / 'docs/search')
    folders = dict(docs_dir=str(tmp_path / 'docs'), site_dir=str(tmp_path / 'site'))
    hooks = [str(ROOT / 'tools/manual_search.py')]
    build(load_config(str(ROOT / 'mkdocs.yml'), nav=['index.md'], plugins=['search'], hooks=hooks, **folders))
    assert 'tools/manual_search.py' in (ROOT / 'mkdocs.yml').read_text()
    page.goto((tmp_path / 'site/search.html').as_uri() + '?q=--accuracy')
    page.wait_for_selector('article')
    titles = page.locator('article h3')
    assert titles.all_text_contents() == ['Promises', 'Accuracy']
    for query, expected in (('fitting', ['Promises']), ('title: ^x~ +', []), ('the', ['Accuracy'])):
        page.fill('#mkdocs-search-query', query)
        assert titles.all_text_contents() == expected
