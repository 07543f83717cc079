"""The manual says what the product does."""

import doctest
import importlib
import re
import shlex

import pytest

from hcl_mm.cli import build_parser
from hcl_mm.leaderboard.spec import read_spec
from tests import wordnet_support
from tests.runs import ROOT, feature_config

wordnet = wordnet_support.wordnet
PAGES = sorted([*ROOT.glob('*.md'), *ROOT.glob('docs/**/*.md'), *ROOT.glob('configs/*/README.md')])


def blocks(page, language):
    return re.findall(rf'```{language}\n(.*?)```', (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    return [shlex.split(line, comments=True) for block in blocks(page, 'bash') for line in block.splitlines()]


@pytest.mark.parametrize('page', PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_and_files_exist(page):
    for command in commands(page):
        if command[0] == 'hcl-mm':
            build_parser().parse_args(command[1:])
        elif command[1] in ('tools/train.py', 'tools/test.py'):
            build_parser().parse_args([command[1][6:-3], *command[2:]])
        assert all((ROOT / word).exists() for word in command if word.startswith(('configs/', 'tools/')))
    for target, anchor in re.findall(r'\]\((?!http)([^)#]+)#?([^)]*)\)', page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r'^#+ (.*)', (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r'[^\w -]', '', heading.lower()).replace(' ', '-') for heading in headings]


def test_the_examples_work(own_folder, write, cli, monkeypatch):
    exec(blocks('docs/hcl.md', 'python')[0], {})
    assert read_spec(write('spec.yaml', blocks('docs/leaderboard.md', 'yaml')[0])).points('Mine', 'HCL')[3]
    write('extras.py', blocks('docs/architecture.md', 'python')[0])
    monkeypatch.syspath_prepend(own_folder)
    hooks = [dict(type='hcl_mm.DifficultyHook', factors=['brevity'])]
    config = feature_config(
        own_folder, custom_imports=dict(imports=['extras']), custom_hooks=hooks, val_evaluator=dict(type='MeanTopScore')
    )
    assert (
        0.5 < cli('train', config, '--json', '--cfg-options', 'model.head.loss.type=CoherentBCE')['mine/top_score'] < 1
    )


@pytest.mark.parametrize(
    'module',
    [
        'hierarchy.hierarchy',
        'functional.propagate',
        'functional.curriculum',
        'decision.metrics',
        'nn.hcl',
        'nn.elementwise',
    ],
)
def test_docstring_examples(module):
    result = doctest.testmod(importlib.import_module(f'hcl_mm.{module}'))
    assert result.attempted and not result.failed
